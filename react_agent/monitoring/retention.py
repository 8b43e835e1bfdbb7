"""Deletes a monitor's older runs as time passes."""

import logging
import weakref
from datetime import timedelta

from react_agent.errors import SetupError
from react_agent.monitoring.selection import Selection, parse_age
from react_agent.monitoring.store import Store
from react_agent.redaction import describe_error
from react_agent.storage.heartbeat import Heartbeat
from react_agent.storage.writer import MAX_WAIT, Writer

logger = logging.getLogger("react_agent")

_INTERVALS = 1.0, 600.0


class Retention:
    """Sweeps in the background: at once, before each read, and in between at intervals."""

    def __init__(self, store: Store, location: str, age: timedelta) -> None:
        self._store, self._age = store, age
        self._is_open = True
        self._writer: Writer[None] = Writer(
            location, "retention", lambda _: self._sweep(), lambda _: "A sweep", batch_size=1000
        )
        self._writer.exit_wait = None
        ours = weakref.ref(self)  # The sweeps end once the monitor has been dropped.
        seconds = min(max(age.total_seconds() / 10, _INTERVALS[0]), _INTERVALS[1])
        self._heartbeat = Heartbeat(seconds, lambda: bool((this := ours()) and this._beat()))
        self.apply()

    def apply(self) -> None:
        """Sweep, and wait a moment for that. A long sweep goes on in the background."""
        self._heartbeat.start()
        is_busy = len(self._writer)
        self._writer.put(None)
        self._writer.wait(0 if is_busy else MAX_WAIT)

    def close(self) -> None:
        self._is_open = False

    def _beat(self) -> bool:
        if self._is_open:
            self._writer.put(None)
        return self._is_open

    def _sweep(self) -> None:
        try:
            self._store.delete(Selection.of({"until": self._age}), is_routine=True)
        except Exception as error:
            logger.warning("Old runs were not deleted this time. %s", describe_error(error))


def retention_age(given: str | timedelta) -> timedelta:
    age = parse_age(given) if isinstance(given, str) else given
    if not isinstance(age, timedelta) or not timedelta() < age <= timedelta(days=365_000):
        raise SetupError(f"retention must be an age such as '30d' or '12h', not {given!r}.")
    return age
