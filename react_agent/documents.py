"""Converts run records to and from the JSON documents that are stored and exported."""

import math
from dataclasses import asdict, fields, replace
from datetime import UTC
from functools import cache
from typing import Any

from pydantic import TypeAdapter, ValidationError

from react_agent.artifacts import Picture, Table
from react_agent.errors import SetupError, explain_invalid
from react_agent.records import DecisionNote, RunRecord, Step, details_of
from react_agent.redaction import with_real_pending

FORMAT = 1
_ARTIFACT = "react_agent_artifact"


def to_document(record: RunRecord) -> dict[str, Any]:
    return {"format": FORMAT, **{f.name: getattr(record, f.name) for f in fields(record)}}


def from_document(document: Any) -> RunRecord:
    if not isinstance(document, dict):
        raise SetupError("a run must be a JSON object.")
    check_format(document.get("format", FORMAT), FORMAT)
    try:
        record = _adapter().validate_python(document)
    except ValidationError as error:
        raise SetupError(f"{explain_invalid(error)}.") from None
    if record.iterations < 0 or not 0 <= record.elapsed < math.inf:
        raise SetupError("iterations and elapsed must be numbers of zero or more.")
    record, when = with_real_pending(record), record.timestamp
    return replace(record, timestamp=when.replace(tzinfo=when.tzinfo or UTC).astimezone(UTC))


def to_artifact_document(artifact: Table | Picture) -> dict[str, Any]:
    return {_ARTIFACT: asdict(artifact)}


def from_artifact_document(value: Any) -> Any:
    """The inverse of `to_artifact_document`. Any other value is returned as it is."""
    is_ours = isinstance(value, dict) and _ARTIFACT in value
    return _artifact_adapter().validate_python(value[_ARTIFACT]) if is_ours else value


def check_format(found: Any, known: int) -> None:
    """Raise unless `found` is a format version from 1 to `known`."""
    if not isinstance(found, int) or found < 1:
        raise SetupError(f"its format must be a whole number from 1, not {found!r}.")
    if found > known:
        raise SetupError(f"its format, {found!r}, is from a newer release. Upgrade react-agent.")


def without_text(record: RunRecord) -> RunRecord:
    """Return a copy of the record without any text that a user, a model or a tool wrote."""

    def strip_note(note: DecisionNote) -> DecisionNote:
        return DecisionNote(note.outcome, note.by)

    def strip_step(step: Step) -> Step:
        return replace(
            step,
            reply="",
            action=step.action and replace(step.action, tool_input=None),
            observation=None if step.observation is None else "",
            error=None,
            note=None,
            traceback=None,
            decision=step.decision and strip_note(step.decision),
            previews=(),
        )

    details = details_of(record)
    return replace(
        record,
        input=None,
        output=None,
        closing_error=None,
        details={key: value for key, value in details.items() if isinstance(value, int | float)},
        steps=tuple(map(strip_step, record.steps)),
        pending=(),
        decisions=tuple(map(strip_note, record.decisions)),
        references={},
        has_text=False,
    )


@cache
def _artifact_adapter() -> TypeAdapter[Table | Picture]:
    return TypeAdapter(Table | Picture)


@cache
def _adapter() -> TypeAdapter[RunRecord]:
    return TypeAdapter(RunRecord)
