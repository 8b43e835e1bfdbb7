"""Shows a run to its monitors while it is in progress, so that it can be listed and cancelled."""

from __future__ import annotations

import threading
from collections.abc import Callable, Mapping
from typing import Any

from react_agent.metering.budget import Budget
from react_agent.monitoring.live import RUNNING, LiveRun, LiveRuns
from react_agent.monitoring.monitor import TerminationMonitor
from react_agent.records import RunRecord
from react_agent.runtime.cancellation import CancelToken, PassiveToken
from react_agent.runtime.interrupts import RemoteToken

Fields = Callable[[], Mapping[str, Any]]


class Presence:
    """A run is in progress from its first call until its record is sealed or it is suspended.

    `monitors` are by location, and `accounting` gives the fields of the record for one of those.
    """

    def __init__(
        self,
        run_id: str,
        monitors: Mapping[str, TerminationMonitor],
        budget: Budget,
        accounting: Callable[[str], Mapping[str, Any]],
    ) -> None:
        self.id = run_id
        self._monitors, self._budget, self._accounting = monitors, budget, accounting
        is_shared = any(monitor._live.is_shared for monitor in monitors.values())
        self.token: CancelToken = RemoteToken() if is_shared else PassiveToken()
        self._sources: list[Fields] = []
        self._changes = 0
        self._lock = threading.RLock()
        self._shown: list[tuple[LiveRuns, LiveRun]] = []
        self._has_ended = False

    def show(self, fields: Fields) -> None:
        """Add a function that gives fields of the record so far. Other threads will call it."""
        self._sources.append(fields)

    def note_change(self) -> None:
        self._changes += 1
        with self._lock:
            if not (self._shown or self._has_ended):
                for location, monitor in self._monitors.items():
                    run = LiveRun(self, location, monitor._store_text)
                    self._shown.append((monitor._live, run))
                    monitor._live.add(run)

    def end(self, waits_with: str | None = None) -> None:
        """`waits_with` is the reason why a run that has no record yet is left to be resumed."""
        if waits_with:
            self.note_change()
        with self._lock:
            shown, self._shown, self._has_ended = self._shown, [], True
        for live, run in shown:
            live.remove(run, waits_with)
        self._sources = []  # They refer to the run, which would then wait for a garbage collection.

    def version(self) -> object:
        return self._changes, self._budget.spent

    def so_far(self, location: str) -> RunRecord:
        fields = dict(self._accounting(location))
        for source in self._sources:
            fields |= source()
        return RunRecord(id=self.id, reason=RUNNING, **fields)
