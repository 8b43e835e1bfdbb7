"""`Workflow`: a graph of agents, votes, checks and people, which can pause and resume."""

from __future__ import annotations

import asyncio
import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache, cached_property, partial
from pathlib import Path
from queue import SimpleQueue
from typing import Any, Self
from uuid import uuid4

from langgraph.types import Command

from react_agent.errors import SetupError
from react_agent.execution.scope import open_scope
from react_agent.metering.prices import Price
from react_agent.models import load_model
from react_agent.monitoring.monitor import TerminationMonitor
from react_agent.prompts.wording import wording
from react_agent.records import RunRecord, Stop, StopReason
from react_agent.runtime.cancellation import CancelToken
from react_agent.runtime.loops import blocking
from react_agent.runtime.threads import in_thread
from react_agent.serialising import jsonable
from react_agent.termination.conditions import any_of, as_conditions
from react_agent.tools.adapt import as_tools, by_name
from react_agent.tools.calculator import calculator
from react_agent.tools.clock import current_time
from react_agent.tools.search import web_search
from react_agent.workflow.checkpoints import Checkpoints, WorkflowStatus
from react_agent.workflow.decisions import check_decision, check_is_first, check_review
from react_agent.workflow.definition import Definition, read_definition
from react_agent.workflow.drawing import mermaid
from react_agent.workflow.execution import CompiledWorkflow, WorkflowExecution
from react_agent.workflow.graph import compile_graph
from react_agent.workflow.journal import WorkflowJournal
from react_agent.workflow.nodes.base import CARRIED_KEYS, NodeResources
from react_agent.workflow.results import Listener, WorkflowEvent, WorkflowResult, workflow_result
from react_agent.workflow.rules import Decision
from react_agent.workflow.state import State, full_state, node_to_retry
from react_agent.workflow.validation import validate


