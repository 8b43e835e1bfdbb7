"""Converts runs to table rows, exports them as CSV or JSON Lines, and reads JSON Lines back."""

from collections import deque
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from react_agent.analysis.summary import own_cost
from react_agent.documents import from_document, to_document
from react_agent.errors import SetupError
from react_agent.files import is_streamed, stream_json_lines, write_csv, write_text
from react_agent.records import RunRecord, Step
from react_agent.redaction import redact
from react_agent.serialising import dump, well_formed

_PAGE_SIZE = 200
_USAGE = ("input_tokens", "output_tokens", "cost", "estimated", "model_calls", "tool_calls")
_RUN = (
    "id",
    "timestamp",
    "reason",
    "answer_source",
    "input",
    "output",
    "correct",
    "iterations",
    "elapsed",
    "confidence",
    "kind",
    "model",
    "preset",
    "parent_id",
)
_STEP = ("iteration", "status", "reply", "observation", "error", "elapsed", "confidence")
COLUMNS = {
    "runs": (*_RUN, *_USAGE, "own_cost", "tags", "details", "name"),
    "steps": ("run_id", *_STEP, "tool", "tool_input", *_USAGE),
}


def rows(records: Iterable[RunRecord], level: str) -> Iterator[dict[str, Any]]:
    if level not in COLUMNS:
        raise SetupError(f"level must be 'runs' or 'steps', not {level!r}.")
    if level == "runs":
        return map(_run_row, records)
    return (_step_row(record, step) for record in records for step in record.steps)


def export(records: Iterable[RunRecord], path: Path, level: str) -> None:
    if path.suffix.lower() == ".csv":
        table = rows(records, level)
        write_csv(path, COLUMNS[level], table)
    elif path.suffix.lower() in (".jsonl", ".ndjson"):
        write_text(path, (dump(to_document(record)) for record in records))
    else:
        raise SetupError(f"Cannot export to {path.name}: name it .csv or .jsonl.")


def read_jsonl(path: Path) -> Iterator[RunRecord]:
    for number, document in stream_json_lines(path):
        try:
            yield from_document(document)
        except SetupError as error:
            raise SetupError(f"{path}, line {number}: {error}") from None


def read_in_pages(path: Path) -> Iterator[list[RunRecord]]:
    """A file's records, a few at a time. None is given out until all have proved readable."""
    if not is_streamed(path):
        yield list(read_jsonl(path))
        return
    deque(read_jsonl(path), maxlen=0)
    records = read_jsonl(path)
    while page := list(islice(records, _PAGE_SIZE)):
        yield page


def _run_row(record: RunRecord) -> dict[str, Any]:
    spent = own_cost(record)
    return {
        **{name: _cell(getattr(record, name)) for name in _RUN},
        **record.usage.as_numbers(),
        "own_cost": None if record.usage.cost is None and not spent else spent,
        "tags": _cell(", ".join(record.tags)),
        "details": dump(record.details),
        "name": _cell(record.name),
    }


def _step_row(record: RunRecord, step: Step) -> dict[str, Any]:
    given = step.action.tool_input if step.action else None
    return {
        "run_id": record.id,
        **{name: _cell(getattr(step, name)) for name in _STEP},
        "tool": step.action and _cell(step.action.tool),
        "tool_input": _cell(given) if given is None or isinstance(given, str) else dump(given),
        **step.usage.as_numbers(),
    }


def _cell(value: Any) -> Any:
    return well_formed(redact(str(value))) if isinstance(value, str) else value
