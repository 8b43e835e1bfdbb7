"""The two drivers, sync and async, that carry out a flow's effects and keep its deadline."""

import asyncio
import inspect
from collections.abc import AsyncGenerator, Callable, Generator
from concurrent.futures import Future
from contextlib import suppress
from contextvars import ContextVar
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any

from react_agent.runtime.cancellation import CallToken, CancelScope, current_cancel_scope
from react_agent.runtime.effects import Call, Do, Flow, Perform, T
from react_agent.runtime.loops import in_background_loop
from react_agent.runtime.threads import in_thread

_Outcome = tuple[Any, BaseException | None]
_Handle = Future[_Outcome] | asyncio.Future[_Outcome]
_Variables = list[tuple[ContextVar[Any], Any]]
_SHORTEST_WAIT, _LONGEST_WAIT = 0.001, 60.0


def drive(flow: Flow[Any]) -> Generator[Any, None, None]:
    """Run a flow, and yield what it gives out. An interruption is thrown into it."""
    resume, reply = flow.send, None
    while True:
        try:
            effect = resume(reply)
        except StopIteration:
            return
        resume, reply = flow.send, None
        try:
            if isinstance(effect, Perform):
                _perform(effect)
            elif isinstance(effect, Do):
                reply = effect.function()
            else:
                yield effect
        except BaseException as error:
            resume, reply = flow.throw, error


async def adrive(flow: Flow[Any]) -> AsyncGenerator[Any, None]:
    """`drive`, for async code."""
    resume, reply = flow.send, None
    while True:
        try:
            effect = resume(reply)
        except StopIteration:
            return
        resume, reply = flow.send, None
        try:
            if isinstance(effect, Perform):
                await _aperform(effect)
            elif isinstance(effect, Do):
                result = effect.function()
                reply = await result if inspect.isawaitable(result) else result
            else:
                yield effect
        except BaseException as error:
            resume, reply = flow.throw, error


def finish(flow: Flow[Any]) -> Any:
    """Run a flow to its end, and return the last thing that it gave out."""
    last = None
    for given in drive(flow):
        last = given
    return last


async def afinish(flow: Flow[Any]) -> Any:
    """`finish`, for async code."""
    last = None
    async for given in adrive(flow):
        last = given
    return last


def result_of(flow: Flow[T]) -> T:
    """Run a flow that gives nothing out, and return what it returns."""
    result: T = finish(_giving_out(flow))
    return result


async def aresult_of(flow: Flow[T]) -> T:
    """`result_of`, for async code."""
    result: T = await afinish(_giving_out(flow))
    return result


def _giving_out(flow: Flow[Any]) -> Flow[None]:
    yield (yield from flow)


def _perform(effect: Perform) -> None:
    if (call := _needs_no_supervision(effect)) and not call.is_async:
        call.value, call.error = _attempt(call.function, effect, effect.scope)
        if not _is_awaitable(call.value):
            return
        _await_next(call)
    woken: SimpleQueue[None] = SimpleQueue()
    group = _CallGroup(effect, in_background_loop, lambda *_: woken.put(None))
    try:
        group.start()
        while wait := group.poll():
            with suppress(Empty):
                woken.get(timeout=wait)
    finally:
        group.close()


async def _aperform(effect: Perform) -> None:
    if (call := _needs_no_supervision(effect)) and call.is_async:
        task = asyncio.current_task()
        requests = task.cancelling() if task else 0
        call.value, call.error = await _aattempt(call.function, effect, effect.scope)
        if task and task.cancelling() > requests:  # Even if the call swallowed the cancellation.
            error = call.error
            raise error if isinstance(error, asyncio.CancelledError) else asyncio.CancelledError
        return
    loop, woken = asyncio.get_running_loop(), asyncio.Event()

    def wake(*_: object) -> None:
        with suppress(RuntimeError):  # An abandoned call may outlive the loop.
            loop.call_soon_threadsafe(woken.set)

    group = _CallGroup(effect, loop.create_task, wake)
    try:
        group.start()
        while wait := group.poll():
            timer = loop.call_later(wait, woken.set)
            try:
                await woken.wait()
            finally:
                timer.cancel()
                woken.clear()
    finally:
        group.close()


