"""The values in which the ledger keeps shared budgets."""

from dataclasses import dataclass
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any, NamedTuple

ZERO = Decimal(0)

STORE_WAIT = 5.0
"""The seconds after which a ledger that has not answered counts as unreachable."""
HEARTBEAT = 2.0
"""A process that holds reservations writes this often, so that others know it is alive."""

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
