"""The interface that the in-memory store and the SQL store both implement."""

from __future__ import annotations

import logging
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Protocol

from react_agent.analysis.summary import Tally
from react_agent.monitoring.live import LiveRuns
from react_agent.monitoring.selection import Selection
from react_agent.records import RunRecord, StopReason
from react_agent.runtime.cancellation import CancelScope

if TYPE_CHECKING:
    from react_agent.storage.database import Database
    from react_agent.storage.storage import Storage

logger = logging.getLogger("react_agent")

DUPLICATE_ID = "a run with that id is already stored"

GroupedTallies = dict[tuple[str | None, str], Tally]
"""Tallies by group and reason."""

# Each is a multiple of the one before, so that counts can be merged into a longer period.
_PERIODS = (1, 10, 60, 600, 3600, 6 * 3600, 86400, 7 * 86400, 28 * 86400)
_MAX_PERIODS = 60


class Store(Protocol):
    live: LiveRuns

    @property
    def storage(self) -> Storage:
        """Where the budgets are kept that all users of this store share."""

    def add(self, records: Iterable[RunRecord]) -> int:
        """Atomically store the records whose ids are new, and return how many there were."""

    def add_run(self, record: RunRecord, scope: CancelScope) -> None:
        """Store one record without making `scope` late. A failure is logged, and not raised."""

    def find(self, prefix: str) -> list[RunRecord]:
        """Return the run with exactly this id, or else up to two whose ids start with it."""

    def mark(self, run_id: str, correct: bool | None) -> None: ...

    def delete(self, selection: Selection, *, is_routine: bool = False) -> int:
        """Delete the selected runs and those nested in them, and return how many there were.

        A routine deletion does not rebuild a SQLite file.
        """

    def link(self, checkpoints: Database) -> None:
        """Have `delete` also reach the database in which a workflow keeps its checkpoints."""

    def records(self, selection: Selection, *, newest_first: bool = False) -> Iterator[RunRecord]:
        """Yield the selected runs in order of time, and those of one time in the order added."""

    def tally(self, selection: Selection, group_by: str | None) -> GroupedTallies:
        """Add up the selected runs. The tallies may lack the histograms of their needs."""

    def tally_with_needs(self, selection: Selection) -> GroupedTallies:
        """`tally` with no groups, and with those histograms."""

    def count_marks(self, selection: Selection) -> Counter[tuple[float, bool]]:
        """Count the marked runs that have a confidence, by (confidence, correct)."""

    def timeline(self, selection: Selection) -> tuple[Counter[tuple[int, str]], int]:
        """Count runs by (start of period, reason). Also return the period's length in seconds."""

    def close(self) -> None: ...


def supersedes(record: RunRecord, stored: RunRecord) -> bool:
    """Whether `record` takes the place of `stored`, as when a failed workflow has been retried."""
    if stored.reason == StopReason.LOST != record.reason:  # It was resumed, or was only paused.
        return True
    return record.resumed_id == record.id == stored.id and record.timestamp > stored.timestamp


def log_not_stored(run_id: str, problem: str) -> None:
    logger.warning("Run %s was not stored: %s.", run_id, problem.removesuffix("."))


def recorded_at(record: RunRecord) -> float:
    """The key that sorts runs by time."""
    return record.timestamp.timestamp()


def timeline_period(span: float) -> int:
    """Choose how many seconds each bar covers in a timeline of `span` seconds."""
    return next((period for period in _PERIODS if span / period <= _MAX_PERIODS), _PERIODS[-1])
