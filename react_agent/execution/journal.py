"""Saves a durable run's state as it grows, and its record when it stops."""

from __future__ import annotations

import logging
import threading
from collections.abc import Callable
from concurrent import futures
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any

from react_agent.execution.scope import Scope
from react_agent.execution.state import RunState
from react_agent.execution.state_format import to_document
from react_agent.monitoring.lease import Lease, LeaseLostError
from react_agent.records import RunRecord, StopReason, Usage
from react_agent.redaction import describe_error, redact_result
from react_agent.runtime.effects import Call, Flow
from react_agent.runtime.stalls import running_loop
from react_agent.runtime.threads import in_thread
from react_agent.serialising import jsonable
from react_agent.termination.halt import Halt

if TYPE_CHECKING:
    from react_agent.monitoring.durable_runs import DurableRunStore, Status

logger = logging.getLogger("react_agent")

_SHORTEST_WAIT, _LONGEST_WAIT = 0.05, 15.0


class Journal:
    """Writes for the holder of the run's lease, one write at a time."""

    def __init__(self, store: DurableRunStore, lease: Lease, state: RunState, scope: Scope) -> None:
        self._store, self._lease, self._state, self._scope = store, lease, state, scope
        self._saved = len(state.entries)
        self._lock = threading.Lock()
        self._ended = False
        self._latest_progress: dict[str, Any] = {}
        self.is_ending = False
        """Whether the last write has begun. That write releases the lease."""
        self.is_watched = False
        """Whether a consumer or a callback hears of a reply before its calls begin.

        That may take long, so the reply is then saved first, and not together with the calls.
        """
        self.outputs: dict[str, Any] | None = None
        """What the run returns. If it raises instead, it stays unfinished and can go on later."""
        assert scope.recorder is not None
        scope.recorder.add = self._end
        if scope.budget.caps:
            scope.budget.on_change = self._save_reservations

    def save(self) -> Flow[None]:
        """Save the new entries. If this raises, the run must not act on them."""
        if self._saved == (count := len(self._state.entries)):
            return
        call = Call("", self._writer(count))
        yield from self._scope.perform([call])
        if stop := self._scope.interruption() if call.abandoned else None:
            raise Halt(stop)
        if call.error:
            raise call.error

    def save_later(self) -> None:
        """Save the new entries without waiting."""
        in_thread(self._writer(len(self._state.entries)))

    def check_lease(self) -> None:
        """Raise if the lease was lost. Another process may then be running this same run."""
        if self._lease.token.cancelled:
            raise LeaseLostError(
                f"This process lost its lease on {self._lease.name}, so it stopped. Call it again."
            )

    def _end(self, record: RunRecord) -> None:
        """Store the record, and release the lease.

        This waits for the database only while the run has time left. The write then goes on.
        """
        self._scope.budget.on_change, outputs = None, self.outputs
        self.is_ending = True
        status: Status = "running" if outputs is None else "finished"
        if record.reason == StopReason.AWAITING_APPROVAL:
            status = "suspended"
        progress = self._progress(record.usage) | {"outputs": jsonable(outputs, redact_result)}
        write = in_thread(partial(self._write_end, status, record, progress))
        with suppress(futures.TimeoutError):
            write.result(self._wait())

    def _writer(self, count: int, usage: Usage | None = None) -> Callable[[], None]:
        """Threads may write out of order, so each writes the latest progress and not its own."""
        self._latest_progress = self._progress(usage)
        return partial(self._write, count)

    def _write(self, count: int) -> None:
        with self._lock:
            if not self._ended:
                entries = [to_document(entry) for entry in self._state.entries[self._saved : count]]
                self._store.save(self._lease, self._saved, entries, self._latest_progress)
                self._saved += len(entries)

    def _write_end(self, status: Status, record: RunRecord, progress: dict[str, Any]) -> None:
        with self._lock, self._lease:
            self._ended = True
            try:
                self._store.end(self._lease, status, record, progress)
            except Exception as error:
                message = (
                    "The end of run %s was not stored, so the same call will go on with it. %s"
                )
                logger.warning(message, record.id, describe_error(error))

    def _save_reservations(self, committed: Usage) -> None:
        """A call that is in flight when the process dies must still count against the cap."""
        if committed != self._scope.budget.spent:
            write = in_thread(self._writer(0, committed))
            if running_loop() is None:  # An event loop must not be blocked.
                futures.wait([write], self._wait())

    def _progress(self, usage: Usage | None = None) -> dict[str, Any]:
        usage = usage or self._scope.budget.committed()
        return {"usage": jsonable(usage), "elapsed": self._scope.clock.elapsed()}

    def _wait(self) -> float:
        return min(max(self._scope.clock.remaining(), _SHORTEST_WAIT), _LONGEST_WAIT)
