"""`SharedBudget`, the condition that `monitor.budget` returns."""

from __future__ import annotations

import logging
from collections.abc import Callable
from decimal import Decimal
from functools import partial
from typing import TYPE_CHECKING, Any, Self

from react_agent.metering.account import Alert, open_account
from react_agent.metering.shared import StoredBudget
from react_agent.records import Progress
from react_agent.runtime.cancellation import CancelScope
from react_agent.runtime.loops import blocking
from react_agent.serialising import UNPRINTABLE
from react_agent.storage.balances import PERIOD_FORMATS, STORE_WAIT, ZERO, BudgetId
from react_agent.termination.conditions import Condition
from react_agent.termination.limits import Limits, dollars
from react_agent.views.text import money

if TYPE_CHECKING:
    from react_agent.storage.ledger import Ledger

logger = logging.getLogger("react_agent")

_MAX_NAME_LENGTH = 500
_ALERT_AT = 0.8


class SharedBudget(Condition):
    """A cost cap that counts the spending of every run, in any process, that names this budget."""

    reads_text = False

    def __init__(
        self,
        ledger: Ledger,
        budget: BudgetId,
        max_cost: float | Decimal,
        reopen: Callable[[], SharedBudget] | None,
    ) -> None:
        _check(budget, max_cost)
        self.max_cost = dollars("max_cost", max_cost)
        self.per = budget.per
        self._account = open_account(ledger, budget)
        self._reopen = reopen

    @property
    def name(self) -> str:
        return self._account.id.name

    @property
    def limits(self) -> Limits:
        return Limits(shared=(StoredBudget(self._account, self.max_cost),))

    @property
    def spent(self) -> Decimal:
        """The dollars used in the current period, with calls in flight at their reserved cost.

        This reads the store, and raises `SetupError` if it cannot.
        """
        account = self._account
        account.writer.wait_briefly(CancelScope(), STORE_WAIT)
        found = account.ledger.statements(account.id)
        return next((one.spent for one in found if one.period == account.id.period()), ZERO)

    @property
    def remaining(self) -> Decimal:
        """`max_cost` less `spent`, and never below zero."""
        return max(self.max_cost - self.spent, ZERO)

    def should_terminate(self, progress: Progress) -> None:
        """The cap is enforced before each model call, so there is nothing to check after one."""

    def __repr__(self) -> str:
        return f"SharedBudget({self.name!r}, max_cost={self.max_cost}, per={self.per!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        if self._reopen is None:
            raise TypeError(
                f"The budget {self.name!r} is in memory, so another process cannot share it. "
                "Give its monitor a SQLite file or a PostgreSQL URL."
            )
        return self._reopen, ()

    def __deepcopy__(self, memo: Any) -> Self:
        return self


def add_alert(budget: SharedBudget, share: Any, on_alert: Callable[..., Any] | None) -> None:
    """Have a share of the budget give an alert, in place of any that it gave before."""
    share = _ALERT_AT if share is None else share
    if (
        isinstance(share, bool)
        or not isinstance(share, int | float | Decimal)
        or not 0 < share <= 1
    ):
        raise ValueError(f"alert_at must be a share above 0 and at most 1, not {share!r}")
    if on_alert is not None and not callable(on_alert):
        raise TypeError(f"on_alert must be a function that takes the budget, not {on_alert!r}")
    call = partial(blocking(on_alert or _log_alert), budget)
    amount = budget.max_cost * Decimal(str(share))
    budget._account.alerts[str(float(share))] = Alert(amount, call)


def _log_alert(budget: SharedBudget) -> None:
    spent, cap = money(budget.spent), money(budget.max_cost)
    logger.warning("The budget %r has spent %s of its %s.", budget.name, spent, cap)


def _check(budget: BudgetId, max_cost: Any) -> None:
    name, per = budget
    if not isinstance(name, str) or not name.strip() or UNPRINTABLE.search(name):
        raise ValueError(f"A budget's name must be some printable text, not {name!r}")
    if len(name) > _MAX_NAME_LENGTH:
        raise ValueError(f"A budget's name may have at most {_MAX_NAME_LENGTH} characters.")
    if per not in tuple(PERIOD_FORMATS):
        raise ValueError(f"per must be 'hour', 'day', 'month' or None, not {per!r}")
    if max_cost is None or max_cost == float("inf"):
        raise ValueError(f"max_cost must be a number of dollars, not {max_cost!r}")
