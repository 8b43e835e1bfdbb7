"""Reads a batch's output, fresh or from a file that people have saved again, and sums it up."""

import math
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from react_agent.batch.inference import accuracy_interval
from react_agent.batch.tables import Table, normalise
from react_agent.errors import SetupError

NOT_RUN = "not_run"
METRIC = "metric_"
"""What the name of a metric's column begins with."""

RESULT_COLUMNS = ("output", "reason", "iterations", "elapsed", "cost", "correct", "run_id")
OPTIONAL_COLUMNS = ("cost_estimated", "grader_reason", "grader_error", "grader_cost")
_TRUTHS = dict.fromkeys(("true", "yes", "y"), True) | dict.fromkeys(("false", "no", "n"), False)
_POINT = re.compile(r"\d\.\d")


@dataclass(frozen=True, slots=True)
class Run:
    """One row of a batch's output."""

    question: str
    inputs: dict[str, str]
    """The input's other columns."""
    reason: str
    iterations: float
    elapsed: float
    cost: float | None
    grader_cost: float | None
    correct: bool | None
    score: float | None
    metrics: dict[str, bool | float]
    is_ungraded: bool
    is_estimated: bool = False

    @property
    def point(self) -> float | None:
        """What it counts as: its grade, or else its score. An ungraded row is not a right one."""
        given = self.score if self.correct is None else float(self.correct)
        return 0.0 if self.is_ungraded else given


def read_runs(table: Table) -> list[Run]:
    """Raises `SetupError` if this is not a batch's output, or a cell cannot be read."""
    # An input column may have the name of a result's, if only in another case, and comes before.
    named = {normalise(name): name for name in table.columns}
    known = (*RESULT_COLUMNS, *OPTIONAL_COLUMNS, "score", "repeat")
    columns = {name: named[name] for name in known if name in named}
    if not {"reason", "iterations", "elapsed", "cost"} <= columns.keys():
        raise SetupError("It is not the output of a batch: it lacks a column such as `reason`.")
    later = table.columns[table.columns.index(columns["reason"]) :]
    is_as_written = columns["reason"] == "reason"
    for name, found in list(columns.items()):
        if found not in later and (name == "score" or (is_as_written and found != name)):
            del columns[name]
    metrics = {name[len(METRIC) :]: name for name in later if name.lower().startswith(METRIC)}
    taken = {table.question, *columns.values(), *metrics.values()}
    others = [name for name in table.columns if name not in taken]
    uses_points = any(_POINT.search(str(row.get(columns["elapsed"]))) for row in table.rows)

    def read(number: int, row: Mapping[str, Any]) -> Run:
        def value(column: str | None, *allowed: float) -> Any:
            try:
                return _parse(row.get(column or ""), uses_points, allowed)
            except ValueError:
                cell = row[column or ""]
                raise SetupError(f"Row {number} has {cell!r:.40} under {column!r}.") from None

        correct, reason = value(columns.get("correct"), 0, 1), _text(row.get(columns["reason"]))
        if not reason:
            raise SetupError(f"Row {number} has no reason. Remove it if it is not a run.")
        return Run(
            question=_text(row[table.question]),
            inputs={normalise(name): _text(row.get(name)) for name in others},
            reason=reason,
            iterations=value(columns["iterations"]) or 0,
            elapsed=value(columns["elapsed"]) or 0,
            cost=value(columns["cost"]),
            grader_cost=value(columns["grader_cost"]) if "grader_cost" in columns else 0,
            correct=None if correct is None else bool(correct),
            score=value(columns.get("score")),
            metrics={k: one for k, name in metrics.items() if (one := value(name)) is not None},
            is_ungraded=bool(_text(row.get(columns.get("grader_error", "")))),
            is_estimated=bool(value(columns.get("cost_estimated"))),
        )

    return [read(number, row) for number, row in enumerate(table.rows, start=1)]


def summarise(runs: Sequence[Run]) -> dict[str, Any]:
    done = [run for run in runs if run.reason != NOT_RUN]
    points = [run.point for run in done if run.point is not None]
    questions: dict[Any, list[float]] = defaultdict(list)
    for run in done if has_grades(done) and set(points) <= {0, 1} else ():
        if run.point is not None:
            questions[run.question, *run.inputs.values()].append(run.point)
    grades = list(questions.values())
    summary = {
        "rows": len(runs),
        "by_reason": dict(Counter(run.reason for run in runs).most_common()),
        "average_iterations": mean(run.iterations for run in done) or 0.0,
        "average_elapsed": mean(run.elapsed for run in done) or 0.0,
        "total_cost": _total([cost for run in done for cost in (run.cost, run.grader_cost)]),
        "accuracy": fmean(points) if grades else None,
        "accuracy_interval": accuracy_interval(grades) if grades else None,
        "pass_all": mean(map(all, grades)),
        "ungraded": sum(run.is_ungraded for run in done),
    }
    if estimated := sum(run.is_estimated for run in done):
        summary["estimated_rows"] = estimated
    if any(run.score is not None for run in done):
        summary["average_score"] = mean(run.score or 0 for run in done if run.point is not None)
    if any(run.grader_cost != 0 for run in done):
        summary["grader_cost"] = _total([run.grader_cost for run in done])
    return summary | ({"metrics": metrics} if (metrics := average_metrics(done)) else {})


def has_grades(runs: Sequence[Run]) -> bool:
    """Whether a grader said right or wrong. A row with no answer is wrong under any grader."""
    measured = [run for run in runs if run.metrics] or runs
    return any(run.correct is not None or run.score is not None for run in measured)


def average_metrics(runs: Sequence[Run]) -> dict[str, float]:
    """A check that is true or false counts as false for a row with no answer or no grade."""
    values: dict[str, list[bool | float]] = defaultdict(list)
    for run in runs:
        for name, value in run.metrics.items():
            values[name].append(value)
    unmeasured = sum(run.point == 0 and not run.metrics for run in runs)
    return {
        name: math.fsum(given) / (len(given) + (unmeasured if isinstance(given[0], bool) else 0))
        for name, given in values.items()
    }


def mean(values: Iterable[float | None]) -> float | None:
    """`None` if there are no values, or one is unknown."""
    listed: Any = list(values)
    return fmean(listed) if listed and None not in listed else None


def _total(costs: Any) -> float | None:
    return None if None in costs else round(math.fsum(costs), 9)


def _text(cell: Any) -> str:
    """A cell, the same from any file. In CSV, an apostrophe guards what looks like a formula."""
    text = "" if cell is None else unicodedata.normalize("NFC", str(cell))
    return " ".join(text.split()).removeprefix("'")


def _parse(cell: Any, uses_points: bool, allowed: Sequence[float]) -> bool | float | None:
    if not (text := _text(cell).lower()):
        return None
    if text in _TRUTHS:
        return _TRUTHS[text]
    number = float(text.removeprefix("$").replace(",", "" if uses_points else "."))
    if not math.isfinite(number) or (allowed and number not in allowed):
        raise ValueError(text)
    return number
