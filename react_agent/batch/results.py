"""A batch's results: its rows in input order, and their summary."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from numbers import Number
from pathlib import Path
from typing import Any

from react_agent.batch.rows import Row
from react_agent.batch.summary import (
    METRIC,
    NOT_RUN,
    OPTIONAL_COLUMNS,
    RESULT_COLUMNS,
    read_runs,
    summarise,
)
from react_agent.batch.tables import Table, unique
from react_agent.errors import require
from react_agent.files import write_csv, write_text
from react_agent.redaction import redact_result
from react_agent.serialising import dump

OUTPUT_SUFFIXES = (".jsonl", ".ndjson", ".csv")


class BatchResult:
    """What `run_batch` returns. Iterate over it to get each row as a dict, in input order.

    A row that was not run has the reason `not_run`.
    """

    def __init__(
        self,
        batch_id: str,
        table: Table,
        rows: list[Row],
        charged: float,
        stopped: str | None,
        reused: int,
    ) -> None:
        self.id = batch_id
        """The batch's runs have the tag `batch:<id>`."""
        self.stopped = stopped
        """Why the batch ended early: `budget`, `timeout`, `cancelled` or the provider's error."""
        self._table, self._rows = table, rows
        answers = [row.answer for row in rows if row.answer]
        used = [
            name
            for name in ("score", *OPTIONAL_COLUMNS)
            if any(getattr(one, name) != (0 if name == "grader_cost" else None) for one in answers)
        ]
        graded = any(row.expected is not None for row in rows) or any(
            answer.correct is not None for answer in answers
        )
        used += dict.fromkeys(METRIC + name for one in answers for name in one.metrics or ())
        used += ["repeat"] if rows[-1].repeat > 1 else []
        self._result_columns = [n for n in (*RESULT_COLUMNS, *used) if graded or n != "correct"]
        reserved = {*RESULT_COLUMNS, *OPTIONAL_COLUMNS, *used}
        self._input_columns = {
            name: unique(f"input_{name}", table.columns) if name in reserved else name
            for name in table.columns
        }
        self.summary: dict[str, Any] = summarise(read_runs(self._as_table())) | {
            "charged": charged,
            "reused": reused,
        }
        """Totals and averages, such as `by_reason`, `accuracy` and `total_cost`.

        `charged` is what counts against the budget, including earlier attempts and lost rows.
        `reused` counts the rows whose answers were stored already.
        """

    def __iter__(self) -> Iterator[dict[str, Any]]:
        for row in self._rows:
            inputs = {self._input_columns[name]: value for name, value in row.values.items()}
            results = {name: _result(row, name) for name in self._result_columns}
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
            write_csv(Path(path), self._columns, map(_masked_cells, self))
        else:
            write_text(Path(path), (dump(row, _naming_secrets) for row in self))

    @property
    def _columns(self) -> list[str]:
        return [*self._input_columns.values(), *self._result_columns]

    def _as_table(self) -> Table:
        return Table(self._columns, list(self), self._input_columns[self._table.question])


def _result(row: Row, column: str) -> Any:
    if column.startswith(METRIC):
        return ((row.answer and row.answer.metrics) or {}).get(column.removeprefix(METRIC))
    return row.repeat if column == "repeat" else getattr(row.answer, column, None)


def _naming_secrets(text: str) -> str:
    return redact_result(text, "[secret:{name}]")


def _masked_cells(row: Mapping[str, Any]) -> dict[str, Any]:
    return {
        name: cell if cell is None or isinstance(cell, Number) else _naming_secrets(str(cell))
        for name, cell in row.items()
    }
