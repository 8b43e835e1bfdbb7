"""Keeps the budgets that processes share."""

import threading
from collections import defaultdict
from collections.abc import Callable, Iterable
from decimal import Decimal
from typing import Any

import sqlalchemy as sa

from react_agent.storage.balances import (
    HEARTBEAT,
    STORE_WAIT,
    ZERO,
    Balance,
    BudgetId,
    Holding,
    Statement,
)
from react_agent.storage.database import Database
from react_agent.storage.forking import PerProcess
from react_agent.storage.schema import alerts, budgets, holdings

_LAPSES_AFTER = 4 * HEARTBEAT
_MAX_CONNECTIONS = 4


class Ledger(PerProcess):
    """A row for each budget and period, and one for each process that has reserved in it.

    The row of a process that has died stays, and counts as spent in the period when it was written.
    Money is stored as decimal text and added up in Python, so that no cent is lost to rounding.
    """

    def __init__(self, database: Database) -> None:
        self._database = database
        self.location = database.location
        insert = database.dialect.insert(budgets)
        self._lock_budget = insert.on_conflict_do_update(
            index_elements=budgets.primary_key, set_={"max_cost": insert.excluded.max_cost}
        ).returning(budgets.c.spent)
        self._set_spent = budgets.update().where(
            _of_budget(budgets), budgets.c.period == sa.bindparam("in_period")
        )
        self._holdings = sa.select(holdings, (holdings.c.expires > database.now).label("is_alive"))
        self._holdings_of_budget = self._holdings.where(_of_budget(holdings))
        self._clear = holdings.delete().where(
            _of_budget(holdings), holdings.c.holder == sa.bindparam("of_holder")
        )
        self._hold = holdings.insert().values(expires=database.now + _LAPSES_AFTER)
        super().__init__()

    def _reset(self) -> None:
        self._slots = threading.Semaphore(_MAX_CONNECTIONS)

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
        which = _parameters(budget)
        with self._slots, self._database.writing(STORE_WAIT - 1) as connection:
            period = budget.period()
            key = {"name": budget.name, "per": budget.per or "", "period": period}
            new = key | {"max_cost": str(max_cost), "spent": "0"}
            spent = Decimal(connection.execute(self._lock_budget, new).scalar_one()) + charge
            if charge:
                change = which | {"in_period": period, "spent": str(spent)}
                connection.execute(self._set_spent, change)
            rows = connection.execute(self._holdings_of_budget, which).all()
            others = [row for row in rows if row.holder != holder]
            balance = _balance(period, spent, others)
            ours = decide(balance)
            if len(others) < len(rows):
                connection.execute(self._clear, which | {"of_holder": holder})
            if ours.reserved:
                amounts = {name: str(amount) for name, amount in ours._asdict().items()}
                connection.execute(self._hold, key | amounts | {"holder": holder})
        return balance

    def claim_alert(self, budget: BudgetId, period: str, share: str) -> bool:
        """Return whether this is the first process to ask for this alert in the period."""
        insert = self._database.dialect.insert(alerts).on_conflict_do_nothing()
        key = {"name": budget.name, "per": budget.per or "", "period": period, "share": share}
        with self._database.writing() as connection:
            return connection.scalar(insert.returning(alerts.c.name), key) is not None

    def statements(self, budget: BudgetId | None = None) -> list[Statement]:
        """Each budget in the latest period in which it was used, or just this one as of now."""
        latest = sa.select(budgets.c.name, budgets.c.per, sa.func.max(budgets.c.period))
        latest = latest.group_by(budgets.c.name, budgets.c.per).correlate(None)
        query = budgets.select().where(sa.tuple_(*budgets.primary_key).in_(latest))
        held_query, which = self._holdings, {}
        if budget:
            query = budgets.select().where(_of_budget(budgets), budgets.c.period == budget.period())
            held_query, which = self._holdings_of_budget, _parameters(budget)
        with self._database.reading() as connection:
            if not sa.inspect(connection).has_table(budgets.name):  # It is old and read-only.
                return []
            rows, held = connection.execute(query, which).all(), defaultdict(list)
            for row in connection.execute(held_query, which):
                held[row.name, row.per].append(row)
        statements = []
        for name, per, period, max_cost, spent in rows:
            balance = _balance(period, Decimal(spent), held[name, per])
            total = balance.spent + balance.others.reserved
            statements.append(Statement(name, per or None, period, Decimal(max_cost), total))
        return statements


def _of_budget(table: sa.Table) -> Any:
    return (table.c.name == sa.bindparam("of_name")) & (table.c.per == sa.bindparam("of_per"))


def _parameters(budget: BudgetId) -> dict[str, str]:
    return {"of_name": budget.name, "of_per": budget.per or ""}


def _balance(period: str, spent: Decimal, rows: Iterable[Any]) -> Balance:
    """A live process counts whatever its period, since a call is charged when it ends."""
    alive = [row for row in rows if row.is_alive]
    dead = [row for row in rows if not row.is_alive and row.period == period]
    others = Holding(*(_total(alive, column) for column in Holding._fields))
    return Balance(period, spent + _total(dead, "reserved"), others)


def _total(rows: Iterable[Any], column: str) -> Decimal:
    return sum((Decimal(getattr(row, column)) for row in rows), ZERO)
