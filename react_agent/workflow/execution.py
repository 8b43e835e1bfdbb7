"""Executes a workflow run in this process, until it ends, suspends or is paused."""

import threading
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from react_agent.errors import SetupError
from react_agent.execution.context_binding import checked_binding
from react_agent.execution.scope import open_scope
from react_agent.execution.text import as_text
from react_agent.metering.prices import Price
from react_agent.monitoring.monitor import TerminationMonitor
from react_agent.prompts.wording import wording
from react_agent.records import RunRecord, Stop, StopReason
from react_agent.runtime.cancellation import CancelToken
from react_agent.runtime.drivers import result_of
from react_agent.runtime.loops import blocking
from react_agent.storage.errors import LeaseLostError
from react_agent.termination.conditions import Condition
from react_agent.workflow.checkpoints import NodeState, WorkflowStatus
from react_agent.workflow.definition import Definition
from react_agent.workflow.graph import EXECUTION_KEY
from react_agent.workflow.journal import WorkflowJournal
from react_agent.workflow.nodes.agents import AgentNode
from react_agent.workflow.outcome import final_draft
from react_agent.workflow.results import Listener, WorkflowEvent
from react_agent.workflow.stage_runner import StageRunner, record_fields
from react_agent.workflow.stages import Stage
from react_agent.workflow.state import (
    State,
    decision_notes,
    full_state,
    output_and_score,
    rounds_of,
)


@dataclass(frozen=True)
class CompiledWorkflow:
    """The parts of a `Workflow` that all of its runs share."""

    definition: Definition
    graph: Any
    stages: dict[str, list[Stage]]
    condition: Condition
    monitor: TerminationMonitor
    prices: Mapping[str, Price]


