"""Writes in the background, so that a slow or failing database makes no run late."""

from __future__ import annotations

import logging
import os
import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from functools import cache
from itertools import islice
from multiprocessing.util import Finalize
from typing import Any, Generic, NamedTuple, TypeVar

from react_agent.errors import SetupError
from react_agent.runtime.cancellation import CancelScope
from react_agent.storage.errors import StoreError
from react_agent.storage.forking import PerProcess

logger = logging.getLogger("react_agent")

T = TypeVar("T")

MIN_WAIT, MAX_WAIT = 0.03, 0.5
"""The seconds that a run waits for its writes, with no time left and with plenty."""
FLUSH_WAIT = 5.0
RECORDS = "records"
"""The name of the writers that store the records of runs."""
_FIRST_DELAY, _LONGEST_DELAY = 0.05, 0.25
_IDLE_SECONDS = 1.0


class _Queued(NamedTuple):
    item: Any
    since: float
    outcome: Future[Any]


class Writer(PerProcess, Generic[T]):
    """Hands items to `write` on a thread of its own, in order, up to `batch_size` at a time.

    While `write` raises a temporary `StoreError` it is tried again, and later items wait.
    `location` and `name` say what is written, and `describe` names an item in the log. A forked
    child starts with an empty queue, since its parent writes what was waiting.
    """

    def __init__(
        self,
        location: str,
        name: str,
        write: Callable[[list[T]], Any],
        describe: Callable[[T], str],
        *,
        batch_size: int = 100,
    ) -> None:
        self.location, self.name = location, name
        self._write, self._describe, self._batch_size = write, describe, batch_size
        self.is_closed = False
        self.exit_wait: float | None = FLUSH_WAIT
        """How long the process waits at its exit. `None` says that nothing would be lost."""
        self.rescue: Callable[[list[T]], object] | None = None
        """Keeps, somewhere else, the items that are still waiting after that."""
        super().__init__()

    def put(self, item: T) -> Future[Any]:
        """Queue an item. The future gets what `write` returns, or the error that was final."""
        queued = _Queued(item, time.monotonic(), Future())
        with self._changed:
            self._queue.append(queued)
            _busy.add(self)
            self._changed.notify_all()
        self._ensure_thread()
        return queued.outcome

    def __len__(self) -> int:
        return len(self._queue)

    def pending(self) -> list[T]:
        return [queued.item for queued in self._queue.copy()]

    @property
    def problem(self) -> str:
        """Why items are still waiting, as a sentence."""
        return str(self.error or "The database is locked or not responding.")

    def wait(self, seconds: float, scope: CancelScope | None = None) -> bool:
        """Wait for the items that are queued now, and return whether they are all done.

        If `scope` is cancelled, the wait ends after `MIN_WAIT`.
        """
        scope = scope or CancelScope()
        unwatch = scope.watch(self._wake)
        try:
            with self._changed:
                wanted, deadline = self._done + len(self._queue), time.monotonic() + seconds
                wait_for = self._changed.wait_for
                wait_for(lambda: self._done >= wanted, min(seconds, MIN_WAIT))
                left = deadline - time.monotonic()
                wait_for(lambda: self._done >= wanted or scope.cancelled, left)
                return self._done >= wanted
        finally:
            unwatch()

    def wait_briefly(self, scope: CancelScope, at_most: float | None = None) -> None:
        """`wait` for as long as `scope` can afford, which is a tenth of the time that it has left.

        That counts from when the oldest item was queued, so an outage delays only its first runs.
        """
        at_most = at_most or MAX_WAIT
        with self._changed:
            if not self._queue:
                return
            oldest = self._queue[0]
        seconds = min(max(scope.clock.remaining() / 10, MIN_WAIT), at_most)
        is_done = self.wait(oldest.since + seconds - time.monotonic(), scope)
        if not is_done and time.monotonic() - oldest.since >= at_most:
            self._warn_once(oldest.item)

    def close(self) -> None:
        """Say that no more items will come, so that the thread ends with the last one."""
        self.is_closed = True
        self._wake()

    def _reset(self) -> None:
        # Its lock is reentrant, as it must be: the garbage collector can record an abandoned
        # stream at any moment. That is also why the shared pool of threads is not used.
        self._changed = threading.Condition()
        self._queue: deque[_Queued] = deque()
        self._done = 0
        self._has_thread = self._has_warned = False
        self.error: StoreError | None = None
        """Why the batch that is being written last failed."""
        _busy.discard(self)

    def _wake(self) -> None:
        with self._changed:
            self._changed.notify_all()

    def _warn_once(self, item: T) -> None:
        if not self._has_warned:
            self._has_warned = True
            message = "%s was not stored yet, and will be written later: %s"
            logger.warning(message, self._describe(item), self.problem)

    def _give_up(self) -> None:
        items, problem = self.pending(), self.problem
        if items and self.rescue:
            try:
                self.rescue(items)
                return
            except (OSError, SetupError) as error:
                problem = f"{problem} {error}"
        for lost in dict.fromkeys(map(self._describe, items)):
            logger.warning("%s was not stored: %s", lost, problem)

    def _ensure_thread(self) -> None:
        with self._changed:
            if self._has_thread:
                return
            self._has_thread = True
        _flush_at_exit_of(os.getpid())
        try:
            threading.Thread(None, self._serve, "react-agent-store", daemon=True).start()
        except RuntimeError:  # The process is out of threads, or is shutting down.
            try:
                while (batch := self._first_batch()) and self._attempt(batch):
                    pass
            finally:
                self._has_thread = False

    def _serve(self) -> None:
        delay = _FIRST_DELAY
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._queue or self.is_closed, _IDLE_SECONDS)
                if not (batch := self._first_batch()):
                    self._has_thread = False
                    return
            if self._attempt(batch):
                delay = _FIRST_DELAY
            else:
                time.sleep(delay)
                delay = min(2 * delay, _LONGEST_DELAY)

    def _first_batch(self) -> list[_Queued]:
        with self._changed:
            return list(islice(self._queue, self._batch_size))

    def _attempt(self, batch: list[_Queued]) -> bool:
        """Return False if the database is unavailable, and the batch must be tried again."""
        try:
            result = self._write([queued.item for queued in batch])
        except Exception as error:
            if isinstance(error, StoreError) and error.is_temporary:
                self.error = error
                self._warn_once(batch[0].item)
                return False
            if len(batch) > 1:  # One item that cannot be stored must not take others with it.
                return all(self._attempt([queued]) for queued in batch)
            batch[0].outcome.set_exception(error)
        else:
            for queued in batch:
                queued.outcome.set_result(result)
        with self._changed:
            for _ in batch:
                self._queue.popleft()
            self._done += len(batch)
            self.error, self._has_warned = None, False
            if not self._queue:
                _busy.discard(self)
            self._changed.notify_all()
        return True


_busy: set[Writer[Any]] = set()


def busy_writers(location: str, name: str | None = None) -> list[Writer[Any]]:
    """This process's writers that have items for a database, or only those with this name."""
    return [one for one in _busy.copy() if one.location == location and name in (None, one.name)]


def flush(location: str) -> None:
    """Wait a few seconds for all that this process has yet to write to a database."""
    deadline = time.monotonic() + FLUSH_WAIT
    for writer in busy_writers(location):
        writer.wait(deadline - time.monotonic())


@cache
def _flush_at_exit_of(pid: int) -> None:
    """Unlike `atexit`, `Finalize` also works in a multiprocessing worker."""
    Finalize(None, _flush_all, exitpriority=0)


def _flush_all() -> None:
    began = time.monotonic()
    for writer in _busy.copy():
        writer._ensure_thread()
        if writer.exit_wait and not writer.wait(began + writer.exit_wait - time.monotonic()):
            writer._give_up()
