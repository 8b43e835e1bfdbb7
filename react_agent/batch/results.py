"""A batch's results: its rows in input order, their summary, and a comparison of two batches."""

from __future__ import annotations

from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping
from numbers import Number
from pathlib import Path
from statistics import fmean
from typing import Any

from react_agent.batch.rows import Row
from react_agent.batch.tables import Table, as_table, unique
from react_agent.errors import SetupError, require
from react_agent.files import write_csv, write_text
from react_agent.redaction import redact_result
from react_agent.serialising import dump

NOT_RUN = "not_run"
OUTPUT_SUFFIXES = (".jsonl", ".ndjson", ".csv")
_RESULT_COLUMNS = ("output", "reason", "iterations", "elapsed", "cost", "correct", "run_id")
_OPTIONAL_COLUMNS = ("cost_estimated", "score", "grader_error")
"""Each is there only if some row has a value for it."""


class BatchResult:
    """What `run_batch` returns. Iterate over it to get each row as a dict, in input order.

    A row that was not run has the reason `not_run`.
    """

    def __init__(
        self, batch_id: str, table: Table, rows: list[Row], charged: float, stopped: str | None
    ) -> None:
        self.id = batch_id
        """The batch's runs have the tag `batch:<id>`."""
        self.stopped = stopped
        """Why the batch ended early: `budget`, `timeout`, `cancelled` or the provider's error."""
        self._table, self._rows = table, rows
        answers = [row.answer for row in rows if row.answer]
        used = [n for n in _OPTIONAL_COLUMNS if any(getattr(a, n) is not None for a in answers)]
        graded = any(row.expected is not None for row in rows) or any(
            answer.correct is not None for answer in answers
        )
        reserved = [*_RESULT_COLUMNS, *used]
        self._result_columns = [name for name in reserved if graded or name != "correct"]
        self._input_columns = {
            name: unique(f"input_{name}", table.columns) if name in reserved else name
            for name in table.columns
        }
        self.summary = {**_summary(self), "charged": charged}
        """Totals and averages, such as `by_reason`, `accuracy` and `total_cost`.

        `charged` is what counts against the budget, including earlier attempts and lost rows.
        """

    def __iter__(self) -> Iterator[dict[str, Any]]:
        for values, row in zip(self._table.rows, self._rows, strict=True):
            inputs = {self._input_columns[name]: value for name, value in values.items()}
            results = {name: getattr(row.answer, name, None) for name in self._result_columns}
            yield inputs | results | {"reason": results["reason"] or NOT_RUN}

    def __len__(self) -> int:
        return len(self._rows)

    def __repr__(self) -> str:
        return f"BatchResult(id={self.id!r}, stopped={self.stopped!r}, summary={self.summary})"

    def to_dataframe(self) -> Any:
        """The rows as a pandas DataFrame."""
        return require("pandas", extra="notebook").DataFrame(list(self))

    def write(self, path: str | Path) -> None:
        """Write the rows atomically, as CSV if the name ends in `.csv` and else as JSON Lines.

        A secret is written as its name, such as `[secret:DB_PASSWORD]`.
        """
        if Path(path).suffix.lower() == ".csv":
            columns = [*self._input_columns.values(), *self._result_columns]
            write_csv(Path(path), columns, map(_masked_cells, self))
        else:
            write_text(Path(path), (dump(row, _naming_secrets) for row in self))


def compare_batches(
    first: BatchResult | str | Path, second: BatchResult | str | Path, *, column: str | None = None
) -> dict[str, Any]:
    """Compare two results or output files.

    Returns both `summaries`, and under `changed` the questions whose reason or grade differs.
    """
    tables = [
        as_table(
            one, one._input_columns[one._table.question] if isinstance(one, BatchResult) else column
        )
        for one in (first, second)
    ]
    if any("reason" not in table.columns for table in tables):
        raise SetupError("To compare batches, give their output files.")
    a, b = tables
    changed = []
    others: dict[str, deque[dict[str, Any]]] = defaultdict(deque)
    for row in b.rows:
        others[str(row[b.question])].append(row)
    for row in a.rows:
        if same := others[question := str(row[a.question])]:
            pair = [_verdict(row), _verdict(same.popleft())]
            if pair[0] != pair[1]:
                changed.append({"question": question, "first": pair[0], "second": pair[1]})
    return {"summaries": [_summary(table.rows) for table in tables], "changed": changed}


def _naming_secrets(text: str) -> str:
    return redact_result(text, "[secret:{name}]")


def _masked_cells(row: Mapping[str, Any]) -> dict[str, Any]:
    return {
        name: cell if cell is None or isinstance(cell, Number) else _naming_secrets(str(cell))
        for name, cell in row.items()
    }


def _verdict(row: Mapping[str, Any]) -> str:
    if (score := _score(row)) is not None:
        return f"{row['reason']}, score {score:g}"
    grade = {True: ", right", False: ", wrong", None: ""}[_grade(row)]
    return f"{row['reason']}{grade}"


def _summary(rows: Iterable[Mapping[str, Any]]) -> dict[str, Any]:
    """Summarise rows. Their values may be strings, if they were read back from a CSV file."""
    reasons, points = Counter[str](), []
    totals = dict.fromkeys(("iterations", "elapsed", "cost"), 0.0)
    has_scores = cost_is_unknown = False
    estimated = 0
    for row in rows:
        reasons[row["reason"]] += 1
        score, grade = _score(row), _grade(row)
        has_scores |= score is not None
        if (point := grade if score is None else score) is not None:
            points.append(float(point))
        cost_is_unknown |= row["reason"] != NOT_RUN and row.get("cost") in (None, "")
        estimated += str(row.get("cost_estimated")).lower() == "true"
        for name in totals:
            totals[name] += float(row.get(name) or 0)
    done = reasons.total() - reasons[NOT_RUN]
    mean = fmean(points) if points else None
    return {
        "rows": reasons.total(),
        "by_reason": dict(reasons.most_common()),
        "average_iterations": totals["iterations"] / (done or 1),
        "average_elapsed": totals["elapsed"] / (done or 1),
        "total_cost": None if cost_is_unknown else round(totals["cost"], 9),
        **({"estimated_rows": estimated} if estimated else {}),
        "accuracy": mean if set(points) <= {0, 1} else None,
        **({"average_score": mean} if has_scores else {}),
    }


def _grade(row: Mapping[str, Any]) -> bool | None:
    return {"true": True, "false": False}.get(str(row.get("correct")).lower())


def _score(row: Mapping[str, Any]) -> float | None:
    """The grader's score. A `score` column that comes before `reason` is one of the inputs."""
    names = list(row)
    if "score" not in names[names.index("reason") :] or row["score"] in (None, ""):
        return None
    return float(row["score"])
