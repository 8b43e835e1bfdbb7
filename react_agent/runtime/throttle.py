"""Limits the rate of the model calls of many runs, and delays them all after a rate-limit error."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable

from react_agent.runtime.clock import Clock


class Throttle:
    """Hands out evenly spaced times to make a call at. It also obeys its `parent`'s rate."""

    def __init__(
        self,
        per_minute: float | None = None,
        now: Callable[[], float] = time.monotonic,
        *,
        parent: Throttle | None = None,
        clock: Clock | None = None,
    ) -> None:
        self.clock = clock
        """The clock of the work that owns the throttle. It keeps running while a call waits."""
        self._parent = parent
        self._interval = 60 / per_minute if per_minute else 0.0
        self._now = now
        self._next = now()
        self._lock = threading.Lock()

    def turn(self) -> float:
        """Take the next free time. Returns the seconds until it comes."""
        earliest = self._parent.turn() if self._parent else 0
        with self._lock:
            wait = max(self._next - self._now(), earliest)
            self._next = self._now() + wait + self._interval
        return wait

    def hold(self, seconds: float) -> None:
        """Hand out no time sooner than `seconds` from now."""
        with self._lock:
            self._next = max(self._next, self._now() + seconds)
        if self._parent:
            self._parent.hold(seconds)
