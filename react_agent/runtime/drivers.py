"""The two drivers, sync and async, that carry out a flow's effects and keep its deadline."""

import asyncio
import inspect
from collections.abc import AsyncGenerator, Generator
from contextlib import suppress
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any

from react_agent.runtime.calls import CallGroup, aattempt, await_next, call_here
from react_agent.runtime.effects import Call, Do, Flow, Perform, T
from react_agent.runtime.interrupts import cancelling_task, needs_only_interrupts, on_main_thread
from react_agent.runtime.loops import in_background_loop
from react_agent.runtime.stalls import running_loop


class StreamClosed(BaseException):
    """Tells a flow that its consumer has left.

    `GeneratorExit` would not do, since a nested flow could then ask for no more effects, such as
    telling callbacks.
    """


def drive(flow: Flow[Any]) -> Generator[Any, None, None]:
    """Run a flow, and yield what it gives out. An interruption is thrown into it."""
    resume, reply = flow.send, None
    while True:
        try:
            effect = resume(reply)
        except (StopIteration, StreamClosed):
            return
        resume, reply = flow.send, None
        try:
            if isinstance(effect, Perform):
                _perform(effect)
            elif isinstance(effect, Do):
                reply = effect.function()
            else:
                yield effect
        except GeneratorExit:
            resume, reply = flow.throw, StreamClosed()
        except BaseException as error:
            resume, reply = flow.throw, error


async def adrive(flow: Flow[Any]) -> AsyncGenerator[Any, None]:
    """`drive`, for async code."""
    resume, reply = flow.send, None
    while True:
        try:
            effect = resume(reply)
        except (StopIteration, StreamClosed):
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
        except GeneratorExit:
            resume, reply = flow.throw, StreamClosed()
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
    call = _needs_no_supervision(effect)
    if call and not call.is_async and (not effect.scope.bounded or on_main_thread()):
        call_here(call, effect)
        if not await_next(call):
            return
    woken: SimpleQueue[None] = SimpleQueue()
    group = CallGroup(effect, in_background_loop, partial(woken.put, None))
    try:
        group.start()
        while wait := group.poll():
            try:
                woken.get(timeout=wait)
            except Empty:
                continue
    finally:
        group.close()


async def _aperform(effect: Perform) -> None:
    task = asyncio.current_task()
    if (call := _needs_no_supervision(effect)) and call.is_async and task:
        requests = task.cancelling()
        with cancelling_task(call, effect.scope, task):
            call.value, call.error = await aattempt(call.function, effect, effect.scope)
        if task.cancelling() > requests:  # Even if the call swallowed the cancellation.
            error = call.error
            raise error if isinstance(error, asyncio.CancelledError) else asyncio.CancelledError
        return
    loop = asyncio.get_running_loop()
    alarm = _Alarm(loop)
    group = CallGroup(effect, loop.create_task, alarm)
    try:
        group.start()
        while wait := group.poll():
            timer = loop.call_later(wait, alarm)
            try:
                await alarm.next_ring()
            finally:
                timer.cancel()
    finally:
        group.close()


class _Alarm:
    """Wakes a task from any thread. It is lighter than an `asyncio.Event`, as each call has one."""

    __slots__ = ("_future", "_loop")

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self._loop = loop
        self._future: asyncio.Future[None] | None = None

    def __call__(self) -> None:
        if running_loop() is not self._loop:
            with suppress(RuntimeError):  # An abandoned call may outlive the loop.
                self._loop.call_soon_threadsafe(self)
        elif self._future and not self._future.done():
            self._future.set_result(None)

    def next_ring(self) -> asyncio.Future[None]:
        self._future = self._loop.create_future()
        return self._future


def _needs_no_supervision(effect: Perform) -> Call | None:
    """The effect's only call, if nothing but an interrupt could make the driver give up on it."""
    call = effect.calls[0]
    is_simple = len(effect.calls) == 1 and call.timeout is None
    return call if is_simple and needs_only_interrupts(effect.scope) else None