class WorkflowExecution:
    """One call of `Workflow.run` or `Workflow.resume`. A run that is resumed has several."""

    def __init__(
        self,
        workflow: CompiledWorkflow,
        journal: WorkflowJournal,
        status: WorkflowStatus,
        on_event: Listener | None,
        cancel: CancelToken | None,
        context: Any,
    ) -> None:
        self._workflow, self._journal = workflow, journal
        self.status, self._on_event = status, on_event and blocking(on_event)
        self._lock = threading.RLock()
        self.stages, self.journals = workflow.stages, journal.agents
        limits = workflow.definition.limits
        self.runner = StageRunner(
            status.id,
            limits.for_whole_run(),
            workflow.condition,
            workflow.monitor,
            prices=workflow.prices,
            words=wording(workflow.definition.language),
            stage_timeout=limits.stage_timeout,
            parent=open_scope(cancel=cancel),
            cancel=journal.guard,
            tags=(f"workflow:{workflow.definition.name}",),
            context=context,
        )
        self._graph = workflow.graph.copy({"checkpointer": journal.saver})
        self._config = {
            "configurable": {"thread_id": status.id, EXECUTION_KEY: self},
            "callbacks": self.runner.callback.handlers(),
        }
        scope = self.runner.scope
        self._latest_state = full_state({})
        scope.show(lambda: _record_fields(self._latest_state, None))
        work = f"Run {status.id!r}"
        status.context_binding = checked_binding(status.context_binding, scope.context, work)
        scope.resume(status.usage, status.elapsed + journal.claim_time)
        journal.limit_waits(scope.cancellation)
        # Usage is saved before each call, so a call in flight still counts if the process dies.
        scope.budget.on_change = lambda usage: self._save_status(usage=usage)

    def snapshot(self) -> Any:
        """LangGraph's view of the latest checkpoint."""
        return self._graph.get_state(self._config)

    def run(self, given: Any) -> RunRecord | None:
        """Run nodes one by one, and return the record if the run finishes.

        `given` is the initial state, a reviewer's decision, or `None` to continue from the latest
        checkpoint.
        """
        self._show(full_state(given if isinstance(given, dict) else self.snapshot().values))
        try:
            self._save_status(status="running", message=None)
            return self._run_nodes(given)
        except BaseException as error:
            self.status.mark_interrupted()
            self._save_status()
            if isinstance(error, LeaseLostError) and self._journal.guard.cancelled:
                return None
            raise
        finally:
            self.runner.scope.budget.on_change = None
            status = self.status.status
            reason = StopReason.AWAITING_APPROVAL if status == "suspended" else status
            self.runner.scope.leave(None if self._journal.guard.cancelled else reason)

    def retry(self, node: str) -> RunRecord | None:
        """Run a node that failed again, and carry on from there."""
        state = full_state(self.snapshot().values)
        details = state["stop"]["details"] if state["stop"] else {}
        is_agent = isinstance(self._workflow.definition.node(node), AgentNode)
        update = {"halted": False, "stop": state["earlier_stop"], "next": node}
        update["failed_run"] = details.get("run") if is_agent else None
        # The status goes first. If the process dies in between, the next resume retries again.
        self._save_status(status="running", reason=None, was_retried=True)
        # LangGraph schedules a node by following an edge to it, and any such edge will do.
        source = next(e.source for e in self._workflow.definition.edges if e.target == node)
        self._graph.update_state(self._config, update, as_node=source)
        return self.run(None)

    def resumable_run(self, run_id: str | None) -> RunRecord | None:
        """An agent's recorded run, if a model error stopped it and its steps were kept."""
        if run_id is None:
            return None
        try:
            record = self._workflow.monitor.get(run_id)
        except SetupError:  # It was recorded by another monitor, so the agent starts again.
            return None
        return record if record.reason == StopReason.MODEL_ERROR and record.has_text else None

    def check_lease(self) -> None:
        """Discard the current node's result if losing the lease cut its work short."""
        if self._journal.guard.has_stopped_work:
            raise LeaseLostError(f"This process no longer holds workflow run {self.status.id!r}.")

    def _run_nodes(self, given: Any) -> RunRecord | None:
        while True:
            # LangGraph passes the context on to any graph that a node invokes.
            context = self.runner.scope.context
            self._graph.invoke(given, self._config, context=context, durability="sync")
            snapshot, given = self.snapshot(), None
            self._show(full_state(snapshot.values))
            self._save_status(**output_and_score(snapshot.values["values"]))
            if self._journal.guard.cancelled:
                self.check_lease()
            if snapshot.interrupts:
                self.set_node_state(snapshot.next[0], "suspended")
                self._save_status(status="suspended", message=snapshot.interrupts[0].value)
                return None
            if not snapshot.next:
                return self.finish(full_state(snapshot.values))
            if self._journal.pause_requested():
                self._save_status(status="paused")
                return None

    def finish(self, state: State, stop: Stop | None = None) -> RunRecord:
        """Record the run. `stop` is given if the caller ends it between two nodes."""
        reached_end = not (stop or state["halted"])
        final = final_draft(self._workflow.definition, state, reached_end=reached_end)
        stop = stop or Stop(**state["stop"] or {"reason": StopReason.FINAL_ANSWER})
        fields = _record_fields(state, final["output"])
        if self.status.was_retried:  # This record then replaces that of the failure.
            fields["resumed_id"] = self.status.id
        record = result_of(self.runner.scope.close(stop, is_async=False, **fields))
        self._save_status(status="finished", reason=str(record.reason), usage=record.usage, **final)
        return record

    def set_node_state(self, node: str, state: NodeState) -> None:
        self._save_status(nodes=self.status.nodes | {node: state})
        if self._on_event:
            self._on_event(WorkflowEvent(self.status.id, node, state))

    def report_step(self, node: str, label: str, text: str) -> None:
        if self._on_event and self.status.nodes[node] == "running":
            self._on_event(WorkflowEvent(self.status.id, node, "running", label, text))

    def _show(self, state: State) -> None:
        self._latest_state = state
        self.runner.scope.note_change()

    def _save_status(self, **changes: Any) -> None:
        with self._lock:
            vars(self.status).update(changes, elapsed=self.runner.scope.clock.elapsed())
            self._journal.save_status(self.status)
        self._journal.wait_for_writes()


def _record_fields(state: State, output: str | None) -> dict[str, Any]:
    question = as_text(state["inputs"].get("input", state["inputs"]))
    fields = record_fields(rounds_of(state, state["loop"]), output)
    return fields | {"input": question, "kind": "workflow", "decisions": decision_notes(state)}
