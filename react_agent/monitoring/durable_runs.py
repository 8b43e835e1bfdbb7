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
from react_agent.monitoring.sql_leases import LOCK_OURS, row_of
from react_agent.records import RunRecord
from react_agent.serialising import dump

Status = Literal["running", "suspended", "finished"]

_LOCK_WAIT = 10.0
_THIS_RUN = durable_runs.c.id == sa.bindparam("run_id")
_ITS_ENTRIES = durable_entries.c.run == sa.bindparam("run_id")
_READ = sa.select(durable_runs).where(_THIS_RUN)
_READ_ENTRIES = (
    sa.select(durable_entries.c.document).where(_ITS_ENTRIES).order_by(durable_entries.c.position)
)
_FIND_RECORD = sa.select(runs.c.id).where(runs.c.id == sa.bindparam("run_id"))
_CREATE, _ADD_ENTRIES = durable_runs.insert(), durable_entries.insert()
_UPDATE_IF_HELD = durable_runs.update().where(_THIS_RUN, LOCK_OURS.exists())
_DELETE_ENTRIES = durable_entries.delete().where(_ITS_ENTRIES)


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
        self._key = {"run_id": run_id}

    def acquire(self) -> Lease:
        return self._store.leases.acquire(f"the run {self._id!r}")

    def read(self) -> StoredRun | None:
        with self._database.reading() as connection:
            if (row := connection.execute(_READ, self._key).first()) is None:
                return None
            entries = connection.scalars(_READ_ENTRIES, self._key).all()
        header, progress = json.loads(row.header), json.loads(row.progress)
        return StoredRun(row.status, row.identity, header, progress, [*map(json.loads, entries)])

    def create(self, lease: Lease, identity: str, header: dict[str, Any]) -> None:
        row = {"id": self._id, "status": "running", "identity": identity, "progress": "{}"}
        with self._writing() as connection:
            lease.fence(connection)
            if connection.scalar(_FIND_RECORD, self._key):
                raise SetupError(f"The monitor has another run with the id {self._id!r}.")
            connection.execute(_CREATE, row | {"header": dump(header, str)})

    def save(
        self, lease: Lease, start: int, entries: Sequence[dict[str, Any]], progress: dict[str, Any]
    ) -> None:
        """Add entries, of which the first has the position `start`."""
        rows = [
            {"run": self._id, "position": position, "document": json.dumps(entry)}
            for position, entry in enumerate(entries, start)
        ]
        with self._writing() as connection:
            self._update(connection, lease, status="running", progress=json.dumps(progress))
            if rows:
                connection.execute(_ADD_ENTRIES, rows)

    def end(
        self, lease: Lease, status: Status, record: RunRecord, progress: dict[str, Any]
    ) -> None:
        """Store the record in place of any earlier one, so that the run is counted once."""
        emptied = {"header": "{}"} if status == "finished" else {}
        with self._writing() as connection:
            self._update(connection, lease, status=status, progress=json.dumps(progress), **emptied)
            self._store.delete(connection, self._id)
            self._store.insert(connection, [record])
            if status == "finished":
                connection.execute(_DELETE_ENTRIES, self._key)

    def _update(self, connection: sa.Connection, lease: Lease, **values: str) -> None:
        """This also does the work of `Lease.fence`, which saves a statement in each step."""
        if not connection.execute(_UPDATE_IF_HELD, self._key | row_of(lease) | values).rowcount:
            lease.fence(connection)
            raise SetupError(f"The run {self._id!r} was deleted from {self._database.name}.")

    @contextmanager
    def _writing(self) -> Iterator[sa.Connection]:
        database = self._database
        with database.explaining_errors("write to"), database.writing(_LOCK_WAIT) as connection:
            yield connection
