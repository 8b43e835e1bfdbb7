"""Follows a tool call to its real end, which may come after the run has stopped waiting for it."""

from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

from react_agent.execution.acting.arguments import ToolInput
from react_agent.execution.acting.tool_calls import ToolCaller
from react_agent.runtime.effects import Call
from react_agent.schemas import InvalidValue


class Attempt:
    """One call of a tool. `on_end` gets its value and its exception, on the call's own thread."""

    def __init__(self, tool: str, given: ToolInput) -> None:
        self.tool, self.given = tool, given
        self.on_end: Callable[[Any, Exception | None], object] = lambda value, error: None
        self._under_way: list[None] = []

    @property
    def is_running(self) -> bool:
        return bool(self._under_way)

    def watching(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """The function, made to count as this attempt for as long as it runs or is awaited."""
        return partial(self._call, function)

    def _call(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        with self._running():
            value = function(*args, **kwargs)
        if isinstance(value, Awaitable):
            return self._await(value)
        self.on_end(value, None)
        return value

    async def _await(self, awaitable: Awaitable[Any]) -> Any:
        with self._running():
            value = await awaitable
        self.on_end(value, None)
        return value

    @contextmanager
    def _running(self) -> Iterator[None]:
        self._under_way.append(None)
        try:
            yield
        except Exception as error:
            self.on_end(None, error)
            raise
        finally:
            self._under_way.pop()


class OverdueCalls:
    """A run's calls that have timed out. A thread cannot be stopped, so they may still act."""

    def __init__(self, context: Any) -> None:
        self._context = context
        self._attempts: list[Attempt] = []

    def note(self, call: Call, attempt: Attempt) -> None:
        if call.abandoned:
            self._attempts.append(attempt)

    def is_repeat(self, caller: ToolCaller, given: ToolInput) -> bool:
        """Whether this same call is still running, and so must not be started again."""
        return not caller.is_idempotent and any(
            self._checked(caller, one.given) == self._checked(caller, given)
            for one in self._attempts
            if one.is_running and one.tool == caller.tool.name
        )

    def _checked(self, caller: ToolCaller, given: ToolInput) -> ToolInput:
        with suppress(InvalidValue):
            return caller.arguments.checked(given, self._context)
        return given
