"""`ReActExecutor`: how to build one, and every entry point into the one loop."""

from __future__ import annotations

from collections.abc import AsyncGenerator, AsyncIterator, Callable, Generator, Iterable, Iterator
from contextlib import aclosing, closing
from functools import partial
from typing import Any, Literal, Self

from langchain_core.callbacks import Callbacks
from langchain_core.runnables import Runnable, RunnableConfig, ensure_config
from langchain_core.runnables.utils import AddableDict
from pydantic import PrivateAttr, model_validator

from react_agent.errors import SetupError
from react_agent.execution.compat.iterator import RunIterator
from react_agent.execution.events import EndEvent, Event, IterationEvent
from react_agent.execution.fields import ExecutorFields, as_preset, name_clash
from react_agent.execution.invocation import CallOptions, invocation
from react_agent.execution.planning.agent import ReActAgent
from react_agent.execution.result import RunResult
from react_agent.execution.setup import Setup
from react_agent.prompts.examples import Examples
from react_agent.prompts.template import UserPrompt
from react_agent.runtime.drivers import adrive, afinish, drive, finish
from react_agent.runtime.effects import Flow
from react_agent.termination.conditions import any_of
from react_agent.termination.limits import check_limit
from react_agent.termination.repetition import RepetitionTermination
from react_agent.tools.adapt import as_tools

_FROM_LLM_DEFAULTS: dict[str, Any] = {
    "max_iterations": 10,
    "early_stopping_method": "generate",
    "handle_parsing_errors": True,
    "handle_tool_errors": True,
    "handle_model_errors": True,
    "max_parse_errors": 3,
    "max_tool_errors": 3,
}


class ReActExecutor(ExecutorFields):
    """An `AgentExecutor` whose runs end on time and within budget, with an answer and a reason.

    The constructor is a drop-in for the stock class, with its defaults. `from_llm` uses our own
    planner, with the guards on. Each result is a dict that also has a `.record`.

    Every entry point takes `resume=record`, to go on from a stopped run's steps, and
    `cancel=CancelToken()`, to stop the run from another thread.
    """

    _setup: Setup | None = PrivateAttr(default=None)

    @classmethod
    def from_llm(
        cls,
        llm: Runnable[Any, Any],
        tools: Iterable[Any] = (),
        *,
        protocol: Literal["text", "tools"] = "text",
        language: str = "en",
        prompt: UserPrompt | None = None,
        instructions: str | None = None,
        examples: Examples | None = None,
        context_window: int | None = None,
        repetition_guard: bool = True,
        **options: Any,
    ) -> Self:
        """An executor with our own planner, for any chat model or LLM.

        `tools` are `BaseTool`s, toolkits, or functions with type hints and a docstring.
        `protocol="tools"` uses native tool calls. `prompt` replaces the packaged prompt, and
        `instructions` adds to it. `examples` are chat messages that come before the question.
        `options` are any of the executor's fields.
        """
        if not isinstance(llm, Runnable):
            raise SetupError(f"{llm!r} is not a model. To load one by name, use load_model(name).")
        if unknown := sorted(set(options) - set(cls.model_fields)):
            raise TypeError(f"from_llm() got an unexpected keyword argument {unknown[0]!r}")
        check_limit("context_window", context_window)
        tools = as_tools(tools)
        if clash := name_clash(tools):
            raise SetupError(clash)
        agent = ReActAgent.build(
            llm,
            tools,
            protocol=protocol,
            language=language,
            prompt=prompt,
            instructions=instructions,
            examples=examples,
            context_window=context_window,
        )
        preset = options["preset"] = as_preset(options.get("preset"))
        chosen = preset.options() if preset else {}
        defaults = {name: value for name, value in _FROM_LLM_DEFAULTS.items() if name not in chosen}
        executor = cls(agent=agent, tools=tools, **defaults | options)
        leaves = any_of(executor.termination).leaves()
        if repetition_guard and not any(isinstance(leaf, RepetitionTermination) for leaf in leaves):
            executor.termination.append(RepetitionTermination())
        return executor

    def invoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> RunResult:
        """Run to the end."""
        end: EndEvent = finish(self._start(kwargs)(input, ensure_config(config), is_async=False))
        return end.result

    async def ainvoke(
        self, input: Any, config: RunnableConfig | None = None, **kwargs: Any
    ) -> RunResult:
        """`invoke`, for async code."""
        flow = self._start(kwargs)(input, ensure_config(config), is_async=True)
        end: EndEvent = await afinish(flow)
        return end.result

    def events(
        self, input: Any, config: RunnableConfig | None = None, **kwargs: Any
    ) -> Generator[Event, None, None]:
        """The run as events, each with a `type` and `to_dict()`. The last, `end`, has `.result`."""
        flow = self._start(kwargs)(input, ensure_config(config), is_async=False)
        with closing(drive(flow)) as events:
            for event in events:
                if not isinstance(event, IterationEvent):
                    yield event

    async def aevents(
        self, input: Any, config: RunnableConfig | None = None, **kwargs: Any
    ) -> AsyncGenerator[Event, None]:
        """`events`, for async code."""
        flow = self._start(kwargs)(input, ensure_config(config), is_async=True)
        async with aclosing(adrive(flow)) as events:
            async for event in events:
                if not isinstance(event, IterationEvent):
                    yield event

    def stream(
        self, input: Any, config: RunnableConfig | None = None, **kwargs: Any
    ) -> Iterator[AddableDict]:
        """Each action and step as it happens. The last chunk has the output and `.record`."""
        yield from self._iterator(input, ensure_config(config), kwargs, yield_actions=True)

    async def astream(
        self, input: Any, config: RunnableConfig | None = None, **kwargs: Any
    ) -> AsyncIterator[AddableDict]:
        """`stream`, for async code."""
        iterator = self._iterator(input, ensure_config(config), kwargs, yield_actions=True)
        async with aclosing(iterator.__aiter__()) as chunks:
            async for chunk in chunks:
                yield chunk

    def iter(self, inputs: Any, callbacks: Callbacks = None, **kwargs: Any) -> RunIterator:
        """Each iteration's steps, for `for` or `async for`. The last has the output."""
        config: Any = {"callbacks": callbacks, "tags": self.tags}
        return self._iterator(inputs, config, kwargs, yield_actions=False)

    def _iterator(
        self, inputs: Any, config: RunnableConfig, arguments: dict[str, Any], yield_actions: bool
    ) -> RunIterator:
        start = partial(self._start(arguments), as_iterator=True)
        return RunIterator(self, start, inputs, config, yield_actions=yield_actions)

    def _start(self, arguments: dict[str, Any]) -> Callable[..., Flow[None]]:
        return partial(invocation, self, self._current_setup(), CallOptions.of(arguments))

    @model_validator(mode="after")
    def _prepare(self) -> Self:
        self._current_setup()
        return self

    def _current_setup(self) -> Setup:
        setup = self._setup
        if setup is None or not setup.is_current(self):
            setup = self._setup = Setup(self)
        return setup
