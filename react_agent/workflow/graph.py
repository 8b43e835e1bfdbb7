"""Compiles a definition to a LangGraph graph, which runs each node and picks the next one."""

from __future__ import annotations

from dataclasses import asdict
from functools import partial
from typing import Any, Protocol

from langgraph.config import get_config
from langgraph.graph import END, START, StateGraph

from react_agent.execution.text import as_text
from react_agent.records import RunRecord, Stop, StopReason
from react_agent.runtime.drivers import result_of
from react_agent.serialising import jsonable
from react_agent.termination.halt import Halt
from react_agent.workflow.agent_journals import AgentJournals
from react_agent.workflow.checkpoints import NodeState
from react_agent.workflow.definition import Definition
from react_agent.workflow.nodes.base import CARRIED_KEYS, Node, NodeContext, NodeResult
from react_agent.workflow.nodes.control import HumanReviewNode, LoopNode
from react_agent.workflow.stage_runner import StageRunner
from react_agent.workflow.stages import Stage
from react_agent.workflow.state import (
    State,
    decisions_by_text,
    full_state,
    review_of,
    rounds_after_edit,
    rounds_of,
)

EXECUTION_KEY = "__react_agent_execution"
"""Where the graph's nodes find their `Execution`, among the config's `configurable` values."""


class Execution(Protocol):
    """What the graph's nodes need from the `WorkflowExecution` that runs them."""

    runner: StageRunner
    journals: AgentJournals
    stages: dict[str, list[Stage]]

    def set_node_state(self, node: str, state: NodeState) -> None: ...

    def check_lease(self) -> None: ...

    def report_step(self, node: str, label: str, text: str) -> None: ...

    def resumable_run(self, run_id: str | None) -> RunRecord | None: ...


def compile_graph(definition: Definition) -> Any:
    """Build the graph. It interrupts before every node, so that a run can be paused there."""
    graph = StateGraph(State)
    for node in definition.nodes:
        targets = [edge.target for edge in definition.edges_from(node.id)]
        graph.add_node(node.id, partial(_run_node, definition, node))
        graph.add_conditional_edges(node.id, lambda state: state["next"], [*targets, END])
        if node.type == "start":
            graph.add_edge(START, node.id)
    return graph.compile(interrupt_before="*", name=definition.name)


def _run_node(definition: Definition, node: Node, saved: State) -> dict[str, Any]:
    execution: Execution = get_config()["configurable"][EXECUTION_KEY]
    state = full_state(saved)
    execution.set_node_state(node.id, "running")
    try:
        work = node.run(_prepare(execution, node, state))
        result = work if isinstance(work, NodeResult) else result_of(work)
    except Halt as halt:
        execution.check_lease()
        execution.journals.end_node(has_failed=True)
        execution.set_node_state(node.id, "failed")
        details = halt.stop.details
        details = {"node": node.id, **details} if isinstance(details, dict) else details
        return _halted(state, Stop(halt.stop.reason, details))
    execution.check_lease()
    execution.journals.end_node(has_failed=False)
    execution.set_node_state(node.id, "completed")
    return _state_update(definition, node, state, result)


def _prepare(execution: Execution, node: Node, state: State) -> NodeContext:
    """Gather what a node needs. Raises `Halt` if a condition says that it must not run."""
    rounds, text = rounds_of(state, state["loop"]), as_text(state["values"].get("output", ""))
    # A node with no stages costs nothing, so it always runs. That lets a loop node keep the
    # round that has just been paid for.
    if stages := execution.stages[node.id]:
        execution.runner.check_conditions(rounds, text)
    if isinstance(node, LoopNode):
        rounds = rounds_of(state, node.id) if node.id in state["open_loops"] else []
    return NodeContext(
        values=state["values"],
        inputs=state["inputs"],
        rounds=rounds,
        decision=decisions_by_text(state).get(text),
        failed_run=execution.resumable_run(state["failed_run"]),
        journals=execution.journals,
        stages=stages,
        runner=execution.runner,
        on_step=partial(execution.report_step, node.id),
    )


def _state_update(
    definition: Definition, node: Node, state: State, result: NodeResult
) -> dict[str, Any]:
    kept = {key: state["values"].get(key) for key in (*CARRIED_KEYS, *node.passthrough)}
    values = {key: value for key, value in (kept | result.values).items() if value is not None}
    inputs = {f"inputs.{key}": value for key, value in state["inputs"].items()}
    next_node = _next_node(definition, node, result.edge, inputs | values)
    update: dict[str, Any] = {"values": values, "next": next_node}
    if state["failed_run"]:
        update["failed_run"] = None
    if result.stop:
        update["stop"] = jsonable(result.stop, str)
    if isinstance(node, HumanReviewNode):
        update["reviews"] = [*state["reviews"], review_of(node.id, values)]
        if values["decision"] == "edit":
            update["rounds"] = rounds_after_edit(state, as_text(values.get("output", "")))
    if result.rounds is not None:
        others = [loop for loop in state["open_loops"] if loop != node.id]
        update["rounds"] = state["rounds"] | {node.id: list(map(asdict, result.rounds))}
        update |= {"loop": node.id, "open_loops": others if result.stop else [*others, node.id]}
    elif result.stop and result.stop.reason == StopReason.HUMAN_STOP:
        # If a loop node is next, it takes its exit edge. Otherwise the workflow ends here.
        is_before_loop = isinstance(definition.node(next_node), LoopNode)
        update |= {} if is_before_loop else _halted(state, result.stop)
    return update


def _next_node(definition: Definition, node: Node, name: str | None, values: dict[str, Any]) -> str:
    edges = definition.edges_from(node.id)
    edges = [edge for edge in edges if edge.name == name] or [e for e in edges if not e.name]
    for edge in sorted(edges, key=lambda edge: edge.when is None):
        if edge.when is None or edge.when.holds(values):
            return edge.target
    return END


def _halted(state: State, stop: Stop) -> dict[str, Any]:
    return {"stop": jsonable(stop, str), "earlier_stop": state["stop"], "halted": True, "next": END}
