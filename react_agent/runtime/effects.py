"""What a flow may ask of a driver.

A flow is a generator that holds logic and does no I/O, so one flow serves sync and async code.
It yields an effect and is sent the result. Anything else that it yields goes out to the caller.
"""

import math
from collections.abc import Callable, Generator
from dataclasses import dataclass
from typing import Any, TypeVar

from react_agent.execution.scope import Scope

T = TypeVar("T")
Flow = Generator[Any, Any, T]


@dataclass(slots=True)
class Do:
    """Call this at once, where the driver runs. The async driver awaits what is awaitable."""

    function: Callable[[], Any]


@dataclass(slots=True)
class Call:
    """Work that may hang. The driver fills in how it went."""

    name: str
    function: Callable[[], Any]
    is_async: bool = False
    inline: bool = False
    """It must run on the driver's own thread, and so cannot be cut short."""
    timeout: float | None = None

    value: Any = None
    error: BaseException | None = None
    abandoned: bool = False


@dataclass(slots=True)
class Alarm:
    """Something to do, once, when the scope's clock shows `at`."""

    at: float
    ring: Callable[[], object]
    rung: bool = False

    def check(self, elapsed: float) -> float:
        """Ring if it is time. Returns how long until it will be."""
        if not self.rung and elapsed >= self.at:
            self.rung = True
            self.ring()
        return math.inf if self.rung else self.at - elapsed


@dataclass(slots=True)
class Perform:
    """Make these calls at the same time, and wait for them as long as `scope` allows."""

    calls: list[Call]
    scope: Scope
    alarm: Alarm | None = None
