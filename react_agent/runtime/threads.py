"""Daemon threads for calls that may never return.

`ThreadPoolExecutor` would not do, because the interpreter waits at exit for its hung calls.
"""

import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from contextvars import copy_context
from functools import partial
from typing import Any, TypeVar

from react_agent.forking import after_fork
from react_agent.runtime.stdio import unfinished_calls

T = TypeVar("T")

_IDLE_SECONDS = 1.0


class _Pool:
    """Grows whenever a job has no thread to take it.

    So hung calls never hold up new ones, while a burst of quick ones needs few threads.
    """

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._changed = threading.Condition()
        self._jobs: deque[tuple[Callable[[], Any], Future[Any]]] = deque()
        self._free_threads = 0

    def submit(self, function: Callable[[], T]) -> Future[T]:
        """Raises `RuntimeError` if the job needs a new thread and the system refuses one."""
        future: Future[T] = Future()
        with self._changed:
            self._have_a_free_thread()
            self._jobs.append((function, future))
            self._changed.notify()
        return future

    def _have_a_free_thread(self) -> None:
        if not self._free_threads:
            threading.Thread(None, self._serve, "react-agent-call", daemon=True).start()
            self._free_threads += 1

    def _serve(self) -> None:
        with suppress(TimeoutError):
            while True:
                self._work(*self._next_job())

    def _next_job(self) -> tuple[Callable[[], Any], Future[Any]]:
        with self._changed:
            has_job = self._changed.wait_for(lambda: bool(self._jobs), _IDLE_SECONDS)
            self._free_threads -= 1
            if not has_job:
                raise TimeoutError
            job = self._jobs.popleft()
            if self._jobs:
                with suppress(RuntimeError):  # Those jobs then wait for a thread to become free.
                    self._have_a_free_thread()
            return job

    def _work(self, function: Callable[[], T], future: Future[T]) -> None:
        report: Callable[[], None] | None = None
        if future.set_running_or_notify_cancel():
            unfinished_calls.add(future)
            try:
                report = partial(future.set_result, function())
            except BaseException as error:
                report = partial(future.set_exception, error)
            unfinished_calls.discard(future)
        with self._changed:  # Before reporting, so that the caller's next call needs no new thread.
            self._free_threads += 1
        if report:
            report()


_pool = _Pool()
after_fork(_pool.reset)


def in_thread(function: Callable[[], T]) -> Future[T]:
    """Run a function on a daemon thread, in a copy of the caller's context."""
    return _pool.submit(partial(copy_context().run, function))
