"""`ReActExecutor`: how to build one, and every entry point into the one loop."""

from __future__ import annotations

import warnings
from collections import Counter
from collections.abc import (
    AsyncGenerator,
    AsyncIterator,
    Generator,
    Iterable,
    Iterator,
    Sequence,
)
from contextlib import aclosing, closing
from dataclasses import fields
from typing import Any, Literal, Self

from langchain_classic.agents import AgentExecutor
from langchain_core.callbacks import Callbacks
from langchain_core.runnables import Runnable, RunnableConfig, ensure_config
from langchain_core.runnables.utils import AddableDict
from langchain_core.tools import BaseTool
from pydantic import Field, model_validator

from react_agent.errors import SetupError
from react_agent.execution.compat.chain import ChainCall, refuse_graph
from react_agent.execution.compat.iterator import RunIterator
from react_agent.execution.compat.private import step_trimmer
from react_agent.execution.compat.stock_agent import StockAgent
from react_agent.execution.events import EndEvent, Event, IterationEvent
from react_agent.execution.invocation import Agent, Invocation, OwnAgent
from react_agent.execution.judge import Judge
from react_agent.execution.planning.agent import ReActAgent
from react_agent.execution.result import RunResult
from react_agent.execution.settings import RunSettings, refuse_settings
from react_agent.execution.sub_agents import sub_agent_tool
from react_agent.prompts.examples import Examples
from react_agent.prompts.template import UserPrompt
from react_agent.prompts.wording import Wording
from react_agent.records import Approval
from react_agent.runtime.drivers import adrive, afinish, drive, finish
from react_agent.runtime.effects import Flow
from react_agent.termination.limits import check_limit
from react_agent.tools.adapt import as_tools, by_name

Decision = bool | Approval | Sequence[bool | Approval]

_AS_EVENTS = {"has_consumer": True, "answer_deltas": True}
_CALL_ARGUMENTS = {field.name for field in fields(Invocation) if field.kw_only}


