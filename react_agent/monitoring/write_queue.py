"""Writes records on a background thread, so that a slow or failing database delays no run."""

from __future__ import annotations

import logging
import threading
import time
from collections.abc import Callable, Collection, Sequence
from itertools import islice
from weakref import WeakSet

import sqlalchemy as sa

from react_agent.forking import after_fork
from react_agent.monitoring.database import PROGRAM_LIMIT_EXCEEDED, READ_ONLY, cause, sqlstate
from react_agent.monitoring.store import DUPLICATE_ID, log_not_stored, supersedes
from react_agent.records import RunRecord
from react_agent.runtime.cancellation import CancelScope
from react_agent.runtime.exiting import at_exit

logger = logging.getLogger("react_agent")

MIN_WAIT, MAX_WAIT = 0.03, 0.5
"""The seconds that a run waits for its record to be written, with no time left and with plenty."""
FLUSH_WAIT = 5.0
MAX_PENDING = 10_000
_BATCH_SIZE = 100
_RETRY_SECONDS = 0.25
_IDLE_SECONDS = 1.0


class WriteQueue:
    """Holds records until `write` has stored them. `write` returns the ids that were new."""

    def __init__(
        self, name: str, location: str, write: Callable[[Sequence[RunRecord]], Collection[str]]
    ) -> None:
        self._name, self.location, self._write = name, location, write
        self._reset()
        _registry.add(self)

    def put(self, record: RunRecord, scope: CancelScope) -> None:
        """Queue a record, and wait for it to be written for as long as `scope` can afford."""
        with self._changed:
            if record.id in self._pending and not supersedes(record, self._pending[record.id][0]):
                log_not_stored(record.id, DUPLICATE_ID)
                return
            if len(self._pending) >= MAX_PENDING:
                log_not_stored(record.id, f"{MAX_PENDING:,} runs are waiting already")
                return
            self._pending[record.id] = record, time.monotonic()
            self._changed.notify_all()
        self._ensure_writer()
        unwatch = scope.watch(self._wake)
        try:
            self._wait_for(record.id, scope)
        finally:
            unwatch()

    def pending(self) -> list[RunRecord]:
        with self._changed:
            return [record for record, _ in list(self._pending.values())]

    def flush(self, deadline: float) -> bool:
        """Wait for the records that are queued now, and return whether they were all written."""
        waiting = {record.id for record in self.pending()}
        if waiting:
            self._ensure_writer()
        with self._changed:
            return self._changed.wait_for(
                lambda: self._pending.keys().isdisjoint(waiting), deadline - time.monotonic()
            )

    @property
    def problem(self) -> str:
        """Why records are still waiting."""
        return f"cannot write to {self._name}: {self._error or 'it is locked or not responding'}"

    def _reset(self) -> None:
        self._changed = threading.Condition()
        self._pending: dict[str, tuple[RunRecord, float]] = {}
        """Each record with the time at which it was queued, oldest first."""
        self._has_writer = self._warned = False
        self._error: str | None = None

    def _wake(self) -> None:
        with self._changed:
            self._changed.notify_all()

    def _wait_for(self, run_id: str, scope: CancelScope) -> None:
        # A nested run must leave most of the remaining time to the work around it.
        wait = min(max(scope.clock.remaining() / 10, MIN_WAIT), MAX_WAIT)
        with self._changed:
            while run_id in self._pending and self._error is None:
                # Counting from the oldest record means that an outage delays only its first runs.
                _, oldest = next(iter(self._pending.values()))
                waited = time.monotonic() - oldest
                if waited >= MAX_WAIT:
                    self._warn_once(run_id)
                if (left := (MIN_WAIT if scope.cancelled else wait) - waited) <= 0:
                    return
                self._changed.wait(left)

    def _warn_once(self, run_id: str) -> None:
        if not self._warned:
            self._warned = True
            message = "Run %s was not stored yet: %s. Runs are kept, and will be written later."
            logger.warning(message, run_id, self.problem)

    def _ensure_writer(self) -> None:
        with self._changed:
            if self._has_writer:
                return
            self._has_writer = True
        at_exit(_registry.flush)
        try:
            threading.Thread(None, self._serve, "react-agent-store", daemon=True).start()
        except RuntimeError:  # The process is out of threads, or is shutting down.
            try:
                self._write_batch(self.pending())
            finally:
                self._has_writer = False

    def _serve(self) -> None:
        while batch := self._next_batch():
            if not self._write_batch(batch):
                time.sleep(_RETRY_SECONDS)

    def _next_batch(self) -> list[RunRecord]:
        with self._changed:
            self._has_writer = bool(self._changed.wait_for(lambda: self._pending, _IDLE_SECONDS))
            return [record for record, _ in list(islice(self._pending.values(), _BATCH_SIZE))]

    def _write_batch(self, batch: list[RunRecord]) -> bool:
        """Return False if the database is unavailable, and the batch must be tried again."""
        try:
            new = self._write(batch)
        except Exception as error:
            if _is_temporary(error):
                with self._changed:
                    self._error = cause(error)
                    self._warn_once(batch[0].id)
                    self._changed.notify_all()
                return False
            if len(batch) > 1:  # One record that cannot be stored must not take others with it.
                return all(self._write_batch([record]) for record in batch)
            log_not_stored(batch[0].id, cause(error))
        else:
            for record in batch:
                # After an error, a duplicate may be our own commit, whose reply was lost.
                if record.id not in new and self._error is None:
                    log_not_stored(record.id, DUPLICATE_ID)
        with self._changed:
            for record in batch:
                if self._pending[record.id][0] is record:  # Or else it has been superseded.
                    del self._pending[record.id]
            self._error, self._warned = None, False
            self._changed.notify_all()
        return True


def _is_temporary(error: Exception) -> bool:
    state = sqlstate(error)
    if state.startswith(PROGRAM_LIMIT_EXCEEDED):  # The record is too large.
        return False
    outage = isinstance(error, sa.exc.OperationalError | sa.exc.InterfaceError | TimeoutError)
    return outage or state == READ_ONLY  # A server can be read-only during a failover.


class _Registry:
    """All the queues of this process."""

    def __init__(self) -> None:
        self._queues: WeakSet[WriteQueue] = WeakSet()
        self._reset()
        after_fork(self._reset)

    def add(self, queue: WriteQueue) -> None:
        with self._lock:
            self._queues.add(queue)

    def all(self) -> list[WriteQueue]:
        with self._lock:
            return list(self._queues)

    def flush(self) -> None:
        """Wait a few seconds for all queues, and log each record that is lost."""
        deadline = time.monotonic() + FLUSH_WAIT
        for queue in self.all():
            if not queue.flush(deadline):
                for record in queue.pending():
                    log_not_stored(record.id, queue.problem)

    def _reset(self) -> None:
        """A forked child starts with empty queues, since its parent writes what was waiting."""
        self._lock = threading.RLock()
        for queue in self._queues:
            queue._reset()


_registry = _Registry()


def queues_at(location: str) -> list[WriteQueue]:
    """Return the queue of every monitor in this process that writes to this database."""
    return [queue for queue in _registry.all() if queue.location == location]
