"""The keyword arguments of one call of an executor."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from react_agent.execution.planning.folding import History
from react_agent.execution.scope import Scope
from react_agent.metering.sizing import InputBounds
from react_agent.records import RunRecord
from react_agent.runtime.cancellation import CancelToken
from react_agent.termination.limits import NO_LIMITS, Limits


@dataclass(slots=True)
class CallOptions:
    """`ReActExecutor` documents the public ones."""

    context: Any = None
    max_iterations: int | None = None
    max_execution_time: float | None = None
    termination: Any = None
    cancel: CancelToken | None = None
    resume: RunRecord | None = None
    run_id: Any = None
    include_run_info: bool = False
    return_only_outputs: bool = False

    scope: Scope | None = None
    """The scope of the chat, batch or workflow that makes this call."""
    history: History | None = None
    """A chat's earlier turns, ready for our own planner, which may fold and summarize them."""
    bounds: InputBounds | None = None
    """What a chat's earlier turns have learned of the size of its prompts."""
    on_end: Callable[[RunRecord, str | BaseException], object] | None = None
    """Gets the record with the unmasked answer or the exception, even if a stream is closed."""
    caller_data: Any = None
    """JSON that a durable run keeps for its caller, such as the flags of a command."""
    has_consumer: bool = False
    """Whether the caller reads the run's events as they happen."""
    answer_deltas: bool = False
    """Whether to give out the answer as it is written, which makes the model stream."""

    @property
    def limits(self) -> Limits:
        if self.max_iterations is None and self.max_execution_time is None:
            return NO_LIMITS
        return Limits(self.max_iterations, self.max_execution_time)

    @classmethod
    def of(cls, arguments: dict[str, Any]) -> CallOptions:
        """Like stock, this ignores the other arguments that wrappers pass along."""
        return cls(**{name: arguments[name] for name in arguments if name in cls.__slots__})
