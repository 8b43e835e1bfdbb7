"""The runs that are in progress in this process, and how they are listed and cancelled."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Protocol

from react_agent.documents import without_text
from react_agent.records import RunRecord
from react_agent.redaction import redact_record
from react_agent.runtime.cancellation import CancelToken
from react_agent.storage.forking import PerProcess

RUNNING = "running"
"""The `reason` in the record of a run that has not stopped."""


class Source(Protocol):
    """A run in progress. Other threads read it while it goes on."""

    id: str
    token: CancelToken

    def version(self) -> object:
        """A value that is quick to get, and that changes whenever `so_far` does."""

    def so_far(self, location: str) -> RunRecord:
        """Its record as of now, with real text, for the monitor at this location."""


@dataclass(slots=True, eq=False)
class LiveRun:
    source: Source
    location: str
    store_text: bool

    def record(self) -> RunRecord:
        """Its record so far, which is not masked yet."""
        record = self.source.so_far(self.location)
        return record if self.store_text else without_text(record)


class LiveRuns(PerProcess):
    """Those of a monitor that has no database, which no other process can see."""

    is_shared = False

    def add(self, run: LiveRun) -> None:
        self._runs[run.source.id] = run

    def remove(self, run: LiveRun, waits_with: str | None = None) -> None:
        """The run has ended or, if it `waits_with` a reason, left to be resumed later."""
        if self._runs.get(run.source.id) is run:
            self._runs.pop(run.source.id, None)

    def records(self) -> list[RunRecord]:
        return [redact_record(run.record()) for run in self._runs.copy().values()]

    def ids(self, prefix: str) -> list[str]:
        """Those of the runs in progress that start with `prefix`."""
        return [run_id for run_id in self._runs.copy() if run_id.startswith(prefix)]

    def cancel(self, run_id: str) -> bool:
        """Return whether the run was still in progress."""
        if run := self._runs.get(run_id):
            run.source.token.cancel()
        return run is not None

    def record_lost(self) -> None:
        """Record the runs of processes that have died. Here there are no other processes."""

    def _reset(self) -> None:
        self._runs: dict[str, LiveRun] = {}


class RunningRecords(list[RunRecord]):
    """A list of records, which a notebook shows as a table."""

    def _repr_html_(self) -> str:
        from react_agent.views.html import render
        from react_agent.views.running import running_table

        return render("running.html", table=running_table(self))
