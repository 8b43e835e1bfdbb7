"""What a piece of work shares with the work around it: a clock, a budget and a way to cancel."""

from __future__ import annotations

import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from react_agent.execution.throttle import Throttle
from react_agent.records import Stop, StopReason
from react_agent.termination.budget import Budget
from react_agent.termination.limits import Limits

if TYPE_CHECKING:
    from react_agent.execution.approval import Approver
    from react_agent.execution.recording import Recorder


class CancelToken:
    """Stops runs from any thread. They return at once, with the reason `cancelled`."""

    def __init__(self) -> None:
        self.cancelled = False
        self._watchers: list[Callable[[], object]] = []

    def cancel(self) -> None:
        """Stop every run that was given this token."""
        self.cancelled = True
        for watcher in tuple(self._watchers):
            watcher()

    def watch(self, watcher: Callable[[], object]) -> Callable[[], None]:
        """Have `watcher` called on cancelling. Returns the function that undoes this."""
        self._watchers.append(watcher)
        return lambda: self._watchers.remove(watcher)


class Clock:
    """Counts time against a limit, its own or its parent's, and can be paused."""

    def __init__(
        self,
        limit: float | None = None,
        parent: Clock | None = None,
        now: Callable[[], float] = time.monotonic,
    ) -> None:
        self._parent = parent
        self._now = now
        self._started = now()
        self._paused_at = 0.0
        self._pauses = 0
        self._lock = threading.Lock()
        self._own_limit = math.inf if limit is None else limit
        self.limit: float = min(self._own_limit, parent.remaining() if parent else math.inf)
        self.set_aside = 0.0
        """Seconds at the end that ordinary work may not use."""

    def elapsed(self) -> float:
        with self._lock:
            return (self._paused_at if self._pauses else self._now()) - self._started

    def remaining(self) -> float:
        if self.limit == math.inf:
            return math.inf
        left = self._own_limit - self.elapsed()
        return (min(left, self._parent.remaining()) if self._parent else left) - self.set_aside

    def advance(self, seconds: float) -> None:
        """Count time that was used before this clock started."""
        self._started -= seconds

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Stop this clock and those above it, while a person decides."""
        self._pause(+1)
        try:
            yield
        finally:
            self._pause(-1)

    def _pause(self, change: int) -> None:
        with self._lock:
            if self._pauses:
                self._started += self._now() - self._paused_at
            self._paused_at = self._now()
            self._pauses += change
        if self._parent:
            self._parent._pause(change)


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
