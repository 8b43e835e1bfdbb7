"""Submits rows to the workers and to a grading model as the budget allows, and stores results."""

from __future__ import annotations

from collections import Counter, deque
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, replace
from decimal import Decimal
from queue import Empty, SimpleQueue
from typing import Any

from react_agent.batch.graders.model import PaidGrade
from react_agent.batch.rows import Answer, Outcome, Row
from react_agent.batch.scoring import Scorer
from react_agent.batch.store import BatchStore
from react_agent.batch.workers import Job, Workers
from react_agent.known_secrets import remember_secrets
from react_agent.metering.budget import Budget, Reservation
from react_agent.records import RunRecord, StopReason, Usage, details_of
from react_agent.termination.halt import Halt

# After one of these, every other row would fail too. A 429 counts once its retries are used up.
_FATAL_STATUSES = (401, 402, 403, 404, 429)
_MAX_CONSECUTIVE_FAILURES = 10
_MAX_ATTEMPTS = 3
_ABORT_TIMEOUT = 2.0


@dataclass(slots=True)
class _Submission:
    row: Row
    job: Job | None
    """`None` if the row has its answer, which a model is grading."""
    reservation: Reservation


@dataclass
class Dispatcher:
    """Schedules a batch's rows. It runs on the caller's thread alone, so it needs no locks."""

    workers: Workers
    store: BatchStore
    budget: Budget
    row_cap: Decimal
    concurrency: int
    scorer: Scorer
    job_for: Callable[[Row], Job]
    start_grading: Callable[[Row], Future[PaidGrade]]
    setup: dict[str, Any]
    on_answer: Callable[[Answer | None, Answer | None], object]
    """Called with a row's old and new answer whenever that changes."""
    outer_limit: Callable[[RunRecord], str | None]
    """Names the limit from outside the batch that stopped a row, if one did."""

    def __post_init__(self) -> None:
        self.stopped: str | None = None
        """The provider's error or the outer limit, if one has stopped the batch."""
        self._pending: deque[Row] = deque()
        self._ungraded: deque[Row] = deque()
        self._running: dict[Any, _Submission] = {}
        self._completed: SimpleQueue[Any] = SimpleQueue()
        self._unsaved_rows: list[Row] = []
        self._unsaved_records: list[RunRecord] = []
        self._unmarked_rows: list[Row] = []
        self._recent_failures: list[tuple[Row, Answer | None]] = []
        self._lost_attempts: Counter[str] = Counter()

    def run(self, rows: Iterable[Row], ungraded: Iterable[Row]) -> bool:
        """Run and grade the rows, and return whether the budget left some undone.

        The `ungraded` rows have their answers, and wait only for a model's grade.
        """
        self._pending.extend(rows)
        self._ungraded.extend(ungraded)
        try:
            while self._submit_more():
                self._collect(self._completed.get())
                while not self._completed.empty():
                    self._collect(self._completed.get())
        except BaseException:
            with suppress(Empty):
                while self.workers.abort() and self._running:
                    self._collect(self._completed.get(timeout=_ABORT_TIMEOUT))
            self._commit()
            raise
        return bool(self._pending or self._ungraded) and not self.stopped

    def _submit_more(self) -> bool:
        """Submit as many rows as the limits allow, and return whether any are running."""
        ready: list[_Submission] = []
        with suppress(Halt):
            while (self._ungraded or self._pending) and not self.stopped:
                if len(self._running) + len(ready) >= self.concurrency:
                    break
                reservation = self.budget.reserve(Usage(cost=self.row_cap))
                job = None if self._ungraded else self.job_for(self._pending[0])
                row = (self._ungraded or self._pending).popleft()
                row.charged += self.row_cap
                self._unsaved_rows.append(row)
                ready.append(_Submission(row, job, reservation))
        self._commit()  # Store the reservations first, in case this process is killed.
        for submission in ready:
            job = submission.job
            future = self.workers.submit(job) if job else self.start_grading(submission.row)
            self._running[future] = submission
            future.add_done_callback(self._completed.put)
        return bool(self._running)

    def _commit(self) -> None:
        rows, self._unsaved_rows = self._unsaved_rows, []
        records, self._unsaved_records = self._unsaved_records, []
        self.store.write(rows, records)
        while self._unmarked_rows:
            self.store.mark(self._unmarked_rows.pop())

    def _collect(self, future: Any) -> None:
        submission, result = self._running.pop(future), future.result()
        row, job = submission.row, submission.job
        usage = result and (result.record if job else result).usage
        cost = usage.known_cost if usage else self.row_cap
        self.budget.settle(submission.reservation, Usage(cost=cost))
        row.charged += cost - self.row_cap
        self._unsaved_rows.append(row)
        if job:
            self._take_outcome(row, job, result)
        else:
            self._take_grade(row, result)

    def _take_grade(self, row: Row, paid: PaidGrade) -> None:
        assert row.answer is not None
        row.answer = self.scorer.with_paid(row, row.answer, paid)
        self._unmarked_rows.append(row)
        if paid.record and paid.grade is None:
            details = details_of(paid.record)
            outage = details.get("error") if _is_fatal(details) else None
            self.stopped = self.stopped or self.outer_limit(paid.record) or outage

    def _take_outcome(self, row: Row, job: Job, outcome: Outcome | None) -> None:
        """Grade the row's answer or, if its worker was lost, retry it."""
        if outcome is None:
            self._lost_attempts[row.key] += 1
            if self._lost_attempts[row.key] < _MAX_ATTEMPTS:
                self._pending.appendleft(row)
                return
            details = {"error": "Its workers kept dying."}
            lost = RunRecord(reason="error", details=details, usage=Usage(cost=None))
            outcome = Outcome.failed(lost)
        for secret in outcome.secrets:
            remember_secrets(secret.value, name=secret.name)
        record = outcome.record
        self._unsaved_records.append(record)
        if not record.finished and (limit := self.outer_limit(record)):
            self.stopped = self.stopped or limit  # The row stays undone, so a resume runs it.
        elif record.reason != StopReason.CANCELLED:
            previous = row.answer
            answer = Answer.of(outcome, previous if job.resume else None, self.setup)
            self._set_answer(row, answer)  # Before grading, which may be interrupted.
            self._check_for_outage(row, previous, record)
            if row.answer is answer:
                row.answer = self.scorer.graded(row, answer, record)
                self._unsaved_records[-1] = replace(record, correct=row.answer.correct)
                if self.scorer.awaits_model(row):
                    self._ungraded.append(row)

    def _check_for_outage(self, row: Row, previous: Answer | None, record: RunRecord) -> None:
        """Stop the batch on a fatal provider error, or on many transient ones in a row.

        The rows that failed that way get their previous answers back, so a resume runs them again.
        """
        details = record.details if record.reason == StopReason.MODEL_ERROR else {}
        fatal = _is_fatal(details)
        if not fatal and not details.get("transient"):
            self._recent_failures.clear()
            return
        self._recent_failures.append((row, previous))
        if fatal or self.stopped or len(self._recent_failures) >= _MAX_CONSECUTIVE_FAILURES:
            self.stopped = self.stopped or details["error"]
            while self._recent_failures:
                self._set_answer(*self._recent_failures.pop())

    def _set_answer(self, row: Row, answer: Answer | None) -> None:
        self.on_answer(row.answer, answer)
        row.answer = answer
        self._unsaved_rows.append(row)


def _is_fatal(details: dict[str, Any]) -> bool:
    return details.get("status") in _FATAL_STATUSES or bool(details.get("unreachable"))
