"""Converts a record to the rows that store it."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from typing import Any

import sqlalchemy as sa

from react_agent.analysis.summary import binned, own_cost
from react_agent.documents import to_document
from react_agent.errors import SetupError
from react_agent.records import RunRecord
from react_agent.redaction import redact
from react_agent.serialising import dump
from react_agent.storage.database import Database
from react_agent.storage.schema import documents, steps, tags
from react_agent.views.text import plain

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MAX_NAME_LENGTH = 500


def run_row(record: RunRecord) -> dict[str, Any]:
    own, cost = record.usage - record.nested_usage, record.usage.cost
    names = ("id", "parent_id", "kind", "reason", "name", "model", "preset")
    return {
        **{name: indexable(getattr(record, name)) for name in names},
        "microseconds": microseconds(record.timestamp),
        "iterations": record.iterations,
        "elapsed": binned(record.elapsed),
        "cost": None if cost is None else binned(cost),
        "needed_time": record.needs and binned(record.needs.time),
        "needed_cost": None if cost is None else record.needs and binned(record.needs.cost),
        "estimated": flag(record.usage.estimated),
        "own_cost": own_cost(record),
        "own_input_tokens": own.input_tokens,
        "own_output_tokens": own.output_tokens,
        "unanswered": flag(not record.answered),
        "confidence": record.confidence,
        "correct": flag(record.correct),
    }


def detail_rows(record: RunRecord) -> Iterator[tuple[sa.Table, dict[str, Any]]]:
    yield documents, {"document": dump(to_document(record) | {"steps": ()})}
    for position, step in enumerate(record.steps):
        row = {"status": str(step.status), "tool": step.action and indexable(step.action.tool)}
        yield steps, {"position": position, "document": dump(step), **row}
    for tag in set(map(indexable, record.tags)):
        yield tags, {"tag": tag}


def microseconds(at: datetime) -> int:
    return (at - EPOCH) // timedelta(microseconds=1)


def moment(microseconds: int) -> datetime:
    return EPOCH + timedelta(microseconds=microseconds)


def indexable(text: str | None) -> str | None:
    """Escape and shorten text for an indexed column. The JSON document keeps the original."""
    return None if text is None else plain(redact(str(text)))[:_MAX_NAME_LENGTH]


def flag(value: bool | None) -> int | None:
    return None if value is None else int(value)


@contextmanager
def explaining_damage(database: Database, run_id: str) -> Iterator[None]:
    """Turn a failure to parse a run's documents into a `SetupError` that names the run."""
    try:
        yield
    except (ValueError, TypeError) as error:
        problem = error if isinstance(error, SetupError) else "its record is damaged."
        message = f"Cannot read run {run_id} in {database.name}: {problem}"
        raise SetupError(message) from None
