"""Stores runs in SQLite or PostgreSQL, and computes their totals with SQL queries."""

import json
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from itertools import islice
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from react_agent.analysis.summary import binned, own_cost, tallies
from react_agent.documents import from_document, to_document
from react_agent.errors import SetupError
from react_agent.monitoring.schema import documents, runs, steps, tags
from react_agent.monitoring.selection import PERIODS, Selection, folded, period_name
from react_agent.monitoring.sql_leases import SqlLeases
from react_agent.monitoring.sql_ledger import SqlLedger
from react_agent.monitoring.store import GroupedTallies, timeline_period
from react_agent.monitoring.upgrading import open_monitor_database
from react_agent.records import RunRecord, StepStatus
from react_agent.redaction import redact
from react_agent.serialising import dump
from react_agent.views.text import plain

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_SECOND = 1_000_000
_PAGE_SIZE = 500
_MAX_ESTIMATED = 10_000
_MAX_NAME_LENGTH = 500
_SEARCHED_FIELDS = {documents: ("input", "output"), steps: ("observation", "error")}


class SqlStore:
    """Reads and writes runs, and waits for the database to do so."""

    def __init__(self, target: str | Path) -> None:
        self.database = open_monitor_database(target)
        self.dialect = self.database.dialect
        self.leases = SqlLeases(self.database)
        self.ledger = SqlLedger(self.database)
        insert = self.dialect.insert(runs).on_conflict_do_nothing()
        self._insert_new = insert.returning(runs.c.id, runs.c.number)
        # A read-only database is not migrated, so a column that it lacks is read as NULL.
        with self.database.reading("open") as connection:
            present = connection.exec_driver_sql(f"SELECT * FROM {runs.name} LIMIT 0").keys()
        self._columns: dict[str, Any] = {
            column.name: column if column.name in present else sa.cast(sa.null(), column.type)
            for column in runs.c
        }

    def add(self, records: Iterable[RunRecord]) -> int:
        with self.database.explaining_errors("write to"), self.database.writing() as connection:
            return len(self.insert(connection, records))

    def insert(self, connection: sa.Connection, records: Iterable[RunRecord]) -> set[str]:
        """Add records inside the caller's transaction, and return the ids of the new ones."""
        added: set[str] = set()
        remaining = iter(records)
        while page := {_indexable(record.id): record for record in islice(remaining, _PAGE_SIZE)}:
            for record in page.values():
                if record.resumed_id == record.id:
                    self._delete_superseded(connection, record)
            new = connection.execute(self._insert_new, list(map(_run_row, page.values()))).all()
            rows: dict[sa.Table, list[Any]] = defaultdict(list)
            for run_id, number in new:
                for table, row in _detail_rows(page[run_id]):
                    rows[table].append({"run": number, **row})
            for table, values in rows.items():
                connection.execute(table.insert(), values)
            added.update(page[run_id].id for run_id, _ in new)
        return added

    def delete(self, connection: sa.Connection, run_id: str) -> None:
        """Remove a stored run, if there is one, inside the caller's transaction."""
        remove = runs.delete().where(runs.c.id == _indexable(run_id)).returning(runs.c.number)
        if (number := connection.scalar(remove)) is not None:
            for table in (documents, steps, tags):
                connection.execute(table.delete().where(table.c.run == number))

    def _delete_superseded(self, connection: sa.Connection, record: RunRecord) -> None:
        is_older = runs.c.microseconds < _microseconds(record.timestamp)
        older = sa.select(runs.c.id).where(runs.c.id == _indexable(record.id), is_older)
        if connection.scalar(older):
            self.delete(connection, record.id)

    def find(self, prefix: str) -> list[RunRecord]:
        exact = self._load(runs.c.id == _indexable(prefix), 1)
        found = exact or self._load(runs.c.id.startswith(_indexable(prefix), autoescape=True), 2)
        return list(found.values())

    def mark(self, run_id: str, correct: bool | None) -> None:
        change = runs.update().where(runs.c.id == _indexable(run_id)).values(correct=_flag(correct))
        with self.database.explaining_errors("write to"), self.database.writing() as connection:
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
            for tally, cost, n in rows([c.cost], count()):
                tally.add_cost(cost, n)
            failed = (steps.c.run == c.number) & (steps.c.status == StepStatus.FAILED.value)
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
        """Return the SQL condition for a selection. A text filter reads the database to make it."""
        chosen = _column_filters(selection, self._columns)
        if not selection.text:
            return chosen
        found = sorted(self._search(selection, chosen))
        # Written into the statement, because a database limits the number of parameters.
        return runs.c.number.in_(sa.bindparam(None, found, expanding=True, literal_execute=True))

    def _search(self, selection: Selection, chosen: Any) -> set[int]:
        """Return the numbers of the `chosen` runs that hold the selection's text.

        The match is made in Python, because SQLite ignores case only for ASCII, and PostgreSQL
        does so according to its locale.
        """
        found: set[int] = set()
        as_stored = dump(folded(selection.text), mask=str)[1:-1]
        with self.database.reading() as connection:
            for table, fields in _SEARCHED_FIELDS.items():
                query = sa.select(table.c.run, table.c.document, runs.c.id).where(chosen)
                query = query.join(runs, runs.c.number == table.c.run)
                rows = connection.execute(query.execution_options(yield_per=_PAGE_SIZE))
                for number, document, run_id in rows:
                    if number not in found and as_stored in folded(document):
                        with self._explaining_damage(run_id):
                            texts = map(json.loads(document).get, fields)
                        if selection.finds_text_in(texts):
                            found.add(number)
        return found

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
        with self._explaining_damage(row.id):
            parts = {"correct": row.correct, "steps": list(map(json.loads, step_documents))}
            return from_document({**json.loads(row.document), **parts})

    @contextmanager
    def _explaining_damage(self, run_id: str) -> Iterator[None]:
        try:
            yield
        except (ValueError, TypeError) as error:
            problem = error if isinstance(error, SetupError) else "its record is damaged."
            message = f"Cannot read run {run_id} in {self.database.name}: {problem}"
            raise SetupError(message) from None


