"""The settings that one run follows."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

from react_agent.execution.answer_format import AnswerFormat
from react_agent.metering.prices import Price
from react_agent.monitoring.monitor import TerminationMonitor
from react_agent.prompts.wording import Wording
from react_agent.termination.conditions import Condition
from react_agent.termination.limits import Limits


@dataclass(slots=True, kw_only=True)
class RunOptions:
    """`ReActExecutor` documents the fields that share a name with its own."""

    condition: Condition
    limits: Limits
    """The run's own limits, including those that `condition` asks for."""
    monitor: TerminationMonitor
    words: Wording
    will_close: bool
    """Whether a stopped run makes a closing call for an answer."""
    prices: Mapping[str, Price] = field(default_factory=dict)
    preset: str | None = None
    closing_time: float | None = None
    tool_timeout: float | None = None
    output_ceiling: int = 4096
    handle_parsing_errors: bool | str | Callable[[Any], str] = True
    handle_tool_errors: bool = True
    handle_model_errors: bool = True
    require_approval: Collection[str] = ()
    approver: Callable[..., Any] | None = None
    verbose: bool = False
    output_key: str = "output"
    name: str | None = None
    fallback: Any = None
    answer_format: AnswerFormat | None = None
