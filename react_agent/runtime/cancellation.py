"""When work must stop: the tokens that cancel it, and the scope that joins them to a deadline."""

from __future__ import annotations

import math
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass, field

from react_agent.records import Stop, StopReason
from react_agent.runtime.clock import Clock
from react_agent.termination.halt import Halt

Watcher = Callable[[], object]


class CancelToken:
    """Stops runs from any thread. They return at once, with the reason `cancelled`."""

    is_users = True
    """Whether a user asked for it, rather than a driver or a monitor having added it."""

    def __init__(self) -> None:
        self.cancelled = False
        self._watchers: list[Watcher] = []

    def cancel(self) -> None:
        """Stop every run that was given this token, and all the work nested in those runs."""
        self.cancelled = True
        for watcher in tuple(self._watchers):
            watcher()

    def watch(self, watcher: Watcher) -> Callable[[], None]:
        """Have `watcher` called on cancelling. Returns the function that undoes this."""
        self._watchers.append(watcher)
        return lambda: self._watchers.remove(watcher)


class CallToken(CancelToken):
    """The token of one call, which the driver cancels when it stops waiting for that call."""

    is_users = False


class PassiveToken(CancelToken):
    """A token that prevents further calls, but that does not move calls off the caller's thread."""

    is_users = False


@dataclass(frozen=True, slots=True)
class CancelScope:
    """The deadline and the cancel tokens that apply to some work, with all of those above it."""

    clock: Clock = field(default_factory=Clock)
    tokens: tuple[CancelToken, ...] = ()

    def child(self, seconds: float | None = None, *tokens: CancelToken | None) -> CancelScope:
        """A scope inside this one, which may add a time limit and tokens of its own."""
        return CancelScope(Clock(seconds, self.clock), (*self.tokens, *filter(None, tokens)))

    @property
    def bounded(self) -> bool:
        """Whether a call might have to be abandoned, and so cannot simply be waited for."""
        if self.clock.limit < math.inf:
            return True
        return bool(self.tokens) and not all(isinstance(t, PassiveToken) for t in self.tokens)

    @property
    def limited_by_user(self) -> bool:
        """Whether a deadline or a token was asked for, rather than added by a driver."""
        return self.clock.limit < math.inf or any(token.is_users for token in self.tokens)

    @property
    def cancelled(self) -> bool:
        for token in self.tokens:  # noqa: SIM110 (`any` is slower, and this runs for each token.)
            if token.cancelled:
                return True
        return False

    def interruption(self) -> Stop | None:
        """The stop for work that has been cancelled or is out of time."""
        if self.cancelled:
            return Stop(StopReason.CANCELLED)
        if self.clock.remaining() <= 0:
            return Stop(StopReason.TIMEOUT, {"max_execution_time": round(self.clock.limit, 3)})
        return None

    def watch(self, watcher: Watcher) -> Callable[[], None]:
        """Have `watcher` called if any token is cancelled. Returns the function that undoes it."""
        undo = [token.watch(watcher) for token in self.tokens]

        def unwatch() -> None:
            for one in undo:
                one()

        return unwatch

    def on_abandon(self, watcher: Watcher) -> None:
        """Have `watcher` called when the driver abandons the current call, or now if it has."""
        if self.tokens and isinstance(token := self.tokens[-1], CallToken):
            token.watch(watcher)
            if token.cancelled:
                watcher()


current_cancel_scope: ContextVar[CancelScope | None] = ContextVar(
    "react_agent_cancel_scope", default=None
)
"""The scope of the call that this code runs in. The drivers set it."""


def halt_if_abandoned() -> None:
    """Keep a call that nobody waits for any more from doing further work."""
    if is_abandoned():
        raise Halt(Stop(StopReason.CANCELLED))


def is_abandoned() -> bool:
    scope = current_cancel_scope.get()
    return scope is not None and scope.cancelled
