"""The executor's settings: what each one means, and how it is checked."""

import sys
import warnings
from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any, Literal, Self

from langchain_classic.agents import AgentExecutor
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.tools import BaseTool
from pydantic import Field, field_validator, model_validator

from react_agent.metering.prices import Price
from react_agent.monitoring.monitor import TerminationMonitor
from react_agent.termination.conditions import as_conditions
from react_agent.termination.limits import check_closing_time, check_limit
from react_agent.termination.presets import Preset
from react_agent.tools.adapt import as_tools, by_name


class ExecutorFields(AgentExecutor):
    """The fields that `ReActExecutor` adds to those of `AgentExecutor`."""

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
    fallback: Any = None
    """The answer wherever one would be forced: a value, or a function of the run's record."""
    tool_timeout: float | None = None
    """Seconds for each tool call. A tool's own `metadata={"timeout": ...}` comes first."""
    closing_time: float | None = None
    """Seconds of the time limit kept for the closing call; by default at most a fifth of it."""
    output_ceiling: int = Field(default=4096, ge=1)
    """The longest reply, in tokens, under a cap on cost or tokens."""
    max_observation_chars: int = Field(default=20_000, ge=1)
    """Under `from_llm`, longer observations are cut."""

    @model_validator(mode="before")
    @classmethod
    def _expand(cls, values: Any) -> Any:
        return _expanded(values) if isinstance(values, dict) else values

    @field_validator("max_iterations", "max_execution_time", "tool_timeout", "closing_time")
    @classmethod
    def _check_limit(cls, value: Any, info: Any) -> Any:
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
    def _check_together(self) -> Self:
        if unknown := set(self.require_approval) - by_name(self.tools).keys():
            raise ValueError(f"require_approval names {min(unknown)!r}, which is not a tool here")
        if clash := name_clash(self.tools):
            warnings.warn(f"{clash} Only the last of them can be called.", stacklevel=4)
        check_closing_time(self.closing_time, self.max_execution_time)
        return self


def as_preset(preset: str | Preset | None) -> Preset | None:
    return Preset.load(preset) if isinstance(preset, str) else preset


def _expanded(values: dict[str, Any]) -> dict[str, Any]:
    """The arguments with their preset applied, and conditions moved out of `callbacks`."""
    if _is_graph(values.get("agent")):
        raise ValueError(
            "The agent is a LangGraph graph, which runs its own loop. To limit an agent from "
            "create_agent, give it middleware=[TerminationMiddleware(...)]."
        )
    values = {k: v for k, v in values.items() if v is not None or k not in ("monitor", "prices")}
    conditions = as_conditions(values.get("termination"))
    if "callbacks" in values:
        values["callbacks"], moved = split_callbacks(values["callbacks"])
        conditions += as_conditions(moved)
    if preset := as_preset(values.get("preset")):
        limits = preset.options()
        conditions += limits["termination"]
        values = limits | values | {"preset": preset.name}
    return values | {"termination": conditions}


def _is_graph(agent: Any) -> bool:
    """Whether it is a graph that takes messages, where an agent takes its intermediate steps."""
    # If LangGraph has not been imported, nothing can be one of its graphs.
    graph = getattr(sys.modules.get("langgraph.pregel"), "Pregel", ())
    agent = getattr(agent, "bound", agent)
    return (
        isinstance(agent, graph)
        and "messages" in agent.channels
        and "intermediate_steps" not in agent.channels
    )


def name_clash(tools: Iterable[BaseTool]) -> str | None:
    twice = [name for name, count in Counter(tool.name for tool in tools).items() if count > 1]
    return f"Two tools are named {twice[0]!r}; rename one." if twice else None


def split_callbacks(callbacks: Any) -> tuple[Any, list[Any]]:
    """LangChain's handlers, and apart from them the conditions that are not handlers too."""
    if not isinstance(callbacks, list):
        return callbacks, []
    conditions = [
        c for c in callbacks if is_condition(c) and not isinstance(c, BaseCallbackHandler)
    ]
    return [c for c in callbacks if not any(c is found for found in conditions)], conditions


def is_condition(candidate: Any) -> bool:
    is_function = callable(candidate) and not hasattr(candidate, "on_chain_start")
    return is_function or hasattr(candidate, "should_terminate")