def _run_row(record: RunRecord) -> dict[str, Any]:
    own, cost = record.usage - record.nested_usage, record.usage.cost
    names = ("id", "parent_id", "kind", "reason", "name", "model", "preset")
    return {
        **{name: _indexable(getattr(record, name)) for name in names},
        "microseconds": _microseconds(record.timestamp),
        "iterations": record.iterations,
        "elapsed": binned(record.elapsed),
        "cost": None if cost is None else binned(cost),
        "needed_time": record.needs and binned(record.needs.time),
        "needed_cost": None if cost is None else record.needs and binned(record.needs.cost),
        "own_cost": own_cost(record),
        "own_input_tokens": own.input_tokens,
        "own_output_tokens": own.output_tokens,
        "unanswered": _flag(not record.answered),
        "confidence": record.confidence,
        "correct": _flag(record.correct),
    }


def _detail_rows(record: RunRecord) -> Iterator[tuple[sa.Table, dict[str, Any]]]:
    yield documents, {"document": dump(to_document(record) | {"steps": ()})}
    for position, step in enumerate(record.steps):
        row = {"status": str(step.status), "tool": step.action and _indexable(step.action.tool)}
        yield steps, {"position": position, "document": dump(step), **row}
    for tag in set(map(_indexable, record.tags)):
        yield tags, {"tag": tag}


def _column_filters(selection: Selection, columns: dict[str, Any]) -> Any:
    tests: list[Any] = []
    if selection.since:
        tests.append(runs.c.microseconds >= _microseconds(selection.since))
    if selection.until:
        tests.append(runs.c.microseconds < _microseconds(selection.until))
    if selection.excluded_ids:  # By number, which the covering indexes have.
        other = runs.alias()
        excluded = other.c.id.in_(list(map(_indexable, selection.excluded_ids)))
        tests.append(runs.c.number.not_in(sa.select(other.c.number).where(excluded)))
    for name, wanted in selection.names.items():
        values = list(map(_indexable, wanted))
        if name == "tag":
            tagged = tags.alias()
            tests.append(runs.c.number.in_(sa.select(tagged.c.run).where(tagged.c.tag.in_(values))))
        elif name in ("tool", "failed_tool"):
            calls = steps.alias()
            callers = sa.select(calls.c.run).where(calls.c.tool.in_(values))
            if name == "failed_tool":
                callers = callers.where(calls.c.status == StepStatus.FAILED.value)
            tests.append(runs.c.number.in_(callers))
        else:
            tests.append(columns[name].in_(values))
    return sa.and_(sa.true(), *tests)


def _group_column(group_by: str, columns: dict[str, Any]) -> Any:
    if group_by in PERIODS:  # The database groups by day, and `tally` adds days up into weeks.
        return _periods(86400).label("grouped")
    return (tags.c.tag if group_by == "tag" else columns[group_by]).label("grouped")


def _group_name(group_by: str, value: Any) -> Any:
    if group_by in PERIODS:
        return period_name(group_by, _EPOCH.date() + timedelta(days=int(value)))
    return value


def _periods(seconds: int) -> Any:
    return runs.c.microseconds // sa.literal_column(str(seconds * _SECOND), sa.BigInteger)


def _microseconds(moment: datetime) -> int:
    return (moment - _EPOCH) // timedelta(microseconds=1)


def _indexable(text: str | None) -> str | None:
    """Escape and shorten text for an indexed column. The JSON document keeps the original."""
    return None if text is None else plain(redact(str(text)))[:_MAX_NAME_LENGTH]


def _flag(value: bool | None) -> int | None:
    return None if value is None else int(value)
