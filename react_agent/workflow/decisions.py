"""Checks that a person's decision fits the point that a run has reached."""

from typing import Any

from react_agent.errors import SetupError
from react_agent.execution.text import as_text
from react_agent.workflow.definition import Definition
from react_agent.workflow.state import State, node_to_retry


def check_review(
    run_id: str, state: State, waiting_at: str | None, node: str | None, review: int | None
) -> None:
    """Raise if the caller named a `node` or a `review` other than the one that the run waits at."""
    current_node = waiting_at or node_to_retry(state)
    current_review = len(state["reviews"]) + 1 if waiting_at else None
    if node in (None, current_node) and review in (None, current_review):
        return
    meant = [f"review {review!r}"] * (review is not None) + [f"node {node!r}"] * (node is not None)
    now = f"waiting for review {current_review} at node {waiting_at!r}"
    raise SetupError(
        f"This decision is for {' at '.join(meant)}, but run {run_id!r} is "
        f"{now if waiting_at else 'not waiting for a review'}. Nothing was changed."
    )


def check_is_first(run_id: str, state: State, waiting_at: str, node: str | None) -> None:
    """A decision that names no review is for the run's first, or for the first at its `node`."""
    if any(node in (None, earlier["node"]) for earlier in state["reviews"]):
        raise SetupError(
            f"This decision names no review, but run {run_id!r} is waiting for review "
            f"{len(state['reviews']) + 1} at node {waiting_at!r}. Nothing was changed. "
            "Give the review that was read, with review= or --review."
        )


def check_decision(
    definition: Definition, state: State, waiting_at: str | None, decision: Any, text: Any
) -> None:
    if (failed := node_to_retry(state)) and decision is not None:
        raise SetupError(f"Node {failed!r} failed. To retry it, resume the run with no decision.")
    allowed = definition.decisions_at(waiting_at) if waiting_at else (None, "stop")
    if decision not in allowed:
        choices = ", ".join(one or "none" for one in allowed)
        message = f"The decision here must be one of: {choices}."
        if waiting_at and decision == "send_back":
            message += " To send back, the node needs an edge named send_back."
        raise SetupError(message)
    if decision == "edit" and (text is None or not as_text(text).strip()):
        raise SetupError("To edit, give the new text. It cannot be empty.")
