"""Paces the model calls of many runs, and holds them all back when one is told to slow down."""

import threading
import time
from collections.abc import Callable


class Throttle:
    def __init__(
        self, per_minute: float | None = None, now: Callable[[], float] = time.monotonic
    ) -> None:
        self._interval = 60 / per_minute if per_minute else 0.0
        self._now = now
        self._next = now()
        self._lock = threading.Lock()

    def turn(self) -> float:
        """Take the next place in line. Returns the seconds until it comes."""
        with self._lock:
            wait = max(self._next - self._now(), 0)
            self._next = self._now() + wait + self._interval
        return wait

    def hold(self, seconds: float) -> None:
        with self._lock:
            self._next = max(self._next, self._now() + seconds)
