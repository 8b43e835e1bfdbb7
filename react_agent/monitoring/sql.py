"""Stores runs in SQLite or PostgreSQL, and computes their totals with SQL queries."""

import json
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import timedelta
from itertools import islice
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from react_agent.analysis.summary import tallies
from react_agent.documents import from_document
from react_agent.monitoring.selection import PERIODS, Selection, period_name
from react_agent.monitoring.sql_filters import where
from react_agent.monitoring.sql_rows import (
    EPOCH,
    detail_rows,
    explaining_damage,
    flag,
    indexable,
    moment,
    run_row,
)
from react_agent.monitoring.store import GroupedTallies, supersedes, timeline_period
from react_agent.records import RunRecord, StepStatus, StopReason
from react_agent.serialising import dump
from react_agent.storage.schema import documents, live_runs, live_steps, runs, steps, tags
from react_agent.storage.storage import Storage

_SECOND = 1_000_000
_PAGE_SIZE = 500
_MAX_ESTIMATED = 10_000  # Estimating a run's needs means loading all of its steps.
_UNTIMED = dump({"replied_at": None})[1:-1]
_FIND_ID = sa.select(runs.c.id).where(runs.c.id == sa.bindparam("id"))
_KEYS: Any = sa.bindparam("keys", expanding=True)
_DELETE_LIVE = live_runs.delete().where(live_runs.c.id.in_(_KEYS))
_DELETE_LIVE_STEPS = live_steps.delete().where(live_steps.c.run.in_(_KEYS))


