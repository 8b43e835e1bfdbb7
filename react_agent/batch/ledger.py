"""A batch's account in the database: what each row was charged, and what it gave."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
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
from react_agent.serialising import dump, jsonable

_PATIENCE = 60.0  # Unlike a single run, a batch cannot go on without its store.


class Ledger:
    """With a monitor in memory there is nothing to resume from, and only the records are kept."""

    def __init__(self, monitor: TerminationMonitor, batch: str) -> None:
        self._monitor, self._batch = monitor, batch

    def open(self, rows: Sequence[Row]) -> Decimal:
        """Fill the rows in from earlier runs of this batch. Returns all that those were charged."""
        return Decimal(0)

    def write(self, rows: Sequence[Row], records: Sequence[RunRecord]) -> None:
        """Keep the rows' state and the records, all or none."""
        for record in records:
            self._monitor.add(record)

    def close(self) -> None:
        pass


class StoredLedger(Ledger):
    def __init__(self, monitor: TerminationMonitor, batch: str, store: SqlStore) -> None:
        super().__init__(monitor, batch)
        self._store = store
        insert = store.dialect.insert(batch_rows)
        changes = {name: insert.excluded[name] for name in ("charged", "result")}
        self._upsert = insert.on_conflict_do_update(index_elements=["batch", "key"], set_=changes)

    def open(self, rows: Sequence[Row]) -> Decimal:
        by_key, charged, this = (
            {row.key: row for row in rows},
            Decimal(0),
            batches.c.id == self._batch,
        )
        with self._writing() as connection:
            claim = self._store.dialect.insert(batches).values(id=self._batch)
            connection.execute(claim.on_conflict_do_nothing())
            owner = connection.scalar(sa.select(batches.c.process).where(this).with_for_update())
            if owner and is_alive(*json.loads(owner)):
                raise SetupError(f"Process {json.loads(owner)[1]} is running this batch already.")
            stored = sa.select(batch_rows).where(batch_rows.c.batch == self._batch)
            for _, key, dollars, result in connection.execute(stored):
                charged += Decimal(dollars)
                if row := by_key.get(key):
                    row.charged, row.answer = Decimal(dollars), result and _answer(result)
            connection.execute(batches.update().where(this).values(process=dump(this_process())))
        return charged

    def write(self, rows: Sequence[Row], records: Sequence[RunRecord]) -> None:
        if not rows:
            return
        with self._writing() as connection:
            self._store.insert(connection, map(self._monitor._for_storage, records))
            connection.execute(self._upsert, list({r.key: self._stored(r) for r in rows}.values()))

    def close(self) -> None:
        with self._writing() as connection:
            connection.execute(
                batches.update().where(batches.c.id == self._batch).values(process=None)
            )

    def _stored(self, row: Row) -> dict[str, Any]:
        result = row.answer and jsonable(row.answer)
        if result and not self._monitor._store_text:
            result["output"] = None
        stored = {"batch": self._batch, "key": row.key, "charged": str(row.charged)}
        return {**stored, "result": result and dump(result)}

    @contextmanager
    def _writing(self) -> Iterator[sa.Connection]:
        try:
            with self._store.database.writing(_PATIENCE) as connection:
                yield connection
        except (sa.exc.SQLAlchemyError, TimeoutError) as error:
            raise SetupError(
                f"Cannot write to {self._store.database.name}: {cause(error)}. "
                "The batch can be resumed once that is mended."
            ) from None


def ledger_for(monitor: TerminationMonitor, batch: str) -> Ledger:
    store = monitor._store
    return (
        StoredLedger(monitor, batch, store)
        if isinstance(store, SqlStore)
        else Ledger(monitor, batch)
    )


def _answer(stored: str) -> Answer:
    answer = Answer(**json.loads(stored))
    if answer.output is None:
        raise SetupError(
            "This batch cannot be resumed: it was run with store_text=False, so its answers were "
            "not kept. Give it another name to start afresh."
        )
    return answer
