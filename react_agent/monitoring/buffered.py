"""A SQL store that writes runs in the background, and whose reads include the unwritten ones."""

import heapq
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from dataclasses import replace
from functools import partial
from pathlib import Path
from weakref import WeakSet

from react_agent.errors import SetupError
from react_agent.monitoring.deleting import delete_runs
from react_agent.monitoring.memory import MemoryStore
from react_agent.monitoring.selection import Selection
from react_agent.monitoring.spool import spool, take_in
from react_agent.monitoring.sql import SqlStore
from react_agent.monitoring.sql_live import SqlLiveRuns, live_runs_in
from react_agent.monitoring.store import (
    DUPLICATE_ID,
    GroupedTallies,
    log_not_stored,
    recorded_at,
    supersedes,
    timeline_period,
)
from react_agent.records import RunRecord
from react_agent.redaction import describe_error
from react_agent.runtime.cancellation import CancelScope
from react_agent.storage import writer
from react_agent.storage.database import Database
from react_agent.storage.schema import checkpoint_files

MAX_PENDING = 10_000


class BufferedSqlStore(SqlStore):
    """The `Store` of a monitor that has a database.

    A read takes the queued records from memory and leaves them out of its query, so a record that
    is written during the read still counts once.
    """

    def __init__(self, target: str | Path) -> None:
        super().__init__(target)
        self._location = self.database.location
        self._writer = writer.Writer(
            self._location, writer.RECORDS, self._write, lambda r: f"Run {r.id}"
        )
        self._writer.rescue = partial(spool, self.database)
        self._checkpoints: WeakSet[Database] = WeakSet()
        self.live = live_runs_in(self)
        if self.live.is_shared:
            take_in(self)

    def add_run(self, record: RunRecord, scope: CancelScope) -> None:
        if self.database.read_only:
            log_not_stored(record.id, f"{self.database.name} is read-only")
        elif len(self._writer) >= MAX_PENDING:
            log_not_stored(record.id, f"{MAX_PENDING:,} runs are waiting already")
        else:
            self._writer.put(record).add_done_callback(partial(_log_if_rejected, record.id))
            self._writer.wait_briefly(scope)

    def find(self, prefix: str) -> list[RunRecord]:
        queued = self._queued().find(prefix)
        found = {run.id: run for run in (*queued, *super().find(prefix))}
        found |= {run.id: run for run in queued if supersedes(run, found[run.id])}
        return [found[prefix]] if prefix in found else list(found.values())[:2]

    def mark(self, run_id: str, correct: bool | None) -> None:
        for one in writer.busy_writers(self._location, writer.RECORDS):
            if any(run.id == run_id for run in one.pending()) and not one.wait(writer.FLUSH_WAIT):
                raise SetupError(f"Run {run_id} cannot be marked yet: {one.problem}")
        super().mark(run_id, correct)

    def delete(self, selection: Selection, *, is_routine: bool = False) -> int:
        if not isinstance(self.live, SqlLiveRuns):
            raise SetupError(f"Cannot delete from {self.database.name}: it is read-only.")
        if not is_routine:
            writer.flush(self._location)
            if any(self._queued().records(selection)):
                raise SetupError(f"These runs cannot be deleted yet: {self._writer.problem}")
        take_in(self)
        self.live.record_lost()
        waiting = [record.id for record in self.live.waiting() if selection.matches(record)]
        return delete_runs(self, selection, waiting, [*self._checkpoints], rebuild=not is_routine)

    def link(self, checkpoints: Database) -> None:
        self._checkpoints.add(checkpoints)
        is_other_file = checkpoints.is_sqlite and checkpoints.location != self._location
        if isinstance(self.live, SqlLiveRuns) and is_other_file and checkpoints.target:
            self.live.save_later(partial(self._save_link, checkpoints.target))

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
        """What cannot be written within a few seconds stays queued until the exit."""
        writer.flush(self._location)
        super().close()

    def _save_link(self, path: str) -> None:
        insert = self.database.dialect.insert(checkpoint_files).on_conflict_do_nothing()
        with self.database.writing() as connection:
            connection.execute(insert, {"path": path})

    def _write(self, records: Sequence[RunRecord]) -> None:
        duplicates: list[str] = []
        with self.database.writing() as connection:
            # `insert` keeps the last of records that share an id, so those go in one by one.
            is_distinct = len({record.id for record in records}) == len(records)
            for part in [records] if is_distinct else [[record] for record in records]:
                new = self.insert(connection, part)
                duplicates += (record.id for record in part if record.id not in new)
        # After an error, a duplicate may be our own commit, whose reply was lost.
        for duplicate in duplicates if self._writer.error is None else ():
            log_not_stored(duplicate, DUPLICATE_ID)

    def _queued(self) -> MemoryStore:
        writers = writer.busy_writers(self._location, writer.RECORDS)
        records = [run for one in writers for run in one.pending()]
        queued = MemoryStore(len(records))
        queued.add(records)
        return queued

    def _split(self, selection: Selection) -> tuple[MemoryStore, Selection]:
        """Return the queued records, and the selection without them."""
        queued = self._queued()
        ids = frozenset(run.id for run in queued.records(selection))
        return queued, replace(selection, excluded_ids=ids)


def _log_if_rejected(run_id: str, outcome: Future[None]) -> None:
    if error := outcome.exception():
        log_not_stored(run_id, describe_error(error))


def _merged(grouped: GroupedTallies, more: GroupedTallies) -> GroupedTallies:
    for key, tally in more.items():
        grouped[key] = grouped[key] + tally if key in grouped else tally
    return grouped