def _needs_no_supervision(effect: Perform) -> Call | None:
    """The effect's only call, if nothing could ever make the driver give up on it."""
    call, *others = effect.calls
    return None if others or effect.scope.bounded or call.timeout is not None else call


def _attempt(function: Callable[[], Any], effect: Perform, scope: CancelScope) -> _Outcome:
    previous = _enter(effect, scope)
    try:
        return function(), None
    except BaseException as error:
        return None, error
    finally:
        _restore(previous)


async def _aattempt(function: Callable[[], Any], effect: Perform, scope: CancelScope) -> _Outcome:
    previous = _enter(effect, scope)
    try:
        value = await function()
        return await value if _is_awaitable(value) else value, None
    except BaseException as error:
        return None, error
    finally:
        _restore(previous)


def _enter(effect: Perform, scope: CancelScope) -> _Variables:
    previous: _Variables = []
    for variable, value in ((current_cancel_scope, scope), *effect.variables.items()):
        previous.append((variable, variable.get()))
        variable.set(value)
    return previous


def _restore(previous: _Variables) -> None:
    for variable, value in previous:
        variable.set(value)  # Not `reset`, which fails when a closed loop's task is collected.


def _is_awaitable(value: Any) -> bool:
    return hasattr(type(value), "__await__")


def _await_next(call: Call) -> None:
    """Turn a call that returned an awaitable into the async call that awaits it."""
    awaitable = call.value
    call.function, call.value = lambda: awaitable, None
    call.is_async, call.inline = True, False


class _CallGroup:
    """Calls that are under way. Only the driver reads results, so a late one changes nothing."""

    def __init__(
        self, effect: Perform, start_task: Callable[[Any], _Handle], wake: Callable[..., None]
    ) -> None:
        self._effect = effect
        self._start_task = start_task
        self._wake = wake
        self._running: list[tuple[Call, CancelScope, _Handle]] = []
        self._unwatch = effect.scope.watch(wake)

    def start(self) -> None:
        effect = self._effect
        for call in sorted(effect.calls, key=lambda call: call.inline):
            if call.inline:
                call.value, call.error = _attempt(call.function, effect, effect.scope)
                if not _is_awaitable(call.value):
                    continue
                _await_next(call)
            self._start(call, effect.scope.child(call.timeout, CallToken()))

    def poll(self) -> float | None:
        """Collect what is done and abandon what is late. Returns how long to wait for the rest."""
        outer, timer = self._effect.scope, self._effect.timer
        wait = min(timer.check(outer.clock.elapsed()), _LONGEST_WAIT) if timer else _LONGEST_WAIT
        for running in list(self._running):
            call, scope, handle = running
            left = 0 if outer.cancelled else scope.clock.remaining()
            if handle.done():
                call.value, call.error = handle.result()
                self._remove(running)
                if not call.is_async and _is_awaitable(call.value):
                    _await_next(call)
                    self._start(call, scope)
                    wait = min(wait, max(left, _SHORTEST_WAIT))
            elif left <= 0:
                _abandon(*running)
                self._remove(running)
            else:
                wait = min(wait, left)
        return wait if self._running else None

    def close(self) -> None:
        for running in self._running:
            _abandon(*running)
        self._unwatch()

    def _remove(self, running: tuple[Call, CancelScope, _Handle]) -> None:
        self._running.remove(running)
        if len(self._effect.calls) > 1:
            running[0].ended_at = self._effect.scope.clock.elapsed()

    def _start(self, call: Call, scope: CancelScope) -> None:
        coroutine = _aattempt(call.function, self._effect, scope) if call.is_async else None
        try:
            if coroutine:
                handle = self._start_task(coroutine)
            else:
                handle = in_thread(partial(_attempt, call.function, self._effect, scope))
        except RuntimeError as error:  # No thread can be started, so this one call fails.
            call.error = error
            if coroutine:
                coroutine.close()
            return
        handle.add_done_callback(self._wake)
        self._running.append((call, scope, handle))


def _abandon(call: Call, scope: CancelScope, handle: _Handle) -> None:
    call.abandoned = True
    scope.tokens[-1].cancel()
    handle.cancel()
