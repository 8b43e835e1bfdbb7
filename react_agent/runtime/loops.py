"""The background event loop on which sync code runs its async calls.

All calls share one loop, because a tool's sessions and locks work only on the loop that made them.
If a call blocks that loop, later calls move to a new one.
"""

from __future__ import annotations

import asyncio
import threading
from collections.abc import Awaitable, Callable, Coroutine
from concurrent.futures import Future, InvalidStateError, ThreadPoolExecutor
from contextlib import suppress
from contextvars import copy_context
from functools import partial
from typing import Any, TypeVar

from react_agent.forking import after_fork
from react_agent.runtime.stalls import running_loop, stalled_for
from react_agent.runtime.stdio import unfinished_calls
from react_agent.runtime.threads import in_thread

T = TypeVar("T")

_LONGEST_STALL = 1.0
_LONGEST_STALL_AFTER_ABANDONING = 0.1
_CHECK_EVERY = 0.05

_lock = threading.RLock()
_shared: _Loop | None = None


class _DaemonExecutor(ThreadPoolExecutor):
    """Keeps a hung `asyncio.to_thread` from using up the loop's threads or holding up the exit."""

    def submit(self, fn: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        return in_thread(partial(fn, *args, **kwargs))


class _Job:
    """A coroutine that may be offered to several loops. The first to get to it runs it."""

    def __init__(self, coroutine: Coroutine[Any, Any, Any]) -> None:
        self.future: Future[Any] = Future()
        self.started = threading.Event()
        self.coroutine, self.context = coroutine, copy_context()


class _Loop:
    """An event loop on a daemon thread. Once retired, it ends with the last of its calls."""

    def __init__(self) -> None:
        self.loop = asyncio.new_event_loop()
        self.loop.set_default_executor(_DaemonExecutor())
        self._jobs: dict[asyncio.Task[Any], _Job] = {}
        self._is_retired = self._has_ended = False
        try:
            threading.Thread(None, self._run, "react-agent-loop", daemon=True).start()
        except RuntimeError:
            self.loop.close()
            raise

    @property
    def is_blocked(self) -> bool:
        """A call that somebody still waits for is given longer, since moving has a price."""
        stall = stalled_for(self.loop)
        if stall < _LONGEST_STALL_AFTER_ABANDONING:
            return False
        jobs = self._jobs.copy().values()
        return stall > _LONGEST_STALL or any(job.future.cancelled() for job in jobs)

    def offer(self, job: _Job) -> None:
        self.loop.call_soon_threadsafe(self._start, job)

    def retire(self) -> None:
        self.loop.call_soon_threadsafe(self._retire)

    def _run(self) -> None:
        while not self._has_ended:
            with suppress(KeyboardInterrupt, SystemExit):  # A task has raised it, and reports it.
                self.loop.run_forever()
        self.loop.close()

    def _start(self, job: _Job) -> None:
        with _lock:
            if job.started.is_set():
                return
            job.started.set()
        if job.future.cancelled():
            job.coroutine.close()
            return
        task = self.loop.create_task(job.coroutine, context=job.context)
        self._jobs[task] = job
        unfinished_calls.add(task)
        task.add_done_callback(self._finish)
        job.future.add_done_callback(partial(self._pass_on_cancel, task))

    def _pass_on_cancel(self, task: asyncio.Task[Any], future: Future[Any]) -> None:
        if future.cancelled():
            with suppress(RuntimeError):  # The task has ended, and with it this retired loop.
                self.loop.call_soon_threadsafe(task.cancel)
            stalled_for(self.loop)  # From now on, see whether the call is blocking the loop.

    def _finish(self, task: asyncio.Task[Any]) -> None:
        future = self._jobs.pop(task).future
        unfinished_calls.discard(task)
        with suppress(InvalidStateError):  # The caller has cancelled it.
            if task.cancelled():
                future.cancel()
            elif error := task.exception():
                future.set_exception(error)
            else:
                future.set_result(task.result())
        if self._is_retired:
            self._retire()

    def _retire(self) -> None:
        self._is_retired = True
        if not self._jobs:
            self._has_ended = True
            self.loop.stop()


def in_background_loop(coroutine: Coroutine[Any, Any, T]) -> Future[T]:
    """Run a coroutine for sync code. Cancelling the future cancels it."""
    job = _Job(coroutine)
    if _shared and _shared.loop is running_loop():  # Waiting on our own loop would deadlock.
        private = _Loop()
        private.offer(job)
        private.retire()
    else:
        _offer_to_shared_loop(job)
    return job.future


def blocking(
    listener: Callable[[T], object], loop: asyncio.AbstractEventLoop | None = None
) -> Callable[[T], None]:
    """The listener for sync code. If it is async, it is awaited on `loop` or in the background."""

    def call(value: T) -> None:
        if loop and loop.is_closed():  # The caller has gone, and the work is being cancelled.
            return
        if isinstance(result := listener(value), Awaitable):
            job = _awaited(result)
            (
                asyncio.run_coroutine_threadsafe(job, loop) if loop else in_background_loop(job)
            ).result()

    return call


async def _awaited(awaitable: Awaitable[T]) -> T:
    return await awaitable


def _offer_to_shared_loop(job: _Job) -> None:
    with _lock:
        loop = _working_loop()
        loop.offer(job)
        with suppress(RuntimeError):  # With no thread to watch over it, the job stays where it is.
            in_thread(partial(_move_if_blocked, job, loop))


def _move_if_blocked(job: _Job, offered_to: _Loop) -> None:
    while not job.started.wait(_CHECK_EVERY):
        with _lock:
            if (loop := _working_loop()) is not offered_to:
                loop.offer(job)
                offered_to = loop


def _working_loop() -> _Loop:
    global _shared
    if _shared is None or _shared.is_blocked:
        blocked, _shared = _shared, _Loop()
        if blocked:
            blocked.retire()
    return _shared


def _forget_shared_loop() -> None:
    """The loop's thread is not in the child, and nor is any thread that held the lock."""
    global _shared, _lock
    _shared, _lock = None, threading.RLock()


after_fork(_forget_shared_loop)
