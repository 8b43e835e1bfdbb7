"""The two drivers, sync and async, that carry out a flow's effects and keep its deadline."""

import asyncio
import inspect
from collections.abc import AsyncGenerator, Callable, Generator
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import replace
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any

from react_agent.execution.scope import Scope, current_scope
from react_agent.runtime.cancellation import CancelToken
from react_agent.runtime.clock import Clock
from react_agent.runtime.effects import Call, Do, Flow, Perform, T
from react_agent.runtime.threads import in_background_loop, in_thread

_Outcome = tuple[Any, BaseException | None]
_Handle = Future[_Outcome] | asyncio.Future[_Outcome]
_LONGEST_WAIT = 60.0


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
    if (call := _needs_no_watching(effect)) and not call.is_async:
        call.value, call.error = _attempt(call, effect.scope)
        return
    woken: SimpleQueue[None] = SimpleQueue()
    flight = _Flight(effect, lambda *_: woken.put(None))
    try:
        flight.launch(in_background_loop)
        while wait := flight.sweep():
            with suppress(Empty):
                woken.get(timeout=wait)
    finally:
        flight.land()


async def _aperform(effect: Perform) -> None:
    if (call := _needs_no_watching(effect)) and call.is_async:
        task = asyncio.current_task()
        requests = task.cancelling() if task else 0
        call.value, call.error = await _aattempt(call, effect.scope)
        if task and task.cancelling() > requests:  # Even if the call swallowed the cancellation.
            error = call.error
            raise error if isinstance(error, asyncio.CancelledError) else asyncio.CancelledError
        return
    loop, woken = asyncio.get_running_loop(), asyncio.Event()

    def wake(*_: object) -> None:
        with suppress(RuntimeError):  # An abandoned call may outlive the loop.
            loop.call_soon_threadsafe(woken.set)

    flight = _Flight(effect, wake)
    try:
        flight.launch(loop.create_task)
        while wait := flight.sweep():
            timer = loop.call_later(wait, woken.set)
            try:
                await woken.wait()
            finally:
                timer.cancel()
                woken.clear()
    finally:
        flight.land()


def _needs_no_watching(effect: Perform) -> Call | None:
    call, *others = effect.calls
    return None if others or effect.scope.bounded or call.timeout is not None else call


def _attempt(call: Call, scope: Scope) -> _Outcome:
    token = current_scope.set(scope)
    try:
        return call.function(), None
    except BaseException as error:
        return None, error
    finally:
        current_scope.reset(token)


async def _aattempt(call: Call, scope: Scope) -> _Outcome:
    outer = current_scope.get()
    current_scope.set(scope)
    try:
        return await call.function(), None
    except BaseException as error:
        return None, error
    finally:
        current_scope.set(outer)  # Not `reset`, which fails if a closed loop's task is collected.


class _Flight:
    """Calls under way. Only the driver reads their results, so a late one changes nothing."""

    def __init__(self, effect: Perform, wake: Callable[..., None]) -> None:
        self._effect = effect
        self._wake = wake
        self._pending: list[tuple[Call, Scope, _Handle]] = []
        self._unwatch = effect.scope.cancel.watch(wake) if effect.scope.cancel else None

    def launch(self, start_coroutine: Callable[[Any], _Handle]) -> None:
        outer = self._effect.scope
        for call in sorted(self._effect.calls, key=lambda call: call.inline):
            if call.inline:
                call.value, call.error = _attempt(call, outer)
                continue
            scope = replace(outer, clock=Clock(call.timeout, outer.clock), cancel=CancelToken())
            if call.is_async:
                handle = start_coroutine(_aattempt(call, scope))
            else:
                handle = in_thread(partial(_attempt, call, scope))
            handle.add_done_callback(self._wake)
            self._pending.append((call, scope, handle))

    def sweep(self) -> float | None:
        """Collect what is done and abandon what is late. Returns how long to wait for the rest."""
        outer, alarm = self._effect.scope, self._effect.alarm
        waits, pending = [alarm.check(outer.clock.elapsed())] if alarm else [], []
        for call, scope, handle in self._pending:
            left = 0 if outer.cancelled else scope.clock.remaining()
            if handle.done():
                call.value, call.error = handle.result()
            elif left <= 0:
                _abandon(call, scope, handle)
            else:
                pending.append((call, scope, handle))
                waits.append(left)
        self._pending = pending
        return min(_LONGEST_WAIT, *waits) if pending else None

    def land(self) -> None:
        for flying in self._pending:
            _abandon(*flying)
        if self._unwatch:
            self._unwatch()


def _abandon(call: Call, scope: Scope, handle: _Handle) -> None:
    call.abandoned = True
    assert scope.cancel is not None
    scope.cancel.cancel()
    handle.cancel()
