"""Runs a tool's function to its real result, whether it returns, yields or is awaited."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Generator, Iterator
from contextlib import aclosing, closing, nullcontext
from typing import Any

from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import set_config_context

from react_agent.execution.text import RECORDED_CHARACTERS, as_text
from react_agent.runtime.cancellation import halt_if_abandoned

_MORE = "... (there was more, which was not read)"


def real_result(function: Callable[[], Any], config: RunnableConfig, *, collect: bool) -> Any:
    """The function's result, or an awaitable of it. With `collect`, an iterator is read.

    A generator or a coroutine does its work after LangChain's call has returned. It is given the
    `config` again, so that the models that it calls find the run's meter.
    """
    value = function()
    if isinstance(value, Awaitable) or (collect and isinstance(value, AsyncIterator)):
        return _in_task(value, config, collect)
    if collect and isinstance(value, Iterator):
        with set_config_context(config) as context:
            return context.run(_collected, value)
    return value


async def _in_task(value: Any, config: RunnableConfig, collect: bool) -> Any:
    with set_config_context(config) as context:
        return await asyncio.create_task(_async_result(value, collect), context=context.copy())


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
