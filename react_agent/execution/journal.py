"""Saves a run's state as it grows, and a durable run's record when it stops."""

from __future__ import annotations

import threading
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from react_agent.execution.scope import Scope
from react_agent.execution.state import CallEnded, RunState
from react_agent.execution.state_format import to_document
from react_agent.records import RunRecord, StopReason, Usage
from react_agent.runtime.effects import Call, Flow
from react_agent.runtime.stalls import running_loop
from react_agent.serialising import jsonable
from react_agent.termination.halt import Halt

if TYPE_CHECKING:
    from concurrent.futures import Future

    from sqlalchemy import Connection

    from react_agent.monitoring.sql import SqlStore
    from react_agent.storage.journal import Document, Journal

_SHORTEST_WAIT, _LONGEST_WAIT = 0.05, 15.0


class RunJournal:
    """Keeps a claimed journal in step with a run's `state`. `write` queues entries for it."""

    def __init__(
        self, journal: Journal, state: RunState, write: Callable[[list[Document]], Future[None]]
    ) -> None:
        self._journal, self.state, self._write = journal, state, write
        self._saved = len(state.entries)
        self.is_watched = False
        """Whether a consumer or a callback hears of a reply before its calls begin.

        That may take long, so the reply is then saved first, and not together with the calls.
        """
        self.outputs: dict[str, Any] | None = None
        """What the run returns. If it raises instead, it stays unfinished and can go on later."""

    def save(self, scope: Scope) -> Flow[None]:
        """Save the new entries. If this raises, the run must not act on them."""
        if self._saved < len(self.state.entries):
            yield from until_saved(scope, self._journal, self.save_later())

    def save_later(self) -> Future[None]:
        """Save the new entries without waiting."""
        entries = list(map(to_document, self.state.entries[self._saved :]))
        self._saved += len(entries)
        return self._write(entries)

    def save_outcome(self, ended: CallEnded) -> None:
        """Save one call's outcome without waiting. Any thread may call this."""
        self._write([to_document(ended)])


class DurableJournal(RunJournal):
    """That of a run with a `run_id`, which also holds its usage and its result."""

    def __init__(self, journal: Journal, store: SqlStore, state: RunState, scope: Scope) -> None:
        super().__init__(journal, state, self._write_with_progress)
        self._store, self._scope = store, scope
        self._ending = threading.RLock()
        """Keeps a call on another thread from saving anything after the last write."""
        assert scope.recorder is not None
        scope.recorder.add = self._end
        save_calls_as_they_begin(scope, journal, partial(self._write_with_progress, []))

    def _end(self, record: RunRecord) -> None:
        """Store the record in place of any earlier one, and release the lease.

        This waits for the database only while the run has time left. The write then goes on.
        """
        self._scope.budget.on_change, outputs = None, self.outputs
        can_go_on = outputs is None or record.reason == StopReason.MODEL_ERROR
        status = "running" if can_go_on else "finished"
        if record.reason == StopReason.AWAITING_APPROVAL:
            status = "suspended"
        progress = self._progress(record.usage) | {"outputs": jsonable(outputs, str)}

        def replace_record(connection: Connection) -> None:
            self._store.delete_rows(connection, [record.id])
            self._store.insert(connection, [record])

        # A finished run needs only its result, so its inputs and its state are deleted.
        emptied: dict[str, Any] = {"header": {}, "replace": True} if status == "finished" else {}
        with self._ending:
            self._journal.write(status=status, progress=progress, also=replace_record, **emptied)
            self._journal.close()
        wait_for_writes(self._scope, self._journal)

    def _write_with_progress(
        self, entries: list[Document], usage: Usage | None = None
    ) -> Future[None]:
        progress = self._progress(usage or self._scope.budget.committed())
        with self._ending:
            return self._journal.write(entries, status="running", progress=progress)

    def _progress(self, usage: Usage) -> dict[str, Any]:
        return {"usage": jsonable(usage), "elapsed": self._scope.clock.elapsed()}


def until_saved(scope: Scope, journal: Journal, written: Future[None]) -> Flow[None]:
    """Wait for a write, within the scope's limits. This raises unless it has been stored."""
    yield from wait_within(scope, Call("", partial(journal.result, written, _LONGEST_WAIT)))


def wait_within(scope: Scope, call: Call) -> Flow[None]:
    yield from scope.perform([call])
    if stop := scope.interruption() if call.abandoned else None:
        raise Halt(stop)
    if call.error:
        raise call.error


def save_calls_as_they_begin(
    scope: Scope, journal: Journal, save: Callable[[Usage], object]
) -> None:
    """Have the usage saved before each call, so that one in flight at a crash still counts."""
    budget = scope.budget
    tool_calls = budget.spent.tool_calls

    def on_change(committed: Usage) -> None:
        nonlocal tool_calls
        if committed != budget.spent or committed.tool_calls > tool_calls:
            tool_calls = committed.tool_calls
            save(committed)
            if running_loop() is None:  # An event loop must not be blocked.
                wait_for_writes(scope, journal)

    budget.on_change = on_change


def wait_for_writes(scope: Scope, journal: Journal) -> None:
    journal.writer.wait(min(max(scope.clock.remaining(), _SHORTEST_WAIT), _LONGEST_WAIT))