class SqlStore:
    """Reads and writes runs, and waits for the database to do so."""

    def __init__(self, target: str | Path) -> None:
        self.storage = Storage(target)
        self.database = self.storage.database
        insert = self.database.dialect.insert(runs).on_conflict_do_nothing()
        self._insert_new = insert.returning(runs.c.id, runs.c.number)
        # A read-only database is not migrated, so a column that it lacks is read as NULL.
        with self.database.reading("open") as connection:
            present = connection.exec_driver_sql(f"SELECT * FROM {runs.name} LIMIT 0").keys()
        self._columns: dict[str, Any] = {
            column.name: column if column.name in present else sa.cast(sa.null(), column.type)
            for column in runs.c
        }

    def add(self, records: Iterable[RunRecord]) -> int:
        with self.database.writing() as connection:
            return len(self.insert(connection, records))

    def insert(self, connection: sa.Connection, records: Iterable[RunRecord]) -> set[str]:
        """Add records inside the caller's transaction, and return the ids of the new ones."""
        added: set[str] = set()
        remaining = iter(records)
        while page := {indexable(record.id): record for record in islice(remaining, _PAGE_SIZE)}:
            new = self._insert_runs(connection, page.values())
            if taken := page.keys() - {run_id for run_id, _ in new}:
                replacing = self._delete_superseded(connection, [page[key] for key in taken])
                new += self._insert_runs(connection, replacing)
            self.delete_live(connection, [run_id for run_id, _ in new])
            rows: dict[sa.Table, list[Any]] = defaultdict(list)
            for run_id, number in new:
                for table, row in detail_rows(page[run_id]):
                    rows[table].append({"run": number, **row})
            for table, values in rows.items():
                connection.execute(table.insert(), values)
            added.update(page[run_id].id for run_id, _ in new)
        return added

    def delete_rows(self, connection: sa.Connection, ids: Iterable[str], *only: Any) -> list[str]:
        """Remove stored runs inside the caller's transaction. Returns the ids that it found."""
        remove = runs.delete().where(runs.c.id.in_(list(map(indexable, ids))), *only)
        removed = connection.execute(remove.returning(runs.c.number, runs.c.id))
        found = {row.number: row.id for row in removed}
        for table in (documents, steps, tags) if found else ():
            connection.execute(table.delete().where(table.c.run.in_(found)))
        return list(found.values())

    def delete_lost(self, connection: sa.Connection, ids: Iterable[str]) -> None:
        """Remove the records that say that these runs are lost."""
        # With `||`, the database looks the ids up, instead of reading the index of reasons.
        self.delete_rows(connection, ids, runs.c.reason + "" == StopReason.LOST.value)

    def delete_live(self, connection: sa.Connection, keys: Sequence[str | None]) -> None:
        """Remove what these runs showed of themselves while they were in progress."""
        if keys and connection.execute(_DELETE_LIVE, {"keys": keys}).rowcount:
            connection.execute(_DELETE_LIVE_STEPS, {"keys": keys})

    def _insert_runs(self, connection: sa.Connection, records: Iterable[RunRecord]) -> list[Any]:
        rows = list(map(run_row, records))
        return list(connection.execute(self._insert_new, rows)) if rows else []

    def _delete_superseded(
        self, connection: sa.Connection, records: list[RunRecord]
    ) -> list[RunRecord]:
        """Delete the stored runs that these take the place of, and return those that do."""
        query = sa.select(runs.c.id, runs.c.reason, runs.c.microseconds)
        query = query.where(runs.c.id.in_([indexable(record.id) for record in records]))
        stored = {key: (reason, moment(at)) for key, reason, at in connection.execute(query)}
        newer = [
            record
            for record in records
            if (found := stored.get(indexable(record.id))) is None
            or supersedes(record, RunRecord(id=record.id, reason=found[0], timestamp=found[1]))
        ]
        self.delete_rows(connection, [record.id for record in newer])
        return newer

    def ids(self, selection: Selection) -> list[str]:
        """Those of the selected runs, with the latest first."""
        query = sa.select(runs.c.id).where(self._where(selection))
        with self.database.reading() as connection:
            return list(connection.scalars(query.order_by(runs.c.microseconds.desc())))

    def has(self, connection: sa.Connection, run_id: str) -> bool:
        return connection.scalar(_FIND_ID, {"id": run_id}) is not None

    def find(self, prefix: str) -> list[RunRecord]:
        exact = self._load(runs.c.id == indexable(prefix), 1)
        found = exact or self._load(runs.c.id.startswith(indexable(prefix), autoescape=True), 2)
        return list(found.values())

    def mark(self, run_id: str, correct: bool | None) -> None:
        change = runs.update().where(runs.c.id == indexable(run_id)).values(correct=flag(correct))
        with self.database.writing() as connection:
            connection.execute(change)

    def records(self, selection: Selection, *, newest_first: bool = False) -> Iterator[RunRecord]:
        query = sa.select(runs.c.number).where(self._where(selection))
        with self.database.reading() as connection:
            in_order = query.order_by(runs.c.microseconds, runs.c.number)
            numbers = array("q", connection.scalars(in_order))
        if newest_first:
            numbers.reverse()
        yield from self._records_numbered(numbers)

    def _records_numbered(self, numbers: Sequence[int]) -> Iterator[RunRecord]:
        for start in range(0, len(numbers), _PAGE_SIZE):
            page = list(numbers[start : start + _PAGE_SIZE])
            loaded = self._load(runs.c.number.in_(page), _PAGE_SIZE)
            yield from (loaded[number] for number in page if number in loaded)

    def tally(self, selection: Selection, group_by: str | None) -> GroupedTallies:
        source = runs.outerjoin(tags, tags.c.run == runs.c.number) if group_by == "tag" else runs
        keys = [runs.c.reason, *([_group_column(group_by, self._columns)] if group_by else [])]
        grouped, c, total, count = tallies(), runs.c, sa.func.sum, sa.func.count
        chosen = self._where(selection)

        def rows(by: Sequence[Any], *sums: Any, within: Any = source) -> Iterator[Any]:
            """Group by the keys and `by`. Yield each row's tally, then its `by` and `sums`."""
            query = sa.select(*keys, *by, *sums).select_from(within).where(chosen)
            for row in connection.execute(query.group_by(*keys, *by)):
                group = _group_name(group_by, row[1]) if group_by else None
                yield grouped[group, row[0]], *row[len(keys) :]

        with self.database.reading() as connection:
            sums = [total(c.own_input_tokens), total(c.own_output_tokens), total(c.own_cost)]
            for tally, iterations, unanswered, n, marked, right, *used in rows(
                [c.iterations, c.unanswered], count(), count(c.correct), total(c.correct), *sums
            ):
                tally.iterations[iterations] += n
                tally.marked += marked
                tally.right += int(right or 0)
                tally.add_usage(n, int(used[0]), int(used[1]), used[2], unanswered=bool(unanswered))
            for tally, elapsed, n in rows([c.elapsed], count()):
                tally.elapsed[elapsed] += n
            for tally, cost, n, estimated in rows(
                [c.cost], count(), total(self._columns["estimated"])
            ):
                tally.add_cost(cost, n)
                tally.estimated += int(estimated or 0)
            failed = (steps.c.run == c.number) & (steps.c.status == StepStatus.FAILED.value)
            # As in `Tally.add_record`, a continuation's earlier steps are not counted again.
            failed &= (c.kind != "continuation") | ~steps.c.document.contains(_UNTIMED)
            for tally, tool, n in rows([steps.c.tool], count(), within=source.join(steps, failed)):
                if tool is not None:
                    tally.tool_failures[tool] += n
        return grouped

    def _add_needs(self, grouped: GroupedTallies, selection: Selection) -> GroupedTallies:
        """Add the runs' needs. Those of older runs are estimated from their steps."""
        chosen, columns = self._where(selection), self._columns
        older = sa.select(runs.c.number).where(chosen, columns["needed_time"].is_(None))
        latest = older.order_by(runs.c.microseconds.desc()).limit(_MAX_ESTIMATED)
        with self.database.reading() as connection:
            numbers = list(connection.scalars(latest))
            for name in ("needed_time", "needed_cost"):
                stored = sa.select(runs.c.reason, columns[name].label("need")).where(chosen)
                rows = stored.subquery()
                keys = rows.c.reason, rows.c.need
                query = sa.select(*keys, sa.func.count()).where(rows.c.need.is_not(None))
                for reason, need, n in connection.execute(query.group_by(*keys)):
                    getattr(grouped[None, reason], name)[need] += n
        for record in self._records_numbered(numbers):
            grouped[None, record.reason].add_needs(record)
        return grouped

    def count_marks(self, selection: Selection) -> Counter[tuple[float, bool]]:
        keys = (runs.c.confidence, runs.c.correct)
        query = sa.select(*keys, sa.func.count()).where(self._where(selection)).group_by(*keys)
        with self.database.reading() as connection:
            found = connection.execute(query.where(*(key.is_not(None) for key in keys)))
            return Counter({(confidence, bool(right)): n for confidence, right, n in found})

    def timeline(self, selection: Selection) -> tuple[Counter[tuple[int, str]], int]:
        at, chosen = runs.c.microseconds, self._where(selection)
        with self.database.reading() as connection:
            span = connection.scalar(sa.select(sa.func.max(at) - sa.func.min(at)).where(chosen))
            period = timeline_period((span or 0) / _SECOND)
            keys = (_periods(period), runs.c.reason)
            query = sa.select(*keys, sa.func.count()).where(chosen).group_by(*keys)
            found = connection.execute(query)
            return Counter({(int(k) * period, reason): n for k, reason, n in found}), period

    def close(self) -> None:
        self.database.close()

    def _where(self, selection: Selection) -> Any:
        return where(self.database, self._columns, selection)

    def _load(self, condition: Any, limit: int) -> dict[int, RunRecord]:
        query = sa.select(runs.c.number, runs.c.id, runs.c.correct, documents.c.document)
        query = query.join(documents, documents.c.run == runs.c.number).where(condition)
        with self.database.reading() as connection:
            found = connection.execute(query.order_by(runs.c.number).limit(limit)).all()
            steps_of: dict[int, list[str]] = {row.number: [] for row in found}
            step_query = sa.select(steps.c.run, steps.c.document).where(steps.c.run.in_(steps_of))
            for number, document in connection.execute(step_query.order_by(*steps.primary_key)):
                steps_of[number].append(document)
        return {row.number: self._parse(row, steps_of[row.number]) for row in found}

    def _parse(self, row: Any, step_documents: list[str]) -> RunRecord:
        with explaining_damage(self.database, row.id):
            parts = {"correct": row.correct, "steps": list(map(json.loads, step_documents))}
            return from_document({**json.loads(row.document), **parts})


def _group_column(group_by: str, columns: dict[str, Any]) -> Any:
    if group_by in PERIODS:  # The database groups by day, and `tally` adds days up into weeks.
        return _periods(86400).label("grouped")
    return (tags.c.tag if group_by == "tag" else columns[group_by]).label("grouped")


def _group_name(group_by: str, value: Any) -> Any:
    if group_by in PERIODS:
        return period_name(group_by, EPOCH.date() + timedelta(days=int(value)))
    return value


def _periods(seconds: int) -> Any:
    return runs.c.microseconds // sa.literal_column(str(seconds * _SECOND), sa.BigInteger)
