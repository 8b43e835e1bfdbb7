"""A budget that processes share, and how a call gets its money from the store."""

from __future__ import annotations

from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from decimal import Decimal
from functools import partial

from react_agent.metering.account import Account, Order
from react_agent.metering.budget import Budget, Reservation, Totals
from react_agent.metering.queue import Waiter
from react_agent.records import Stop, StopReason, Usage
from react_agent.runtime.cancellation import CancelScope
from react_agent.runtime.effects import Call, Flow, Perform
from react_agent.termination.halt import Halt
from react_agent.termination.limits import Limits


@dataclass(frozen=True)
class _NamedLimits(Limits):
    name: str = ""

    def passed_by(self, usage: Usage) -> Stop | None:
        stop = super().passed_by(usage)
        return stop and Stop(stop.reason, {**stop.details, "budget": self.name})


class StoredBudget(Budget):
    """A cost cap on an account. It is enforced in the store, when a `Claim` places its order."""

    def __init__(self, account: Account, max_cost: Decimal) -> None:
        super().__init__(_NamedLimits(max_cost=max_cost, name=account.id.name))
        self.account, self.max_cost = account, max_cost
        self.queue = account.queue

    def totals(self) -> Totals:
        return self.account.totals()

    def reservations(self) -> list[Reservation]:
        return self.account.reservations()

    def _hold(self, reservation: Reservation, replacing: Reservation | None) -> None:
        self.account.hold(reservation)

    def _release(self, reservation: Reservation | None, used: Usage) -> None:
        self.account.release(reservation, used.known_cost)


def stored_caps(budgets: Sequence[Budget]) -> dict[Account, Decimal]:
    """The tightest cap on each account that is among these budgets."""
    caps: dict[Account, Decimal] = {}
    for one in budgets:
        if isinstance(one, StoredBudget):
            caps[one.account] = min(one.max_cost, caps.get(one.account, one.max_cost))
    return caps


@contextmanager
def ordering(
    caps: dict[Account, Decimal], cost: Decimal, waiter: Waiter
) -> Iterator[dict[Account, Order]]:
    """Ask each store to set `cost` aside. What is not reserved inside the block is given back."""
    orders = {
        account: Order(
            Reservation(Usage(cost=cost), True, float("inf"), loop=waiter.loop), cap, waiter.wake
        )
        for account, cap in caps.items()
    }
    try:
        for account, order in orders.items():
            account.order(order)
        yield orders
    finally:
        for account, order in orders.items():
            account.withdraw(order)


def all_granted(
    orders: dict[Account, Order], cancellation: CancelScope
) -> Generator[float, None, bool]:
    """Yield times to wait until each store has answered. Raises `Halt` if one cannot be reached."""
    for account, order in orders.items():
        while order.granted is None and (left := account.time_left()) > 0:
            if stop := cancellation.interruption():
                raise Halt(stop)
            yield min(left, cancellation.clock.remaining())
        if order.granted is None or order.error:
            name, cause = account.id.name, order.error or "it is not responding"
            error = f"The store of the budget {name!r} cannot be reached: {cause}"
            raise Halt(Stop(StopReason.COST, {"budget": name, "error": error}))
    return all(order.granted for order in orders.values())


def save_charges(budget: Budget, scope: CancelScope, *, is_async: bool) -> Flow[None]:
    """Wait, as long as `scope` can afford, until other processes can see what a run has spent."""
    for account in stored_caps(budget.lineage) if budget.caps and not scope.cancelled else ():
        flush = partial(account.wait_briefly, scope)
        if is_async:
            yield Perform([Call("store", flush)])
        else:
            flush()
