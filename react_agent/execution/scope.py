"""What a piece of work shares with the work around it: a clock, a budget and a way to cancel."""

from __future__ import annotations

import math
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from react_agent.metering.budget import Budget
from react_agent.records import Stop, StopReason
from react_agent.runtime.cancellation import CancelToken
from react_agent.runtime.clock import Clock
from react_agent.runtime.throttle import Throttle
from react_agent.termination.limits import Limits

if TYPE_CHECKING:
    from react_agent.execution.acting.approval import Approver
    from react_agent.execution.recording import Recorder


@dataclass(frozen=True, slots=True)
class Scope:
    """Handed down from a chat, loop or batch to its runs, and from a run to its calls."""

    clock: Clock = field(default_factory=Clock)
    budget: Budget = field(default_factory=Budget)
    cancel: CancelToken | None = None
    recorder: Recorder | None = None
    approver: Approver | None = None
    throttle: Throttle | None = None

    @property
    def bounded(self) -> bool:
        """Whether a call might have to be abandoned."""
        return self.cancel is not None or self.clock.limit < math.inf

    @property
    def does_own_retries(self) -> bool:
        """A client's retries would be neither metered nor paced."""
        return bool(self.budget.caps or self.throttle)

    @property
    def cancelled(self) -> bool:
        return self.cancel is not None and self.cancel.cancelled

    @classmethod
    def inside(
        cls, outer: Scope | None, limits: Limits, recorder: Recorder, cancel: CancelToken | None
    ) -> Scope:
        """The scope of a new run, which may be part of other work."""
        if outer is None:
            return cls(Clock(limits.max_execution_time), Budget(limits), cancel, recorder)
        return replace(outer.within(limits), recorder=recorder, cancel=cancel or outer.cancel)

    def within(self, limits: Limits) -> Scope:
        """A scope inside this one, with further limits of its own."""
        clock = Clock(limits.max_execution_time, self.clock)
        return replace(self, clock=clock, budget=Budget(limits, self.budget))

    def interruption(self) -> Stop | None:
        """The stop for work that has been cancelled or is out of time."""
        if self.cancelled:
            return Stop(StopReason.CANCELLED)
        if self.clock.remaining() <= 0:
            return Stop(StopReason.TIMEOUT, {"max_execution_time": round(self.clock.limit, 3)})
        return None


current_scope: ContextVar[Scope | None] = ContextVar("react_agent_scope", default=None)
"""The scope of the call that this code runs in, which is how a nested run finds its parent."""
