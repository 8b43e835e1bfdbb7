"""This process's side of a shared budget, which a background writer keeps in step with the ledger.

Only that writer waits for the store. A call places an order and waits for the answer within its own
deadline, and a charge is saved afterwards. Until it is, the larger reservation stands in for it.
"""

from __future__ import annotations

import logging
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal
from typing import TYPE_CHECKING, NamedTuple
from uuid import uuid4
from weakref import WeakValueDictionary

from react_agent.metering.budget import Reservation, Totals
from react_agent.metering.queue import WaitQueue
from react_agent.records import Usage
from react_agent.redaction import describe_error
from react_agent.runtime.cancellation import CancelScope
from react_agent.storage.balances import HEARTBEAT, STORE_WAIT, ZERO, Balance, BudgetId, Holding
from react_agent.storage.errors import StoreError
from react_agent.storage.forking import PerProcess
from react_agent.storage.heartbeat import Heartbeat
from react_agent.storage.writer import Writer

if TYPE_CHECKING:
    from react_agent.storage.ledger import Ledger

logger = logging.getLogger("react_agent")


@dataclass(eq=False, slots=True)
class Order:
    """A request to set money aside in the ledger. One for no money only refreshes the balance."""

    reservation: Reservation
    max_cost: Decimal
    wake: Callable[[], object]
    granted: bool | None = None
    """`None` until the store has answered."""
    error: str | None = None


class Alert(NamedTuple):
    """What to call once a period, when this many dollars of it have been spent."""

    amount: Decimal
    call: Callable[[], object]


