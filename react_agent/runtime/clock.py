"""The clock that a deadline is measured on."""

from __future__ import annotations

import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager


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
        """Seconds at the end that are kept for the closing call, and not counted as remaining."""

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
            if self._pauses:
                self._started += self._now() - self._paused_at
            self._paused_at = self._now()
            self._pauses += change
        if self._parent:
            self._parent._pause(change, below)
