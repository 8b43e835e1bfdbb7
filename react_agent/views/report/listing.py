"""Converts runs to the JSON that the report's script reads, within limits of size."""

import json
import math
from collections.abc import Iterable
from datetime import datetime, timedelta
from decimal import Decimal
from itertools import islice
from typing import Any

from react_agent.artifacts import Picture, Table
from react_agent.records import RunRecord, Step, StepStatus
from react_agent.serialising import jsonable
from react_agent.views.stops import explain_stop
from react_agent.views.text import call_text, decision_text, plain

MAX_RUNS = 20_000
MAX_CHARACTERS = 50_000_000
"""Once the page holds this much, further runs have no steps, and only the start of their text."""
PREVIEW_LENGTH = 200


class RunListing:
    """The runs on a page. Give it the newest first, because it leaves out what comes last."""

    def __init__(self, records: Iterable[RunRecord]) -> None:
        self.ids: set[str] = set()
        self.shortened = 0
        """How many of the listed runs have no steps on the page."""
        self.until: datetime | None = None
        """The `until` filter that selects the older runs, with any as old as the last one here."""
        self._lines: list[str] = []
        self._characters = 0
        for record in islice(records, MAX_RUNS):
            self.shortened += not self._add(record, is_listed=True)
            self.until = record.timestamp + timedelta(microseconds=1)
        self.listed = len(self._lines)

    def add_children(self, records: Iterable[RunRecord]) -> set[str]:
        """Add runs that appear only in their parents' trees. Returns the ids that were new."""
        new = (record for record in records if record.id not in self.ids)
        added = set()
        for record in islice(new, self.listed + MAX_RUNS - len(self._lines)):
            self._add(record, is_listed=False)
            added.add(record.id)
        return added

    def as_json(self) -> str:
        """A JSON array that is safe inside a `<script>` element, since it holds no `<`."""
        return "[" + ",\n".join(self._lines).replace("<", "\\u003c") + "]"

    def _add(self, record: RunRecord, *, is_listed: bool) -> bool:
        """Returns whether there was room for the whole run."""
        is_whole = self._characters < MAX_CHARACTERS
        fields = _run_fields(record, is_whole=is_whole) | {"listed": is_listed}
        line = json.dumps(fields, ensure_ascii=False, separators=(",", ":"))
        self._lines.append(line)
        self._characters += len(line)
        self.ids.add(record.id)
        return is_whole


def _run_fields(record: RunRecord, *, is_whole: bool) -> dict[str, Any]:
    usage, calls = record.usage, [step for step in record.steps if step.action]
    texts = {
        "input": record.input,
        "output": record.output,
        "explanation": explain_stop(record),
        "details": record.details or None,
        "pending": "\n".join(call_text(c.tool, jsonable(c.tool_input)) for c in record.pending)
        or None,
        "closingError": record.closing_error,
    }
    notes = [*(step.decision for step in record.steps if step.decision), *record.decisions]
    texts["decisions"] = "\n".join(map(decision_text, notes)) or None
    length = None if is_whole else PREVIEW_LENGTH
    fields = {
        "id": _text(record.id),
        "parentId": _text(record.parent_id),
        "resumedId": _text(record.resumed_id),
        "time": record.timestamp.timestamp(),
        "reason": _text(record.reason),
        "finished": record.finished,
        "answered": record.answered,
        "answerSource": record.answer_source,
        "correct": record.correct,
        "kind": _text(record.kind),
        "name": _text(record.name),
        "model": _text(record.model),
        "preset": _text(record.preset),
        "tags": [_text(tag) for tag in record.tags],
        "iterations": record.iterations,
        "elapsed": _number(record.elapsed),
        "stoppedAt": _number(record.stopped_at),
        "limits": {_text(name): _number(limit) for name, limit in record.limits.items()},
        "cost": _number(usage.cost),
        "tokens": usage.total_tokens,
        "estimated": usage.estimated or None,
        "modelCalls": usage.model_calls,
        "toolCalls": usage.tool_calls,
        "abandoned": _text(", ".join(record.abandoned) or None),
        "tools": list({_tool(step): None for step in calls}),
        "failures": [_tool(step) for step in calls if step.status is StepStatus.FAILED],
        "hasText": record.has_text,
        **{name: _text(value, length) for name, value in texts.items()},
        "previews": [*map(_preview_fields, record.previews)] or None if is_whole else None,
        "steps": [_step_fields(step) for step in record.steps] if is_whole else None,
    }
    return _without_none(fields)


def _step_fields(step: Step) -> dict[str, Any]:
    fields = {
        "iteration": step.iteration,
        "status": step.status,
        "reply": _text(step.reply),
        "tool": _tool(step),
        "input": step.action and _text(step.action.tool_input),
        "observation": _text(step.observation),
        "error": None if step.error == step.observation else _text(step.error),
        "traceback": _text(step.traceback),
        "note": _text(step.note),
        "decision": step.decision and _text(f"{step.decision.outcome} by {step.decision.by}"),
        "confidence": _number(step.confidence),
        "tokens": step.usage.total_tokens,
        "cost": _number(step.usage.cost),
        "estimated": step.usage.estimated or None,
        "repliedAt": _number(step.replied_at),
        "returnedAt": _number(step.returned_at),
        "elapsed": _number(step.elapsed),
    }
    return _without_none(fields)


def _preview_fields(preview: Table | Picture) -> dict[str, Any]:
    if isinstance(preview, Picture):
        return {"image": preview.base64 and f"data:{preview.mime_type};base64,{preview.base64}"}
    rows = [[*map(plain, row)] for row in (preview.columns, *preview.rows)]
    return {"rows": rows, "omitted": preview.omitted}


def _tool(step: Step) -> str | None:
    return _text(step.action.tool) if step.action else None


def _text(value: Any, length: int | None = None) -> str | None:
    return None if value is None else plain(jsonable(value))[:length]


def _number(value: float | Decimal | None) -> float | None:
    """Six significant digits are enough to show, and JSON has no infinity or NaN."""
    return float(f"{value:.6g}") if value is not None and math.isfinite(value) else None


def _without_none(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}
