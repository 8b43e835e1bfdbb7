"""A batch's results: its rows in input order, their summary, and a comparison of two batches."""

from __future__ import annotations

from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping
from numbers import Number
from pathlib import Path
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


class BatchResult:
    """Iterate over it to get the rows in input order. An undone row has the reason `not_run`."""

    def __init__(
        self, batch_id: str, table: Table, rows: list[Row], charged: float, stopped: str | None
    ) -> None:
        self.id = batch_id
        """The batch's runs have the tag `batch:<id>`."""
        self.stopped = stopped
        """Why the batch ended early: `budget`, `timeout`, `cancelled` or the provider's error."""
        self._table, self._rows = table, rows
        graded = any(row.expected is not None for row in rows)
        self._result_columns = [name for name in _RESULT_COLUMNS if graded or name != "correct"]
        self._input_columns = {
            name: unique(f"input_{name}", table.columns) if name in _RESULT_COLUMNS else name
            for name in table.columns
        }
        self.summary = {**_summary(self), "charged": charged}
        """`charged` is what counts against the budget, with earlier attempts and lost rows."""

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

        Keys are masked in the file.
        """
        rows = (
            values | {"output": row.answer and row.answer.masked_output}
            for values, row in zip(self, self._rows, strict=True)
        )
        if Path(path).suffix.lower() == ".csv":
            columns = [*self._input_columns.values(), *self._result_columns]
            write_csv(Path(path), columns, map(_masked_cells, rows))
        else:
            write_text(Path(path), (dump(row, redact_result) for row in rows))


def compare_batches(
    first: BatchResult | str | Path, second: BatchResult | str | Path, *, column: str | None = None
) -> dict[str, Any]:
    """Compare two results or output files.

    Returns both `summaries`, and under `changed` the questions whose stop reason or grade differs.
    """
    tables = [
        as_table(
            one, one._input_columns[one._table.question] if isinstance(one, BatchResult) else column
        )
        for one in (first, second)
    ]
    if any("reason" not in table.columns for table in tables):
        raise SetupError("To compare batches, give their output files.")
    (a, b), changed = tables, []
    others: dict[str, deque[dict[str, Any]]] = defaultdict(deque)
    for row in b.rows:
        others[str(row[b.question])].append(row)
    for row in a.rows:
        if same := others[question := str(row[a.question])]:
            pair = [_verdict(row), _verdict(same.popleft())]
            if pair[0] != pair[1]:
                changed.append({"question": question, "first": pair[0], "second": pair[1]})
    return {"summaries": [_summary(table.rows) for table in tables], "changed": changed}


def _masked_cells(row: Mapping[str, Any]) -> dict[str, Any]:
    return {
        name: cell if cell is None or isinstance(cell, Number) else redact_result(str(cell))
        for name, cell in row.items()
    }


def _verdict(row: Mapping[str, Any]) -> str:
    grade = {"true": ", right", "false": ", wrong"}.get(str(row.get("correct")).lower(), "")
    return f"{row['reason']}{grade}"


def _summary(rows: Iterable[Mapping[str, Any]]) -> dict[str, Any]:
    """Summarise rows. Their values may be strings, if they were read back from a CSV file."""
    reasons, grades = Counter[str](), Counter[str]()
    totals = dict.fromkeys(("iterations", "elapsed", "cost"), 0.0)
    for row in rows:
        reasons[row["reason"]] += 1
        grades[str(row.get("correct")).lower()] += 1
        for name in totals:
            totals[name] += float(row.get(name) or 0)
    done, graded = reasons.total() - reasons[NOT_RUN], grades["true"] + grades["false"]
    return {
        "rows": reasons.total(),
        "by_reason": dict(reasons.most_common()),
        "average_iterations": totals["iterations"] / (done or 1),
        "average_elapsed": totals["elapsed"] / (done or 1),
        "total_cost": round(totals["cost"], 9),
        "accuracy": grades["true"] / graded if graded else None,
    }
