"""Runs kept in memory: the latest whole, and older ones as tallies."""

import logging
import threading
from collections import Counter, OrderedDict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from datetime import datetime

from react_agent.analysis.summary import tallies
from react_agent.monitoring.selection import Selection, values_of
from react_agent.monitoring.store import Grouped, period_for
from react_agent.records import RunRecord

logger = logging.getLogger("react_agent")

_TALLIED_BY = ("reason", "kind", "model", "preset")


class MemoryStore:
    def __init__(self, max_runs: int) -> None:
        self._max_runs = max_runs
        self._lock = threading.RLock()  # An abandoned stream is recorded by the garbage collector.
        self._records: OrderedDict[str, RunRecord] = OrderedDict()
        self._older = tallies()
        self._older_until: datetime | None = None

    def add(self, records: Iterable[RunRecord]) -> int:
        added = 0
        with self._lock:
            for record in records:
                added += self._records.setdefault(record.id, record) is record
                if len(self._records) > self._max_runs:
                    _, oldest = self._records.popitem(last=False)
                    self._older[tuple(getattr(oldest, name) for name in _TALLIED_BY)].count(oldest)
                    self._older_until = max(oldest.timestamp, self._older_until or oldest.timestamp)
        return added

    def find(self, prefix: str) -> list[RunRecord]:
        with self._lock:
            if prefix in self._records:
                return [self._records[prefix]]
            return [record for record in self._records.values() if record.id.startswith(prefix)][:2]

    def mark(self, run_id: str, correct: bool | None) -> None:
        with self._lock:
            self._records[run_id] = replace(self._records[run_id], correct=correct)

    def records(self, selection: Selection, latest: int | None = None) -> Iterator[RunRecord]:
        with self._lock:
            chosen = list(filter(selection.admits, list(self._records.values())))
        return iter(chosen if latest is None else chosen[max(len(chosen) - latest, 0) :])

    def tally(self, selection: Selection, group_by: str | None) -> Grouped:
        with self._lock:
            grouped = self._tally_older(selection, group_by)
            records = self.records(selection)
        for record in records:
            for group in values_of(record, group_by):
                grouped[group, record.reason].count(record)
        return grouped

    def marks(self, selection: Selection) -> Counter[tuple[float, bool]]:
        return Counter(
            (record.confidence, record.correct)
            for record in self.records(selection)
            if record.confidence is not None and record.correct is not None
        )

    def timeline(self, selection: Selection) -> tuple[Counter[tuple[int, str]], int]:
        runs = [(int(r.timestamp.timestamp()), r.reason) for r in self.records(selection)]
        period = period_for(max(runs)[0] - min(runs)[0] if runs else 0)
        return Counter((at // period * period, reason) for at, reason in runs), period

    def close(self) -> None:
        pass

    def _tally_older(self, selection: Selection, group_by: str | None) -> Grouped:
        grouped = tallies()
        if self._older_until is None or (selection.since and selection.since > self._older_until):
            return grouped
        asked = {*selection.names, group_by} - {None}
        if selection.since or selection.until or not asked.issubset(_TALLIED_BY):
            logger.warning(
                "This covers the latest %d runs only: older ones have no tags or times in memory. "
                "Raise max_runs, or give the monitor a file.",
                self._max_runs,
            )
            return grouped
        for key, tally in self._older.items():
            values = dict(zip(_TALLIED_BY, key, strict=True))
            if all(values[name] in wanted for name, wanted in selection.names.items()):
                grouped[values.get(group_by or ""), values["reason"]] += tally
        return grouped
