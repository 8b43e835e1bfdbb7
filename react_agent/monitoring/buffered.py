"""A SQL store that writes runs in the background, and whose reads include the unwritten ones."""

import heapq
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from react_agent.errors import SetupError
from react_agent.monitoring import write_queue
from react_agent.monitoring.memory import MemoryStore
from react_agent.monitoring.selection import Selection
from react_agent.monitoring.sql import SqlStore
from react_agent.monitoring.store import (
    GroupedTallies,
    log_not_stored,
    recorded_at,
    supersedes,
    timeline_period,
)
from react_agent.records import RunRecord
from react_agent.runtime.cancellation import CancelScope


class BufferedSqlStore(SqlStore):
    """The `Store` of a monitor that has a database.

    A read takes the queued records from memory and leaves them out of its query, so a record that
    is written during the read still counts once.
    """

    def __init__(self, target: str | Path) -> None:
        super().__init__(target)
        self.target, self.location = self.database.locate()
        self._queue = write_queue.WriteQueue(str(self.database.name), self.location, self._write)

    def add_run(self, record: RunRecord, scope: CancelScope) -> None:
        if self.database.read_only:
            log_not_stored(record.id, f"{self.database.name} is read-only")
        else:
            self._queue.put(record, scope)

    def find(self, prefix: str) -> list[RunRecord]:
        queued = self._queued().find(prefix)
        found = {run.id: run for run in (*queued, *super().find(prefix))}
        found |= {run.id: run for run in queued if supersedes(run, found[run.id])}
        return [found[prefix]] if prefix in found else list(found.values())[:2]

    def mark(self, run_id: str, correct: bool | None) -> None:
        deadline = time.monotonic() + write_queue.FLUSH_WAIT
        for queue in write_queue.queues_at(self.location):
            if any(run.id == run_id for run in queue.pending()) and not queue.flush(deadline):
                raise SetupError(f"Run {run_id} cannot be marked yet: {queue.problem}.")
        super().mark(run_id, correct)

    def records(self, selection: Selection, *, newest_first: bool = False) -> Iterator[RunRecord]:
        queued, stored = self._split(selection)
        yield from heapq.merge(
            super().records(stored, newest_first=newest_first),
            queued.records(selection, newest_first=newest_first),
            key=recorded_at,
            reverse=newest_first,
        )

    def tally(self, selection: Selection, group_by: str | None) -> GroupedTallies:
        queued, stored = self._split(selection)
        return _merged(queued.tally(selection, group_by), super().tally(stored, group_by))

    def tally_with_needs(self, selection: Selection) -> GroupedTallies:
        queued, stored = self._split(selection)
        grouped = self._add_needs(super().tally(stored, None), stored)
        return _merged(queued.tally_with_needs(selection), grouped)

    def count_marks(self, selection: Selection) -> Counter[tuple[float, bool]]:
        queued, stored = self._split(selection)
        return super().count_marks(stored) + queued.count_marks(selection)

    def timeline(self, selection: Selection) -> tuple[Counter[tuple[int, str]], int]:
        queued, stored = self._split(selection)
        first, first_period = super().timeline(stored)
        second, second_period = queued.timeline(selection)
        starts = [start for start, _ in (*first, *second)] or [0]
        period = max(first_period, second_period, timeline_period(max(starts) - min(starts)))
        merged: Counter[tuple[int, str]] = Counter()
        for (start, reason), runs in (first + second).items():
            merged[start // period * period, reason] += runs
        return merged, period

    def close(self) -> None:
        """Records that cannot be written within a few seconds stay queued until the exit."""
        self._queue.flush(time.monotonic() + write_queue.FLUSH_WAIT)
        super().close()

    def _write(self, records: Sequence[RunRecord]) -> set[str]:
        with self.database.writing() as connection:
            return self.insert(connection, records)

    def _queued(self) -> MemoryStore:
        records = [run for queue in write_queue.queues_at(self.location) for run in queue.pending()]
        queued = MemoryStore(len(records))
        queued.add(records)
        return queued

    def _split(self, selection: Selection) -> tuple[MemoryStore, Selection]:
        """Return the queued records, and the selection without them."""
        queued = self._queued()
        ids = frozenset(run.id for run in queued.records(selection))
        return queued, replace(selection, excluded_ids=ids)


def _merged(grouped: GroupedTallies, more: GroupedTallies) -> GroupedTallies:
    for key, tally in more.items():
        grouped[key] = grouped[key] + tally if key in grouped else tally
    return grouped
