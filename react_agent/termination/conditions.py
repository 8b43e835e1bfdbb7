"""The base class of stop conditions, and the operators that combine them."""

from __future__ import annotations

import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import reduce
from typing import TYPE_CHECKING, Any, TypeVar

from react_agent.errors import SetupError
from react_agent.records import Progress, Stop
from react_agent.termination.enforcement import HANDLER_ATTRIBUTES, HandlerFor
from react_agent.termination.limits import NO_LIMITS, Limits

T = TypeVar("T")


class Condition(ABC):
    """A stateless rule for ending a run. Combine with `|` (either) and `&` (both at once).

    Subclassing is optional. A function of `Progress` also works, as does any object that has
    `should_terminate`. Conditions must be synchronous.
    """

    reads_text = True
    """Whether it reads replies or observations, which a monitor with `store_text=False` lacks."""

    @abstractmethod
    def should_terminate(self, progress: Progress) -> Stop | bool | None:
        """A `Stop` to end the run, or `True` to end it with this condition's name as the reason."""

    @property
    def name(self) -> str:
        """The reason that is recorded when `should_terminate` returns `True`."""
        return type(self).__name__

    @property
    def limits(self) -> Limits:
        """The hard limits that the run must enforce before each call for this condition."""
        return NO_LIMITS

    def advise(self, progress: Progress) -> str | None:
        """A note for the model about the latest observation: text, or a key in `notes.toml`."""
        return None

    def leaves(self) -> Iterator[Condition]:
        """The individual conditions in a combination, or just this one if it is not combined."""
        yield self

    def alternatives(self) -> Iterator[Condition]:
        """The conditions that each stop a run alone: those joined with `|`, or just this one."""
        yield self

    def check(self, progress: Progress) -> Stop | None:
        """Call `should_terminate`, and convert its result to a `Stop` or None."""
        verdict = self.should_terminate(progress)
        if isinstance(verdict, Stop):
            return verdict
        if not verdict:
            return None
        require_sync(verdict, self.name)
        return Stop(self.name)

    def __or__(self, other: Any) -> Condition:
        return any_of([self, other])

    def __ror__(self, other: Any) -> Condition:
        return any_of([other, self])

    def __and__(self, other: Any) -> Condition:
        return _AllOf((self, as_condition(other)))

    def __rand__(self, other: Any) -> Condition:
        return _AllOf((as_condition(other), self))

    if not TYPE_CHECKING:  # A type checker would otherwise accept every attribute.

        def __getattr__(self, name: str) -> Any:
            """Lets any condition stand among the callbacks of a run that is not ours, and warn."""
            if name in HANDLER_ATTRIBUTES:
                return getattr(HandlerFor(" | ".join(leaf.name for leaf in self.leaves())), name)
            return object.__getattribute__(self, name)


@dataclass(frozen=True)
class _Function(Condition):
    function: Callable[[Progress], Any]
    label: str

    @property
    def name(self) -> str:
        return self.label

    def should_terminate(self, progress: Progress) -> Any:
        return self.function(progress)


@dataclass(frozen=True)
class _Group(Condition, ABC):
    parts: tuple[Condition, ...]

    def leaves(self) -> Iterator[Condition]:
        for part in self.parts:
            yield from part.leaves()

    def advise(self, progress: Progress) -> str | None:
        for part in self.parts:
            if note := part.advise(progress):
                return require_sync(note, part.name)
        return None


class _AnyOf(_Group):
    @property
    def limits(self) -> Limits:
        return reduce(Limits.__and__, (part.limits for part in self.parts), NO_LIMITS)

    def alternatives(self) -> Iterator[Condition]:
        for part in self.parts:
            yield from part.alternatives()

    def should_terminate(self, progress: Progress) -> Stop | None:
        for part in self.parts:
            if stop := part.check(progress):
                return stop
        return None


class _AllOf(_Group):
    """Stops when all its parts do. It has no hard limits, since no part may stop a run alone."""

    def __init__(self, parts: tuple[Condition, ...]) -> None:
        if any(part.limits.shared for part in parts):
            raise ValueError("A shared budget always applies, so join it with | and not with &.")
        super().__init__(parts)

    def should_terminate(self, progress: Progress) -> Stop | None:
        stops = []
        for part in self.parts:
            if (stop := part.check(progress)) is None:
                return None
            stops.append(stop)
        return Stop(stops[0].reason, {str(stop.reason): stop.details for stop in stops})


def require_sync(result: T, name: str) -> T:
    """Return what the condition `name` returned, or raise if it would have to be awaited.

    Only the result reveals an async function behind a lambda or a decorator. A coroutine is truthy,
    so it would otherwise stop the run.
    """
    if not (inspect.isawaitable(result) or inspect.isasyncgen(result)):
        return result
    if inspect.iscoroutine(result):
        result.close()  # Avoids a "never awaited" warning.
    raise SetupError(
        f"The condition {name} is async: it returned an object of type {type(result).__name__}. "
        "Conditions are never awaited, so use a plain (not async) function."
    )


def as_condition(candidate: Any) -> Condition:
    """Adapt a function, or an object with `should_terminate`."""
    if isinstance(candidate, Condition):
        return candidate
    if isinstance(candidate, type):
        raise ValueError(f"Give an instance of the condition: {candidate.__name__}(), with ().")
    function = getattr(candidate, "should_terminate", candidate)
    if not callable(function) or inspect.iscoroutinefunction(function):
        raise ValueError(
            f"{candidate!r} is not a condition. Give a plain (not async) function of the "
            "progress, or an object with should_terminate(progress)."
        )
    label = getattr(candidate, "name", None) or getattr(candidate, "__name__", None)
    return _Function(function, label or type(candidate).__name__)


def any_of(conditions: Iterable[Any]) -> Condition:
    """Combine conditions into one that stops as soon as any of them does."""
    return _AnyOf(tuple(map(as_condition, conditions)))


def as_conditions(given: Any) -> list[Condition]:
    """Convert a `termination=` argument (None, one condition or several) to a list."""
    if given is None:
        return []
    return [as_condition(one) for one in (given if isinstance(given, list | tuple) else [given])]
