"""The account of what has been spent: reserve before a call, and settle after it."""

from __future__ import annotations

import threading
from collections.abc import Callable
from dataclasses import dataclass, replace

from react_agent.records import NO_USAGE, Stop, Usage
from react_agent.termination.halt import Halt
from react_agent.termination.limits import NO_LIMITS, Limits


@dataclass(eq=False, slots=True)
class Reservation:
    """Usage that is set aside. It is `in_flight` if a call that may be billed is using it."""

    usage: Usage
    in_flight: bool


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
        above = (budget for parent in parents for budget in (parent, *parent._above))
        self._above: tuple[Budget, ...] = tuple(dict.fromkeys(above))
        self._lock = threading.RLock()
        self._held: set[Reservation] = set()
        self.caps: frozenset[str] = frozenset(limits.caps).union(*(p.caps for p in parents))
        """The names of the caps here and above."""

    def refusal(self, usage: Usage) -> Stop | None:
        """Why `usage` does not fit on top of all that is spent and reserved, if it does not."""
        for budget in (self, *self._above):
            if stop := budget._own_refusal(usage):
                return stop
        return None

    def reserve(self, usage: Usage, *, in_flight: bool = True) -> Reservation:
        """Set `usage` aside here and in every budget above, or raise `Halt`."""
        reservation = Reservation(usage, in_flight)
        try:
            for budget in (self, *self._above):
                budget._hold(reservation)
        except BaseException:
            self.settle(reservation)
            raise
        return reservation

    def settle(self, reservation: Reservation | None, used: Usage = NO_USAGE) -> None:
        """Release a reservation, and charge what was really used."""
        for budget in (self, *self._above):
            with budget._lock:
                budget._held.discard(reservation)
                budget.spent += used
                budget._report()

    def charge(self, used: Usage) -> None:
        """Reserve and settle at once, for usage that is known in advance."""
        self.settle(self.reserve(used) if self.caps else None, used)

    def committed(self) -> Usage:
        """What is spent, with calls still in flight counted at the most that they can use."""
        with self._lock:
            unknown = (replace(h.usage, estimated=True) for h in self._held if h.in_flight)
            return sum(unknown, self.spent)

    def share(self, ways: int) -> Limits:
        """An equal part of the money and tokens left, so that calls made at once all get some."""
        share = NO_LIMITS
        for budget in (self, *self._above):
            used = budget._spent_and_held()
            cost, tokens = budget.limits.caps.get("max_cost"), budget.limits.max_tokens
            share &= Limits(
                max_cost=None if cost is None else max(cost - used.known_cost, 0) / ways,
                max_tokens=None if tokens is None else max(tokens - used.total_tokens, 0) // ways,
            )
        return share

    def has_cap(self, name: str, value: float) -> bool:
        """Whether this budget, or one above it, has this cap at exactly this value."""
        caps = (budget.limits.caps for budget in (self, *self._above))
        return any(name in own and float(own[name]) == value for own in caps)

    def _hold(self, reservation: Reservation) -> None:
        with self._lock:
            if stop := self._own_refusal(reservation.usage):
                raise Halt(stop)
            self._held.add(reservation)
            self._report()

    def _own_refusal(self, usage: Usage) -> Stop | None:
        return self.limits.passed_by(self._spent_and_held() + usage) if self.limits.caps else None

    def _spent_and_held(self) -> Usage:
        with self._lock:
            return sum((held.usage for held in self._held), self.spent)

    def _report(self) -> None:
        if self.on_change:
            self.on_change(self.committed())
