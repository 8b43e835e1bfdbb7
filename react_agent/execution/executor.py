"""`ReActExecutor`: its settings, and every entry point into the one loop."""

from __future__ import annotations

import warnings
from collections import Counter
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from contextlib import aclosing
from typing import Any, Literal, Self

from langchain_classic.agents import AgentExecutor
from langchain_core.callbacks import Callbacks
from langchain_core.runnables import Runnable, RunnableConfig, ensure_config
from langchain_core.runnables.utils import AddableDict
from langchain_core.tools import BaseTool
from pydantic import Field, PrivateAttr, field_validator, model_validator

from react_agent.errors import SetupError
from react_agent.execution.compat.iterator import RunIterator
from react_agent.execution.planning.agent import ReActAgent
from react_agent.execution.result import RunResult
from react_agent.execution.session import Options, session
from react_agent.execution.setup import Setup, split_callbacks
from react_agent.metering.prices import Price
from react_agent.monitoring.monitor import TerminationMonitor
from react_agent.prompts.template import UserPrompt
from react_agent.runtime.drivers import afinish, finish
from react_agent.termination.conditions import any_of, as_conditions
from react_agent.termination.limits import check_limit
from react_agent.termination.presets import Preset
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


class ReActExecutor(AgentExecutor):
    """An `AgentExecutor` whose runs end on time and within budget, with an answer and a reason.

    The constructor is a drop-in for the stock class, with its defaults. `from_llm` uses our own
    planner, with the guards on. Each result is a dict that also has a `.record`.

    Every entry point takes `resume=record`, to go on from a stopped run's steps, and
    `cancel=CancelToken()`, to stop the run from another thread.
    """

    early_stopping_method: Literal["force", "generate"] = "force"
    """`generate` makes one closing call for an answer from the steps so far; `force` makes none."""
    termination: list[Any] = Field(default_factory=list)
    """Conditions, of which the first to fire stops the run."""
    monitor: TerminationMonitor = Field(default_factory=lambda: TerminationMonitor(max_runs=100))
    """Takes every run's record. The default one counts them all and keeps the latest 100."""
    prices: dict[str, Price] = Field(default_factory=dict)
    """By model name. These come before the built-in price list."""
    preset: str | None = None
    """A named set of limits, or a `Preset`. Arguments that are given beside it win."""
    handle_tool_errors: bool = False
    """Whether a tool's exception becomes an observation."""
    handle_model_errors: bool = False
    """Whether a model failure after the first step gives a forced result rather than raising."""
    max_parse_errors: int | None = Field(default=None, ge=1)
    """Stop after this many unusable replies in a row."""
    max_tool_errors: int | None = Field(default=None, ge=1)
    """Stop after this many iterations in a row whose tool calls all failed."""
    require_approval: list[str] = Field(default_factory=list)
    """The tools, or their names, that run only if `approver` or a chat's user allows it."""
    approver: Callable[..., Any] | None = None
    """Gets the call (`.tool`, `.tool_input`). Returns a bool or an `Approval`, and may be async."""
    tool_timeout: float | None = None
    """Seconds for each tool call. A tool's own `metadata={"timeout": ...}` comes first."""
    closing_time: float | None = None
    """Seconds of the time limit kept for the closing call; by default at most a fifth of it."""
    output_ceiling: int = Field(default=4096, ge=1)
    """The longest reply, in tokens, under a cap on cost or tokens."""
    max_observation_chars: int = Field(default=20_000, ge=1)
    """Under `from_llm`, longer observations are cut."""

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
        context_window: int | None = None,
        repetition_guard: bool = True,
        **options: Any,
    ) -> Self:
        """An executor with our own planner, for any chat model or LLM.

        `tools` are `BaseTool`s, toolkits, or functions with type hints and a docstring.
        `protocol="tools"` uses native tool calls. `prompt` replaces the packaged prompt, and
        `instructions` adds to it. `options` are any of the executor's fields.
        """
        if not isinstance(llm, Runnable):
            raise SetupError(f"{llm!r} is not a model. To load one by name, use load_model(name).")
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
            context_window=context_window,
        )
        preset = options["preset"] = _as_preset(options.get("preset"))
        chosen = preset.options() if preset else {}
        defaults = {name: value for name, value in _FROM_LLM_DEFAULTS.items() if name not in chosen}
        executor = cls(agent=agent, tools=tools, **defaults | options)
        leaves = any_of(executor.termination).leaves()
        if repetition_guard and not any(isinstance(leaf, RepetitionTermination) for leaf in leaves):
            executor.termination.append(RepetitionTermination())
        return executor

    def invoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> RunResult:
        """Run to the end."""
        flow = session(self, input, ensure_config(config), _options(kwargs), is_async=False)
        result: RunResult = finish(flow)
        return result

    async def ainvoke(
        self, input: Any, config: RunnableConfig | None = None, **kwargs: Any
    ) -> RunResult:
        """`invoke`, for async code."""
        flow = session(self, input, ensure_config(config), _options(kwargs), is_async=True)
        result: RunResult = await afinish(flow)
        return result

    def stream(
        self, input: Any, config: RunnableConfig | None = None, **kwargs: Any
    ) -> Iterator[AddableDict]:
        """Each action and step as it happens. The last chunk has the output and `.record`."""
        options = _options(kwargs)
        yield from RunIterator(self, input, ensure_config(config), options, yield_actions=True)

    async def astream(
        self, input: Any, config: RunnableConfig | None = None, **kwargs: Any
    ) -> AsyncIterator[AddableDict]:
        """`stream`, for async code."""
        run = RunIterator(self, input, ensure_config(config), _options(kwargs), yield_actions=True)
        async with aclosing(run.__aiter__()) as chunks:
            async for chunk in chunks:
                yield chunk

    def iter(self, inputs: Any, callbacks: Callbacks = None, **kwargs: Any) -> RunIterator:
        """Each iteration's steps, for `for` or `async for`. The last has the output."""
        config: Any = {"callbacks": callbacks, "tags": self.tags}
        return RunIterator(self, inputs, config, _options(kwargs), yield_actions=False)

    @model_validator(mode="before")
    @classmethod
    def _expand(cls, values: Any) -> Any:
        return _expanded(values) if isinstance(values, dict) else values

    @field_validator("max_iterations", "max_execution_time", "tool_timeout", "closing_time")
    @classmethod
    def _refuse_nonsense(cls, value: Any, info: Any) -> Any:
        check_limit(info.field_name, value)
        return value

    @field_validator("require_approval", mode="before")
    @classmethod
    def _name_the_tools(cls, given: Any) -> list[str]:
        chosen = given if isinstance(given, list | tuple | set | frozenset) else [given]
        return [
            name
            for one in chosen
            for name in ([one] if isinstance(one, str) else [tool.name for tool in as_tools(one)])
        ]

    @model_validator(mode="after")
    def _get_ready(self) -> Self:
        if unknown := set(self.require_approval) - {tool.name for tool in self.tools}:
            raise ValueError(f"require_approval names {min(unknown)!r}, which is not a tool here")
        if clash := _name_clash(self.tools):
            warnings.warn(f"{clash} Only the last of them can be called.", stacklevel=4)
        limit = self.max_execution_time
        if self.closing_time and limit is not None and self.closing_time >= limit:
            raise ValueError("closing_time must be less than max_execution_time")
        self._current_setup()
        return self

    def _current_setup(self) -> Setup:
        setup = self._setup
        if setup is None or not setup.suits(self):
            setup = self._setup = Setup(self)
        return setup


def _as_preset(preset: str | Preset | None) -> Preset | None:
    return Preset.load(preset) if isinstance(preset, str) else preset


def _expanded(values: dict[str, Any]) -> dict[str, Any]:
    """The arguments with their preset applied, and conditions moved out of `callbacks`."""
    values = {k: v for k, v in values.items() if v is not None or k not in ("monitor", "prices")}
    conditions = as_conditions(values.get("termination"))
    if "callbacks" in values:
        values["callbacks"], moved = split_callbacks(values["callbacks"])
        conditions += as_conditions(moved)
    if preset := _as_preset(values.get("preset")):
        limits = preset.options()
        conditions += limits["termination"]
        values = limits | values | {"preset": preset.name}
    return values | {"termination": conditions}


def _options(kwargs: dict[str, Any]) -> Options:
    """Like stock, ignores the arguments that wrappers pass along."""
    return Options(**{name: kwargs[name] for name in Options.__slots__ if name in kwargs})


def _name_clash(tools: Iterable[BaseTool]) -> str | None:
    twice = [name for name, count in Counter(tool.name for tool in tools).items() if count > 1]
    return f"Two tools are named {twice[0]!r}; rename one." if twice else None