class Workflow:
    """Built from a dict, or from the path of a YAML or JSON file, and validated at once.

    `model` is for the nodes that name none, and `tools` are those that nodes may name beside the
    built-in ones. `checkpoints` is a SQLite file or a PostgreSQL URL; without it a run can be
    resumed only by this object.
    """

    def __init__(
        self,
        definition: Mapping[str, Any] | str | Path,
        *,
        model: Any = None,
        tools: Iterable[Any] = (),
        checkpoints: str | Path | None = None,
        monitor: TerminationMonitor | None = None,
        termination: Any = None,
        prices: Mapping[str, Price] | None = None,
    ) -> None:
        path = Path(definition) if isinstance(definition, str | Path) else None
        self._source = str(path.resolve()) if path else None
        self._definition = Definition.parse(read_definition(path) if path else definition)
        validate(self._definition)
        wording(self._definition.language)  # This raises if the language is unknown.
        self._nodes = {node.id: node for node in self._definition.nodes}
        self._tools = by_name(as_tools([calculator, current_time, web_search, tools]))
        for node in self._nodes.values():
            if unknown := set(node.tool_names()) - self._tools.keys():
                raise SetupError(
                    f"Node {node.id!r} names the unknown tool {min(unknown)!r}. Choose from "
                    f"{', '.join(self._tools)}, or supply it with tools= or --tools."
                )
        self.monitor = monitor or TerminationMonitor(max_runs=100)
        self._model = self._definition.model if model is None else model
        self._prices = {**self._definition.prices, **(prices or {})}
        self._condition = any_of(as_conditions(termination))
        self._checkpoints = Checkpoints(checkpoints)
        self.monitor._store.link(self._checkpoints.database)
        self._graph = compile_graph(self._definition)

    def run(
        self,
        inputs: str | Mapping[str, Any],
        *,
        run_id: str | None = None,
        on_event: Listener | None = None,
        cancel: CancelToken | None = None,
        context: Any = None,
    ) -> WorkflowResult:
        """Start a run, and return when it ends, reaches a `human_review` node or is paused.

        `context` is your own data for the agents' tools and for conditions. It is never stored,
        and `resume` needs the same one again.
        """
        given = jsonable({"input": inputs} if isinstance(inputs, str) else inputs, str)
        self._check_variables(given)
        nodes: Any = dict.fromkeys(self._nodes, "pending")
        fingerprint, compiled = self._definition.fingerprint(), self._compiled
        status = WorkflowStatus(run_id or uuid4().hex[:12], fingerprint, nodes, self._source)
        with self._journal_of(status.id, cancel) as journal:
            if run_id:
                journal.claim_new()
            else:
                journal.claim_unique_id()
            execution = WorkflowExecution(compiled, journal, status, on_event, cancel, context)
            record = execution.run(full_state({"inputs": given}))
            return self._live_result(execution, journal, record)

    def resume(
        self,
        run_id: str,
        decision: Decision | None = None,
        text: str | None = None,
        *,
        node: str | None = None,
        review: int | None = None,
        by: str = "",
        on_event: Listener | None = None,
        cancel: CancelToken | None = None,
        context: Any = None,
    ) -> WorkflowResult:
        """Continue a run that is suspended, paused or interrupted, or retry a node that failed.

        A suspended one needs a `decision`: `approve`, `edit` (with the new `text`), `send_back`
        (with feedback as `text`) or `stop`. A paused or interrupted run also accepts `stop`.

        `node` and `review` say which review the decision is for, as in a result's `waiting_at`
        and `review`. If the run has moved on since, this raises `SetupError` and changes nothing.
        Without `review`, a decision is for the run's first review, or for the first at `node`.
        `by` says who decided, for the record.
        """
        compiled = self._compiled  # This comes first, since the checkpoint may need a model's key.
        with self._journal_of(run_id, cancel) as journal:
            status = journal.claim_existing()
            if status.fingerprint != self._definition.fingerprint():
                raise SetupError(f"Run {run_id!r} cannot be resumed: the definition has changed.")
            if journal.saver.latest is None:
                raise SetupError(f"Run {run_id!r} was stopped before it began. Start a new one.")
            execution = WorkflowExecution(compiled, journal, status, on_event, cancel, context)
            snapshot = execution.snapshot()
            state = full_state(snapshot.values)
            waiting_at = snapshot.next[0] if snapshot.interrupts else None
            check_review(run_id, state, waiting_at, node, review)
            check_decision(self._definition, state, waiting_at, decision, text)
            if waiting_at:
                if review is None:
                    check_is_first(run_id, state, waiting_at, node)
                record = execution.run(
                    Command(resume={"decision": decision, "text": text, "by": by})
                )
            elif failed := node_to_retry(state):
                record = execution.retry(failed)
            elif decision == "stop":
                record = execution.finish(state, Stop(StopReason.HUMAN_STOP))
            else:
                record = execution.run(None)
            return self._live_result(execution, journal, record)

    def stream(
        self, inputs: str | Mapping[str, Any], *, run_id: str | None = None, context: Any = None
    ) -> Iterator[WorkflowEvent | WorkflowResult]:
        """Like `run`, but yields each event and then the result. Leaving early cancels the run."""
        events: SimpleQueue[WorkflowEvent | None] = SimpleQueue()
        cancel = CancelToken()
        running = in_thread(
            partial(
                self.run, inputs, run_id=run_id, on_event=events.put, cancel=cancel, context=context
            )
        )
        running.add_done_callback(lambda _: events.put(None))
        try:
            yield from iter(events.get, None)
            yield running.result()
        finally:
            cancel.cancel()

    async def arun(self, inputs: str | Mapping[str, Any], **options: Any) -> WorkflowResult:
        """`run`, for async code. The nodes run on a thread."""
        return await _run_in_thread(partial(self.run, inputs), options)

    async def aresume(
        self, run_id: str, decision: Decision | None = None, text: str | None = None, **options: Any
    ) -> WorkflowResult:
        """`resume`, for async code."""
        return await _run_in_thread(partial(self.resume, run_id, decision, text), options)

    def pause(self, run_id: str) -> None:
        """Ask a run, in this process or another, to pause before its next node."""
        self._checkpoints.request_pause(run_id)

    def status(self, run_id: str) -> WorkflowResult:
        """A run's stored progress, with the state of each node."""
        return self._result(*self._checkpoints.read(run_id), None, None)

    def draw(self) -> str:
        """The graph as a Mermaid flowchart, which is also how JupyterLab displays a workflow."""
        return mermaid(self._definition)

    def close(self) -> None:
        """Close the connections to the checkpoint database."""
        self._checkpoints.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _repr_markdown_(self) -> str:
        return f"```mermaid\n{self.draw()}\n```"

    @cached_property
    def _compiled(self) -> CompiledWorkflow:
        """Built on the first run, so that validating and drawing do not load any model."""
        by_name = cache(load_model)

        def model(given: Any) -> Any:
            chosen = self._model if given is None else given
            return by_name(chosen) if chosen is None or isinstance(chosen, str) else chosen

        resources = NodeResources(model, self._tools, self._prices, self._definition.language)
        return CompiledWorkflow(
            definition=self._definition,
            graph=self._graph,
            stages={name: node.build_stages(resources) for name, node in self._nodes.items()},
            condition=self._condition,
            monitor=self.monitor,
            prices=self._prices,
        )

    def _check_variables(self, inputs: dict[str, Any]) -> None:
        outputs = [node.output_keys for node in self._nodes.values()]
        if None in outputs:  # A custom node can give any key.
            return
        known = {*CARRIED_KEYS, *(key for keys in outputs for key in keys or ())} - {"input"}
        for node in self._nodes.values():
            if missing := node.variables() - known - inputs.keys():
                raise SetupError(
                    f"The prompt of node {node.id!r} uses {{{min(missing)}}}, "
                    "which is not among the inputs, and which no node gives."
                )

    def _journal_of(self, run_id: str, cancel: CancelToken | None) -> WorkflowJournal:
        limits = self._definition.limits.for_whole_run() & self._condition.limits
        return WorkflowJournal(
            self._checkpoints, run_id, open_scope(limits, cancel=cancel).cancellation
        )

    def _live_result(
        self, execution: WorkflowExecution, journal: WorkflowJournal, record: RunRecord | None
    ) -> WorkflowResult:
        """The result for the caller of `run` or `resume`."""
        status, state = execution.status, full_state(execution.snapshot().values)
        return self._result(status, state, record, execution.runner.scope.context)

    def _result(
        self, status: WorkflowStatus, state: State, record: RunRecord | None, context: Any
    ) -> WorkflowResult:
        target = getattr(self._nodes.get(state["loop"] or ""), "exit_on_score", math.inf)
        result = workflow_result(status, state, None if target == math.inf else target, record)
        # This is not a field, so that it is never compared, shown or converted with the result.
        object.__setattr__(result, "_show_widget", partial(self._show_widget, context))
        return result

    def _show_widget(self, context: Any, result: WorkflowResult) -> None:
        from react_agent.workflow.card_widget import WorkflowCard

        resume = partial(self.resume, context=context)
        WorkflowCard(result, resume, self.status, self._definition.decisions_at).show()


async def _run_in_thread(work: Callable[..., WorkflowResult], options: Any) -> WorkflowResult:
    cancel = options.pop("cancel", None) or CancelToken()
    if on_event := options.get("on_event"):
        options["on_event"] = blocking(on_event, asyncio.get_running_loop())
    try:
        return await asyncio.wrap_future(in_thread(partial(work, cancel=cancel, **options)))
    except asyncio.CancelledError:
        cancel.cancel()
        raise
