"""Keeps the state of durable runs in the monitor's database."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Literal

import sqlalchemy as sa

from react_agent.errors import SetupError
from react_agent.monitoring.lease import Lease
from react_agent.monitoring.schema import durable_entries, durable_runs, runs
from react_agent.monitoring.sql import SqlStore
from react_agent.records import RunRecord
from react_agent.serialising import dump

Status = Literal["running", "suspended", "finished"]

_LOCK_WAIT = 10.0
_THIS_RUN = durable_runs.c.id == sa.bindparam("run_id")
_UPDATE = durable_runs.update().where(_THIS_RUN)


@dataclass(frozen=True)
class StoredRun:
    status: Status
    identity: str
    """A digest of the agent's name and the question."""
    header: dict[str, Any]
    """How the run was started. It is emptied when the run finishes."""
    progress: dict[str, Any]
    """What the run has used and, unless it is running, its outputs."""
    entries: list[dict[str, Any]]


class DurableRunStore:
    """Reads and writes one run. Every write is refused unless the lease is still held."""

    def __init__(self, store: SqlStore, run_id: str) -> None:
        self._store, self._database, self._id = store, store.database, run_id
        self._its_entries = durable_entries.c.run == run_id

    def acquire(self) -> Lease:
        return self._store.leases.acquire(f"the run {self._id!r}")

    def read(self) -> StoredRun | None:
        documents = sa.select(durable_entries.c.document).where(self._its_entries)
        with self._database.reading() as connection:
            query = sa.select(durable_runs).where(_THIS_RUN)
            if (row := connection.execute(query, {"run_id": self._id}).first()) is None:
                return None
            entries = connection.scalars(documents.order_by(durable_entries.c.position)).all()
        header, progress = json.loads(row.header), json.loads(row.progress)
        return StoredRun(row.status, row.identity, header, progress, [*map(json.loads, entries)])

    def create(self, lease: Lease, identity: str, header: dict[str, Any]) -> None:
        row = {"id": self._id, "status": "running", "identity": identity, "progress": "{}"}
        with self._writing(lease) as connection:
            if connection.scalar(sa.select(runs.c.id).where(runs.c.id == self._id)):
                raise SetupError(f"The monitor has another run with the id {self._id!r}.")
            connection.execute(durable_runs.insert(), row | {"header": dump(header, str)})

    def save(
        self, lease: Lease, start: int, entries: Sequence[dict[str, Any]], progress: dict[str, Any]
    ) -> None:
        """Add entries, of which the first has the position `start`."""
        rows = [
            {"run": self._id, "position": position, "document": json.dumps(entry)}
            for position, entry in enumerate(entries, start)
        ]
        with self._writing(lease) as connection:
            if rows:
                connection.execute(durable_entries.insert(), rows)
            self._update(connection, status="running", progress=json.dumps(progress))

    def end(
        self, lease: Lease, status: Status, record: RunRecord, progress: dict[str, Any]
    ) -> None:
        """Store the record in place of any earlier one, so that the run is counted once."""
        with self._writing(lease) as connection:
            self._store.delete(connection, self._id)
            self._store.insert(connection, [record])
            self._update(connection, status=status, progress=json.dumps(progress))
            if status == "finished":
                connection.execute(durable_entries.delete().where(self._its_entries))
                self._update(connection, header="{}")

    def _update(self, connection: sa.Connection, **values: str) -> None:
        connection.execute(_UPDATE, {"run_id": self._id, **values})

    @contextmanager
    def _writing(self, lease: Lease) -> Iterator[sa.Connection]:
        database = self._database
        with database.explaining_errors("write to"), database.writing(_LOCK_WAIT) as connection:
            lease.fence(connection)
            yield connection
