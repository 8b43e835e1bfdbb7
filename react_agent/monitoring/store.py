"""What the monitor needs of the place where runs are kept."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Protocol

from react_agent.analysis.summary import Tally
from react_agent.monitoring.selection import Selection
from react_agent.records import RunRecord

Grouped = dict[tuple[str | None, str], Tally]
"""Tallies by group and reason."""

_PERIODS = (1, 10, 60, 600, 3600, 6 * 3600, 86400, 7 * 86400, 28 * 86400)
_MOST_PERIODS = 60


class Store(Protocol):
    def add(self, records: Iterable[RunRecord]) -> int:
        """Keep all of those whose ids are new, or none. Returns how many that is."""

    def find(self, prefix: str) -> list[RunRecord]:
        """Up to two runs whose ids start so."""

    def mark(self, run_id: str, correct: bool | None) -> None: ...

    def records(self, selection: Selection, latest: int | None = None) -> Iterator[RunRecord]:
        """Oldest first."""

    def tally(self, selection: Selection, group_by: str | None) -> Grouped: ...

    def marks(self, selection: Selection) -> Counter[tuple[float, bool]]:
        """Marked runs that have a confidence, by that and their mark."""

    def timeline(self, selection: Selection) -> tuple[Counter[tuple[int, str]], int]:
        """Runs by the start of their period and their reason, and the seconds in a period."""

    def close(self) -> None: ...


def period_for(span: float) -> int:
    """The seconds in one bar of a plot that covers `span` seconds."""
    return next((period for period in _PERIODS if span / period <= _MOST_PERIODS), _PERIODS[-1])
