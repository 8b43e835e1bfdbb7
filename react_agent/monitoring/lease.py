"""Leases, which let one worker at a time run a batch, a workflow or a durable run."""

from __future__ import annotations

import math
import os
import threading
import time
from typing import TYPE_CHECKING, Self
from uuid import uuid4
from weakref import WeakValueDictionary

from react_agent.errors import SetupError
from react_agent.runtime.cancellation import CancelToken

if TYPE_CHECKING:
    from sqlalchemy import Connection


class LeaseHeldError(SetupError):
    """Another worker holds the lease. `pid` is its process id, perhaps on another machine."""

    def __init__(self, message: str, pid: int | None = None) -> None:
        super().__init__(message)
        self.pid = pid


class LeaseLostError(SetupError):
    """The lease was released, or it expired and another worker took it."""


class LeaseToken(CancelToken):
    """Counts as cancelled once `valid_until` has passed on the monotonic clock.

    A process that wakes from a long pause therefore sees at once that its lease has expired,
    without waiting for the thread that renews it.
    """

    valid_until = math.inf
    _cancelled = False

    @property
    def cancelled(self) -> bool:
        self._cancelled = self._cancelled or time.monotonic() >= self.valid_until
        return self._cancelled

    @cancelled.setter
    def cancelled(self, value: bool) -> None:
        self._cancelled = value


class Lease:
    """The sole right to do the work called `name`. Leaving a `with` block releases it.

    Run the work under `token`, which is cancelled if the lease is lost or cannot be renewed in
    time. Keep a reference to the lease: one that is garbage-collected is no longer renewed.
    """

    def __init__(self, leases: Leases, name: str) -> None:
        self.name = name
        self.holder = str(uuid4())
        self.token = LeaseToken()
        self.renewable = False
        """Whether a database has granted it, and it has not been lost since."""
        self._leases = leases

    def fence(self, connection: Connection | None = None) -> None:
        """Raise `LeaseLostError` unless this is still the holder.

        Given a write transaction on the lease's database, this also keeps anybody from taking the
        lease until that transaction ends.
        """
        if not self._leases._is_holder(self, connection):
            self.token.cancel()
            raise LeaseLostError(f"This process no longer holds the lease on {self.name}.")

    def release(self, wait: float = 2.0) -> None:
        """Give the lease up. If the database takes over `wait` seconds or fails, it expires."""
        self._leases._release(self, wait)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.release()


class Leases:
    """Leases among the threads of one process. `SqlLeases` extends them to a database's users."""

    def __init__(self) -> None:
        self._reset()

    def acquire(self, name: str, *, wait: bool = True) -> Lease:
        """Take the lease on `name`, or raise `LeaseHeldError`.

        A holder in another process may have died. With `wait`, this watches its lease until it
        either expires and is taken, or shows that its holder is alive.
        """
        lease = Lease(self, name)
        with self._lock:
            if self._held.setdefault(name, lease) is not lease:
                raise held_error(name, os.getpid())
        return lease

    def is_held(self, name: str) -> bool:
        """Whether anybody has an unexpired lease on `name`."""
        return name in self._held

    @property
    def _lock(self) -> threading.RLock:
        if self._pid != os.getpid():  # A forked child holds none of its parent's leases.
            self._reset()
        return self._process_lock

    def _reset(self) -> None:
        self._process_lock = threading.RLock()
        self._held: WeakValueDictionary[str, Lease] = WeakValueDictionary()
        self._pid = os.getpid()

    def _is_holder(self, lease: Lease, connection: Connection | None) -> bool:
        return self._held.get(lease.name) is lease

    def _release(self, lease: Lease, wait: float) -> bool:
        """Forget the lease, and return whether this process had it."""
        with self._lock:
            if had_it := self._held.get(lease.name) is lease:
                del self._held[lease.name]
        return had_it


def held_error(name: str, pid: int) -> LeaseHeldError:
    return LeaseHeldError(f"Process {pid} is running {name} already.", pid)
