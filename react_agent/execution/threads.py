"""Daemon threads for calls that may never return.

`ThreadPoolExecutor` and `asyncio.run` both wait at exit for a hung call, so neither will do.
"""

import asyncio
import os
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from contextvars import copy_context
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

T = TypeVar("T")
_Inbox = SimpleQueue[tuple[Callable[[], Any], Future[Any]]]

_IDLE_SECONDS = 1.0
_LOOP_THREAD = "react-agent-loop"


class _Workers:
    """An unbounded pool, so that hung calls never hold up new ones, and one event loop."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._lock = threading.Lock()
        self._idle: list[_Inbox] = []
        self._loop: asyncio.AbstractEventLoop | None = None

    def submit(self, function: Callable[[], T]) -> Future[T]:
        future: Future[T] = Future()
        future.set_running_or_notify_cancel()
        with self._lock:
            inbox = self._idle.pop() if self._idle else None
        if inbox is None:
            inbox = SimpleQueue()
            threading.Thread(None, self._serve, "react-agent-call", [inbox], daemon=True).start()
        inbox.put((function, future))
        return future

    def loop(self) -> asyncio.AbstractEventLoop:
        with self._lock:
            if self._loop is None:
                self._loop = asyncio.new_event_loop()
                threading.Thread(None, self._loop.run_forever, _LOOP_THREAD, daemon=True).start()
            return self._loop

    def _serve(self, inbox: _Inbox) -> None:
        while True:
            try:
                self._work(inbox, *inbox.get(timeout=_IDLE_SECONDS))
            except Empty:
                with self._lock:
                    if inbox in self._idle:
                        self._idle.remove(inbox)
                        return

    def _work(self, inbox: _Inbox, function: Callable[[], T], future: Future[T]) -> None:
        try:
            report = partial(future.set_result, function())
        except BaseException as error:
            report = partial(future.set_exception, error)
        with self._lock:  # Idle before reporting, so that the caller's next call finds this thread.
            self._idle.append(inbox)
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
