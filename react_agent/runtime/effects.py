"""The effects that a flow may ask a driver to carry out.

A flow is a generator that leaves all waiting to a driver, so one flow serves sync and async code.
It yields an effect and is sent the result. Anything else that it yields goes out to the caller.
"""

import math
from collections.abc import Callable, Generator, Mapping
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, TypeVar

from react_agent.runtime.cancellation import CancelScope

T = TypeVar("T")
Flow = Generator[Any, Any, T]


@dataclass(slots=True)
class Do:
    """Call this at once, where the driver runs. The async driver awaits what is awaitable."""

    function: Callable[[], Any]


@dataclass(slots=True, eq=False)
class Call:
    """Work that may hang. The driver fills in `value`, `error` or `abandoned`.

    If the function returns an awaitable, the driver awaits that too, within the same limits.
    """

    name: str
    function: Callable[[], Any]
    is_async: bool = False
    """The function returns an awaitable without blocking, so it needs no thread."""
    inline: bool = False
    """The function must run on the driver's own thread, and so cannot be cut short."""
    timeout: float | None = None
    on_abandon: Callable[[], Any] | None = None
    """What the scope that made the call does, as a `Do`, if it was abandoned."""

    value: Any = None
    error: BaseException | None = None
    abandoned: bool = False
    ended_at: float | None = None
    """The scope's clock when the call ended, if it was one of several."""


@dataclass(slots=True)
class Timer:
    """A function to call, once, when the scope's clock reaches `at`."""

    at: float
    function: Callable[[], object]
    fired: bool = False

    def check(self, elapsed: float) -> float:
        """Call the function if it is due. Returns the seconds until it will be."""
        if not self.fired and elapsed >= self.at:
            self.fired = True
            self.function()
        return math.inf if self.fired else self.at - elapsed


@dataclass(slots=True)
class Perform:
    """Make these calls at the same time, and wait for them as long as `scope` allows."""

    calls: list[Call]
    scope: CancelScope = field(default_factory=CancelScope)
    variables: Mapping[ContextVar[Any], Any] = field(default_factory=dict)
    """Context variables to set for each call."""
    timer: Timer | None = None
