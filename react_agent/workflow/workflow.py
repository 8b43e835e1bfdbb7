"""`Workflow`: a graph of agents, votes, checks and people, which can pause and resume."""

from __future__ import annotations

import asyncio
import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache, cached_property, partial
from pathlib import Path
from queue import SimpleQueue
from typing import Any, Self, get_args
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
from react_agent.runtime.threads import in_thread
from react_agent.serialising import jsonable
from react_agent.termination.conditions import any_of, as_conditions
from react_agent.tools.adapt import as_tools, by_name
from react_agent.tools.calculator import calculator
from react_agent.tools.clock import current_time
from react_agent.tools.search import web_search
from react_agent.workflow.checkpoints import Checkpoints, WorkflowStatus
from react_agent.workflow.definition import Definition, read_definition
from react_agent.workflow.drawing import mermaid
from react_agent.workflow.execution import CompiledWorkflow, WorkflowExecution
from react_agent.workflow.graph import State, compile_graph, initial_state, rounds_of
from react_agent.workflow.nodes.base import CARRIED_KEYS, NodeResources
from react_agent.workflow.nodes.control import Decision, LoopNode
from react_agent.workflow.results import Listener, WorkflowEvent, WorkflowResult
from react_agent.workflow.stored_run import StoredRun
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
        wording(self._definition.language)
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
        self._graph = compile_graph(self._definition)

    def run(
        self,
        inputs: str | Mapping[str, Any],
        *,
        run_id: str | None = None,
        on_event: Listener | None = None,
        cancel: CancelToken | None = None,
    ) -> WorkflowResult:
        """Start a run, and return when it ends, reaches a `human_review` node or is paused."""
        given = jsonable({"input": inputs} if isinstance(inputs, str) else inputs, str)
        self._check_variables(given)
        nodes: Any = dict.fromkeys(self._nodes, "pending")
        fingerprint, compiled = self._definition.fingerprint(), self._compiled
        status = WorkflowStatus(run_id or uuid4().hex[:12], fingerprint, nodes, self._source)
        with self._stored_run(status.id, cancel) as stored:
            if run_id:
                stored.claim_new()
            else:
                stored.claim_unique_id()
            execution = WorkflowExecution(compiled, stored, status, on_event, cancel)
            return self._live_result(execution, stored, execution.run(initial_state(given)))

    def resume(
        self,
        run_id: str,
        decision: Decision | None = None,
        text: str | None = None,
        *,
        on_event: Listener | None = None,
        cancel: CancelToken | None = None,
    ) -> WorkflowResult:
        """Continue a run that is suspended, paused or interrupted.

        A suspended one needs a `decision`: `approve`, `edit` (with the new `text`), `send_back`
        (with feedback as `text`) or `stop`. A paused or interrupted run also accepts `stop`.
        """
        with self._stored_run(run_id, cancel) as stored:
            status = stored.claim_existing()
            if status.fingerprint != self._definition.fingerprint():
                raise SetupError(f"Run {run_id!r} cannot be resumed: the definition has changed.")
            if stored.saver.latest is None:
                raise SetupError(f"Run {run_id!r} was stopped before it began. Start a new one.")
            execution = WorkflowExecution(self._compiled, stored, status, on_event, cancel)
            snapshot = execution.snapshot()
            self._check_decision(snapshot.next[0] if snapshot.interrupts else None, decision, text)
            if snapshot.interrupts:
                record = execution.run(Command(resume={"decision": decision, "text": text}))
            elif decision == "stop":
                state = initial_state({}) | snapshot.values
                record = execution.finish(state, Stop(StopReason.HUMAN_STOP))
            else:
                record = execution.run(None)
            return self._live_result(execution, stored, record)

    def stream(
        self, inputs: str | Mapping[str, Any], *, run_id: str | None = None
    ) -> Iterator[WorkflowEvent | WorkflowResult]:
        """Like `run`, but yields each event and then the result. Leaving early cancels the run."""
        events: SimpleQueue[WorkflowEvent | None] = SimpleQueue()
        cancel = CancelToken()
        running = in_thread(
            partial(self.run, inputs, run_id=run_id, on_event=events.put, cancel=cancel)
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
        """A run's stored progress, with the state of each node. Keys in its text are masked."""
        return self._result(*self._checkpoints.read(run_id), None)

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
        if None in outputs:
            return
        known = {*inputs, *CARRIED_KEYS, *(key for keys in outputs for key in keys or ())}
        for node in self._nodes.values():
            if missing := node.variables() - known:
                raise SetupError(
                    f"The prompt of node {node.id!r} uses {{{min(missing)}}}, "
                    "which is not among the inputs, and which no node gives."
                )

    def _check_decision(self, review_node: str | None, decision: Any, text: str | None) -> None:
        allowed: list[Any] = [None, "stop"]
        if review_node:
            edges = self._definition.edges_from(review_node)
            goes_back = any(e.name or isinstance(self._nodes[e.target], LoopNode) for e in edges)
            allowed = [one for one in get_args(Decision) if goes_back or one != "send_back"]
        if decision not in allowed:
            choices = ", ".join(one or "none" for one in allowed)
            raise SetupError(f"The decision here must be one of: {choices}.")
        if decision == "edit" and text is None:
            raise SetupError("To edit, give the new text.")

    def _stored_run(self, run_id: str, cancel: CancelToken | None) -> StoredRun:
        limits = self._definition.limits.for_whole_run() & self._condition.limits
        return StoredRun(self._checkpoints, run_id, open_scope(limits, cancel=cancel).cancellation)

    def _live_result(
        self, execution: WorkflowExecution, stored: StoredRun, record: RunRecord | None
    ) -> WorkflowResult:
        """The result for the caller of `run` or `resume`, which is never masked."""
        status = execution.status
        self._checkpoints.remember_unmasked(status.id, None if record else stored.saver.latest)
        return self._result(status, execution.snapshot().values, record)

    def _result(
        self, status: WorkflowStatus, saved: Any, record: RunRecord | None
    ) -> WorkflowResult:
        state: State = initial_state({}) | saved
        target = getattr(self._nodes.get(state["loop"] or ""), "exit_on_score", math.inf)
        shared = (
            "id",
            "status",
            "reason",
            "output",
            "score",
            "nodes",
            "usage",
            "elapsed",
            "message",
        )
        return WorkflowResult(
            **{name: getattr(status, name) for name in shared},
            rounds=tuple(rounds_of(state, state["loop"])),
            values=state["values"],
            threshold=None if target == math.inf else target,
            record=record,
        )


async def _run_in_thread(work: Callable[..., WorkflowResult], options: Any) -> WorkflowResult:
    cancel = options.pop("cancel", None) or CancelToken()
    try:
        return await asyncio.wrap_future(in_thread(partial(work, cancel=cancel, **options)))
    except asyncio.CancelledError:
        cancel.cancel()
        raise
