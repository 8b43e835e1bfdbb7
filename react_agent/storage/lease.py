"""Leases, which let one worker at a time run a batch, a workflow or a durable run."""

from __future__ import annotations

import logging
import math
import os
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import Any
from uuid import uuid4

import sqlalchemy as sa

from react_agent.runtime.cancellation import CancelToken
from react_agent.runtime.threads import in_thread
from react_agent.storage.database import Database
from react_agent.storage.errors import LeaseHeldError, LeaseLostError, StoreError
from react_agent.storage.forking import PerProcess
from react_agent.storage.heartbeat import Heartbeat
from react_agent.storage.schema import leases

logger = logging.getLogger("react_agent")

LEASE_SECONDS = 8.0

# These are built once, since building a statement takes longer than running it.
_NAMED = leases.c.name == sa.bindparam("name")
_OURS = _NAMED & (leases.c.holder == sa.bindparam("holder"))
_LOCK_OURS = sa.select(leases.c.name).where(_OURS).with_for_update()
_DELETE_OURS = leases.delete().where(_OURS)


class Lease(CancelToken):
    """The sole right to do the work called `name`. Run that work with this as its cancel token.

    It counts as cancelled once it is lost, or `valid_until` has passed on the monotonic clock. A
    process that wakes from a long pause therefore sees at once that its lease has expired.
    """

    _cancelled = False

    def __init__(self, name: str) -> None:
        super().__init__()
        self.name, self.holder = name, str(uuid4())
        self.valid_until = math.inf
        self.is_renewed = False
        """Whether it has been granted, can expire, and has not been lost or released since."""

    @property
    def cancelled(self) -> bool:
        if self.is_renewed and time.monotonic() >= self.valid_until:
            self._cancelled = True
        return self._cancelled

    @cancelled.setter
    def cancelled(self, value: bool) -> None:
        self._cancelled = value

    def fence(self, connection: sa.Connection) -> None:
        """Raise unless this is still the holder, and stay so until the write transaction ends."""
        if connection.scalar(_LOCK_OURS, {"name": self.name, "holder": self.holder}) is None:
            self.cancel()
            raise LeaseLostError(f"This process no longer holds the lease on {self.name}.")


class Leases(PerProcess):
    """The leases in one database. Its clock judges their expiry, so machines need not agree.

    A lease lasts `duration` seconds, and is renewed eight times in that period. Its holder stops
    one renewal interval before anybody else can take over. A lease in memory never expires.
    """

    def __init__(self, database: Database) -> None:
        self._database = database
        self.duration = 1e9 if database.in_memory else LEASE_SECONDS
        self._interval = self.duration / 8
        self._heartbeat = Heartbeat(self._interval, self._beat)
        has_expired = leases.c.expires <= database.now
        self._find = sa.select(leases, has_expired.label("has_expired")).where(_NAMED)
        insert = database.dialect.insert(leases).values(expires=database.now + self.duration)
        self._take_if_free = insert.on_conflict_do_update(
            index_elements=["name"],
            set_={name: insert.excluded[name] for name in ("holder", "pid", "expires")},
            where=has_expired,
        ).returning(leases.c.name)
        super().__init__()

    def acquire(
        self, name: str, *, wait: bool = False, gives_up: Callable[[], bool] = lambda: False
    ) -> Lease:
        """Take the lease on `name` until it is released, or raise `LeaseHeldError`.

        A holder in another process may have died. With `wait`, this watches its lease until it
        expires and is taken, it shows that its holder is alive, or the caller `gives_up`.
        """
        lease = Lease(name)
        if self._held.setdefault(name, lease) is not lease:
            raise _held_error(name, os.getpid())
        try:
            while other := self._take(lease):
                if not (wait and self._wait_for_expiry(other, gives_up)):
                    raise _held_error(name, other.pid)
                wait = False
            if not self._database.in_memory:
                lease.is_renewed = True
                self._heartbeat.start()
        except BaseException:
            del self._held[name]
            raise
        return lease

    def release(self, lease: Lease) -> None:
        """Give the lease up. If the database fails, it is left to expire."""
        lease.is_renewed = False
        if self._held.get(lease.name) is lease:
            del self._held[lease.name]
            with suppress(StoreError), self._database.writing(LEASE_SECONDS) as connection:
                connection.execute(_DELETE_OURS, {"name": lease.name, "holder": lease.holder})

    def is_held(self, connection: sa.Connection, name: str) -> bool:
        """Whether anybody has an unexpired lease on `name`."""
        row = connection.execute(self._find, {"name": name}).first()
        return row is not None and not row.has_expired

    def _reset(self) -> None:
        self._held: dict[str, Lease] = {}
        self._renewal: Future[None] | None = None

    def _take(self, lease: Lease) -> Any:
        """Take the lease if it is free or has expired. Otherwise return its holder's row."""
        ours = {"name": lease.name, "holder": lease.holder, "pid": os.getpid()}
        with self._database.writing() as connection:
            lease.valid_until = self._end_of_term()
            if connection.execute(self._take_if_free, ours).first():
                return None
            return connection.execute(self._find, {"name": lease.name}).one()

    def _end_of_term(self) -> float:
        return time.monotonic() + self.duration - self._interval

    def _wait_for_expiry(self, other: Any, gives_up: Callable[[], bool]) -> bool:
        """Return False as soon as the holder shows that it is alive, by renewing or releasing."""
        while True:
            with self._database.reading() as connection:
                row = connection.execute(self._find, {"name": other.name}).first()
            if row is None or row.expires != other.expires:
                return False
            if row.has_expired:
                return True
            if gives_up():
                return False
            time.sleep(self._interval / 10)

    def _renewed(self) -> list[Lease]:
        return [lease for lease in self._held.copy().values() if lease.is_renewed]

    def _beat(self) -> bool:
        """Renew on another thread, so that this one can stop work while the database hangs."""
        for lease in self._renewed():
            if lease.cancelled:
                lease.is_renewed = False
                logger.warning("The lease on %s was lost, so its work is stopped.", lease.name)
                lease.cancel()
        held = self._renewed()
        if held and (self._renewal is None or self._renewal.done()):
            with suppress(RuntimeError):  # There may be a thread to spare at the next beat.
                self._renewal = in_thread(lambda: self._renew(held))
        return bool(held)

    def _renew(self, held: list[Lease]) -> None:
        ours = leases.c.holder.in_([lease.holder for lease in held])
        renew = leases.update().where(ours).values(expires=self._database.now + self.duration)
        try:
            with self._database.writing(LEASE_SECONDS) as connection:
                valid_until = self._end_of_term()
                renewed = set(connection.scalars(renew.returning(leases.c.holder)))
        except StoreError as error:
            logger.info("Leases were not renewed, and will be retried. %s", error)
            return
        for lease in held:
            if lease.holder in renewed:
                lease.valid_until = valid_until
            elif lease.is_renewed:
                lease.cancel()


def _held_error(name: str, pid: int) -> LeaseHeldError:
    return LeaseHeldError(f"Process {pid} is running {name} already.", pid)
