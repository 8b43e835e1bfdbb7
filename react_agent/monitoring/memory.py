"""Stores runs in memory."""

from __future__ import annotations

import heapq
import logging
import threading
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from datetime import datetime
from itertools import count
from typing import TYPE_CHECKING
from weakref import WeakSet

from react_agent.analysis.summary import tallies
from react_agent.monitoring.live import LiveRuns
from react_agent.monitoring.selection import Selection, group_values
from react_agent.monitoring.store import (
    DUPLICATE_ID,
    GroupedTallies,
    log_not_stored,
    recorded_at,
    supersedes,
    timeline_period,
)
from react_agent.records import RunRecord
from react_agent.runtime.cancellation import CancelScope

if TYPE_CHECKING:
    from react_agent.storage.database import Database
    from react_agent.storage.storage import Storage

logger = logging.getLogger("react_agent")

_TALLIED_BY = ("reason", "kind", "name", "model", "preset")


class MemoryStore:
    """Keeps the latest `max_runs` records. Older ones are evicted, and only their totals remain."""

    def __init__(self, max_runs: int) -> None:
        self.live = LiveRuns()
        self._storage: Storage | None = None
        self._checkpoints: WeakSet[Database] = WeakSet()
        self._max_runs = max_runs
        # Reentrant, because the garbage collector can record an abandoned stream at any moment,
        # even while this thread holds the lock.
        self._lock = threading.RLock()
        self._records: dict[str, RunRecord] = {}
        self._by_age: list[tuple[float, int, str]] = []
        """A heap of each record's time, its place in the order of arrival, and its id."""
        self._arrivals = count()
        self._evicted = tallies()
        self._evicted_until: datetime | None = None

    @property
    def storage(self) -> Storage:
        """Opened on first use, so that a program with no budget does not import SQLAlchemy."""
        from react_agent.storage.storage import Storage

        with self._lock:
            self._storage = self._storage or Storage(None)
            return self._storage

    def add(self, records: Iterable[RunRecord]) -> int:
        added = 0
        with self._lock:
            for record in records:
                if stored := self._records.get(record.id):
                    if supersedes(record, stored):
                        self._records[record.id] = record
                        added += 1
                    continue
                added += 1
                self._records[record.id] = record
                heapq.heappush(self._by_age, (recorded_at(record), next(self._arrivals), record.id))
                if len(self._records) > self._max_runs:
                    *_, oldest = heapq.heappop(self._by_age)
                    self._tally_on_eviction(self._records.pop(oldest))
        return added

    def add_run(self, record: RunRecord, scope: CancelScope) -> None:
        if not self.add([record]):
            log_not_stored(record.id, DUPLICATE_ID)

    def find(self, prefix: str) -> list[RunRecord]:
        with self._lock:
            if prefix in self._records:
                return [self._records[prefix]]
            return [record for record in self._records.values() if record.id.startswith(prefix)][:2]

    def mark(self, run_id: str, correct: bool | None) -> None:
        with self._lock:
            self._records[run_id] = replace(self._records[run_id], correct=correct)

    def delete(self, selection: Selection, *, is_routine: bool = False) -> int:
        with self._lock:
            ids: set[str] = set()
            while found := {record.id for record in self.records(selection)} - ids:
                ids |= found
                selection = Selection.of({"parent_id": found})
            for run_id in ids:
                del self._records[run_id]
            self._by_age = sorted(entry for entry in self._by_age if entry[-1] not in ids)
        for database in list(self._checkpoints) if ids else ():
            from react_agent.storage.erasing import delete_saved_work, scrub

            if delete_saved_work(database, ids):
                scrub(database, rebuild=not is_routine)
        return len(ids)

    def link(self, checkpoints: Database) -> None:
        self._checkpoints.add(checkpoints)

    def records(self, selection: Selection, *, newest_first: bool = False) -> Iterator[RunRecord]:
        with self._lock:
            records = list(self._records.values())
        records.sort(key=recorded_at)
        return filter(selection.matches, reversed(records) if newest_first else records)

    def tally(self, selection: Selection, group_by: str | None) -> GroupedTallies:
        with self._lock:
            grouped = self._tally_evicted(selection, group_by)
            records = self.records(selection)
        for record in records:
            for group in group_values(record, group_by):
                grouped[group, record.reason].add_record(record)
        return grouped

    def tally_with_needs(self, selection: Selection) -> GroupedTallies:
        with self._lock:
            grouped = self._tally_evicted(selection, None)
            records = self.records(selection)
        for record in records:
            grouped[None, record.reason].add_record(record)
            grouped[None, record.reason].add_needs(record)
        return grouped

    def count_marks(self, selection: Selection) -> Counter[tuple[float, bool]]:
        return Counter(
            (record.confidence, record.correct)
            for record in self.records(selection)
            if record.confidence is not None and record.correct is not None
        )

    def timeline(self, selection: Selection) -> tuple[Counter[tuple[int, str]], int]:
        runs = [(int(r.timestamp.timestamp()), r.reason) for r in self.records(selection)]
        period = timeline_period(max(runs)[0] - min(runs)[0] if runs else 0)
        return Counter((at // period * period, reason) for at, reason in runs), period

    def close(self) -> None:
        pass

    def _tally_on_eviction(self, record: RunRecord) -> None:
        is_nested = record.parent_id is not None
        tally = self._evicted[is_nested, *(getattr(record, name) for name in _TALLIED_BY)]
        tally.add_record(record)
        tally.add_needs(record)
        self._evicted_until = max(record.timestamp, self._evicted_until or record.timestamp)

    def _tally_evicted(self, selection: Selection, group_by: str | None) -> GroupedTallies:
        grouped = tallies()
        if self._evicted_until is None or (
            selection.since and selection.since > self._evicted_until
        ):
            return grouped
        asked = {*selection.names, group_by} - {None}
        if selection.since or selection.until or selection.text or asked.difference(_TALLIED_BY):
            logger.warning(
                "This covers the latest %d runs only, because the tags, times, text and tools of "
                "older ones are no longer in memory. Raise max_runs, or give the monitor a file.",
                self._max_runs,
            )
            return grouped
        for (is_nested, *key), tally in self._evicted.items():
            if selection.only_nested and not is_nested:
                continue
            values = dict(zip(_TALLIED_BY, key, strict=True))
            if all(values[name] in wanted for name, wanted in selection.names.items()):
                grouped[values.get(group_by or ""), values["reason"]] += tally
        return grouped
