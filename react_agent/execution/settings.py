"""`RunSettings`: all that a user can set for a run, whichever way it comes in."""

from collections.abc import Callable, Iterable
from typing import Any, Literal, Self

from langchain_core.callbacks import BaseCallbackHandler
from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from react_agent.known_secrets import remember_secrets
from react_agent.metering.prices import Price, find_tariff
from react_agent.monitoring.monitor import TerminationMonitor
from react_agent.prompts.wording import Wording, wording
from react_agent.records import StepStatus, StopReason
from react_agent.termination.conditions import Condition, any_of, as_conditions
from react_agent.termination.limits import Limits, check_limit
from react_agent.termination.presets import Preset
from react_agent.termination.repetition import ErrorStreak, with_repetition_guard
from react_agent.tools.adapt import as_tools

_GUARDS_ON: dict[str, Any] = {
    "early_stopping_method": "generate",
    "handle_parsing_errors": True,
    "handle_tool_errors": True,
    "handle_model_errors": True,
    "max_parse_errors": 3,
    "max_tool_errors": 3,
    "warn_near_limit": True,
}
_ALSO_LANGCHAINS = {"name", "early_stopping_method", "handle_parsing_errors"}


class RunSettings(BaseModel):
    """The limits of a run, and what it does when something goes wrong."""

    model_config = ConfigDict(arbitrary_types_allowed=True)

    name: str | None = None
    """The agent's name, in records and traces."""
    max_iterations: int | None = None
    """Model calls that plan a step. The closing call is not one."""
    max_execution_time: float | None = None
    """Seconds for the whole run. A hung model or tool is abandoned."""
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

    handle_parsing_errors: bool | str | Callable[[Any], str] = False
    """Whether an unusable reply goes back to the model, or the text that goes back with it."""
    handle_tool_errors: bool = False
    """Whether a tool's exception becomes an observation."""
    handle_model_errors: bool = False
    """Whether a model failure after the first step gives a forced result rather than raising."""
    max_parse_errors: int | None = Field(default=None, ge=1)
    """Stop after this many unusable replies in a row."""
    max_tool_errors: int | None = Field(default=None, ge=1)
    """Stop after this many iterations in a row whose tool calls all failed."""
    warn_near_limit: bool = False
    """Whether the model is told what is left when a limit is near, so that it can finish."""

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

    @classmethod
    def guarded(
        cls, given: dict[str, Any], *, repetition_guard: bool = True, **defaults: Any
    ) -> Self:
        """With the guards on. What is `given` wins over its preset, and that over `defaults`."""
        preset = _as_preset(given.get("preset"))
        chosen = preset.options() if preset else {}
        defaults = {k: v for k, v in (_GUARDS_ON | defaults).items() if k not in chosen}
        settings = cls(**defaults | given | {"preset": preset})
        if repetition_guard:
            settings.termination = with_repetition_guard(settings.termination)
        return settings

    def joined(self, conditions: Iterable[Any]) -> Self:
        """A copy for one call, which has these conditions too."""
        return self.model_copy(
            update={"termination": [*as_conditions(self.termination), *conditions]}
        )

    def falls_back(self, reason: str) -> bool:
        """Whether the `fallback` replaces a forced answer.

        A run that waits has not failed, which only a function of the record can tell.
        """
        if reason == StopReason.AWAITING_APPROVAL:
            return callable(self.fallback)
        return self.fallback is not None

    @property
    def condition(self) -> Condition:
        """All that can stop the run between its calls."""
        streaks = [
            ErrorStreak(status, length, reason)
            for status, length, reason in (
                (StepStatus.UNUSABLE, self.max_parse_errors, StopReason.PARSE_ERROR),
                (StepStatus.FAILED, self.max_tool_errors, StopReason.TOOL_ERROR),
            )
            if length is not None
        ]
        return any_of([*streaks, *as_conditions(self.termination)])

    @property
    def limits(self) -> Limits:
        """The hard limits, with those that the conditions ask for."""
        return Limits(self.max_iterations, self.max_execution_time) & self.condition.limits

    @property
    def words(self) -> Wording:
        return wording("en")

    @model_validator(mode="before")
    @classmethod
    def _expand(cls, values: Any) -> Any:
        """Apply the preset, and move conditions out of `callbacks`."""
        if not isinstance(values, dict):
            return values
        optional = ("monitor", "prices")
        values = {k: v for k, v in values.items() if v is not None or k not in optional}
        conditions = as_conditions(values.get("termination"))
        if "callbacks" in values:
            values["callbacks"], moved = split_callbacks(values["callbacks"])
            conditions += as_conditions(moved)
        if preset := _as_preset(values.get("preset")):
            limits = preset.options()
            conditions += limits["termination"]
            values = limits | values | {"preset": preset.name}
        return values | {"termination": conditions}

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
    def _get_ready(self) -> Self:
        limit = self.max_execution_time
        if self.closing_time and limit is not None and self.closing_time >= limit:
            raise ValueError("closing_time must be less than max_execution_time")
        # The price list takes half a second to load, which must not come out of a run's time.
        find_tariff("gpt-4o", {})
        remember_secrets()
        return self


def refuse_settings(arguments: Iterable[str]) -> None:
    """Raise `TypeError` if a call's unused arguments hold a guard, which would not apply.

    Any others are ignored, as `AgentExecutor` and LangGraph ignore them.
    """
    ours = RunSettings.model_fields.keys() - _ALSO_LANGCHAINS
    for name in arguments:
        if name in ours or name.startswith("max_"):
            raise TypeError(
                f"A single call does not take {name}=. It takes max_iterations, max_execution_time "
                "and termination, as in termination=CostBasedTermination(0.05). Give other "
                "settings when you build the agent."
            )


def _as_preset(preset: str | Preset | None) -> Preset | None:
    return Preset.load(preset) if isinstance(preset, str) else preset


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
