"""The one account of what has been spent: reserve before a call, settle after it."""

from __future__ import annotations

import threading
from collections.abc import Callable
from dataclasses import dataclass, replace

from react_agent.records import NO_USAGE, Stop, Usage
from react_agent.termination.halt import Halt
from react_agent.termination.limits import NO_LIMITS, Limits


@dataclass(eq=False, slots=True)
class Reservation:
    """Room that is held. It is `in_flight` if a call that may be billed is using it."""

    usage: Usage
    in_flight: bool


_NOTHING_HELD = Reservation(NO_USAGE, in_flight=False)


class Budget:
    """Thread-safe. Each reservation also draws on `parent`: a conversation, loop or batch."""

    def __init__(
        self, limits: Limits = NO_LIMITS, parent: Budget | None = None, spent: Usage = NO_USAGE
    ) -> None:
        self.limits = limits
        self.spent = spent
        self._parents: tuple[Budget, ...] = (parent, *parent._parents) if parent else ()
        self._lock: threading.RLock = parent._lock if parent else threading.RLock()
        self.on_change: Callable[[Usage], object] | None = None
        """Gets `committed()` before a reservation is used and after it is settled."""
        self._held: set[Reservation] = set()
        self.caps: frozenset[str] = frozenset(limits.caps).union(parent.caps if parent else ())

    def refusal(self, usage: Usage) -> Stop | None:
        """Why `usage` does not fit on top of all that is spent and held, if it does not."""
        if not self.caps:
            return None
        with self._lock:
            for budget in (self, *self._parents):
                total = sum((held.usage for held in budget._held), budget.spent + usage)
                if stop := budget.limits.passed_by(total):
                    return stop
        return None

    def reserve(self, usage: Usage, *, in_flight: bool = True) -> Reservation:
        """Hold room for `usage`, or raise `Halt`."""
        reservation = Reservation(usage, in_flight)
        with self._lock:
            if stop := self.refusal(usage):
                raise Halt(stop)
            for budget in (self, *self._parents):
                budget._held.add(reservation)
                budget._report()
        return reservation

    def settle(self, reservation: Reservation, used: Usage = NO_USAGE) -> None:
        """Give the room back, and charge what was really used."""
        with self._lock:
            for budget in (self, *self._parents):
                budget._held.discard(reservation)
                budget.spent += used
                budget._report()

    def charge(self, used: Usage) -> None:
        """Reserve and settle at once, for what is known in advance."""
        with self._lock:
            self.settle(self.reserve(used) if self.caps else _NOTHING_HELD, used)

    def committed(self) -> Usage:
        """What is spent, with calls still in flight counted at their worst."""
        with self._lock:
            unknown = (replace(h.usage, estimated=True) for h in self._held if h.in_flight)
            return sum(unknown, self.spent)

    def share(self, ways: int) -> Limits:
        """Equal parts of the money and tokens left, so that calls made at once starve none."""
        share = NO_LIMITS
        with self._lock:
            for budget in (self, *self._parents):
                used = sum((held.usage for held in budget._held), budget.spent)
                cost, tokens = budget.limits.caps.get("max_cost"), budget.limits.max_tokens
                share &= Limits(
                    max_cost=None if cost is None else max(cost - (used.cost or 0), 0) / ways,
                    max_tokens=None
                    if tokens is None
                    else max(tokens - used.total_tokens, 0) // ways,
                )
        return share

    def _report(self) -> None:
        if self.on_change:
            self.on_change(self.committed())
