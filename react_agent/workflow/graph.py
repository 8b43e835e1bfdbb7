"""Turns a definition into a LangGraph graph, and says what happens at each of its nodes."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from functools import partial
from typing import Any, Protocol, TypedDict

from langgraph.graph import END, START, StateGraph
from langgraph.runtime import Runtime

from react_agent.execution.text import as_text
from react_agent.records import Stop, StopReason
from react_agent.runtime.drivers import result_of
from react_agent.serialising import jsonable
from react_agent.termination.halt import Halt
from react_agent.workflow.checkpoints import NodeState
from react_agent.workflow.definition import Definition
from react_agent.workflow.nodes.base import CARRIED, Node, Outcome, Visit
from react_agent.workflow.nodes.control import LoopNode
from react_agent.workflow.outer import OuterRun
from react_agent.workflow.rules import Round
from react_agent.workflow.stages import Stage


class State(TypedDict):
    """What is checkpointed: only values that JSON can hold."""

    inputs: dict[str, Any]
    values: dict[str, Any]
    """The latest node's output."""
    rounds: dict[str, list[dict[str, Any]]]
    """For each loop, those of its latest run."""
    loop: str | None
    """The loop that was visited last."""
    open_loops: list[str]
    stop: dict[str, Any] | None
    halted: bool
    """It ended short of an end node."""
    next: str


class Sitting(Protocol):
    """One stretch of a run, in one process."""

    outer: OuterRun
    stages: dict[str, list[Stage]]

    def mark(self, node: str, state: NodeState) -> None: ...

    def step(self, node: str, label: str, text: str) -> None: ...


@dataclass
class Context:
    sitting: Sitting


def initial_state(inputs: dict[str, Any]) -> State:
    return State(
        inputs=inputs,
        values={},
        rounds={},
        loop=None,
        open_loops=[],
        stop=None,
        halted=False,
        next="",
    )


def rounds_of(state: State, loop: str | None) -> list[Round]:
    return [Round(**one) for one in state["rounds"].get(loop or "", ())]


def compile_graph(definition: Definition, saver: Any) -> Any:
    """It stops before each node, which is where a run can be paused."""
    graph = StateGraph(State, context_schema=Context)
    for node in definition.nodes:
        targets = [edge.target for edge in definition.edges_from(node.id)]
        graph.add_node(node.id, partial(_visit, definition, node))
        graph.add_conditional_edges(node.id, lambda state: state["next"], [*targets, END])
        if node.type == "start":
            graph.add_edge(START, node.id)
    return graph.compile(saver, interrupt_before="*", name=definition.name)


def _visit(definition: Definition, node: Node, state: State, runtime: Runtime[Context]) -> Any:
    sitting, values = runtime.context.sitting, state["values"]
    rounds = rounds_of(state, state["loop"])
    sitting.mark(node.id, "running")
    try:
        if sitting.stages[node.id]:  # The other nodes cost nothing, and may yet keep a round.
            sitting.outer.check(rounds, as_text(values.get("output", "")))
        if isinstance(node, LoopNode):
            rounds = rounds_of(state, node.id) if node.id in state["open_loops"] else []
        watcher = partial(sitting.step, node.id)
        visit = Visit(
            values, state["inputs"], rounds, sitting.stages[node.id], sitting.outer, watcher
        )
        work = node.visit(visit)
        outcome = work if isinstance(work, Outcome) else result_of(work)
    except Halt as halt:
        sitting.mark(node.id, "failed")
        details = halt.stop.details
        details = {"node": node.id, **details} if isinstance(details, dict) else details
        return _halted(Stop(halt.stop.reason, details))
    sitting.mark(node.id, "completed")
    return _after(definition, node, state, outcome)


def _after(definition: Definition, node: Node, state: State, outcome: Outcome) -> dict[str, Any]:
    kept = {key: state["values"].get(key) for key in (*CARRIED, *node.passthrough)}
    values = {key: value for key, value in (kept | outcome.values).items() if value is not None}
    following = _following(definition, node, outcome.edge, values)
    update: dict[str, Any] = {"values": values, "next": following}
    if outcome.stop:
        update["stop"] = jsonable(outcome.stop)
    if outcome.rounds is not None:
        others = [loop for loop in state["open_loops"] if loop != node.id]
        update["rounds"] = state["rounds"] | {node.id: list(map(asdict, outcome.rounds))}
        update |= {"loop": node.id, "open_loops": others if outcome.stop else [*others, node.id]}
    elif outcome.stop and outcome.stop.reason == StopReason.HUMAN_STOP:
        # A loop that comes next leaves by its exit edge. Otherwise the workflow ends here.
        loops = [other.id for other in definition.nodes if isinstance(other, LoopNode)]
        update |= {} if following in loops else _halted(outcome.stop)
    return update


def _following(definition: Definition, node: Node, name: str | None, values: dict[str, Any]) -> str:
    edges = definition.edges_from(node.id)
    edges = [edge for edge in edges if edge.name == name] or [e for e in edges if not e.name]
    for edge in sorted(edges, key=lambda edge: edge.when is None):
        if edge.when is None or edge.when.holds(values):
            return edge.target
    return END


def _halted(stop: Stop) -> dict[str, Any]:
    return {"stop": jsonable(stop), "halted": True, "next": END}
