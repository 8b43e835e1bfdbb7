"""Stores runs in SQLite or PostgreSQL, and computes their totals with SQL queries."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime, timedelta
from itertools import islice
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from react_agent.analysis.summary import binned, gave_answer, own_cost, tallies
from react_agent.documents import from_document, to_document
from react_agent.errors import SetupError
from react_agent.monitoring.schema import documents, runs, steps, tags
from react_agent.monitoring.selection import Selection
from react_agent.monitoring.sql_leases import SqlLeases
from react_agent.monitoring.store import GroupedTallies, timeline_period
from react_agent.monitoring.upgrading import open_monitor_database
from react_agent.records import RunRecord, StepStatus
from react_agent.redaction import redact
from react_agent.serialising import dump
from react_agent.views.text import plain

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_SECOND = 1_000_000
_PAGE_SIZE = 500
_MAX_NAME_LENGTH = 500


class SqlStore:
    """Reads and writes runs, and waits for the database to do so."""

    def __init__(self, target: str | Path) -> None:
        self.database = open_monitor_database(target)
        self.dialect = self.database.dialect
        self.leases = SqlLeases(self.database)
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

    def find(self, prefix: str) -> list[RunRecord]:
        exact = self._load(runs.c.id == _indexable(prefix), 1)
        found = exact or self._load(runs.c.id.startswith(_indexable(prefix), autoescape=True), 2)
        return list(found.values())

    def mark(self, run_id: str, correct: bool | None) -> None:
        change = runs.update().where(runs.c.id == _indexable(run_id)).values(correct=_flag(correct))
        with self.database.explaining_errors("write to"), self.database.writing() as connection:
            connection.execute(change)

    def records(self, selection: Selection, latest: int | None = None) -> Iterator[RunRecord]:
        chosen, after = _where(selection, self._columns), 0
        if latest is not None:
            newest = sa.select(runs.c.number).where(chosen).order_by(runs.c.number.desc())
            with self.database.reading() as connection:
                after = connection.scalar(newest.offset(latest).limit(1)) or 0
        while page := self._load(chosen & (runs.c.number > after), _PAGE_SIZE):
            yield from page.values()
            after = max(page)

    def tally(self, selection: Selection, group_by: str | None) -> GroupedTallies:
        source = runs.outerjoin(tags, tags.c.run == runs.c.number) if group_by == "tag" else runs
        keys = [runs.c.reason, *([_group_column(group_by, self._columns)] if group_by else [])]
        grouped, c, total, count = tallies(), runs.c, sa.func.sum, sa.func.count

        def rows(by: Sequence[Any], *sums: Any, within: Any = source) -> Iterator[Any]:
            query = (
                sa.select(*keys, *by, *sums)
                .select_from(within)
                .where(_where(selection, self._columns))
            )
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

    def count_marks(self, selection: Selection) -> Counter[tuple[float, bool]]:
        keys = (runs.c.confidence, runs.c.correct)
        query = (
            sa.select(*keys, sa.func.count())
            .where(_where(selection, self._columns))
            .group_by(*keys)
        )
        with self.database.reading() as connection:
            found = connection.execute(query.where(*(key.is_not(None) for key in keys)))
            return Counter({(confidence, bool(right)): n for confidence, right, n in found})

    def timeline(self, selection: Selection) -> tuple[Counter[tuple[int, str]], int]:
        at, chosen = runs.c.microseconds, _where(selection, self._columns)
        with self.database.reading() as connection:
            span = connection.scalar(sa.select(sa.func.max(at) - sa.func.min(at)).where(chosen))
            period = timeline_period((span or 0) / _SECOND)
            keys = (_periods(period), runs.c.reason)
            query = sa.select(*keys, sa.func.count()).where(chosen).group_by(*keys)
            found = connection.execute(query)
            return Counter({(int(k) * period, reason): n for k, reason, n in found}), period

    def close(self) -> None:
        self.database.close()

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
        try:
            parts = {"correct": row.correct, "steps": list(map(json.loads, step_documents))}
            return from_document({**json.loads(row.document), **parts})
        except (ValueError, TypeError) as error:
            problem = error if isinstance(error, SetupError) else "its record is damaged."
            message = f"Cannot read run {row.id} in {self.database.name}: {problem}"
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
        "own_cost": own_cost(record),
        "own_input_tokens": own.input_tokens,
        "own_output_tokens": own.output_tokens,
        "unanswered": _flag(not gave_answer(record)),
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


def _where(selection: Selection, columns: dict[str, Any]) -> Any:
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
        else:
            tests.append(columns[name].in_(values))
    return sa.and_(sa.true(), *tests)


def _group_column(group_by: str, columns: dict[str, Any]) -> Any:
    column = {"tag": tags.c.tag, "day": _periods(86400)}.get(group_by)
    return (columns[group_by] if column is None else column).label("grouped")


def _group_name(group_by: str, value: Any) -> Any:
    return (_EPOCH + timedelta(days=int(value))).date().isoformat() if group_by == "day" else value


def _periods(seconds: int) -> Any:
    return runs.c.microseconds // sa.literal_column(str(seconds * _SECOND), sa.BigInteger)


def _microseconds(moment: datetime) -> int:
    return (moment - _EPOCH) // timedelta(microseconds=1)


def _indexable(text: str | None) -> str | None:
    """Escape and shorten text for an indexed column. The JSON document keeps the original."""
    return None if text is None else plain(redact(str(text)))[:_MAX_NAME_LENGTH]


def _flag(value: bool | None) -> int | None:
    return None if value is None else int(value)
