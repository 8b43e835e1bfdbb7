"""Saves a durable run's state as it grows, and its record when it stops."""

from __future__ import annotations

import threading
from functools import partial
from typing import TYPE_CHECKING, Any

from react_agent.execution.scope import Scope
from react_agent.execution.state import RunState
from react_agent.execution.state_format import to_document
from react_agent.records import RunRecord, StopReason, Usage
from react_agent.runtime.effects import Call, Flow
from react_agent.runtime.stalls import running_loop
from react_agent.serialising import jsonable
from react_agent.storage.errors import LeaseLostError
from react_agent.termination.halt import Halt

if TYPE_CHECKING:
    from concurrent.futures import Future

    from sqlalchemy import Connection

    from react_agent.monitoring.sql import SqlStore
    from react_agent.storage.journal import Journal

_SHORTEST_WAIT, _LONGEST_WAIT = 0.05, 15.0


class RunJournal:
    """Keeps a claimed journal in step with a run. `store` gets the run's record."""

    def __init__(self, journal: Journal, store: SqlStore, state: RunState, scope: Scope) -> None:
        self._journal, self._store, self._state, self._scope = journal, store, state, scope
        self._saved = len(state.entries)
        self._ending = threading.RLock()
        """Keeps a call on another thread from saving its reservation after the last write."""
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
        if self._saved == len(self._state.entries):
            return
        call = Call("", partial(self._journal.result, self._write_entries(), _LONGEST_WAIT))
        yield from self._scope.perform([call])
        if stop := self._scope.interruption() if call.abandoned else None:
            raise Halt(stop)
        if call.error:
            raise call.error

    def save_later(self) -> None:
        """Save the new entries without waiting."""
        self._write_entries()

    def check_lease(self) -> None:
        """Raise if the lease was lost. Another process may then be running this same run."""
        if self._journal.lease and self._journal.lease.cancelled:
            raise LeaseLostError(
                f"This process lost its lease on {self._journal.name}, so it stopped. "
                "Call it again."
            )

    def _end(self, record: RunRecord) -> None:
        """Store the record in place of any earlier one, and release the lease.

        This waits for the database only while the run has time left. The write then goes on.
        """
        self._scope.budget.on_change, outputs = None, self.outputs
        status = "running" if outputs is None else "finished"
        if record.reason == StopReason.AWAITING_APPROVAL:
            status = "suspended"
        progress = self._progress(record.usage) | {"outputs": jsonable(outputs, str)}

        def replace_record(connection: Connection) -> None:
            self._store.delete(connection, record.id)
            self._store.insert(connection, [record])

        # A finished run needs only its result, so its inputs and its state are deleted.
        emptied: dict[str, Any] = {"header": {}, "replace": True} if status == "finished" else {}
        with self._ending:
            self._journal.write(status=status, progress=progress, also=replace_record, **emptied)
            self._journal.close()
        self._journal.writer.wait(self._wait())

    def _write_entries(self) -> Future[None]:
        entries = list(map(to_document, self._state.entries[self._saved :]))
        self._saved += len(entries)
        return self._journal.write(entries, status="running", progress=self._progress())

    def _save_reservations(self, committed: Usage) -> None:
        """A call that is in flight when the process dies must still count against the cap."""
        if committed != self._scope.budget.spent:
            progress = self._progress(committed)
            with self._ending:
                self._journal.write(status="running", progress=progress)
            if running_loop() is None:  # An event loop must not be blocked.
                self._journal.writer.wait(self._wait())

    def _progress(self, usage: Usage | None = None) -> dict[str, Any]:
        usage = usage or self._scope.budget.committed()
        return {"usage": jsonable(usage), "elapsed": self._scope.clock.elapsed()}

    def _wait(self) -> float:
        return min(max(self._scope.clock.remaining(), _SHORTEST_WAIT), _LONGEST_WAIT)
