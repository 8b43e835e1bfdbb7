"""Renders a workflow run's card as HTML."""

from collections.abc import Sequence
from typing import Any

from react_agent.records import FINISHED, RunRecord, StopReason
from react_agent.redaction import redact_result
from react_agent.serialising import jsonable
from react_agent.views.html import render
from react_agent.views.stops import explain_stop

_LOOP_EXITS = {
    StopReason.MAX_ROUNDS: "No draft passed before the loop ran out of rounds.",
    StopReason.REGRESSION: "The loop ended because the scores kept falling.",
    StopReason.HUMAN_STOP: "A person stopped it.",
}


def card_html(
    result: Any, decisions: Sequence[str] = (), problem: str = "", *, live: bool = False
) -> str:
    """The card of a `WorkflowResult`. A `live` one has buttons, for the `decisions` allowed."""
    texts = {
        "inputs": result.inputs,
        "output": result.output,
        "message": result.message,
        "feedback": result.values.get("feedback"),
        "rounds": result.rounds,
        "explanation": _explanation(result),
        "problem": problem,
    }
    # A person approves or edits the real draft. A notebook saves only the copy that is not live.
    shown = jsonable(texts, str if live and result.waiting_at else redact_result)
    return render("workflow/card.html", result=result, decisions=decisions, live=live, **shown)


def _explanation(result: Any) -> str | None:
    if result.reason is None or result.reason in FINISHED:
        return None
    if result.reason in _LOOP_EXITS:
        return _LOOP_EXITS[result.reason]
    reason, details = result.reason, jsonable(result.details)
    if isinstance(details, dict) and "run" in details:  # It holds the stop of a node's own agent.
        reason = next((name for name in details if name not in ("node", "stage", "run")), reason)
        details = details.get(reason)
    why = explain_stop(RunRecord(reason=reason, details=details)) or ""
    return f"The node {result.failed_at} failed. {why}" if result.failed_at else why
