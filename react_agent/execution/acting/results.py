"""Runs a tool's function to its real result, whether it returns, yields or is awaited."""

import types
from collections.abc import AsyncIterator, Awaitable, Callable, Generator, Iterator
from contextlib import aclosing, closing, nullcontext
from contextvars import Context, copy_context
from typing import Any

from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import var_child_runnable_config

from react_agent.execution.text import RECORDED_CHARACTERS, as_text
from react_agent.runtime.cancellation import halt_if_abandoned

_MORE = "... (there was more, which was not read)"


def call_in_context(function: Callable[[], Any], config: RunnableConfig, *, collect: bool) -> Any:
    """The function's result, or an awaitable of it. With `collect`, an iterator is read.

    All of this runs in a context of its own that has the `config`, so the models that the tool
    calls find the run's meter, and the variables that it sets do not reach the caller.
    """
    context = copy_context()
    context.run(var_child_runnable_config.set, config)
    value = context.run(function)
    if type(value) is str:
        return value
    if isinstance(value, Awaitable) or (collect and isinstance(value, AsyncIterator)):
        return _awaited_in(context, _async_result(value, collect))
    return context.run(_collected, value) if collect and isinstance(value, Iterator) else value


async def _async_result(value: Any, collect: bool) -> Any:
    while isinstance(value, Awaitable):
        value = await value
    if collect and isinstance(value, AsyncIterator):
        items = _Items()
        async with aclosing(value) if hasattr(value, "aclose") else nullcontext():  # type: ignore[type-var]
            async for item in value:
                if not items.add(item):
                    break
        return items.result()
    return _collected(value) if collect and isinstance(value, Iterator) else value


def _collected(iterator: Iterator[Any]) -> Any:
    items = _Items()
    with closing(iterator) if isinstance(iterator, Generator) else nullcontext():
        for item in iterator:
            if not items.add(item):
                break
    return items.result()


class _Items:
    """What an iterator has given, up to as much as can be kept."""

    def __init__(self) -> None:
        self._items: list[Any] = []
        self._room = RECORDED_CHARACTERS

    def add(self, item: Any) -> bool:
        """Returns whether there is room for more."""
        halt_if_abandoned()
        self._items.append(item)
        self._room -= len(as_text(item, self._room)) + 1
        if self._room < 0:
            self._items.append(_MORE)
        return self._room >= 0

    def result(self) -> Any:
        if self._items and all(isinstance(item, str) for item in self._items):
            return "\n".join(item.removesuffix("\n") for item in self._items)
        return self._items


async def _awaited_in(context: Context, coroutine: Any) -> Any:
    return await _step_through(context, coroutine)


@types.coroutine
def _step_through(context: Context, coroutine: Any) -> Generator[Any, Any, Any]:
    """Await it in that context. A task would do this too, but cost two turns of the event loop."""
    resume: Callable[[Any], Any] = coroutine.send
    value = None
    while True:
        try:
            awaited = context.run(resume, value)
        except StopIteration as done:
            return done.value
        try:
            resume, value = coroutine.send, (yield awaited)
        except BaseException as error:
            resume, value = coroutine.throw, error
