"""Stores each row's cost and answer in the monitor's database, so that a batch can resume."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from decimal import Decimal
from typing import Any

import sqlalchemy as sa

from react_agent.batch.rows import Answer, Row
from react_agent.errors import SetupError
from react_agent.monitoring.database import cause
from react_agent.monitoring.monitor import TerminationMonitor
from react_agent.monitoring.schema import batch_rows, batches
from react_agent.monitoring.sql import SqlStore
from react_agent.processes import is_alive, this_process
from react_agent.records import RunRecord
from react_agent.redaction import redact_result
from react_agent.serialising import dump

_WRITE_TIMEOUT = 60.0  # Long, because a batch has to stop if it cannot write to its store.


class BatchStore:
    """The store for a monitor with no database. It keeps the records, but cannot resume a batch."""

    def __init__(self, monitor: TerminationMonitor, batch: str) -> None:
        self._monitor, self._batch = monitor, batch

    def open(self, rows: Sequence[Row]) -> Decimal:
        """Load the rows' answers from earlier runs of this batch, and return the total charged."""
        return Decimal(0)

    def write(self, rows: Sequence[Row], records: Sequence[RunRecord]) -> None:
        """Save the rows and the records. A database does so in one transaction."""
        for record in records:
            self._monitor.add(record)

    def close(self) -> None:
        pass


class SqlBatchStore(BatchStore):
    """The store for a monitor with a database. One process at a time can have a batch open."""

    def __init__(self, monitor: TerminationMonitor, batch: str, store: SqlStore) -> None:
        super().__init__(monitor, batch)
        self._store = store
        insert = store.dialect.insert(batch_rows)
        changes = {name: insert.excluded[name] for name in ("charged", "result")}
        self._upsert = insert.on_conflict_do_update(index_elements=["batch", "key"], set_=changes)

    def open(self, rows: Sequence[Row]) -> Decimal:
        by_key = {row.key: row for row in rows}
        charged = Decimal(0)
        is_ours = batches.c.id == self._batch
        with self._writing() as connection:
            create = self._store.dialect.insert(batches).values(id=self._batch)
            connection.execute(create.on_conflict_do_nothing())
            owner = connection.scalar(sa.select(batches.c.process).where(is_ours).with_for_update())
            if owner and is_alive(*json.loads(owner)):
                raise SetupError(f"Process {json.loads(owner)[1]} is running this batch already.")
            stored = sa.select(batch_rows).where(batch_rows.c.batch == self._batch)
            for _, key, dollars, result in connection.execute(stored):
                charged += Decimal(dollars)
                if row := by_key.get(key):
                    row.charged, row.answer = Decimal(dollars), result and _parse_answer(result)
            connection.execute(batches.update().where(is_ours).values(process=dump(this_process())))
        return charged

    def write(self, rows: Sequence[Row], records: Sequence[RunRecord]) -> None:
        if not rows:
            return
        with self._writing() as connection:
            self._store.insert(connection, map(self._monitor._for_storage, records))
            connection.execute(
                self._upsert, list({r.key: self._serialise(r) for r in rows}.values())
            )

    def close(self) -> None:
        with self._writing() as connection:
            connection.execute(
                batches.update().where(batches.c.id == self._batch).values(process=None)
            )

    def _serialise(self, row: Row) -> dict[str, Any]:
        result = row.answer and _dump_answer(row.answer, with_text=self._monitor._store_text)
        return {"batch": self._batch, "key": row.key, "charged": str(row.charged), "result": result}

    @contextmanager
    def _writing(self) -> Iterator[sa.Connection]:
        try:
            with self._store.database.writing(_WRITE_TIMEOUT) as connection:
                yield connection
        except (sa.exc.SQLAlchemyError, TimeoutError) as error:
            raise SetupError(
                f"Cannot write to {self._store.database.name}: {cause(error)}. "
                "The batch can be resumed once that is mended."
            ) from None


def store_for(monitor: TerminationMonitor, batch: str) -> BatchStore:
    store = monitor._store
    return (
        SqlBatchStore(monitor, batch, store)
        if isinstance(store, SqlStore)
        else BatchStore(monitor, batch)
    )


def _dump_answer(answer: Answer, *, with_text: bool) -> str:
    fields = asdict(answer)
    masked_output = fields.pop("masked_output")
    fields["output"] = masked_output if with_text else None
    for name in ("score", "grader_error", "steps", "graded_against"):
        if not with_text or fields[name] is None:
            del fields[name]
    return dump(fields, redact_result)


def _parse_answer(stored: str) -> Answer:
    fields = json.loads(stored)
    if fields["output"] is None:
        raise SetupError(
            "This batch cannot be resumed: it was run with store_text=False, so its answers were "
            "not kept. Give it another name to start afresh."
        )
    return Answer(**fields, masked_output=fields["output"])
