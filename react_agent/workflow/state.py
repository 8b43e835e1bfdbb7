"""The state of a workflow run, which is checkpointed between nodes."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict, replace
from itertools import pairwise
from typing import Any, TypedDict, cast, get_args

from react_agent.execution.text import as_text
from react_agent.records import DecisionNote, StopReason
from react_agent.redaction import redact
from react_agent.workflow.rules import Decision, Round

_RETRYABLE = (StopReason.STAGE_ERROR, StopReason.REFUSAL, StopReason.TRUNCATED)
_OUTCOMES = {"approve": "approved", "edit": "edited", "send_back": "sent back", "stop": "stopped"}


class State(TypedDict):
    """It holds only JSON values, and its keys are part of the stored format."""

    inputs: dict[str, Any]
    values: dict[str, Any]
    """The latest node's output."""
    rounds: dict[str, list[dict[str, Any]]]
    """The rounds of each loop node since it was last entered, by node id."""
    loop: str | None
    """The id of the loop node that ran last."""
    open_loops: list[str]
    """The ids of the loop nodes that have been entered and have not exited yet."""
    reviews: list[dict[str, Any]]
    """Each human review so far: its `node`, `decision` and any `by`, and the `output` it left."""
    stop: dict[str, Any] | None
    """Why the run stopped, or until then why the last loop exited."""
    earlier_stop: dict[str, Any] | None
    """What `stop` was before the run halted. A retry restores it."""
    halted: bool
    """Whether the run stopped before it reached an end node."""
    failed_run: str | None
    """While a node is being retried, the id of its agent's run that failed."""
    next: str


def full_state(saved: Mapping[str, Any]) -> State:
    """Add defaults for the keys that a new run, or one from an earlier release, does not have."""
    defaults = State(
        inputs={},
        values={},
        rounds={},
        loop=None,
        open_loops=[],
        reviews=[],
        stop=None,
        earlier_stop=None,
        halted=False,
        failed_run=None,
        next="",
    )
    return cast(State, {**defaults, **saved})


def review_of(node: str, values: Mapping[str, Any]) -> dict[str, Any]:
    """An entry of `reviews`, from the output of a `human_review` node."""
    output = as_text(values.get("output", ""))
    by = {"by": values["decided_by"]} if "decided_by" in values else {}
    return {"node": node, "decision": values["decision"], "output": output, **by}


def reviews_in(history: Iterable[Mapping[str, Any]]) -> list[dict[str, Any]]:
    """Work out `reviews` from all of a run's states, oldest first."""
    return [
        review_of(before["next"], after["values"])
        for before, after in pairwise(map(full_state, history))
        if after["values"].get("decision") in get_args(Decision)
    ]


def decision_notes(state: State) -> tuple[DecisionNote, ...]:
    return tuple(
        DecisionNote(
            _OUTCOMES[one["decision"]],
            redact(one.get("by") or "a reviewer"),
            f"The text at {one['node']!r}",
            redact(one["output"]),
        )
        for one in state["reviews"]
    )


def decisions_by_text(state: State) -> dict[str, Decision]:
    """The latest decision on each text that a person has approved, written or sent back."""
    return {one["output"]: one["decision"] for one in state["reviews"] if one["decision"] != "stop"}


def rounds_of(state: State, loop: str | None) -> list[Round]:
    """A loop's rounds, each with the latest decision on its text."""
    decisions = decisions_by_text(state)
    rounds = (Round(**one) for one in state["rounds"].get(loop or "", ()))
    return [replace(one, decision=decisions.get(one.output, one.decision)) for one in rounds]


def rounds_after_edit(state: State, text: str) -> dict[str, list[dict[str, Any]]]:
    """`rounds`, with a person's edit in the place of a draft that a loop has already counted."""
    rounds, replaced = dict(state["rounds"]), as_text(state["values"].get("output", ""))
    for loop in state["open_loops"]:
        *earlier, last = rounds[loop]
        if last["output"] == replaced != text:
            rounds[loop] = [*earlier, asdict(Round(**last).edited(text))]
    return rounds


def output_and_score(values: Mapping[str, Any]) -> dict[str, Any]:
    output, score = values.get("output"), values.get("score")
    return {
        "output": None if output is None else as_text(output),
        "score": float(score) if isinstance(score, int | float) else None,
    }


def node_to_retry(state: State) -> str | None:
    """The node whose failure ended the run, unless a cap or the run's deadline was the cause."""
    stop = state["stop"]
    if not (state["halted"] and stop and isinstance(details := stop["details"], dict)):
        return None
    stage_timed_out = stop["reason"] == StopReason.TIMEOUT and "stage" in details
    return details.get("node") if stop["reason"] in _RETRYABLE or stage_timed_out else None
