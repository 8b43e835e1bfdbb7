"""Compiles a definition to a LangGraph graph, which runs each node and picks the next one."""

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
from react_agent.workflow.nodes.base import CARRIED_KEYS, Node, NodeContext, NodeResult
from react_agent.workflow.nodes.control import LoopNode
from react_agent.workflow.rules import Round
from react_agent.workflow.stage_runner import StageRunner
from react_agent.workflow.stages import Stage


class State(TypedDict):
    """The state that is checkpointed. It holds only JSON values, and its keys are stored format."""

    inputs: dict[str, Any]
    values: dict[str, Any]
    """The latest node's output."""
    rounds: dict[str, list[dict[str, Any]]]
    """The rounds of each loop node since it was last entered, by node id."""
    loop: str | None
    """The id of the loop node that ran last."""
    open_loops: list[str]
    """The ids of the loop nodes that have been entered and have not exited yet."""
    stop: dict[str, Any] | None
    halted: bool
    """Whether the run stopped before it reached an end node."""
    next: str


class Execution(Protocol):
    """What the graph's nodes need from the `WorkflowExecution` that runs them."""

    runner: StageRunner
    stages: dict[str, list[Stage]]

    def set_node_state(self, node: str, state: NodeState) -> None: ...

    def check_lease(self) -> None: ...

    def report_step(self, node: str, label: str, text: str) -> None: ...


@dataclass
class GraphContext:
    execution: Execution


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


def compile_graph(definition: Definition) -> Any:
    """Build the graph. It interrupts before every node, so that a run can be paused there."""
    graph = StateGraph(State, context_schema=GraphContext)
    for node in definition.nodes:
        targets = [edge.target for edge in definition.edges_from(node.id)]
        graph.add_node(node.id, partial(_run_node, definition, node))
        graph.add_conditional_edges(node.id, lambda state: state["next"], [*targets, END])
        if node.type == "start":
            graph.add_edge(START, node.id)
    return graph.compile(interrupt_before="*", name=definition.name)


def _run_node(
    definition: Definition, node: Node, state: State, runtime: Runtime[GraphContext]
) -> Any:
    execution, values = runtime.context.execution, state["values"]
    rounds = rounds_of(state, state["loop"])
    execution.set_node_state(node.id, "running")
    try:
        # A node with no stages costs nothing, so it always runs. That lets a loop node keep the
        # round that has just been paid for.
        if execution.stages[node.id]:
            execution.runner.check_conditions(rounds, as_text(values.get("output", "")))
        if isinstance(node, LoopNode):
            rounds = rounds_of(state, node.id) if node.id in state["open_loops"] else []
        on_step = partial(execution.report_step, node.id)
        context = NodeContext(
            values, state["inputs"], rounds, execution.stages[node.id], execution.runner, on_step
        )
        work = node.run(context)
        result = work if isinstance(work, NodeResult) else result_of(work)
    except Halt as halt:
        execution.check_lease()
        execution.set_node_state(node.id, "failed")
        details = halt.stop.details
        details = {"node": node.id, **details} if isinstance(details, dict) else details
        return _halted(Stop(halt.stop.reason, details))
    execution.check_lease()
    execution.set_node_state(node.id, "completed")
    return _state_update(definition, node, state, result)


def _state_update(
    definition: Definition, node: Node, state: State, result: NodeResult
) -> dict[str, Any]:
    kept = {key: state["values"].get(key) for key in (*CARRIED_KEYS, *node.passthrough)}
    values = {key: value for key, value in (kept | result.values).items() if value is not None}
    next_node = _next_node(definition, node, result.edge, values)
    update: dict[str, Any] = {"values": values, "next": next_node}
    if result.stop:
        update["stop"] = jsonable(result.stop, str)
    if result.rounds is not None:
        others = [loop for loop in state["open_loops"] if loop != node.id]
        update["rounds"] = state["rounds"] | {node.id: list(map(asdict, result.rounds))}
        update |= {"loop": node.id, "open_loops": others if result.stop else [*others, node.id]}
    elif result.stop and result.stop.reason == StopReason.HUMAN_STOP:
        # If a loop node is next, it takes its exit edge. Otherwise the workflow ends here.
        loops = [other.id for other in definition.nodes if isinstance(other, LoopNode)]
        update |= {} if next_node in loops else _halted(result.stop)
    return update


def _next_node(definition: Definition, node: Node, name: str | None, values: dict[str, Any]) -> str:
    edges = definition.edges_from(node.id)
    edges = [edge for edge in edges if edge.name == name] or [e for e in edges if not e.name]
    for edge in sorted(edges, key=lambda edge: edge.when is None):
        if edge.when is None or edge.when.holds(values):
            return edge.target
    return END


def _halted(stop: Stop) -> dict[str, Any]:
    return {"stop": jsonable(stop, str), "halted": True, "next": END}