class ReActExecutor(RunSettings, AgentExecutor):
    """An `AgentExecutor` whose runs end on time and within budget, with an answer and a reason.

    The constructor is a drop-in for that class, with its defaults. `from_llm` uses our own
    planner, with the guards on. Each result is a dict that also has a `.record`.

    Every entry point takes these keyword arguments:

    - `context`: your own data, for tools, conditions and approvers. It is never stored.
    - `max_iterations`, `max_execution_time`, `termination`: limits that join the executor's own.
    - `cancel`: a `CancelToken`, to stop the run from another thread.
    - `resume`: the record of a stopped run, to go on from its steps.
    - `run_id`: makes the run durable, so that it survives a crash and can wait for approval.
    """

    max_iterations: int | None = 15
    """Model calls that plan a step. The closing call is not one."""
    max_observation_chars: int = Field(default=20_000, ge=1)
    """Under `from_llm`, longer observations are cut."""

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
        response_format: Any = None,
        summarizer: Runnable[Any, Any] | None = None,
        repetition_guard: bool = True,
        **options: Any,
    ) -> Self:
        """An executor with our own planner, for any chat model or LLM.

        `tools` are `BaseTool`s, toolkits, or functions with type hints and a docstring.
        `protocol="tools"` uses native tool calls. `prompt` replaces the packaged prompt, and
        `instructions` adds to it. `examples` are chat messages to quote in the system text.
        `options` are any of the executor's fields.

        With `response_format` (a Pydantic model, a dataclass, a `TypedDict` or a JSON schema), the
        answer is checked, and `result.structured_response` is its instance. `summarizer` is a model
        that summarizes older steps and turns when the prompt grows too long.
        """
        for model in [llm] if summarizer is None else [llm, summarizer]:
            if not isinstance(model, Runnable):
                raise SetupError(
                    f"{model!r} is not a model. To load one by name, use load_model(name)."
                )
        if unknown := sorted(set(options) - set(cls.model_fields)):
            raise TypeError(f"from_llm() got an unexpected keyword argument {unknown[0]!r}")
        check_limit("context_window", context_window)
        tools = as_tools(tools)
        if clash := _name_clash(tools):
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
            response_format=response_format,
            summarizer=summarizer,
        )
        options |= {"agent": agent, "tools": tools}
        return cls.guarded(options, repetition_guard=repetition_guard, max_iterations=10)

    def invoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> RunResult:
        """Run to the end."""
        end: EndEvent = finish(self._invocation(config, kwargs, is_async=False).start(input))
        return end.result

    async def ainvoke(
        self, input: Any, config: RunnableConfig | None = None, **kwargs: Any
    ) -> RunResult:
        """`invoke`, for async code."""
        end: EndEvent = await afinish(self._invocation(config, kwargs, is_async=True).start(input))
        return end.result

    def resume(
        self,
        run_id: str,
        decision: Decision,
        config: RunnableConfig | None = None,
        *,
        review: int | None = None,
        **kwargs: Any,
    ) -> RunResult:
        """Decide the pending calls of a run that is `awaiting_approval`, and go on with it.

        `decision` is a bool or an `Approval` for all of `record.pending`, or a list with one for
        each. `review` is the `record.review` that was decided on, and may be left out only for the
        first. If the run waits for another, this raises `SetupError` and changes nothing. If it has
        finished, this returns its result.

        It takes the same keyword arguments as `invoke`, and needs the same `context=` again.
        """
        invocation = self._invocation(config, kwargs | {"run_id": run_id}, is_async=False)
        end: EndEvent = finish(invocation.decide(decision, review))
        return end.result

    async def aresume(
        self,
        run_id: str,
        decision: Decision,
        config: RunnableConfig | None = None,
        *,
        review: int | None = None,
        **kwargs: Any,
    ) -> RunResult:
        """`resume`, for async code."""
        invocation = self._invocation(config, kwargs | {"run_id": run_id}, is_async=True)
        end: EndEvent = await afinish(invocation.decide(decision, review))
        return end.result

    def events(
        self, input: Any, config: RunnableConfig | None = None, **kwargs: Any
    ) -> Generator[Event, None, None]:
        """The run as events, each with a `type` and `to_dict()`. Closing this cancels the run.

        The types are `action`, `observation`, `answer_delta` (with `.text`), `answer_reset` (drop
        the deltas so far), and last `end` (with `.result`).
        """
        invocation = self._invocation(config, _AS_EVENTS | kwargs, is_async=False)
        with closing(drive(invocation.start(input))) as events:
            for event in events:
                if not isinstance(event, IterationEvent):
                    yield event

    async def aevents(
        self, input: Any, config: RunnableConfig | None = None, **kwargs: Any
    ) -> AsyncGenerator[Event, None]:
        """`events`, for async code."""
        invocation = self._invocation(config, _AS_EVENTS | kwargs, is_async=True)
        async with aclosing(adrive(invocation.start(input))) as events:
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

    def as_tool(  # type: ignore[override]
        self,
        args_schema: Any = None,
        *,
        name: str | None = None,
        description: str | None = None,
        share: float | None = None,
    ) -> BaseTool:
        """This agent as a tool for another one, whose model is told if an answer was cut short.

        `share=0.4` limits each call to that part of the caller's whole time and caps, or to what
        is left if that is less.
        """
        keys = list(args_schema.model_fields) if args_schema else self.input_keys or ["input"]
        return sub_agent_tool(self, keys, self.words, name or self.name, description, share)

    @property
    def words(self) -> Wording:
        return self.agent.prompt.words if isinstance(self.agent, ReActAgent) else super().words

    def _iterator(
        self, inputs: Any, config: RunnableConfig, arguments: dict[str, Any], yield_actions: bool
    ) -> RunIterator:
        def start(given: Any, config: RunnableConfig, *, is_async: bool) -> Flow[None]:
            watched = arguments | {"has_consumer": True}
            return self._invocation(config, watched, is_async=is_async, iterates=True).start(given)

        return RunIterator(self, start, inputs, config, yield_actions=yield_actions)

    def _invocation(
        self,
        config: RunnableConfig | None,
        arguments: dict[str, Any],
        *,
        is_async: bool,
        iterates: bool = False,
    ) -> Invocation:
        """As any `Runnable` does, this ignores the other arguments that wrappers pass along."""
        refuse_settings(arguments.keys() - _CALL_ARGUMENTS)
        config = config if iterates and config else ensure_config(config)
        chain = ChainCall(self, config, arguments, is_async=is_async, as_iterator=iterates)
        known = {name: value for name, value in arguments.items() if name in _CALL_ARGUMENTS}
        return Invocation(self, self._parts(), chain, **known)

    def _parts(self) -> Agent:
        """Made for each run, since the agent and its tools may be changed between runs."""
        if not isinstance(self.agent, ReActAgent):
            return StockAgent(self)
        return OwnAgent(self.agent, self.tools, self.max_observation_chars, step_trimmer(self))

    @model_validator(mode="before")
    @classmethod
    def _check_agent(cls, values: Any) -> Any:
        refuse_graph(values.get("agent") if isinstance(values, dict) else None)
        return values

    @model_validator(mode="after")
    def _check_parts(self) -> Self:
        if unknown := set(self.require_approval) - by_name(self.tools).keys():
            raise ValueError(f"require_approval names {min(unknown)!r}, which is not a tool here")
        if clash := _name_clash(self.tools):
            warnings.warn(f"{clash} Only the last of them can be called.", stacklevel=4)
        answer_format = self._parts().answer_format
        if answer_format and self.fallback is not None and not callable(self.fallback):
            Judge(words=self.words, answer_format=answer_format).fallback_answer(self.fallback)
        return self


def _name_clash(tools: Iterable[BaseTool]) -> str | None:
    twice = [name for name, count in Counter(tool.name for tool in tools).items() if count > 1]
    return f"Two tools are named {twice[0]!r}; rename one." if twice else None
