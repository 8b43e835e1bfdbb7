"""Keeps a sync flow on one worker thread, while the caller's thread only keeps its deadline.

Under a deadline, each call must run on a thread that can be abandoned. Waking that thread, and
then the caller again, costs about as much as the rest of a step. So here the worker goes on with
the flow itself, and makes the next call too. If a call is abandoned, the caller takes over.
"""

import math
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from contextvars import copy_context
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any

from react_agent.runtime.calls import CallGroup
from react_agent.runtime.effects import Do, Flow, Perform, T
from react_agent.runtime.loops import in_background_loop
from react_agent.runtime.threads import Job, start_job

_TOLERANCE = 0.001


def on_one_thread(flow: Flow[T]) -> Flow[T]:
    """The same flow, for a sync driver that ignores what it gives out.

    The flow's own code must be safe on any thread. Its other effects still go to the driver.
    """
    advance: Callable[[], Any] = flow.__next__
    while True:
        try:
            effect = advance()
        except StopIteration as end:
            result: T = end.value
            return result
        try:
            if _needs_one_thread(effect):
                advance = _Relay(flow).perform(effect)
            else:
                advance = partial(flow.send, (yield effect))
        except BaseException as error:
            advance = partial(flow.throw, error)


def _needs_one_thread(effect: Any) -> bool:
    if not isinstance(effect, Perform) or len(effect.calls) > 1 or not effect.scope.bounded:
        return False
    return not (effect.calls[0].is_async or effect.calls[0].inline)


class _Relay:
    """One stretch of a flow on one worker. Only the thread that holds the lock may resume it."""

    def __init__(self, flow: Flow[Any]) -> None:
        self._flow = flow
        self._lock = threading.Lock()
        self._woken: SimpleQueue[None] = SimpleQueue()
        self._wake = partial(self._woken.put, None)
        self._wakes_at = math.inf
        self._group: CallGroup | None = None
        """The call that is under way. `None` once the flow is the caller's again."""
        self._handed_back: Future[Any] = Future()
        """The first effect that the worker could not carry out, or how the flow ended."""

    def perform(self, effect: Perform) -> Callable[[], Any]:
        """Carry out this effect and those like it. Returns a function that gives the next one."""
        try:
            with self._lock:
                self._begin(effect, lambda job: start_job(partial(self._work, job)))
            while True:
                with self._lock:
                    if self._group is None:
                        return self._handed_back.result
                    if (wait := self._group.poll()) is None:
                        self._end()
                        return self._flow.__next__
                    self._wakes_at = time.monotonic() + wait
                with suppress(Empty):
                    self._woken.get(timeout=wait)
        finally:
            with self._lock:
                self._end()

    def _work(self, job: Job | None) -> Callable[[], None]:
        while job:
            copy_context().run(job)
            with self._lock:
                job = self._next_job()
        return self._wake

    def _next_job(self) -> Job | None:
        """Resume the flow as far as its next call, unless it is the caller's turn."""
        if self._group is None or self._group.poll():  # It is abandoned, or gave an awaitable.
            return None
        self._end()
        try:
            while not isinstance(effect := next(self._flow), (Perform, Do)):
                pass
        except BaseException as error:
            self._handed_back.set_exception(error)
            return None
        if not (isinstance(effect, Perform) and _needs_one_thread(effect)):
            self._handed_back.set_result(effect)
            return None
        jobs: list[Job] = []
        wait = self._begin(effect, jobs.append).poll() or 0
        if time.monotonic() + wait < self._wakes_at - _TOLERANCE:  # This call has less time.
            self._wake()
        return jobs[0]

    def _begin(self, effect: Perform, start: Callable[[Job], None]) -> CallGroup:
        self._group = CallGroup(effect, in_background_loop, self._wake, start)
        self._group.start()
        return self._group

    def _end(self) -> None:
        if group := self._group:
            self._group = None
            group.close()
