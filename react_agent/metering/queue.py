"""The order in which calls that wait for room in a budget get it."""

from __future__ import annotations

import asyncio
import threading
from bisect import bisect_left, insort
from collections.abc import Callable
from dataclasses import dataclass, field

from react_agent.runtime.stalls import stalled_for

_LONGEST_STALL = 5.0


@dataclass(order=True, frozen=True, slots=True)
class Waiter:
    rank: tuple[int, int]
    """Unique, and the lowest goes first."""
    wake: Callable[[], object] = field(compare=False)
    loop: asyncio.AbstractEventLoop | None = field(compare=False)


class WaitQueue:
    """Only the first waiter is woken when room is freed, and it wakes the next as it leaves."""

    __slots__ = ("_lock", "_waiters")

    def __init__(self) -> None:
        self._waiters: list[Waiter] = []
        self._lock = threading.RLock()

    def __bool__(self) -> bool:
        return bool(self._waiters)

    def add(self, waiter: Waiter) -> None:
        with self._lock:
            insort(self._waiters, waiter)
        self.wake()  # The first may have been waiting for the run of this one.

    def remove(self, waiter: Waiter) -> None:
        with self._lock:
            del self._waiters[bisect_left(self._waiters, waiter)]
        self.wake()

    def wake(self) -> None:
        if self._waiters and (first := self.first()):
            first.wake()

    def first(self) -> Waiter | None:
        """A waiter whose event loop is blocked or closed loses its turn to those behind it."""
        with self._lock:
            return next((waiter for waiter in self._waiters if is_running(waiter.loop)), None)


def is_running(loop: asyncio.AbstractEventLoop | None) -> bool:
    """Whether work on this event loop, or on a thread if there is none, can make progress."""
    return loop is None or stalled_for(loop) < _LONGEST_STALL
