"""Gets a model call its room in the budget, and waits if only other calls are in the way.

A call reserves its worst case, which is far more than it will use. So a call that does not fit now
often will once others have settled. It waits only for reservations that can be released without it,
and when there are none it takes what is free. That is why waiting cannot deadlock.
"""

from __future__ import annotations

import asyncio
import threading
from bisect import bisect_left
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, replace
from decimal import Decimal
from itertools import count
from typing import Generic, TypeVar

from react_agent.metering.budget import Budget, Reservation
from react_agent.metering.queue import Waiter
from react_agent.metering.shared import all_granted, ordering, stored_caps
from react_agent.records import Stop, StopReason, Usage
from react_agent.runtime.cancellation import CancelScope, current_cancel_scope
from react_agent.runtime.stalls import running_loop
from react_agent.storage.balances import ZERO
from react_agent.termination.halt import Halt

T = TypeVar("T")

_POLL_WHEN_FIRST, _POLL_OTHERWISE = 0.2, 2.0
_arrivals = count()


@dataclass(frozen=True, slots=True)
class Grant:
    """The longest reply that a call may have, and the cap that lowered it, if one did."""

    limit: int
    limiting_cap: Stop | None
    loop: asyncio.AbstractEventLoop | None


class Claim(Generic[T]):
    """One call's request for room. `acquire` returns what `take` does, or raises `Halt`.

    `limits` are the reply limits that the call could have, in rising order, and `usage_at` gives
    all that it reserves with one of them. `take` makes the reservations. With `replaces_closing`,
    they may use the room that the run keeps for closing. A call that is not `patient` never waits.
    """

    def __init__(
        self,
        budget: Budget,
        limits: Sequence[int],
        usage_at: Callable[[int], Usage],
        take: Callable[[Grant], T],
        *,
        replaces_closing: bool,
        patient: bool = True,
        begins_run: bool = False,
    ) -> None:
        self._budget, self._limits, self._usage_at, self._take = budget, limits, usage_at, take
        self._replaces_closing = replaces_closing
        self._patient, self._begins_run = patient, begins_run
        self._capped = [one for one in budget.lineage if one.limits.caps]
        self._stored = stored_caps(self._capped)
        self._cancellation = current_cancel_scope.get() or CancelScope()
        self._loop: asyncio.AbstractEventLoop | None = None
        self._queued_at: Budget | None = None
        self._taken: list[T] = []

    def acquire(self) -> T:
        if not self._take_if_plenty():
            woken = threading.Event()
            with self._waiter(woken.set) as waiter, closing(self._waits(waiter)) as waits:
                for timeout in waits:
                    woken.wait(timeout)
                    woken.clear()
        return self._taken[0]

    async def aacquire(self) -> T:
        self._loop = loop = asyncio.get_running_loop()
        if not self._take_if_plenty():
            woken = asyncio.Event()

            def wake() -> None:
                with suppress(RuntimeError):  # The loop has closed.
                    loop.call_soon_threadsafe(woken.set)

            with self._waiter(wake) as waiter, closing(self._waits(waiter)) as waits:
                for timeout in waits:
                    timer = loop.call_later(timeout, woken.set)
                    await woken.wait()
                    timer.cancel()
                    woken.clear()
        return self._taken[0]

    def _take_if_plenty(self) -> bool:
        """The usual case: the longest reply fits, and nobody is waiting."""
        if self._stored:
            return False
        usage = self._usage_at(self._limits[-1])
        for budget in self._capped:
            if budget.queue or budget.limits.passed_by(self._in_use(budget, margin=True) + usage):
                return False
        return self._try_to_take(self._limits[-1], None)

    @contextmanager
    def _waiter(self, wake: Callable[[], object]) -> Iterator[Waiter]:
        # Calls go first by how much their runs keep for closing, since finishing frees that.
        kept = [one.closing for one in self._budget.lineage if one.closing]
        depth = sum(closing.usage.total_tokens > 0 for closing in kept)
        waiter = Waiter((-depth, next(_arrivals)), wake, self._loop)
        unwatch = self._cancellation.watch(wake)
        try:
            yield waiter
        finally:
            unwatch()
            self._queue(waiter, None)

    def _waits(self, waiter: Waiter) -> Generator[float, None, None]:
        """Take the room. Whenever the call has to wait, this yields for how long at most."""
        while True:
            if stop := self._cancellation.interruption():
                raise Halt(stop)
            if queued_at := self._behind_others(waiter):
                yield self._wait_at(queued_at, waiter, _POLL_OTHERWISE)
                continue
            with ordering(self._stored, ZERO, waiter) as refreshes:
                yield from all_granted(refreshes, self._cancellation)
            alone = {one: one.totals().spent + self._budget.kept_in(one) for one in self._capped}
            best, _ = self._longest(alone)
            if self._patient and (blocking := self._worth_waiting_for(best)):
                yield self._wait_at(blocking, waiter, _POLL_WHEN_FIRST)
                continue
            try:
                limit, cap = self._longest({one: self._in_use(one) for one in self._capped})
            except Halt:
                if self._patient and self._worth_waiting_for(best):
                    continue  # Another call has reserved since we looked.
                raise
            with ordering(self._stored, self._added_cost(limit), waiter) as orders:
                granted = yield from all_granted(orders, self._cancellation)
                if granted and self._try_to_take(limit, cap):
                    return

    def _added_cost(self, limit: int) -> Decimal:
        """By how much taking this limit raises what the run has reserved."""
        kept = self._budget.closing if self._replaces_closing else None
        return max(self._usage_at(limit).known_cost - (kept.usage.known_cost if kept else 0), ZERO)

    def _behind_others(self, waiter: Waiter) -> Budget | None:
        for budget in self._capped if self._patient else ():
            first = budget.queue.first()
            if first and first < waiter and not self._would_block(first.loop):
                return budget
        return None

    def _worth_waiting_for(self, best: int) -> Budget | None:
        """A budget in which others hold room that this call needs, and will give it back.

        Calls end soon, so those are worth waiting for until the `best` reply fits. Whole runs may
        take long, so their closing reservations are only if they leave less than half of it.
        """
        whole, half = self._usage_at(best), self._usage_at(max(best // 2, self._limits[0]))
        for budget in self._capped:
            if budget.limits.passed_by((in_use := self._in_use(budget, margin=True)) + whole):
                any_kind = budget.limits.passed_by(in_use + half) is not None
                held = (one for one in budget.reservations() if any_kind or one.in_flight)
                if any(map(self._will_be_released, held)):
                    return budget
        return None

    def _will_be_released(self, held: Reservation) -> bool:
        if held.run and held.run in self._budget.lineage:
            return False
        if self._loop is None and held.thread == threading.get_ident():
            return False  # For example a stream that this thread is in the middle of reading.
        return held.is_due and not self._would_block(held.loop)

    def _would_block(self, loop: asyncio.AbstractEventLoop | None) -> bool:
        """Whether waiting here would stop that event loop, as sync code on its thread does."""
        return loop is not None and self._loop is None and loop is running_loop()

    def _in_use(self, budget: Budget, *, margin: bool = False) -> Usage:
        """With `margin`, a new run leaves runs that are under way as much again as they keep.

        Otherwise many runs could fill the budget with closing reservations, and none could go on.
        """
        spent, in_flight, kept = budget.totals()
        if self._replaces_closing and (closing := self._budget.closing):
            kept -= closing.usage
        in_use = spent + in_flight + kept
        if margin and self._begins_run:
            others = kept - self._budget.kept_in(budget)
            in_use += replace(others, model_calls=0)
        return in_use

    def _longest(self, in_use: dict[Budget, Usage]) -> tuple[int, Stop | None]:
        """The longest reply that fits on top of `in_use`, and the cap that refuses a longer one."""

        def refusal(limit: int) -> Stop | None:
            usage = self._usage_at(limit)
            stops = (budget.limits.passed_by(used + usage) for budget, used in in_use.items())
            return next(filter(None, stops), None)

        limits = self._limits
        if refusal(limits[-1]) is None:
            return limits[-1], None
        fitting = bisect_left(limits, True, key=lambda limit: refusal(limit) is not None)
        cap = refusal(limits[fitting])
        assert cap is not None
        if not fitting:
            raise Halt(cap)
        return limits[fitting - 1], cap

    def _try_to_take(self, limit: int, cap: Stop | None) -> bool:
        """False if another call took the room first."""
        try:
            self._taken.append(self._take(Grant(limit, cap, self._loop)))
        except Halt as halt:
            if halt.stop.reason == StopReason.CANCELLED:
                raise
            return False
        return True

    def _wait_at(self, budget: Budget, waiter: Waiter, seconds: float) -> float:
        self._queue(waiter, budget)
        return max(min(seconds, self._cancellation.clock.remaining()), 0.001)

    def _queue(self, waiter: Waiter, budget: Budget | None) -> None:
        """Move to this budget's queue, or with `None` stop waiting."""
        previous, self._queued_at = self._queued_at, budget
        if budget is previous:
            return
        for one in self._budget.lineage:
            (one.waiting_calls.add if budget else one.waiting_calls.discard)(self)
        if previous:
            previous.queue.remove(waiter)
        if budget:
            budget.queue.add(waiter)
