"""Chooses the draft that a finished workflow run returns."""

from typing import Any

from react_agent.workflow.definition import Definition
from react_agent.workflow.nodes.control import LoopNode
from react_agent.workflow.rules import APPROVALS
from react_agent.workflow.state import State, decisions_by_text, output_and_score, rounds_of


def final_draft(definition: Definition, state: State, *, reached_end: bool) -> dict[str, Any]:
    """The run's `output` and `score`.

    That is the latest node's output, unless the run stopped inside a loop or a person sent that
    output back. Then it is the latest approved draft, or else the loop's best round.
    """
    latest = output_and_score(state["values"])
    decision = decisions_by_text(state).get(latest["output"])
    in_loop = not reached_end and state["loop"] in state["open_loops"]
    if decision in APPROVALS or not (in_loop or decision == "send_back"):
        return latest
    loop = definition.node(state["loop"])
    if not isinstance(loop, LoopNode):
        return latest
    # Loops can be nested, and an outer one may hold the draft that was approved.
    open_rounds = [one for name in state["open_loops"] for one in rounds_of(state, name)]
    approved = [one for one in open_rounds if one.decision in APPROVALS]
    best = approved[-1] if approved else loop.rules.best(rounds_of(state, loop.id))
    if best is None or (best.decision == "send_back" and latest["output"] and not decision):
        return latest
    return output_and_score(vars(best))
