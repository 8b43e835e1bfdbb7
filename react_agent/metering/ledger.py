"""The interface of the store that keeps shared budgets, and its implementation in memory."""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any, NamedTuple, Protocol

ZERO = Decimal(0)

PERIOD_FORMATS = {None: "", "hour": "%Y-%m-%dT%H", "day": "%Y-%m-%d", "month": "%Y-%m"}


class BudgetId(NamedTuple):
    name: str
    per: str | None

    def period(self) -> str:
        """The current period in UTC, such as `2026-12-27`. It is empty if there are no periods."""
        return datetime.now(UTC).strftime(PERIOD_FORMATS[self.per])


class Holding(NamedTuple):
    """The dollars that a process has reserved, and the parts that others may expect back."""

    reserved: Decimal = ZERO
    for_calls: Decimal = ZERO
    for_closing: Decimal = ZERO


class Balance(NamedTuple):
    """A budget as one process sees it. `spent` includes the reservations of dead processes."""

    period: str
    spent: Decimal = ZERO
    others: Holding = Holding()


@dataclass(frozen=True, slots=True)
class Statement:
    """A budget in one period. `spent` includes all that is reserved."""

    name: str
    per: str | None
    period: str
    max_cost: Decimal
    spent: Decimal

    def as_numbers(self) -> dict[str, Any]:
        """The fields and what remains, by name, in values that JSON can hold."""
        left = max(self.max_cost - self.spent, ZERO)
        money = {"max_cost": self.max_cost, "spent": self.spent, "remaining": left}
        when = {"per": self.per, "period": self.period or None}
        return {"name": self.name, **when, **{key: float(value) for key, value in money.items()}}


class Ledger(Protocol):
    def update(
        self,
        budget: BudgetId,
        holder: str,
        max_cost: Decimal,
        charge: Decimal,
        decide: Callable[[Balance], Holding],
    ) -> Balance:
        """Atomically add `charge`, and replace what `holder` has reserved with what `decide` says.

        Returns the balance that `decide` was given. `max_cost` is stored only for reports.
        """

    def statements(self, budget: BudgetId | None = None) -> list[Statement]:
        """Each budget, or just this one, in the latest period in which it was used."""


class MemoryLedger:
    """The ledger of a monitor without a database, so this process is the only holder."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._budgets: dict[BudgetId, tuple[Balance, Statement]] = {}

    def update(
        self,
        budget: BudgetId,
        holder: str,
        max_cost: Decimal,
        charge: Decimal,
        decide: Callable[[Balance], Holding],
    ) -> Balance:
        with self._lock:
            period = budget.period()
            before, _ = self._budgets.get(budget, (None, None))
            spent = charge + (before.spent if before and before.period == period else ZERO)
            balance = Balance(period, spent)
            total = spent + decide(balance).reserved
            self._budgets[budget] = balance, Statement(*budget, period, max_cost, total)
            return balance

    def statements(self, budget: BudgetId | None = None) -> list[Statement]:
        with self._lock:
            chosen = self._budgets.keys() if budget is None else {budget} & self._budgets.keys()
            return [self._budgets[one][1] for one in chosen]
