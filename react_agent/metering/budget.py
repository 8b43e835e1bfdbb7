"""The account of what has been spent: reserve before a call, and settle after it."""

from __future__ import annotations

import asyncio
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

from react_agent.metering.queue import WaitQueue, is_running
from react_agent.records import NO_USAGE, Stop, Usage
from react_agent.termination.halt import Halt
from react_agent.termination.limits import NO_LIMITS, Limits


@dataclass(eq=False, slots=True)
class Reservation:
    """Usage that is set aside. It is `in_flight` if a call that may be billed is using it.

    The other fields let a call that needs the room judge whether waiting for it could help.
    """

    usage: Usage
    in_flight: bool
    expected_until: float = 0.0
    """The `time.monotonic()` after which nobody waits for it any more."""
    run: Budget | None = None
    """The budget of a run that cannot release it while any call inside that run is waiting."""
    thread: int | None = None
    """The thread, or else the event loop, that has to go on for it to be released."""
    loop: asyncio.AbstractEventLoop | None = None

    @property
    def is_due(self) -> bool:
        """Whether its holder is making progress, and so is going to release it."""
        is_stuck = (self.run and self.run.waiting_calls) or not is_running(self.loop)
        return not is_stuck and time.monotonic() < self.expected_until


class Totals(NamedTuple):
    spent: Usage
    in_flight: Usage
    kept: Usage
    """Reserved for calls that have not begun, such as closing calls."""


class Budget:
    """Caps, and what has been spent against them. It is safe to share between threads.

    Every reservation and charge also counts in each of the `parents`, and in theirs. A chat's turn
    inside a tool has two parents: the conversation's budget, and that of the run around it.
    """

    def __init__(
        self, limits: Limits = NO_LIMITS, *parents: Budget, spent: Usage = NO_USAGE
    ) -> None:
        self.limits = limits
        self.spent = spent
        self.on_change: Callable[[Usage], object] | None = None
        """Gets `committed()` before a reservation is used and after it is settled."""
        above = (budget for parent in parents for budget in parent.lineage)
        self._above: tuple[Budget, ...] = tuple(dict.fromkeys(above))
        self.caps: frozenset[str] = frozenset(limits.caps).union(*(p.caps for p in parents))
        """The names of the caps here and above."""
        self.closing: Reservation | None = None
        """What the run that this budget belongs to keeps for its closing call."""
        self.waiting_calls: set[object] = set()
        """The calls, here or below, that are waiting for room in any budget."""
        self.queue = WaitQueue()
        """The calls that are waiting for room under this budget's own caps."""
        self._lock = threading.RLock()
        self._held: dict[Reservation, None] = {}
        self._sums = {True: NO_USAGE, False: NO_USAGE}
        """The total of `_held`, by `in_flight`. It is kept only if this budget has caps."""

    @property
    def lineage(self) -> tuple[Budget, ...]:
        """This budget and all those above it, nearest first."""
        return (self, *self._above)

    def reserve(
        self, usage: Usage, *, in_flight: bool = True, replacing: Reservation | None = None
    ) -> Reservation:
        """Set `usage` aside here and in every budget above, or raise `Halt` at once.

        It may use the room of the reservation that it is `replacing`, which is then released.
        """
        reservation = Reservation(usage, in_flight)
        try:
            for budget in self.lineage:
                budget._hold(reservation, replacing)
        except BaseException:
            self.settle(reservation)
            raise
        if replacing:
            self.settle(replacing)
        return reservation

    def settle(self, reservation: Reservation | None, used: Usage = NO_USAGE) -> None:
        """Release a reservation, and charge what was really used."""
        for budget in self.lineage:
            budget._release(reservation, used)
            budget.queue.wake()

    def committed(self) -> Usage:
        """What is spent, with calls still in flight counted at the most that they can use."""
        with self._lock:
            unknown = (replace(h.usage, estimated=True) for h in self._held if h.in_flight)
            return sum(unknown, self.spent)

    def totals(self) -> Totals:
        """What counts against this budget's own caps."""
        with self._lock:
            return Totals(self.spent, self._sums[True], self._sums[False])

    def reservations(self) -> list[Reservation]:
        with self._lock:
            return list(self._held)

    def kept_in(self, outer: Budget) -> Usage:
        """What the runs above this one keep in `outer`, and will not release before it ends."""
        kept = (budget.closing for budget in self._above if outer in budget.lineage)
        return sum((closing.usage for closing in kept if closing), NO_USAGE)

    def share(self, ways: int) -> Limits:
        """An equal part of the money and tokens left, so that calls made at once all get some."""
        share = NO_LIMITS
        for budget in self.lineage:
            used = budget.totals().spent + self.kept_in(budget)
            cost, tokens = budget.limits.caps.get("max_cost"), budget.limits.max_tokens
            share &= Limits(
                max_cost=None if cost is None else max(cost - used.known_cost, 0) / ways,
                max_tokens=None if tokens is None else max(tokens - used.total_tokens, 0) // ways,
            )
        return share

    def has_cap(self, name: str, value: float) -> bool:
        """Whether this budget, or one above it, has this cap at exactly this value."""
        caps = (budget.limits.caps for budget in self.lineage)
        return any(name in own and float(own[name]) == value for own in caps)

    def _hold(self, reservation: Reservation, replacing: Reservation | None) -> None:
        with self._lock:
            if self.limits.caps:
                if stop := self._refusal(reservation, replacing):
                    raise Halt(stop)
                self._sums[reservation.in_flight] += _priced_part(reservation.usage)
            self._held[reservation] = None
            self._report()

    def _refusal(self, reservation: Reservation, replacing: Reservation | None) -> Stop | None:
        total = sum(self.totals(), reservation.usage)
        if replacing and replacing in self._held:
            total -= replacing.usage
        return self.limits.passed_by(total)

    def _release(self, reservation: Reservation | None, used: Usage) -> None:
        with self._lock:
            if reservation and reservation in self._held:
                del self._held[reservation]
                if self.limits.caps:
                    self._sums[reservation.in_flight] -= _priced_part(reservation.usage)
            if used is not NO_USAGE:
                self.spent += used
            self._report()

    def _report(self) -> None:
        if self.on_change:
            self.on_change(self.committed())


def _priced_part(usage: Usage) -> Usage:
    """An unknown cost would stay in a running total after it had been subtracted again."""
    return usage if usage.cost is not None else replace(usage, cost=usage.known_cost)
