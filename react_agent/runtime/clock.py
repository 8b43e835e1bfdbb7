"""The clock that a deadline is measured on, and the time that it keeps for the closing call."""

from __future__ import annotations

import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_LARGEST_SHARE = 0.2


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
        self._reading: tuple[float, float | None] = (now(), None)
        """When it started, and when it was paused if it is. One value, so reading needs no lock."""
        self._pauses = 0
        self._lock = threading.Lock()
        self._own_limit = math.inf if limit is None else float(limit)
        self.limit: float = min(self._own_limit, parent.remaining() if parent else math.inf)
        self.set_aside = 0.0
        """Seconds at the end that are kept for the closing call, and not counted as remaining."""

    def elapsed(self) -> float:
        started, paused_at = self._reading
        return (self._now() if paused_at is None else paused_at) - started

    def remaining(self) -> float:
        if self.limit == math.inf:
            return math.inf
        left = self._own_limit - self.elapsed()
        return (min(left, self._parent.remaining()) if self._parent else left) - self.set_aside

    def advance(self, seconds: float) -> None:
        """Count time that was used before this clock started."""
        with self._lock:
            started, paused_at = self._reading
            self._reading = started - seconds, paused_at

    @contextmanager
    def paused(self, below: Clock | None = None) -> Iterator[None]:
        """Stop this clock and those above it. If `below` is given, it and its parents run on."""
        self._pause(+1, below)
        try:
            yield
        finally:
            self._pause(-1, below)

    def _pause(self, change: int, below: Clock | None) -> None:
        if self is below:
            return
        with self._lock:
            elapsed, now = self.elapsed(), self._now()
            self._pauses += change
            self._reading = now - elapsed, now if self._pauses else None
        if self._parent:
            self._parent._pause(change, below)


def set_closing_time_aside(clock: Clock, chosen: float | None, slowest_reply: float) -> None:
    """Set aside the `chosen` seconds, or else what the replies so far suggest is needed."""
    if clock.limit == math.inf:
        return
    if chosen is None or chosen >= clock.limit:  # A call's own limit may leave no room for it.
        chosen = clock.limit * _LARGEST_SHARE
        if slowest_reply:
            chosen = min(chosen, _closing_call_time(slowest_reply))
    clock.set_aside = float(chosen)


def time_limit_for(work: float, chosen: float | None, slowest_reply: float) -> float:
    """The lowest time limit that leaves `work` seconds once the closing time is set aside."""
    if chosen is not None:
        return work + float(chosen)
    limit = work / (1 - _LARGEST_SHARE)
    return min(limit, work + _closing_call_time(slowest_reply)) if slowest_reply else limit


def _closing_call_time(slowest_reply: float) -> float:
    return 3 * slowest_reply + 0.25  # An answer tends to be longer than a step, hence the margin.
