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
from react_agent.monitoring.lease import LeaseHeldError, LeaseLostError
from react_agent.monitoring.monitor import TerminationMonitor
from react_agent.monitoring.schema import batch_rows
from react_agent.monitoring.sql import SqlStore
from react_agent.records import RunRecord
from react_agent.redaction import redact_result
from react_agent.runtime.cancellation import CancelToken
from react_agent.serialising import dump

_WRITE_TIMEOUT = 60.0  # Long, because a batch has to stop if it cannot write to its store.


class BatchStore:
    """The store for a monitor with no database. It keeps the records, but cannot resume a batch."""

    def __init__(self, monitor: TerminationMonitor, batch: str) -> None:
        self._monitor, self._batch = monitor, batch
        self.token = CancelToken()
        """Cancelled if another process may have taken the batch over."""

    def load(self, rows: Sequence[Row]) -> Decimal:
        """Load the rows' answers from earlier runs of this batch, and return the total charged."""
        return Decimal(0)

    def write(self, rows: Sequence[Row], records: Sequence[RunRecord]) -> None:
        """Save the rows and the records. A database does so in one transaction."""
        for record in records:
            self._monitor.add(record)

    def close(self) -> None:
        pass


class SqlBatchStore(BatchStore):
    """The store for a monitor with a database. It holds the batch's lease until it is closed."""

    def __init__(self, monitor: TerminationMonitor, batch: str, store: SqlStore) -> None:
        super().__init__(monitor, batch)
        self._store = store
        insert = store.dialect.insert(batch_rows)
        changes = {name: insert.excluded[name] for name in ("charged", "result")}
        self._upsert = insert.on_conflict_do_update(index_elements=["batch", "key"], set_=changes)
        try:
            self._lease = store.leases.acquire(f"batch {batch}")
        except LeaseHeldError as held:
            raise SetupError(f"Process {held.pid} is running this batch already.") from None
        self.token = self._lease.token

    def load(self, rows: Sequence[Row]) -> Decimal:
        by_key = {row.key: row for row in rows}
        charged = Decimal(0)
        with self._writing() as connection:
            stored = sa.select(batch_rows).where(batch_rows.c.batch == self._batch)
            for _, key, dollars, result in connection.execute(stored):
                charged += Decimal(dollars)
                if row := by_key.get(key):
                    row.charged, row.answer = Decimal(dollars), result and _parse_answer(result)
        return charged

    def write(self, rows: Sequence[Row], records: Sequence[RunRecord]) -> None:
        """Raises if the lease is lost. The dispatcher writes before it submits, so it stops too."""
        try:
            if rows:
                self._write(rows, records)
        except LeaseLostError:
            # Another process owns the rows now, but our runs must still be recorded.
            super().write(rows, records)
        if self.token.cancelled:
            raise LeaseLostError(
                "The batch stopped because it lost its lease: this process was paused, or could "
                "not reach the database. Run it again, unless another process has taken it over."
            )

    def close(self) -> None:
        self._lease.release()

    def _write(self, rows: Sequence[Row], records: Sequence[RunRecord]) -> None:
        latest = {row.key: self._serialise(row) for row in rows}
        with self._writing() as connection:
            self._lease.fence(connection)
            self._store.insert(connection, map(self._monitor._for_storage, records))
            connection.execute(self._upsert, list(latest.values()))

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
                "The batch can be resumed once that is fixed."
            ) from None


def open_store(monitor: TerminationMonitor, batch: str) -> BatchStore:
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
            "not kept. Give it another name to start again."
        )
    return Answer(**fields, masked_output=fields["output"])
