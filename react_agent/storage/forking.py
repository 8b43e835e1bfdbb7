"""Keeps a forked child from using the database connections, queues and leases of its parent.

A child that shares a PostgreSQL socket reads replies that were meant for its parent. SQLite is
stricter still: a child that merely inherits an open connection believes that it holds the parent's
file locks, even on connections that it opens later, and its commits can then be lost. So SQLite
connections are closed before the fork.
"""

from __future__ import annotations

import os
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING
from weakref import WeakSet

from react_agent.forking import after_fork

if TYPE_CHECKING:
    import sqlalchemy as sa

_MAX_WAIT = 5.0


class PerProcess(ABC):
    """An object with state that belongs to one process, and that a forked child makes anew."""

    def __init__(self) -> None:
        self._reset()
        _per_process.add(self)

    @abstractmethod
    def _reset(self) -> None: ...


_per_process: WeakSet[PerProcess] = WeakSet()
after_fork(lambda: [one._reset() for one in _per_process])


class ForkGuard:
    """Closes SQLite's connections before a fork, and gives each engine a new pool in the child."""

    def __init__(self) -> None:
        self._engines: WeakSet[sa.Engine] = WeakSet()
        self._reset()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(
                before=self._before, after_in_parent=self._in_parent, after_in_child=self._in_child
            )

    def watch(self, engine: sa.Engine) -> None:
        with self._changed:
            self._engines.add(engine)

    @contextmanager
    def postponing_forks(self) -> Iterator[None]:
        """Make a fork wait, for a few seconds at most, until this block has ended."""
        with self._changed:
            self._changed.wait_for(lambda: not self._forks)
            self._blocks += 1
        try:
            yield
        finally:
            with self._changed:
                self._blocks -= 1
                self._changed.notify_all()

    def _reset(self) -> None:
        self._changed = threading.Condition()
        self._blocks = self._forks = 0

    def _before(self) -> None:
        with self._changed:
            self._forks += 1
            self._changed.wait_for(lambda: not self._blocks, _MAX_WAIT)
            for engine in self._engines:
                if engine.dialect.name == "sqlite":
                    engine.pool.dispose()

    def _in_parent(self) -> None:
        with self._changed:
            self._forks -= 1
            self._changed.notify_all()

    def _in_child(self) -> None:
        self._reset()
        for engine in self._engines:
            engine.dispose(close=False)


fork_guard = ForkGuard()
