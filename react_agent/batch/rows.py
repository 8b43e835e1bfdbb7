"""A batch's rows and answers, and the hashes that identify them when the batch is resumed."""

from __future__ import annotations

import hashlib
import json
import re
from collections import Counter
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

from react_agent.batch.attempts import Used
from react_agent.batch.questions import question_text
from react_agent.batch.tables import Table, find_column
from react_agent.errors import SetupError
from react_agent.execution.executor import ReActExecutor
from react_agent.execution.text import as_text
from react_agent.known_secrets import Secret, find_secrets
from react_agent.records import AnswerSource, RunRecord
from react_agent.serialising import well_formed

_EXPECTED_NAMES = ("expected", "expected_answer", "answer", "答案")
_LIKELY_EXPECTED = re.compile(
    r"answer|expected|solution|truth|答案|^(gold|label|target|reference)s?$", re.IGNORECASE
)


@dataclass(frozen=True, slots=True)
class Outcome:
    """What a worker returns for a row."""

    record: RunRecord
    output: str
    """The real answer, or the error if the run raised."""
    secrets: frozenset[Secret]
    """Those in `output`, which a client could not keep out of its files without knowing them."""
    earlier: Used = field(default_factory=Used)

    @classmethod
    def answered(cls, record: RunRecord, output: str) -> Outcome:
        return cls(record, output, frozenset(secret for _, _, secret in find_secrets(output)))

    @classmethod
    def failed(cls, record: RunRecord) -> Outcome:
        return cls.answered(record, as_text(record.details.get("error", "")))


@dataclass(frozen=True, slots=True)
class Answer:
    """The result of a row's run, as it appears in the batch's output."""

    run_id: str
    output: str
    reason: str
    iterations: int
    elapsed: float
    cost: float | None
    forced: bool
    cost_estimated: bool | None = None
    """True or `None`, so that a batch with no estimate has no such column."""
    correct: bool | None = None
    score: float | None = None
    metrics: dict[str, bool | float] | None = None
    grader_reason: str | None = None
    grader_error: str | None = None
    grader_cost: float | None = 0.0
    """What all of `paid_grades` cost, and any failed attempts. `None` if that is unknown."""
    paid_grades: dict[str, dict[str, Any]] | None = None
    """What a model said of this answer, by a hash of that grader and of what it was shown."""
    setup: dict[str, Any] | None = None
    """The `Setup.stamp` that it was made under."""
    steps: list[dict[str, Any]] | None = None
    """The steps to continue from, if release 0.2 masked text in the record."""
    graded_against: str | None = None
    """If release 0.2 masked the output, a hash of the expected answer that the grade is for."""

    @classmethod
    def of(cls, outcome: Outcome, previous: Answer | None, setup: dict[str, Any]) -> Answer:
        """`previous` is the answer that this run continued from. Its time and cost are added."""
        record = outcome.record
        used = outcome.earlier.plus(record.usage.as_numbers()["cost"], record.elapsed)
        if previous:
            used = used.plus(previous.cost, previous.elapsed)
        return cls(
            run_id=record.id,
            output=outcome.output,
            reason=str(record.reason),
            iterations=record.iterations,
            elapsed=used.elapsed,
            cost=used.cost,
            cost_estimated=record.usage.estimated
            or (previous.cost_estimated if previous else None),
            forced=record.answer_source in (None, AnswerSource.FORCED),
            setup=setup,
        )


@dataclass(slots=True)
class Row:
    key: str
    values: dict[str, Any]
    """All of the row's columns, as they were given."""
    inputs: dict[str, str]
    expected: str | None
    repeat: int
    """Which of the runs of its question this is, from 1."""
    answer: Answer | None = None
    charged: Decimal = Decimal(0)


def expected_column(table: Table, name: str | None) -> str | None:
    """The column of right answers: the one with this name, or else one with a usual name."""
    others = [column for column in table.columns if column != table.question]
    found = find_column(others, [name] if name else _EXPECTED_NAMES)
    if name and found is None:
        raise SetupError(f"No column is named {name!r}; there are: {', '.join(others)}.")
    return found


def likely_expected_columns(table: Table) -> list[str]:
    """The columns whose names suggest that they hold right answers."""
    return [c for c in table.columns if c != table.question and _LIKELY_EXPECTED.search(c)]


def build_rows(
    table: Table, executor: ReActExecutor, expected: str | None, repeats: int
) -> list[Row]:
    """Make the rows. A key is a hash of the inputs, a count of their duplicates, and the repeat."""
    sources = {
        name: find_column(table.columns, [name]) for name in set(executor.input_keys) - {"input"}
    }
    if missing := [name for name, source in sources.items() if source is None]:
        raise SetupError(f"The prompt uses {{{missing[0]}}}, but there is no such column.")
    rows, seen = [], Counter[str]()
    for number, values in enumerate(table.rows, start=1):
        inputs = {name: as_text(values.get(source or "", "")) for name, source in sources.items()}
        inputs["input"] = question_text(values[table.question], number)
        key = digest(inputs, 32)
        seen[key] += 1
        wanted = _expected_text(values.get(expected)) if expected else None
        for repeat in range(1, repeats + 1):
            name = f"{key}-{seen[key]}" + (f"-{repeat}" if repeat > 1 else "")
            rows.append(Row(name, values, well_formed(inputs), wanted, repeat))
    return rows


def _expected_text(value: Any) -> str | None:
    """The cell as text, with a collection of accepted answers as a JSON list."""
    value = _as_lists(value)
    return None if value is None or value == [] else as_text(value).strip() or None


def _as_lists(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _as_lists(item) for key, item in value.items()}
    if isinstance(value, tuple | set | frozenset):
        return list(value)
    return value.tolist() if hasattr(value, "tolist") else value  # Parquet's lists load as arrays.


def digest(value: Any, length: int) -> str:
    text = json.dumps(value, sort_keys=True, default=str)
    return hashlib.sha256(text.encode()).hexdigest()[:length]
