"""Runs one workflow run's database operations in the background, in order, with retries."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Hashable

from react_agent.forking import after_fork
from react_agent.monitoring.lease import LeaseHeldError, LeaseLostError
from react_agent.runtime.cancellation import CancelScope
from react_agent.runtime.exiting import at_exit
from react_agent.runtime.threads import in_thread

logger = logging.getLogger("react_agent")

_FIRST_DELAY, _LONGEST_DELAY = 0.05, 0.5
_WAIT_AT_EXIT = 10.0

_closing: dict["OperationQueue", Hashable] = {}
"""The queues whose runs have returned but that still have work, each with its key."""


class OperationQueue:
    """Keeps a slow or failing database from holding up a run, or losing its progress.

    An operation that fails is retried until it succeeds, and later ones wait behind it. Only a
    lease that belongs to somebody else makes the queue give up.
    """

    def __init__(self, run_id: str, location: str) -> None:
        self._run_id, self._key = run_id, (location, run_id)
        self._changed = threading.Condition()
        self._operations: deque[Callable[[], object]] = deque()
        self._is_draining = self._is_closed = self._gave_up = False
        self._cleanup: Callable[[], object] | None = None
        self.error: Exception | None = None
        """Why the current operation last failed."""

    @property
    def is_empty(self) -> bool:
        return not self._is_draining

    @property
    def refusal(self) -> Exception | None:
        """The error that says that somebody else has the run's lease, if there was one."""
        return self.error if isinstance(self.error, LeaseHeldError | LeaseLostError) else None

    def put(self, operation: Callable[[], object]) -> None:
        with self._changed:
            if not (self._is_closed or self._gave_up):
                self._operations.append(operation)
                self._start()

    def wait(self, seconds: float, cancellation: CancelScope | None = None) -> bool:
        """Wait until the queue is empty or the run is cancelled. Returns whether it is empty."""
        scope = cancellation or CancelScope()
        unwatch = scope.watch(self._notify)
        try:
            with self._changed:
                self._changed.wait_for(lambda: self.is_empty or scope.cancelled, seconds)
                return self.is_empty
        finally:
            unwatch()

    def give_up(self) -> None:
        """Drop the operations that have not begun, and stop retrying."""
        self._gave_up = True

    def close(self, cleanup: Callable[[], object]) -> None:
        """Take no more operations, and call `cleanup` after the last one."""
        with self._changed:
            self._is_closed, self._cleanup = True, cleanup
            self._start()
            _closing[self] = self._key
            at_exit(_finish_writes)

    def _start(self) -> None:
        if not self._is_draining:
            in_thread(self._drain)
            self._is_draining = True

    def _notify(self) -> None:
        with self._changed:
            self._changed.notify_all()

    def _drain(self) -> None:
        while True:
            with self._changed:
                if self._operations and not self._gave_up:
                    operation = self._operations.popleft()
                elif self._cleanup:
                    operation, self._cleanup = self._cleanup, None
                else:
                    self._is_draining = False
                    _closing.pop(self, None)
                    self._changed.notify_all()
                    return
            self._retry(operation)

    def _retry(self, operation: Callable[[], object]) -> None:
        delay = _FIRST_DELAY
        while True:
            try:
                operation()
            except (LeaseHeldError, LeaseLostError) as error:
                self.error, self._gave_up = error, True
            except Exception as error:
                self.error = error
                if delay == _FIRST_DELAY:
                    logger.warning("Workflow run %r will retry: %s", self._run_id, error)
            else:
                self.error = self.refusal
                return
            if self._gave_up:
                return
            time.sleep(delay)
            delay = min(2 * delay, _LONGEST_DELAY)


def wait_for_earlier_writes(run_id: str, location: str, seconds: float) -> bool:
    """Wait for what this process has yet to write of a run. Returns whether all is written."""
    queues = [queue for queue, key in _closing.copy().items() if key == (location, run_id)]
    return all(queue.wait(seconds) for queue in queues)


def _finish_writes() -> None:
    deadline = time.monotonic() + _WAIT_AT_EXIT
    for queue in _closing.copy():
        if not queue._gave_up and not queue.wait(deadline - time.monotonic()):
            why = queue.error or "The database did not answer."
            logger.error("The latest progress of workflow run %r is lost. %s", queue._run_id, why)
            queue.give_up()


after_fork(_closing.clear)
