"""What tools keep from one call to the next, such as a Python kernel."""

import threading
from collections.abc import Callable, Hashable
from typing import Protocol, TypeVar, cast

from react_agent.forking import after_fork, fork_safe_lock
from react_agent.records import Stop, StopReason
from react_agent.termination.halt import Halt

MAX_SUSPENDED, SUSPENDED_SECONDS = 8, 3600.0
"""A suspended run may be resumed elsewhere or never, so few are waited for, and not for long."""


class Resource(Protocol):
    def reminder(self) -> str:
        """What the model needs to know of it when a later turn begins."""

    def close(self) -> None: ...


R = TypeVar("R", bound=Resource)


class Workspace:
    """It belongs to one run, which gives its `name`, or to one chat."""

    def __init__(self, name: Hashable = None) -> None:
        self.name = name
        self._resources: dict[Hashable, Resource] = {}
        self._is_closed = False

    def get(self, key: Hashable, make: Callable[[], R]) -> R:
        """The resource under this key. `make` must be quick."""
        with _lock:
            if self._is_closed:
                raise Halt(Stop(StopReason.CANCELLED))
            if key not in self._resources:
                self._resources[key] = make()
            return cast(R, self._resources[key])

    def reminder(self) -> str:
        return "\n".join(filter(None, (one.reminder() for one in [*self._resources.values()])))

    def close(self) -> None:
        for resource in self._take().values():
            resource.close()

    def suspend(self) -> None:
        """Keep the resources for a while, in case this process resumes the run."""
        if not (resources := self._take()):
            return
        timer = threading.Timer(SUSPENDED_SECONDS, _expire, [self.name])
        timer.daemon = True
        with _lock:
            _expire(self.name)
            _suspended[self.name] = resources, timer
            if len(_suspended) > MAX_SUSPENDED:
                _expire(next(iter(_suspended)))
        timer.start()

    def resume(self) -> None:
        """Take over what the run of the same name had when it was suspended."""
        self._resources |= _wake(self.name)

    def _take(self) -> dict[Hashable, Resource]:
        with _lock:
            resources, self._resources, self._is_closed = self._resources, {}, True
        return resources


_lock = fork_safe_lock()
_suspended: dict[Hashable, tuple[dict[Hashable, Resource], threading.Timer]] = {}
after_fork(_suspended.clear)


def _wake(name: Hashable) -> dict[Hashable, Resource]:
    if (found := _suspended.pop(name, None)) is None:
        return {}
    found[1].cancel()
    return found[0]


def _expire(name: Hashable) -> None:
    for resource in _wake(name).values():
        resource.close()
