"""Daemon threads for calls that may never return.

`ThreadPoolExecutor` and `asyncio.run` both wait at exit for a hung call, so neither will do.
"""

import asyncio
import os
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from contextlib import suppress
from contextvars import copy_context
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

T = TypeVar("T")

_IDLE_SECONDS = 1.0
_LOOP_THREAD = "react-agent-loop"


class _Workers:
    """A pool that grows whenever a job has nobody to take it, and one event loop.

    So hung calls never hold up new ones, while a burst of quick ones needs few threads.
    """

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._lock = threading.Lock()
        self._jobs: SimpleQueue[tuple[Callable[[], Any], Future[Any]]] = SimpleQueue()
        self._waiting_jobs = self._free_threads = 0
        self._loop: asyncio.AbstractEventLoop | None = None

    def submit(self, function: Callable[[], T]) -> Future[T]:
        future: Future[T] = Future()
        self._count(jobs=+1)
        self._jobs.put((function, future))
        return future

    def loop(self) -> asyncio.AbstractEventLoop:
        with self._lock:
            if self._loop is None:
                self._loop = asyncio.new_event_loop()
                threading.Thread(None, self._loop.run_forever, _LOOP_THREAD, daemon=True).start()
            return self._loop

    def _count(self, *, jobs: int = 0, threads: int = 0) -> None:
        with self._lock:
            self._waiting_jobs += jobs
            self._free_threads += threads
            grow = self._waiting_jobs > 0 and self._free_threads == 0
            self._free_threads += grow
        if grow:
            threading.Thread(None, self._serve, "react-agent-call", daemon=True).start()

    def _serve(self) -> None:
        with suppress(Empty):
            while True:
                self._work(*self._jobs.get(timeout=_IDLE_SECONDS))
        self._count(threads=-1)

    def _work(self, function: Callable[[], T], future: Future[T]) -> None:
        self._count(jobs=-1, threads=-1)
        report: Callable[[], None] | None = None
        if future.set_running_or_notify_cancel():
            try:
                report = partial(future.set_result, function())
            except BaseException as error:
                report = partial(future.set_exception, error)
        self._count(threads=+1)  # Before reporting, so that the caller's next call needs no more.
        if report:
            report()


_workers = _Workers()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_workers.reset)


def in_thread(function: Callable[[], T]) -> Future[T]:
    """Run a function on a daemon thread, in a copy of the caller's context."""
    return _workers.submit(partial(copy_context().run, function))


def in_background_loop(coroutine: Coroutine[Any, Any, T]) -> Future[T]:
    """Run a coroutine for sync code. Cancelling the future cancels it."""
    if threading.current_thread().name == _LOOP_THREAD:  # Waiting on our own loop would deadlock.
        return in_thread(partial(asyncio.run, coroutine))
    return asyncio.run_coroutine_threadsafe(coroutine, _workers.loop())
