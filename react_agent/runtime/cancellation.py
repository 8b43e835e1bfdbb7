"""The token that stops work from another thread."""

from collections.abc import Callable


class CancelToken:
    """Stops runs from any thread. They return at once, with the reason `cancelled`."""

    def __init__(self) -> None:
        self.cancelled = False
        self._watchers: list[Callable[[], object]] = []

    def cancel(self) -> None:
        """Stop every run that was given this token."""
        self.cancelled = True
        for watcher in tuple(self._watchers):
            watcher()

    def watch(self, watcher: Callable[[], object]) -> Callable[[], None]:
        """Have `watcher` called on cancelling. Returns the function that undoes this."""
        self._watchers.append(watcher)
        return lambda: self._watchers.remove(watcher)
