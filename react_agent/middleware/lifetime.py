"""Opens a graph run's scope, carries the run across interrupts, and records it exactly once."""

import threading
from asyncio import CancelledError
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.callbacks import BaseCallbackManager
from langgraph.config import get_config
from langgraph.errors import GraphDrained, GraphInterrupt, GraphRecursionError, ParentCommand

from react_agent.execution.callbacks import RunCallbacks
from react_agent.execution.context_binding import checked_binding
from react_agent.execution.host import Host
from react_agent.execution.recording import add_to_traces
from react_agent.execution.run import Ending, Run
from react_agent.execution.scope import open_scope
from react_agent.execution.settings import RunSettings, is_condition
from react_agent.execution.state import RunState
from react_agent.execution.state_format import from_documents, to_document
from react_agent.middleware.graph_state import SUSPENDED, SavedAnswer, SuspendedRun
from react_agent.middleware.journal import TurnJournal
from react_agent.middleware.tool_calls import ToolCalls
from react_agent.providers.failures import is_interruption
from react_agent.records import AnswerSource, Stop, StopReason, Usage
from react_agent.runtime.cancellation import PassiveToken
from react_agent.runtime.effects import Flow, Perform

if TYPE_CHECKING:
    from react_agent.middleware.private import GraphCall


class RunLifetime:
    """A run begins with a turn's input, and may span several calls of the graph."""

    def __init__(
        self,
        settings: RunSettings,
        graph: "GraphCall",
        context: Any,
        question: str | None,
        earlier: SuspendedRun | None,
        journal: TurnJournal | None,
    ) -> None:
        self.graph, self._was_resumed, self.journal = graph, earlier is not None, journal
        self.question = earlier.question if earlier else question
        self.id, self._resumed_id = str(graph.manager.run_id), earlier.id if earlier else None
        if earlier and not graph.is_replay:  # A replay is a second run, with the same beginning.
            self.id = earlier.id
            self._resumed_id = earlier.id if earlier.has_raised else earlier.resumed_id
        self._binding = None
        if graph.can_be_resumed:
            binding = earlier.context_binding if earlier else None
            self._binding = checked_binding(binding, context, "This thread's unfinished run")
        self._token = PassiveToken()
        self._host = host = Host.of(graph.manager.handlers, graph.manager.run_id)
        conditions = () if host else filter(is_condition, graph.manager.handlers)
        settings = (host.settings if host else settings).joined(conditions)
        settings.name = settings.name or get_config()["metadata"].get("lc_agent_name")
        scope = open_scope(
            settings.limits,
            parent=host.scope if host else None,
            handlers=graph.manager.handlers,
            cancel=self._token,
            prices=settings.prices,
            context=context,
            monitor=settings.monitor,
            run_id=self.id,
            tags=get_config().get("tags") or (),
        )
        assert scope.recorder is not None
        self._recorder, parent = scope.recorder, scope.recorder.parent
        self._parent_id = parent.id if parent else None
        if earlier:
            has_same_parent = parent is not None and parent.id == earlier.parent_id
            scope.resume(
                earlier.usage,
                earlier.elapsed,
                nested=earlier.nested_usage,
                counted_above=has_same_parent and not earlier.has_raised,
            )
        self._saved_entries = list(earlier.entries) if earlier else []
        state = RunState(from_documents(self._saved_entries))
        self.run = Run(settings, scope, state, is_async=graph.is_async, continued=True)
        if host:
            host.run = self.run
        scope.show(self._fields)
        self.tools = ToolCalls(self.run, journal, graph.hooks.values())
        self.callbacks = RunCallbacks(
            graph.manager, scope, {}, is_async=graph.is_async, is_chat=True
        )
        self._meters = self.callbacks.meter.handlers()
        self._is_reviewed = graph.can_be_resumed and (
            graph.has_static_interrupts
            or any(isinstance(one, HumanInTheLoopMiddleware) for one in graph.hooks.values())
        )
        self.ending: Ending | None = None
        """The answer so far. Other middleware may still send the model back to work."""
        self.has_finished = self.is_recorded = False
        if earlier:
            self._restore(earlier)
        self._saving = threading.RLock()
        if journal:
            journal.follow(scope, self._snapshot)

    def meter(self, manager: Any) -> None:
        """Meter the calls of the node that has this callback manager."""
        if isinstance(manager, BaseCallbackManager) and self._meters[-1] not in manager.handlers:
            manager.handlers = [*self._meters, *manager.handlers]
            manager.inheritable_handlers = [*self._meters, *manager.inheritable_handlers]

    def save(self, *, has_raised: bool = False) -> None:
        """Save the run, which is being interrupted or has raised, for the call that resumes it."""
        if self.graph.can_be_resumed:
            run = replace(self._snapshot(), has_raised=has_raised)
            self.graph.write_for_next_call(SUSPENDED, run.to_document())
            if self.journal:
                self.journal.save_run(run)

    def step_update(self) -> dict[str, Any]:
        """Where a person reviews steps, the run is kept in the state, which they may then edit."""
        return {SUSPENDED: self._snapshot().to_document()} if self._is_reviewed else {}

    def record(self) -> Flow[None]:
        """Record the run with its `ending`, which becomes the fallback if it was forced."""
        assert self.ending is not None
        self.is_recorded = True
        self.ending, record = yield from self.run.record(self.ending, **self._fields())
        add_to_traces(self.graph.manager, record)
        if self.journal:
            yield from self.journal.wait_for_record()

    def record_as_abandoned(self) -> Flow[None]:
        """Record an unfinished run that a new turn has replaced."""
        if self.is_recorded:
            self.run.scope.meter.seal()
        else:
            yield from self._record_error(CancelledError("A new turn began before it was resumed."))

    def _snapshot(self, usage: Usage | None = None) -> SuspendedRun:
        scope, ending, answer = self.run.scope, self.ending, None
        if ending:
            answer = SavedAnswer(
                ending.stop, ending.output, ending.source, ending.closing_error, self.is_recorded
            )
        with self._saving:
            new = self.run.state.entries[len(self._saved_entries) :]
            self._saved_entries += map(to_document, new)
        return SuspendedRun(
            id=self.id,
            resumed_id=self._resumed_id,
            parent_id=self._parent_id,
            question=self.question,
            model=scope.meter.model,
            usage=usage or scope.budget.committed(),
            nested_usage=self._recorder.nested_usage,
            elapsed=scope.clock.elapsed(),
            abandoned=scope.abandoned,
            started_calls=list(self.tools.started),
            stop=self.tools.stop,
            answer=answer,
            entries=list(self._saved_entries),
            context_binding=self._binding,
        )

    def _restore(self, earlier: SuspendedRun) -> None:
        scope = self.run.scope
        scope.meter.model, scope.abandoned = earlier.model, earlier.abandoned
        self.tools.started, self.tools.stop = set(earlier.started_calls), earlier.stop
        if answer := earlier.answer:
            reply = self.run.judge.answer(answer.output)
            self.ending = Ending(answer.stop, reply, answer.source, answer.closing_error)
            self.is_recorded = answer.is_recorded and not self.graph.is_replay
            if earlier.stop:
                self.run.begin_closing()

    def on_exit(self, error: BaseException | None) -> Flow[None]:
        self.run.scope.budget.on_change = None
        self.run.scope.meter.seal()  # This frees what it has reserved in budgets above it.
        if isinstance(error, GraphInterrupt | GraphDrained) and self.graph.can_be_resumed:
            self.save()
            self.run.scope.leave(None if self.is_recorded else StopReason.AWAITING_APPROVAL)
            return
        self.run.scope.leave()
        handed_over = isinstance(error, ParentCommand)  # A tool has chosen another agent.
        has_left = self.has_finished and isinstance(error, GeneratorExit)
        if error is not None and not (handed_over or has_left):
            if not self.has_finished:
                self.save(has_raised=True)
            if not self.is_recorded:
                yield from self._record_error(error)
            return
        if (self._was_resumed or self._is_reviewed) and not self.has_finished:
            self.graph.write_for_next_call(SUSPENDED, None)
        if not self.is_recorded:
            yield from self._record_answer(handed_over=handed_over)
        if self.journal:
            if not has_left:  # Until the last checkpoint is stored, a crash needs the journal.
                yield Perform([self.graph.wait_for_checkpoint()])
            self.journal.delete()

    def _record_answer(self, *, handed_over: bool) -> Flow[None]:
        if handed_over or self.ending is None:  # Or another `after_agent` hook skipped ours.
            self.tools.add_steps([])
            answer = self.run.judge.answer("" if handed_over else self.run.state.reply.text)
            source = AnswerSource.TOOL if handed_over else AnswerSource.MODEL
            self.ending = Ending(Stop(StopReason.FINAL_ANSWER), answer, source)
        yield from self.record()

    def _record_error(self, error: BaseException) -> Flow[None]:
        self.is_recorded = True
        if is_interruption(error):
            self._token.cancel()  # Tools that are still running make no further calls.
        if isinstance(error, GraphRecursionError):
            self.run.blame(StopReason.MAX_ITERATIONS)
        self.tools.add_steps([])
        yield from self.run.record_error(error, **self._fields())

    def _fields(self) -> dict[str, Any]:
        fields = {"input": self.question, "resumed_id": self._resumed_id}
        return fields | self._host.fields if self._host and not self._was_resumed else fields
