"""`TerminationMonitor`, the public interface for storing and analysing runs."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from datetime import timedelta
from decimal import Decimal
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self, Unpack
from uuid import uuid4

from react_agent.analysis import KEEP
from react_agent.documents import without_text
from react_agent.errors import SetupError, require
from react_agent.monitoring import exports
from react_agent.monitoring.budgets import SharedBudget, add_alert
from react_agent.monitoring.live import RunningRecords
from react_agent.monitoring.memory import MemoryStore
from react_agent.monitoring.retention import Retention, retention_age
from react_agent.monitoring.selection import Filters, Selection
from react_agent.monitoring.store import Store, log_not_stored
from react_agent.records import RunRecord
from react_agent.redaction import describe_error
from react_agent.runtime.cancellation import CancelScope, current_cancel_scope
from react_agent.storage.balances import BudgetId
from react_agent.termination.conditions import any_of, as_conditions

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from react_agent.analysis.calibration import ConfidenceBand
    from react_agent.analysis.limits import LimitCurve
    from react_agent.analysis.replay import Replay
    from react_agent.monitoring.run_analysis import RunAnalysis
    from react_agent.monitoring.sql import SqlStore

_MAX_RUNS = 10_000
_SHOWS_WITHIN = 1.2
"""The seconds after which a run that another process has begun can be seen from here."""


class TerminationMonitor:
    """Records runs, summarises why they stop, and advises on limits. Safe to share.

    `db` is a SQLite file or a PostgreSQL URL. Without one, the latest `max_runs` records (10,000)
    stay in memory, and older ones still count in the summary. `store_text=False` keeps questions,
    steps and answers out. With `retention`, an age such as `"30d"`, older runs are deleted.

    Methods that take `**filters` select runs by `since`, `until`, `id`, `name`, `model`, `tag`,
    `preset`, `reason`, `kind` and `parent_id`, by a `tool` that they called or a `failed_tool`,
    and by `text` in their questions, answers and observations.
    """

    def __init__(
        self,
        db: str | Path | None = None,
        *,
        store_text: bool = True,
        max_runs: int | None = None,
        retention: str | timedelta | None = None,
    ) -> None:
        has_database = db not in (None, ":memory:")
        if max_runs is not None and has_database:
            raise SetupError(
                "max_runs is only for a monitor in memory. To limit what a database keeps, give "
                "an age, such as retention='30d'."
            )
        if max_runs is not None and max_runs < 1:
            raise ValueError(f"max_runs must be 1 or more, not {max_runs!r}")
        age = None if retention is None else retention_age(retention)
        self._store_text = store_text
        self._store: Store = MemoryStore(max_runs or _MAX_RUNS)
        self._sql_store: SqlStore | None = None
        # Two monitors have the same location when they keep their runs in the same place.
        self._location = f"memory:{uuid4()}"
        if has_database:
            from react_agent.monitoring.buffered import BufferedSqlStore

            self._store = self._sql_store = store = BufferedSqlStore(db or "")
            db, self._location = store.database.target, store.database.location
        self._live = self._store.live
        self._retention = age and Retention(self._store, self._location, age)
        options: Any = {"store_text": store_text, "max_runs": max_runs, "retention": age}
        self._options = db, options

    @property
    def durable(self) -> bool:
        """Whether runs go to a database."""
        return self._sql_store is not None

    def add(self, record: RunRecord) -> None:
        """Store a record. This never raises, and waits at most half a second for a database.

        A record that takes longer is written in the background, and this process can read it at
        once. One that is lost is logged.
        """
        try:
            scope = current_cancel_scope.get() or CancelScope()
            self._store.add_run(self._for_storage(record), scope)
        except Exception as error:
            log_not_stored(record.id, describe_error(error))

    def budget(
        self,
        name: str,
        max_cost: float | Decimal,
        per: Literal["hour", "day", "month"] | None = None,
        *,
        alert_at: float | None = None,
        on_alert: Callable[[SharedBudget], object] | None = None,
    ) -> SharedBudget:
        """A cost cap that all processes on this monitor's database share. Give it as `termination`.

        With `per`, it starts again each hour, day or month, in UTC. Runs share it if they give the
        same `name` and `per`. It has `.spent` and `.remaining`, in dollars.

        Once the share `alert_at` (0.8) is spent, one of the processes calls `on_alert(budget)`,
        once in each period. With `alert_at` alone, it logs a warning.
        """
        reopen = partial(self.budget, name, max_cost, per, alert_at=alert_at, on_alert=on_alert)
        ledger = self._store.storage.ledger
        budget = SharedBudget(
            ledger, BudgetId(name, per), max_cost, reopen if self.durable else None
        )
        if alert_at is not None or on_alert is not None:
            add_alert(budget, alert_at, on_alert)
        return budget

    def log_termination(self, reason: str, details: Any = None) -> None:
        """Record a run that was made elsewhere. `details["iterations"]` counts in the summary."""
        if not isinstance(reason, str) or not reason:
            raise ValueError(f"reason must be some text, not {reason!r}")
        details = {} if details is None else details
        iterations = details.get("iterations") if isinstance(details, dict) else None
        counted = iterations if isinstance(iterations, int) and 0 <= iterations < 2**31 else 0
        self.add(RunRecord(reason=reason, details=details, iterations=counted))

    def get(self, run_id: str) -> RunRecord:
        """Return one run, given its id or a prefix that only its id has."""
        found = self._current_store().find(str(run_id))
        if len(found) != 1:
            problem = "More than one run has" if found else "No run has"
            raise SetupError(f"{problem} an id that starts with {run_id!r}.")
        return found[0]

    def mark(self, run_id: str, correct: bool | None = True) -> None:
        """Say whether a run's answer was right. `None` removes the mark."""
        if correct not in (True, False, None):
            raise ValueError(f"correct must be True, False or None, not {correct!r}")
        self._store.mark(self.get(run_id).id, None if correct is None else bool(correct))

    def runs(self, **filters: Unpack[Filters]) -> Iterator[RunRecord]:
        """The records that match the filters, in order of time with the oldest first."""
        return self._current_store().records(Selection.of(filters))

    def running(self, **filters: Unpack[Filters]) -> list[RunRecord]:
        """The records so far of the runs in progress, in any process, with the longest first.

        Their `reason` is `"running"`, and they are at most a second old.
        """
        selection = Selection.of(filters)
        self._live.record_lost()
        found = filter(selection.matches, self._live.records())
        return RunningRecords(sorted(found, key=lambda record: -record.elapsed))

    def cancel(self, run_id: str) -> str:
        """Ask a run in any process to stop with `cancelled`, and return its id without waiting.

        This takes the id or a prefix that only its id has, and raises if it is not in progress.
        """
        if not (prefix := str(run_id).strip()):
            raise SetupError("Give the id of the run to cancel.")
        deadline = time.monotonic() + _SHOWS_WITHIN * self._live.is_shared
        while not (ids := self._live.ids(prefix)) and time.monotonic() < deadline:
            time.sleep(0.1)
        if len(ids := [prefix] if prefix in ids else ids) > 1:
            raise SetupError(
                f"More than one run in progress has an id that starts with {prefix!r}."
            )
        if ids and self._live.cancel(ids[0]):
            return ids[0]
        if len(ended := self._current_store().find(prefix)) == 1:
            run = ended[0]
            raise SetupError(f"The run {run.id!r} has already ended, with {run.reason}.")
        raise SetupError(f"No run in progress has an id that starts with {prefix!r}.")

    def delete(self, **filters: Unpack[Filters]) -> int:
        """Delete the matching runs and those nested in them, and return how many there were.

        Their steps, saved state, waiting approvals and batch answers go too. Budgets keep what
        they spent, and a run that is in progress is still recorded when it ends.
        """
        selection = Selection.of(filters)
        # A value that is missing by mistake must not widen what is deleted.
        if selection.is_everything or any(map(_is_blank, filters.values())):
            raise SetupError(
                "Say which runs to delete, with filters that all have a value, such as "
                "tag='user:17' or until='30d'."
            )
        return self._store.delete(selection)

    @property
    def termination_reasons(self) -> list[dict[str, Any]]:
        """The `reason`, `details` and `timestamp` of each run, oldest first."""
        return [
            {"reason": run.reason, "details": run.details, "timestamp": run.timestamp}
            for run in self.runs()
        ]

    def get_termination_summary(
        self, *, group_by: str | None = None, **filters: Unpack[Filters]
    ) -> dict[str, Any]:
        """Counts, shares, percentiles and spending, in values that JSON can hold.

        `group_by` (name, model, tag, preset, reason, kind, day or week) adds a summary of each
        group, under the key `groups`.
        """
        return self._analysis(filters).summary(group_by)

    def limit_curve(
        self, limit: str = "max_iterations", *, keep: float = KEEP, **filters: Unpack[Filters]
    ) -> LimitCurve:
        """How many runs would still have finished, for each value of a limit.

        `limit` is `max_iterations`, `max_execution_time` or `max_cost`. The recommended value is
        the lowest that keeps the share `keep` of the runs that did finish.
        """
        return self._analysis(filters).curve(limit, keep)

    def replay(self, conditions: Any, **filters: Unpack[Filters]) -> Replay:
        """Which runs these conditions would have stopped, and what that would save and lose."""
        return self._analysis(filters).replay(any_of(as_conditions(conditions)))

    def calibration(self, **filters: Unpack[Filters]) -> list[ConfidenceBand]:
        """Accuracy by stated confidence, over the runs that are marked."""
        return self._analysis(filters).calibration()

    def to_dataframe(
        self, level: Literal["runs", "steps"] = "runs", **filters: Unpack[Filters]
    ) -> Any:
        """A pandas DataFrame, with a row for each run or for each step."""
        pandas = require("pandas", extra="notebook")
        rows = list(exports.rows(self.runs(**filters), level))
        return pandas.DataFrame(rows, columns=exports.COLUMNS[level])

    def export(
        self, path: str | Path, level: Literal["runs", "steps"] = "runs", **filters: Unpack[Filters]
    ) -> None:
        """Write a `.csv` of runs or steps, or a `.jsonl` of whole records."""
        exports.export(self.runs(**filters), Path(path), level)

    def import_jsonl(self, path: str | Path) -> int:
        """Add the runs of a `.jsonl` export and return how many were new. A bad file adds none."""
        pages = exports.read_in_pages(Path(path))
        return sum(self._store.add(map(self._for_storage, page)) for page in pages)

    def plot(self, plot: str = "reasons", /, **filters: Unpack[Filters]) -> Figure:
        """A figure: `reasons`, `timeline`, `iterations`, or a limit's curve by its name."""
        figure: Figure = self._analysis(filters).plot(plot)
        return figure

    def to_html(self, *, group_by: str | None = None, **filters: Unpack[Filters]) -> str:
        """The report: one page that works offline, in which runs can be searched and opened.

        `group_by` takes the same values as in `get_termination_summary`.
        """
        from react_agent.monitoring.report import report_page

        return report_page(self._analysis(filters), group_by)

    def close(self) -> None:
        """Wait a few seconds for any unwritten records, and close the database connections."""
        if self._retention:
            self._retention.close()
        self._store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        """An unpickled monitor opens the same database. One without a database starts empty."""
        db, options = self._options
        return partial(type(self), **options), (db,)

    def __deepcopy__(self, memo: Any) -> Self:
        return self

    def _repr_html_(self) -> str:
        from react_agent.monitoring.report import notebook_view

        return notebook_view(self._analysis({}))

    def _for_storage(self, record: RunRecord) -> RunRecord:
        """Return the record as it may be stored: without its text if `store_text` is off."""
        return record if self._store_text else without_text(record)

    def _current_store(self) -> Store:
        """The store, once it has the runs that were lost, and lacks those that are too old."""
        self._live.record_lost()
        if self._retention:
            self._retention.apply()
        return self._store

    def _analysis(self, filters: Filters) -> RunAnalysis:
        # Imported here to keep it out of the start-up time of programs that only record runs.
        from react_agent.monitoring.run_analysis import RunAnalysis

        return RunAnalysis(self._current_store(), filters)


def _is_blank(value: Any) -> bool:
    return value is None or (isinstance(value, str) and not value.strip())
