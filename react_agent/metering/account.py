"""This process's side of a shared budget, which a background thread keeps in step with the ledger.

Only that thread waits for the store. A call places an order and waits for the answer within its own
deadline, and a charge is saved afterwards. Until it is, the larger reservation stands in for it.
"""

from __future__ import annotations

import logging
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal
from uuid import uuid4
from weakref import WeakValueDictionary

from react_agent.forking import after_fork, fork_safe_lock
from react_agent.metering.budget import Reservation, Totals
from react_agent.metering.ledger import ZERO, Balance, BudgetId, Holding, Ledger
from react_agent.metering.queue import WaitQueue
from react_agent.records import Usage
from react_agent.redaction import describe_error
from react_agent.runtime.exiting import at_exit

logger = logging.getLogger("react_agent")

STORE_WAIT = 5.0
"""The seconds after which a store that has not answered counts as unreachable."""
HEARTBEAT = 2.0
"""A process that holds reservations writes this often, so that others know it is alive."""
_RETRY_SECONDS = 0.25


@dataclass(eq=False, slots=True)
class Order:
    """A request to set money aside in the ledger. One for no money only refreshes the balance."""

    reservation: Reservation
    max_cost: Decimal
    wake: Callable[[], object]
    granted: bool | None = None
    """`None` until the store has answered."""
    error: str | None = None


class Account:
    """The reservations and unsaved charges that this process has in one budget."""

    def __init__(self, ledger: Ledger, location: str, budget: BudgetId) -> None:
        self.ledger, self.location, self.id = ledger, location, budget
        self._max_cost = ZERO
        """That of the latest order."""
        self._reset()

    def order(self, order: Order) -> None:
        """Ask the store. If it agrees, the order's reservation is held until `withdraw`."""
        with self._changed:
            self._orders[order], self._max_cost = None, order.max_cost
            self._request_update()

    def withdraw(self, order: Order) -> None:
        with self._changed:
            self._orders.pop(order, None)
            self.release(order.reservation, ZERO)
        if order.reservation.usage.known_cost:
            self.queue.wake()

    def hold(self, reservation: Reservation) -> None:
        """Note a reservation whose money an order has already set aside."""
        with self._changed:
            if reservation not in self._held:
                self._held[reservation] = cost = reservation.usage.known_cost
                self._sums[reservation.in_flight] += cost

    def release(self, reservation: Reservation | None, charge: Decimal) -> None:
        """Only the first release counts, since one call may be under two caps on this budget."""
        with self._changed:
            if reservation is None or reservation not in self._held:
                return
            cost = self._held.pop(reservation)
            self._sums[reservation.in_flight] -= cost
            self._unsaved += charge
            if cost or charge:
                self._request_update()

    def totals(self) -> Totals:
        """The spending and reservations of all processes, as of the latest update."""
        with self._changed:
            period, spent, others = self._balance
            spent = spent if period == self.id.period() else ZERO
            in_flight = self._sums[True] + others.for_calls
            kept = self._sums[False] + others.reserved - others.for_calls
            return Totals(
                Usage(cost=spent + self._unsaved), Usage(cost=in_flight), Usage(cost=kept)
            )

    def reservations(self) -> list[Reservation]:
        """Ours, and one for each kind that other processes are going to release."""
        with self._changed:
            others = self._balance.others
            kinds = ((others.for_calls, True), (others.for_closing, False))
            theirs = (Reservation(Usage(cost=c), kind, float("inf")) for c, kind in kinds if c)
            return [*self._held, *theirs]

    def time_left(self) -> float:
        """For how long the update that is under way is still worth waiting for."""
        return min(self._update_began + STORE_WAIT - time.monotonic(), STORE_WAIT)

    def flush(self, seconds: float) -> None:
        """Wait until the ledger has all changes so far, unless it has been behind for that long."""
        with self._changed:
            wanted = self._requested
            left = self._saved_until + seconds - time.monotonic()
            self._changed.wait_for(lambda: self._saved >= wanted, min(left, seconds))

    def flush_finally(self, deadline: float) -> None:
        """`flush`, for a monitor or a process that is closing. It logs what may be lost."""
        with self._changed:
            wanted = self._requested
            if self._changed.wait_for(lambda: self._saved >= wanted, deadline - time.monotonic()):
                return
            if self._stored:
                message = "The budget %r could not be updated, so $%s stays reserved in it."
                logger.warning(message, self.id.name, self._stored)

    def _reset(self) -> None:
        self.queue = WaitQueue()
        self._holder = str(uuid4())
        self._changed = threading.Condition()
        self._held: dict[Reservation, Decimal] = {}
        self._sums = {True: ZERO, False: ZERO}
        self._orders: dict[Order, None] = {}
        self._balance = Balance("")
        self._unsaved = self._stored = ZERO
        self._requested = self._saved = 0
        """Counts of changes: those that were made, and those that the ledger has."""
        self._saved_until = 0.0
        """While the ledger is behind, the time at which it last was not."""
        self._update_began = float("inf")
        self._has_thread = False

    def _request_update(self) -> None:
        if self._saved == self._requested:
            self._saved_until = time.monotonic()
        self._requested += 1
        self._changed.notify_all()
        if not self._has_thread:
            at_exit(flush_accounts)
            try:
                threading.Thread(None, self._serve, "react-agent-budget", daemon=True).start()
                self._has_thread = True
            except RuntimeError as error:
                self._fail(list(self._orders), error)

    def _serve(self) -> None:
        while True:
            with self._changed:
                is_behind = self._changed.wait_for(lambda: self._saved < self._requested, HEARTBEAT)
                if not is_behind and not self._stored:
                    self._has_thread = False
                    return
            if not self._update():
                time.sleep(_RETRY_SECONDS)

    def _update(self) -> bool:
        """Save the charges and reservations, and answer the orders. False if the store failed."""
        with self._changed:
            version, orders, charge = self._requested, list(self._orders), self._unsaved
            ours, granted = self._holding(), set[Order]()
            began = self._update_began = time.monotonic()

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
            self._fail(orders, error)
            return False
        finally:
            self._update_began = float("inf")
        with self._changed:
            self._balance, self._stored = balance, ours.reserved
            self._unsaved -= charge
            self._saved, self._saved_until = version, began
            for order in orders:
                self._answer(order, granted=order in granted)
            self._changed.notify_all()
        return True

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
            self._request_update()

    def _fail(self, orders: list[Order], error: Exception) -> None:
        with self._changed:
            for order in orders:
                order.error = describe_error(error)
                self._answer(order, granted=False)


_accounts: WeakValueDictionary[tuple[str, BudgetId], Account] = WeakValueDictionary()
_lock = fork_safe_lock()


def open_account(ledger: Ledger, location: str, budget: BudgetId) -> Account:
    """The one account that this process has for a budget in the store at `location`."""
    with _lock:
        account = _accounts.setdefault((location, budget), Account(ledger, location, budget))
        account.ledger = ledger  # A new SQLite file can get the location of a deleted one.
        return account


def flush_accounts(location: str | None = None) -> None:
    """Wait a few seconds for the unsaved charges of one store, or of all."""
    deadline = time.monotonic() + STORE_WAIT
    with _lock:
        accounts = [one for one in _accounts.values() if location in (None, one.location)]
    for account in accounts:
        account.flush_finally(deadline)


def _start_afresh() -> None:
    """A forked child holds none of its parent's reservations."""
    for account in list(_accounts.values()):
        account._reset()


after_fork(_start_afresh)
