"""Sends rows out as the budget allows, and books what comes back. One thread does all of it."""

from __future__ import annotations

from collections import Counter, deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from decimal import Decimal
from queue import Empty, SimpleQueue
from typing import Any

from react_agent.batch.ledger import Ledger
from react_agent.batch.rows import Answer, Grader, Row
from react_agent.batch.workers import Job, Workers
from react_agent.metering.budget import Budget, Reservation
from react_agent.records import RunRecord, StopReason, Usage
from react_agent.termination.halt import Halt

_HOPELESS_STATUSES = (401, 402, 403, 404, 429)  # A 429 that gets here has outlasted all waiting.
_OUTAGE_AFTER = 10
_MOST_LOSSES = 3
_WAIT_FOR_ABORTED = 2.0


@dataclass(slots=True)
class _Sent:
    row: Row
    job: Job
    reservation: Reservation


@dataclass
class Dispatcher:
    workers: Workers
    ledger: Ledger
    budget: Budget
    row_cap: Decimal
    concurrency: int
    grader: Grader
    job_for: Callable[[Row], Job]
    on_answer: Callable[[Answer | None, Answer | None], object]
    """Gets a row's answer before and after."""

    def __post_init__(self) -> None:
        self.stopped: str | None = None
        """Why the batch cannot go on."""
        self._waiting: deque[Row] = deque()
        self._flying: dict[Any, _Sent] = {}
        self._landed: SimpleQueue[Any] = SimpleQueue()
        self._changed: list[Row] = []
        self._records: list[RunRecord] = []
        self._suspects: list[tuple[Row, Answer | None]] = []
        self._losses: Counter[str] = Counter()

    def run(self, rows: Iterable[Row]) -> bool:
        """Returns whether rows were left for want of budget."""
        self._waiting.extend(rows)
        try:
            while self._send_more():
                self._book(self._landed.get())
                while not self._landed.empty():
                    self._book(self._landed.get())
        except BaseException:
            with suppress(Empty):
                while self.workers.abort() and self._flying:
                    self._book(self._landed.get(timeout=_WAIT_FOR_ABORTED))
            self._commit()
            raise
        return bool(self._waiting) and not self.stopped

    def _send_more(self) -> bool:
        leaving: list[_Sent] = []
        with suppress(Halt):
            while self._waiting and not self.stopped:
                if len(self._flying) + len(leaving) >= self.concurrency:
                    break
                reservation = self.budget.reserve(Usage(cost=self.row_cap))
                row = self._waiting.popleft()
                row.charged += self.row_cap
                self._changed.append(row)
                leaving.append(_Sent(row, self.job_for(row), reservation))
        self._commit()  # Before they leave, so that a kill cannot lose a reservation.
        for sent in leaving:
            future = self.workers.submit(sent.job)
            self._flying[future] = sent
            future.add_done_callback(self._landed.put)
        return bool(self._flying)

    def _commit(self) -> None:
        changed, records, self._changed, self._records = self._changed, self._records, [], []
        self.ledger.write(changed, records)

    def _book(self, future: Any) -> None:
        sent = self._flying.pop(future)
        row, record = sent.row, future.result()
        cost = self.row_cap if record is None else record.usage.cost or Decimal(0)
        self.budget.settle(sent.reservation, Usage(cost=cost))
        row.charged += cost - self.row_cap
        self._changed.append(row)
        if record is None:
            self._losses[row.key] += 1
            if self._losses[row.key] < _MOST_LOSSES:
                self._waiting.appendleft(row)
                return
            record = RunRecord(reason="error", details={"error": "Its workers kept dying."})
        if record.reason != StopReason.CANCELLED:
            answer = Answer.of(record, row.answer if sent.job.resume else None)
            answer = replace(answer, correct=row.grade(answer, self.grader))
            before = row.answer
            self._set(row, answer)
            self._watch_provider(row, before, record)
            record = replace(record, correct=answer.correct if row.answer is answer else None)
        self._records.append(record)

    def _watch_provider(self, row: Row, before: Answer | None, record: RunRecord) -> None:
        """Rows that failed because the provider is out of reach are left for later."""
        details = record.details if record.reason == StopReason.MODEL_ERROR else {}
        hopeless = details.get("status") in _HOPELESS_STATUSES or details.get("unreachable")
        if not hopeless and not details.get("transient"):
            self._suspects.clear()
            return
        self._suspects.append((row, before))
        if hopeless or self.stopped or len(self._suspects) >= _OUTAGE_AFTER:
            self.stopped = self.stopped or details["error"]
            while self._suspects:
                self._set(*self._suspects.pop())

    def _set(self, row: Row, answer: Answer | None) -> None:
        self.on_answer(row.answer, answer)
        row.answer = answer
        self._changed.append(row)
