"""Lets a flow give out values, such as tokens, while one of its calls is still under way."""

import asyncio
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from queue import SimpleQueue
from typing import Any

from react_agent.runtime.cancellation import CancelToken
from react_agent.runtime.drivers import aresult_of, result_of
from react_agent.runtime.effects import Do, Flow, Perform
from react_agent.runtime.threads import in_thread

_DONE = object()


class Outbox:
    """Takes items from any thread. `convert` turns each into the values that the flow gives out."""

    def __init__(self, convert: Callable[[Any], Iterable[Any]], *, is_async: bool) -> None:
        self._convert = convert
        self._loop = asyncio.get_running_loop() if is_async else None
        self._queue: Any = asyncio.Queue() if is_async else SimpleQueue()

    def put(self, item: Any) -> None:
        if self._loop is None:
            self._queue.put(item)
            return
        with suppress(RuntimeError):  # An abandoned call may outlive the loop.
            self._loop.call_soon_threadsafe(self._queue.put_nowait, item)

    def during(self, effect: Perform) -> Flow[None]:
        """Have a second driver carry out the effect, and give out what is put here meanwhile.

        That driver keeps the deadline even while the consumer is slow to take a value.
        """
        token = CancelToken()
        flow = _only(replace(effect, scope=effect.scope.child(None, token)))
        handle: Any = (
            self._loop.create_task(aresult_of(flow))
            if self._loop
            else in_thread(partial(result_of, flow))
        )
        handle.add_done_callback(lambda _: self.put(_DONE))
        try:
            while (item := (yield Do(self._queue.get))) is not _DONE:
                yield from self._convert(item)
        except BaseException:
            token.cancel()
            raise
        handle.result()


def _only(effect: Perform) -> Flow[None]:
    yield effect
