"""Hard limits: those that are enforced before a call, rather than noticed after it."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, fields
from decimal import Decimal
from functools import cached_property
from operator import attrgetter
from typing import Any

from react_agent.records import Stop, StopReason, Usage

_CAPS: dict[str, tuple[StopReason, Callable[[Usage], int | Decimal]]] = {
    "max_cost": (StopReason.COST, lambda usage: usage.known_cost),
    "max_tokens": (StopReason.TOKENS, lambda usage: usage.total_tokens),
    "max_calls": (StopReason.MAX_CALLS, lambda usage: usage.model_calls + usage.tool_calls),
    "max_model_calls": (StopReason.MAX_CALLS, lambda usage: usage.model_calls),
    "max_tool_calls": (StopReason.MAX_CALLS, lambda usage: usage.tool_calls),
}


def check_limit(name: str, value: Any) -> None:
    """Refuse a limit that is neither `None` nor a number of zero or more."""
    if value is None:
        return
    is_number = isinstance(value, int | float | Decimal) and not isinstance(value, bool)
    if not is_number or math.isnan(value) or value < 0:
        raise ValueError(f"{name} must be a number of zero or more, not {value!r}")


def dollars(name: str, amount: float | Decimal) -> Decimal:
    """An amount as it was typed: 0.05 is five cents, not the binary fraction beside it."""
    check_limit(name, amount)
    return Decimal(str(amount))


@dataclass(frozen=True)
class Limits:
    """The most that some work may take. `None` is no limit."""

    max_iterations: int | None = None
    max_execution_time: float | None = None
    max_cost: float | Decimal | None = None
    max_tokens: int | None = None
    max_calls: int | None = None
    max_model_calls: int | None = None
    max_tool_calls: int | None = None
    shared: tuple[Any, ...] = ()
    """Budgets of the `metering` package that the work draws on together with other work."""

    def __post_init__(self) -> None:
        for name in _NAMES:
            check_limit(name, getattr(self, name))
        if self.max_cost is not None:
            object.__setattr__(self, "max_cost", dollars("max_cost", self.max_cost))
        if isinstance(self.max_execution_time, Decimal):
            object.__setattr__(self, "max_execution_time", float(self.max_execution_time))

    def __and__(self, other: Limits) -> Limits:
        """The tighter of each limit."""
        if self is NO_LIMITS or other is NO_LIMITS:
            return other if self is NO_LIMITS else self
        pairs = zip(_values(self), _values(other), strict=True)
        tighter: Any = [b if a is None else a if b is None else min(a, b) for a, b in pairs]
        return Limits(**dict(zip(_NAMES, tighter, strict=True)), shared=self.shared + other.shared)

    @cached_property
    def caps(self) -> dict[str, Any]:
        """The limits on usage that are set, by name."""
        return {name: cap for name in _CAPS if (cap := getattr(self, name)) is not None}

    @cached_property
    def numbers(self) -> dict[str, float]:
        """The finite limits that are set, by name, in types that JSON can hold."""
        given = ((name, getattr(self, name)) for name in _NAMES)
        return {name: float(x) for name, x in given if x is not None and x < math.inf}

    def passed_by(self, usage: Usage) -> Stop | None:
        """The stop for the first cap that this usage is above."""
        for name, cap in self.caps.items():
            reason, measure = _CAPS[name]
            if measure(usage) > cap:
                return Stop(reason, {name: float(cap) if name == "max_cost" else cap})
        return None

    def times(self, share: float) -> Limits:
        """That part of each limit. A count stays at least one."""
        part: dict[str, Any] = {}
        for name, limit in self.numbers.items():
            is_count = name not in ("max_cost", "max_execution_time")
            part[name] = max(int(limit * share), 1) if is_count else round(limit * share, 12)
        return Limits(**part)

    def room_after(self, usage: Usage) -> Iterator[tuple[StopReason, int | Decimal]]:
        """What this usage leaves under each cap, with the reason that the cap stops work for."""
        for name, cap in self.caps.items():
            reason, measure = _CAPS[name]
            yield reason, cap - min(measure(usage), cap)

    def out_of_iterations(self, iterations: int) -> Stop | None:
        """The stop for a run that may plan no further."""
        if self.max_iterations is None or iterations < self.max_iterations:
            return None
        return Stop(StopReason.MAX_ITERATIONS, {"max_iterations": self.max_iterations})


_NAMES = tuple(field.name for field in fields(Limits) if field.name != "shared")
_values = attrgetter(*_NAMES)
NO_LIMITS = Limits()
