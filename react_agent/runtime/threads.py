"""Daemon threads for calls that may never return.

`ThreadPoolExecutor` would not do, because the interpreter waits at exit for its hung calls.
"""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from contextvars import copy_context
from functools import partial
from queue import Empty, SimpleQueue
from typing import TypeVar

from react_agent.forking import after_fork
from react_agent.runtime.stdio import unfinished_calls

T = TypeVar("T")
Job = Callable[[], Callable[[], object] | None]
"""Work that never raises. It may return a function that reports its end."""

_IDLE_SECONDS = 1.0


class _Pool:
    """Grows whenever a job has no thread to take it.

    So hung calls never hold up new ones, while a burst of quick ones needs few threads.
    """

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._lock = threading.Lock()
        self._jobs: SimpleQueue[Job] = SimpleQueue()
        self._free_threads = 0

    def submit(self, job: Job) -> None:
        with self._lock:
            self._have_a_free_thread()
            self._jobs.put(job)

    def _have_a_free_thread(self) -> None:
        if not self._free_threads:
            threading.Thread(None, self._serve, "react-agent-call", daemon=True).start()
            self._free_threads += 1

    def _serve(self) -> None:
        while True:
            try:
                self._work(self._jobs.get(timeout=_IDLE_SECONDS))
            except Empty:
                with self._lock:
                    if self._jobs.empty():
                        self._free_threads -= 1
                        return

    def _work(self, job: Job) -> None:
        with self._lock:
            self._free_threads -= 1
            if not self._jobs.empty():
                with suppress(RuntimeError):  # Those jobs then wait for a thread to become free.
                    self._have_a_free_thread()
        unfinished_calls.add(job)
        report = job()
        unfinished_calls.discard(job)
        with self._lock:  # Before reporting, so that the caller's next call needs no new thread.
            self._free_threads += 1
        if report:
            report()


_pool = _Pool()
after_fork(_pool.reset)


def start_job(job: Job) -> None:
    """Run a job on a daemon thread, in a copy of the caller's context.

    Raises `RuntimeError` if that needs a new thread and the system refuses one.
    """
    _pool.submit(partial(copy_context().run, job))


def in_thread(function: Callable[[], T]) -> Future[T]:
    """`start_job` for any function, with its outcome in a future."""
    future: Future[T] = Future()

    def job() -> Callable[[], object] | None:
        if not future.set_running_or_notify_cancel():
            return None
        try:
            return partial(future.set_result, function())
        except BaseException as error:
            return partial(future.set_exception, error)

    start_job(job)
    return future
