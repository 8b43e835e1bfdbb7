"""Starts the calls of one effect, collects those that end, and abandons those that are late."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from concurrent.futures import Future
from contextvars import ContextVar
from functools import partial
from typing import Any

from react_agent.runtime.cancellation import CallToken, CancelScope, current_cancel_scope
from react_agent.runtime.effects import Call, Perform
from react_agent.runtime.interrupts import interruptibly
from react_agent.runtime.threads import start_job

Outcome = tuple[Any, BaseException | None]
Task = Future[Any] | asyncio.Future[Any]
_Variables = list[tuple[ContextVar[Any], Any]]
_SHORTEST_WAIT, _LONGEST_WAIT = 0.001, 60.0


def call_here(call: Call, effect: Perform) -> None:
    """Make a sync call on this thread, with the effect's context variables set while it runs."""
    interruptibly(call, effect.scope, partial(_attempt, call.function, effect))


def _attempt(function: Callable[[], Any], effect: Perform, scope: CancelScope) -> Outcome:
    previous = _enter(effect, scope)
    try:
        return function(), None
    except BaseException as error:
        return None, error
    finally:
        _restore(previous)


async def aattempt(function: Callable[[], Any], effect: Perform, scope: CancelScope) -> Outcome:
    previous = _enter(effect, scope)
    try:
        value = await function()
        return await value if _is_awaitable(value) else value, None
    except BaseException as error:
        return None, error
    finally:
        _restore(previous)


def await_next(call: Call) -> bool:
    """If the call returned an awaitable, turn it into the async call that awaits that."""
    if not _is_awaitable(awaitable := call.value):
        return False
    call.function, call.value = lambda: awaitable, None
    call.is_async, call.inline = True, False
    return True


class CallGroup:
    """Calls that are under way. Only the driver reads results, so a late one changes nothing.

    `wake` is called, on any thread, when there is reason to `poll` again.
    """

    __slots__ = ("_effect", "_running", "_start_task", "_unwatch", "_wake")

    def __init__(
        self,
        effect: Perform,
        start_task: Callable[[Coroutine[Any, Any, None]], Task],
        wake: Callable[[], object],
    ) -> None:
        self._effect = effect
        self._start_task = start_task
        self._wake = wake
        self._running: list[_Running] = []
        self._unwatch = effect.scope.watch(wake) if effect.scope.tokens else None

    def start(self) -> None:
        effect = self._effect
        for call in effect.calls:
            if not call.inline:
                self._start(call, effect.scope.child(call.timeout, CallToken()))
        for call in effect.calls:
            if call.inline:
                call_here(call, effect)
                if await_next(call):
                    self._start(call, effect.scope.child(call.timeout, CallToken()))

    def poll(self) -> float | None:
        """Collect what is done and abandon what is late. Returns how long to wait for the rest."""
        outer, timer = self._effect.scope, self._effect.timer
        wait = min(timer.check(outer.clock.elapsed()), _LONGEST_WAIT) if timer else _LONGEST_WAIT
        for running in list(self._running):
            call, scope = running.call, running.scope
            if running.outcome:
                call.value, call.error = running.outcome
                self._remove(running)
                if not call.is_async and await_next(call):
                    self._start(call, scope)
                    wait = min(wait, max(scope.clock.remaining(), _SHORTEST_WAIT))
            elif outer.cancelled or (left := scope.clock.remaining()) <= 0:
                running.abandon()
                self._remove(running)
            else:
                wait = min(wait, left)
        return wait if self._running else None

    def close(self) -> None:
        for running in self._running:
            running.abandon()
        if self._unwatch:
            self._unwatch()

    def _remove(self, running: "_Running") -> None:
        self._running.remove(running)
        if len(self._effect.calls) > 1:
            running.call.ended_at = self._effect.scope.clock.elapsed()

    def _start(self, call: Call, scope: CancelScope) -> None:
        running = _Running(call, scope, self._effect, self._wake)
        coroutine = running.as_task() if call.is_async else None
        try:
            if coroutine:
                running.task = self._start_task(coroutine)
            else:
                start_job(running.on_thread)
        except RuntimeError as error:  # No thread can be started, so this one call fails.
            call.error = error
            if coroutine:
                coroutine.close()
        else:
            self._running.append(running)


class _Running:
    """One call on a thread or in a task. Either has a context of its own, to set variables in."""

    __slots__ = ("_effect", "_wake", "call", "outcome", "scope", "task")

    def __init__(
        self, call: Call, scope: CancelScope, effect: Perform, wake: Callable[[], object]
    ) -> None:
        self.call, self.scope, self._effect, self._wake = call, scope, effect, wake
        self.outcome: Outcome | None = None
        self.task: Task | None = None

    def on_thread(self) -> Callable[[], object] | None:
        if self.call.abandoned:
            return None
        _set_variables(self._effect, self.scope)
        try:
            self.outcome = self.call.function(), None
        except BaseException as error:
            self.outcome = None, error
        return self._wake

    async def as_task(self) -> None:
        _set_variables(self._effect, self.scope)
        try:
            value = await self.call.function()
            self.outcome = await value if _is_awaitable(value) else value, None
        except BaseException as error:
            self.outcome = None, error
        self._wake()

    def abandon(self) -> None:
        self.call.abandoned = True
        self.scope.tokens[-1].cancel()
        if self.task:
            self.task.cancel()


def _is_awaitable(value: Any) -> bool:
    return isinstance(value, Awaitable)


def _set_variables(effect: Perform, scope: CancelScope) -> None:
    current_cancel_scope.set(scope)
    for variable, value in effect.variables.items():
        variable.set(value)


def _enter(effect: Perform, scope: CancelScope) -> _Variables:
    variables: list[ContextVar[Any]] = [current_cancel_scope, *effect.variables]
    previous = [(variable, variable.get()) for variable in variables]
    _set_variables(effect, scope)
    return previous


def _restore(previous: _Variables) -> None:
    for variable, value in previous:
        variable.set(value)  # Not `reset`, which fails when a closed loop's task is collected.