class Account(PerProcess):
    """The reservations and unsaved charges that this process has in one budget."""

    def __init__(self, ledger: Ledger, budget: BudgetId) -> None:
        self.ledger, self.id = ledger, budget
        self._max_cost = ZERO
        """That of the latest order."""
        what = f"The latest spending in the budget {budget.name!r}"
        self.writer: Writer[None] = Writer(
            ledger.location, "budget", lambda _: self._update(), lambda _: what, batch_size=10_000
        )
        """Each of its items says that something has changed, and one update saves all changes."""
        self.alerts: dict[str, Alert] = {}
        """By the share of the cap that each is for."""
        self.alerter: Writer[tuple[str, str]] = Writer(
            ledger.location,
            "alert",
            lambda due: self._alert(*due[0]),
            lambda _: f"The alert of the budget {budget.name!r}",
            batch_size=1,
        )
        """It has a thread of its own, so that a slow alert holds up no reservation."""
        self._heartbeat = Heartbeat(HEARTBEAT, self._beat)
        super().__init__()

    def order(self, order: Order) -> None:
        """Ask the store. If it agrees, the order's reservation is held until `withdraw`."""
        with self._lock:
            self._orders[order], self._max_cost = None, order.max_cost
            self.writer.put(None)

    def withdraw(self, order: Order) -> None:
        with self._lock:
            self._orders.pop(order, None)
            self.release(order.reservation, ZERO)
        if order.reservation.usage.known_cost:
            self.queue.wake()

    def hold(self, reservation: Reservation) -> None:
        """Note a reservation whose money an order has already set aside."""
        with self._lock:
            if reservation not in self._held:
                self._held[reservation] = cost = reservation.usage.known_cost
                self._sums[reservation.in_flight] += cost

    def release(self, reservation: Reservation | None, charge: Decimal) -> None:
        """Only the first release counts, since one call may be under two caps on this budget."""
        with self._lock:
            if reservation is None or reservation not in self._held:
                return
            cost = self._held.pop(reservation)
            self._sums[reservation.in_flight] -= cost
            self._unsaved += charge
            if cost or charge:
                self.writer.put(None)

    def totals(self) -> Totals:
        """The spending and reservations of all processes, as of the latest update."""
        with self._lock:
            period, spent, others = self._balance
            spent = spent if period == self.id.period() else ZERO
            in_flight = self._sums[True] + others.for_calls
            kept = self._sums[False] + others.reserved - others.for_calls
            return Totals(
                Usage(cost=spent + self._unsaved), Usage(cost=in_flight), Usage(cost=kept)
            )

    def reservations(self) -> list[Reservation]:
        """Ours, and one for each kind that other processes are going to release."""
        with self._lock:
            others = self._balance.others
            kinds = ((others.for_calls, True), (others.for_closing, False))
            theirs = (Reservation(Usage(cost=c), kind, float("inf")) for c, kind in kinds if c)
            return [*self._held, *theirs]

    def wait_briefly(self, scope: CancelScope) -> None:
        """Wait, as long as `scope` can afford, for the charges and any alert that they cause."""
        self.writer.wait_briefly(scope)
        self.alerter.wait_briefly(scope)

    def time_left(self) -> float:
        """For how long the update that is under way is still worth waiting for."""
        return min(self._update_began + STORE_WAIT - time.monotonic(), STORE_WAIT)

    def _reset(self) -> None:
        self.queue = WaitQueue()
        self._holder = str(uuid4())
        self._lock = threading.RLock()
        self._held: dict[Reservation, Decimal] = {}
        self._sums = {True: ZERO, False: ZERO}
        self._orders: dict[Order, None] = {}
        self._balance = Balance("")
        self._unsaved = self._stored = ZERO
        self._update_began = float("inf")
        self._alerted: dict[str, str] = {}

    def _beat(self) -> bool:
        if self._stored and not len(self.writer):
            self.writer.put(None)
        return bool(self._stored)

    def _update(self) -> None:
        """Save the charges and reservations, and answer the orders."""
        with self._lock:
            orders, charge = list(self._orders), self._unsaved
            ours, granted = self._holding(), set[Order]()
            self._update_began = time.monotonic()

        def decide(balance: Balance) -> Holding:
            nonlocal ours
            for order in orders:
                cost = order.reservation.usage.known_cost
                in_use = balance.spent + balance.others.reserved + ours.reserved
                if not cost or in_use + cost <= order.max_cost:
                    granted.add(order)
                    ours = Holding(ours.reserved + cost, ours.for_calls + cost, ours.for_closing)
            return ours

        try:
            balance = self.ledger.update(self.id, self._holder, self._max_cost, charge, decide)
        except Exception as error:
            # If only the reply to the commit was lost, the retry charges twice, which is safe.
            with self._lock:
                for order in orders:
                    order.error = describe_error(error)
                    self._answer(order, granted=False)
            raise StoreError(describe_error(error)) from None
        finally:
            self._update_began = float("inf")
        with self._lock:
            self._balance, self._stored = balance, ours.reserved
            self._unsaved -= charge
            for order in orders:
                self._answer(order, granted=order in granted)
        if ours.reserved:
            self._heartbeat.start()
        for share, alert in self.alerts.copy().items():
            if balance.spent >= alert.amount and self._alerted.get(share) != balance.period:
                self._alerted[share] = balance.period
                self.alerter.put((balance.period, share))

    def _alert(self, period: str, share: str) -> None:
        if self.ledger.claim_alert(self.id, period, share):
            try:
                self.alerts[share].call()
            except Exception as error:
                message = "on_alert of the budget %r failed. %s"
                logger.warning(message, self.id.name, describe_error(error))

    def _holding(self) -> Holding:
        due = {True: ZERO, False: ZERO}
        for reservation, cost in list(self._held.items()):
            due[reservation.in_flight] += cost if reservation.is_due else ZERO
        # For a moment, both an order and the reservations that were made with its money are held.
        reserved = min(self._sums[True] + self._sums[False], self._stored)
        for_calls = min(due[True], reserved)
        return Holding(reserved, for_calls, min(due[False], reserved - for_calls))

    def _answer(self, order: Order, *, granted: bool) -> None:
        if order in self._orders:
            del self._orders[order]
            if granted:
                self.hold(order.reservation)
            order.granted = granted
            order.wake()
        elif granted and order.reservation.usage.known_cost:  # Its call gave up waiting.
            self.writer.put(None)


class _Accounts(PerProcess):
    def __init__(self) -> None:
        self._accounts: WeakValueDictionary[tuple[str, BudgetId], Account] = WeakValueDictionary()
        super().__init__()

    def open(self, ledger: Ledger, budget: BudgetId) -> Account:
        """The one account that this process has for a budget in a database."""
        with self._lock:
            account = self._accounts.setdefault((ledger.location, budget), Account(ledger, budget))
            account.ledger = ledger  # A new SQLite file can get the location of a deleted one.
            return account

    def _reset(self) -> None:
        self._lock = threading.Lock()


open_account = _Accounts().open
