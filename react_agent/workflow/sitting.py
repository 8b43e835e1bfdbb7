"""Takes a workflow's run as far as it goes in this process: to its end, a person or a pause."""

from __future__ import annotations

import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from react_agent.analysis import plotting
from react_agent.execution.text import as_text
from react_agent.processes import this_process
from react_agent.prompts.wording import wording
from react_agent.records import NO_USAGE, RunRecord, Stop, StopReason, Usage
from react_agent.runtime.cancellation import CancelToken
from react_agent.runtime.drivers import result_of
from react_agent.termination.limits import Limits
from react_agent.views.html import render
from react_agent.workflow.checkpoints import Logbook, NodeState, Status
from react_agent.workflow.graph import Context, State, rounds_of
from react_agent.workflow.nodes.control import LoopNode
from react_agent.workflow.outer import OuterRun
from react_agent.workflow.rules import Round

if TYPE_CHECKING:
    from react_agent.workflow.workflow import Workflow


@dataclass(frozen=True)
class WorkflowEvent:
    """A node's new `state`; or, with a `label` such as Thought, a step of one of its agents."""

    run_id: str
    node: str
    state: NodeState
    label: str | None = None
    text: str | None = None


@dataclass(frozen=True)
class WorkflowResult:
    """Where a run stands. Once its `status` is `finished`, `reason` says why it ended."""

    id: str
    status: Status
    reason: str | None
    output: str | None
    score: float | None
    nodes: dict[str, NodeState]
    usage: Usage
    elapsed: float
    message: str | None
    """What a suspended run asks of the person."""
    rounds: tuple[Round, ...] = field(repr=False)
    values: dict[str, Any] = field(repr=False)
    """The whole output of the latest node."""
    threshold: float | None = field(repr=False)
    record: RunRecord | None = field(default=None, repr=False)

    def plot(self) -> Any:
        """A matplotlib figure of the scores by round."""
        scores = [one.score for one in self.rounds]
        return plotting().plot_scores(
            scores, [self.threshold] * len(scores) if self.threshold else []
        )

    def _repr_html_(self) -> str:
        return render("workflow.html", result=self)


class Sitting:
    def __init__(
        self,
        workflow: Workflow,
        logbook: Logbook,
        on_event: Callable[[WorkflowEvent], object] | None,
        cancel: CancelToken | None,
    ) -> None:
        self._workflow, self._logbook, self._on_event = workflow, logbook, on_event
        self._lock = threading.RLock()
        self.stages = workflow._stages
        limits = workflow._definition.limits.model_dump()
        stage_timeout = limits.pop("stage_timeout")
        self.outer = OuterRun(
            logbook.id,
            Limits(**limits),
            workflow._condition,
            workflow.monitor,
            prices=workflow._prices,
            words=wording(workflow._definition.language),
            stage_timeout=stage_timeout,
            cancel=cancel,
        )
        scope = self.outer.scope
        scope.clock.advance(logbook.elapsed)
        scope.budget.spent = logbook.usage
        # Written before each call, so that one in flight at a kill still counts.
        scope.budget.on_change = lambda usage: self._log(usage=usage)
        if logbook.usage.model_calls:
            earlier = (child.usage for child in workflow.monitor.runs(parent_id=logbook.id))
            self.outer.recorder.nested[workflow.monitor] = sum(earlier, NO_USAGE)

    def go(self, given: Any) -> RunRecord | None:
        """`given` is the first state, a person's answer, or `None` to go on from the checkpoint."""
        workflow, run_id = self._workflow, self._logbook.id
        config = {"configurable": {"thread_id": run_id}, "callbacks": [self.outer.meter]}
        self._log(status="running", message=None, process=this_process())
        try:
            while True:
                workflow._graph.invoke(given, config, context=Context(self), durability="sync")
                snapshot, given = workflow._graph.get_state(config), None
                self._log(**_showing(snapshot.values["values"]))
                if snapshot.interrupts:
                    self.mark(snapshot.next[0], "suspended")
                    self._log(status="suspended", message=snapshot.interrupts[0].value)
                    return None
                if not snapshot.next:
                    return self.end(snapshot.values)
                if workflow._checkpoints.take_pause(run_id):
                    self._log(status="paused")
                    return None
        except BaseException:
            nodes = {n: "pending" if s == "running" else s for n, s in self._logbook.nodes.items()}
            self._log(status="interrupted", nodes=nodes)
            raise
        finally:
            self.outer.scope.budget.on_change = None

    def end(self, state: State, stop: Stop | None = None) -> RunRecord:
        rounds, shown = rounds_of(state, state["loop"]), _showing(state["values"])
        loop = self._workflow._nodes.get(state["loop"] or "")
        if (
            (stop or state["halted"])
            and isinstance(loop, LoopNode)
            and loop.id in state["open_loops"]
        ):
            best = loop.rules.best(rounds)
            shown = _showing(vars(best)) if best else shown
        stop = stop or Stop(**state["stop"] or {"reason": StopReason.FINAL_ANSWER})
        question = as_text(state["inputs"].get("input", state["inputs"]))
        tags = (f"workflow:{self._workflow._definition.name}",)
        record = self.outer.seal(
            stop, rounds, shown["output"], kind="workflow", input=question, tags=tags
        )
        result_of(self.outer.recorder.file(record, is_async=False))
        self._log(status="finished", reason=record.reason, usage=record.usage, **shown)
        return record

    def mark(self, node: str, state: NodeState) -> None:
        self._log(nodes=self._logbook.nodes | {node: state})
        if self._on_event:
            self._on_event(WorkflowEvent(self._logbook.id, node, state))

    def step(self, node: str, label: str, text: str) -> None:
        if self._on_event and self._logbook.nodes[node] == "running":
            self._on_event(WorkflowEvent(self._logbook.id, node, "running", label, text))

    def _log(self, **changes: Any) -> None:
        with self._lock:
            vars(self._logbook).update(changes, elapsed=self.outer.scope.clock.elapsed())
            self._workflow._checkpoints.write(self._logbook)


def _showing(values: dict[str, Any]) -> dict[str, Any]:
    output, score = values.get("output"), values.get("score")
    return {
        "output": None if output is None else as_text(output),
        "score": score if isinstance(score, int | float) else None,
    }
