"""Leases that are shared through a database, and renewed in the background."""

import logging
import os
import threading
import time
from concurrent import futures
from functools import partial
from typing import Any

import sqlalchemy as sa

from react_agent.monitoring.database import Database, cause
from react_agent.monitoring.lease import Lease, Leases, held_error
from react_agent.monitoring.schema import leases
from react_agent.runtime.threads import in_thread

logger = logging.getLogger("react_agent")

LEASE_SECONDS = 8.0

# These are built once, since building a statement takes longer than running it.
_OURS = (leases.c.name == sa.bindparam("lease_name")) & (
    leases.c.holder == sa.bindparam("lease_holder")
)
_FIND_OURS = sa.select(leases.c.name).where(_OURS)
_DELETE_OURS = leases.delete().where(_OURS)
LOCK_OURS = _FIND_OURS.with_for_update()


class SqlLeases(Leases):
    """Leases in a table. Expiry is judged by the database's clock, so machines need not agree.

    A lease lasts `duration` seconds, and is renewed eight times in that period. Its holder stops
    one renewal interval before anybody else can take over.
    """

    def __init__(self, database: Database, duration: float = LEASE_SECONDS) -> None:
        super().__init__()
        self._database = database
        self._duration, self._interval = duration, duration / 8
        self._now = database.now
        insert = database.dialect.insert(leases).values(expires=self._now + duration)
        self._take_if_free = insert.on_conflict_do_update(
            index_elements=["name"],
            set_={name: insert.excluded[name] for name in ("holder", "pid", "expires")},
            where=leases.c.expires <= self._now,
        ).returning(leases.c.name)

    def create_table(self) -> None:
        """Add the table to a database that is not a monitor's, and so has no migrations."""
        with self._database.reading("open") as connection:
            if sa.inspect(connection).has_table(leases.name):
                return
        with self._database.explaining_errors("open"), self._database.changing_schema() as writer:
            leases.create(writer, checkfirst=True)

    def acquire(self, name: str, *, wait: bool = True) -> Lease:
        lease = super().acquire(name)
        try:
            other = self._take(lease)
            while other is not None:
                if not wait or not self._wait_for_expiry(other):
                    raise held_error(name, other.pid)
                other, wait = self._take(lease), False
            self._start_renewing(lease)
        except BaseException:
            super()._release(lease, 0)
            raise
        return lease

    def is_held(self, name: str) -> bool:
        row = self._read(name)
        return row is not None and not row.expired

    def _reset(self) -> None:
        self._renewing = False
        super()._reset()

    def _take(self, lease: Lease) -> Any:
        """Take the lease if it is free or has expired. Otherwise return its holder's row."""
        ours = {"name": lease.name, "holder": lease.holder, "pid": os.getpid()}
        with self._database.explaining_errors("write to"), self._database.writing() as connection:
            self._extend(lease, time.monotonic())
            if connection.execute(self._take_if_free, ours).first():
                return None
            return connection.execute(leases.select().where(leases.c.name == lease.name)).one()

    def _wait_for_expiry(self, other: Any) -> bool:
        """Return False as soon as the holder shows that it is alive, by renewing or releasing."""
        while (row := self._read(other.name)) and row.expires == other.expires:
            if row.expired:
                return True
            time.sleep(self._interval / 10)
        return False

    def _read(self, name: str) -> Any:
        query = sa.select(leases.c.expires, (leases.c.expires <= self._now).label("expired"))
        with self._database.reading() as connection:
            return connection.execute(query.where(leases.c.name == name)).first()

    def _is_holder(self, lease: Lease, connection: sa.Connection | None) -> bool:
        if connection is not None:
            return connection.scalar(LOCK_OURS, row_of(lease)) is not None
        with self._database.reading() as reader:
            return reader.scalar(_FIND_OURS, row_of(lease)) is not None

    def _release(self, lease: Lease, wait: float) -> bool:
        if had_it := super()._release(lease, wait):
            lease.token.valid_until = float("inf")
            futures.wait([in_thread(partial(self._delete, lease))], wait)
        return had_it

    def _delete(self, lease: Lease) -> None:
        with self._database.writing(self._duration) as connection:
            connection.execute(_DELETE_OURS, row_of(lease))

    def _extend(self, lease: Lease, renewed_at: float) -> None:
        lease.token.valid_until = renewed_at + self._duration - self._interval

    def _start_renewing(self, lease: Lease) -> None:
        with self._lock:
            lease.renewable = True
            if not self._renewing:
                threading.Thread(None, self._keep_renewed, "react-agent-lease", daemon=True).start()
                self._renewing = True

    def _keep_renewed(self) -> None:
        """Renew on another thread, so that this one can cancel tokens while the database hangs."""
        renewal: futures.Future[None] | None = None
        while True:
            time.sleep(self._interval)
            with self._lock:
                if not self._renewable():
                    self._renewing = False
                    return
            self._cancel_expired()
            if renewal is None or renewal.done():
                try:
                    renewal = in_thread(self._renew)
                except RuntimeError as error:
                    logger.warning("Leases were not renewed: %s.", error)

    def _renewable(self) -> list[Lease]:
        with self._lock:
            return [lease for lease in self._held.values() if lease.renewable]

    def _cancel_expired(self) -> None:
        for lease in self._renewable():
            if lease.token.cancelled:
                lease.renewable = False
                logger.warning("The lease on %s was lost, so its work is stopped.", lease.name)
                lease.token.cancel()

    def _renew(self) -> None:
        held = [lease for lease in self._renewable() if not lease.token.cancelled]
        ours = leases.c.holder.in_([lease.holder for lease in held])
        renew = leases.update().where(ours).values(expires=self._now + self._duration)
        try:
            with self._database.writing(self._duration) as connection:
                started = time.monotonic()
                renewed = set(connection.scalars(renew.returning(leases.c.holder)))
        except (sa.exc.SQLAlchemyError, TimeoutError) as error:
            logger.info("Leases were not renewed, and will be retried: %s.", cause(error))
            return
        with self._lock:
            still_held = [lease for lease in held if self._held.get(lease.name) is lease]
            for lease in still_held:
                self._extend(lease, started)
        for lease in still_held:
            if lease.holder not in renewed:
                lease.token.cancel()


def row_of(lease: Lease) -> dict[str, str]:
    """The parameters of the statements that pick this lease's row."""
    return {"lease_name": lease.name, "lease_holder": lease.holder}
