"""One call of an executor from start to end: its scope, its loop and its record."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Protocol

from langchain_core.tools import BaseTool

from react_agent.errors import SetupError
from react_agent.execution.acting.actor import Actor
from react_agent.execution.acting.approval import Decider
from react_agent.execution.acting.tool_calls import Toolbox, ToolCaller
from react_agent.execution.answer_format import AnswerFormat
from react_agent.execution.answer_stream import AnswerStream
from react_agent.execution.callbacks import RunCallbacks
from react_agent.execution.compat.chain import ChainCall
from react_agent.execution.durable import DurableRun, StoredResult
from react_agent.execution.durable_start import Start, budgets_in
from react_agent.execution.events import AnswerDeltaEvent, EndEvent
from react_agent.execution.journal import RunJournal
from react_agent.execution.loop import react
from react_agent.execution.planning.agent import ReActAgent
from react_agent.execution.planning.folding import History
from react_agent.execution.planning.own_planner import OwnPlanner
from react_agent.execution.planning.planner import Planner, Trim
from react_agent.execution.recording import add_to_traces
from react_agent.execution.result import RunResult
from react_agent.execution.resuming import state_to_resume
from react_agent.execution.run import Ending, Run
from react_agent.execution.scope import Scope, open_scope
from react_agent.execution.settings import RunSettings
from react_agent.execution.state import RunState
from react_agent.execution.text import answer_text, question_text
from react_agent.metering.sizing import InputBounds
from react_agent.providers.model import Model
from react_agent.records import AnswerSource, RunRecord
from react_agent.redaction import unmasked
from react_agent.runtime.cancellation import CancelToken
from react_agent.runtime.effects import Flow
from react_agent.termination.caps import limits_of_call
from react_agent.termination.conditions import any_of, as_conditions


class Agent(Protocol):
    """The parts that one run is made of."""

    actor_class: type[Actor]
    toolbox: Toolbox
    model: Model | None
    """`None` if the agent hides it."""
    answer_format: AnswerFormat | None

    def planner(
        self,
        run: Run,
        callbacks: RunCallbacks,
        inputs: dict[str, Any],
        history: History | None,
        stream: AnswerStream | None,
    ) -> Planner: ...


class OwnAgent(Agent):
    """Those of an agent from `from_llm`."""

    actor_class = Actor

    def __init__(
        self, agent: ReActAgent, tools: Sequence[BaseTool], longest_result: int, trim: Trim | None
    ) -> None:
        self.model, self.answer_format = agent.model, agent.answer_format
        self.toolbox = Toolbox(map(ToolCaller, tools))
        self._agent, self._longest_result, self._trim = agent, longest_result, trim

    def planner(
        self,
        run: Run,
        callbacks: RunCallbacks,
        inputs: dict[str, Any],
        history: History | None,
        stream: AnswerStream | None,
    ) -> Planner:
        agent = self._agent
        run.brief_judge(
            parser=agent.parser,
            native=agent.prompt.native,
            answer_format=agent.answer_format,
            observation_limit=min(self._longest_result, agent.window // 2),
        )
        return OwnPlanner(run, callbacks, agent, inputs, self._trim, history, stream)


@dataclass
class Invocation:
    """Each public method is a flow that gives out the run's events, and last an `EndEvent`.

    The keyword fields are the arguments of the call. `ReActExecutor` documents the public ones.
    """

    settings: RunSettings
    agent: Agent
    chain: ChainCall
    _: KW_ONLY
    context: Any = None
    max_iterations: int | None = None
    max_execution_time: float | None = None
    termination: Any = None
    cancel: CancelToken | None = None
    resume: RunRecord | None = None
    run_id: Any = None

    scope: Scope | None = None
    """The scope of the chat, batch or workflow that makes this call."""
    journal: RunJournal | None = None
    """Where a workflow or a batch saves this run's steps, with those of earlier attempts."""
    history: History | None = None
    """A chat's earlier turns, ready for our own planner, which may fold and summarize them."""
    bounds: InputBounds | None = None
    """What a chat's earlier turns have learned of the size of its prompts."""
    on_end: Callable[[RunRecord, str | BaseException], object] | None = None
    """Gets the record with the unmasked answer or the exception, even if a stream is closed."""
    caller_data: Any = None
    """JSON that a durable run keeps for its caller, such as the flags of a command."""
    has_consumer: bool = False
    """Whether the caller reads the run's events as they happen."""
    answer_deltas: bool = False
    """Whether to give out the answer as it is written, which makes the model stream."""

    def __post_init__(self) -> None:
        limits = limits_of_call(self.max_iterations, self.max_execution_time)
        self._own_conditions = [*limits, *as_conditions(self.termination), *self.chain.conditions]
        self.settings = self.settings.joined(self._own_conditions)

    def start(self, given: Any) -> Flow[None]:
        """Run on this input or, with the `run_id` of a stored run, go on with that run."""
        if self.run_id is None:
            yield from self._run(given, None)
            return
        if self.resume is not None:
            raise SetupError("Give either run_id= or resume=. A durable run goes on by itself.")
        durable = self._durable_run()
        try:
            question = given if isinstance(given, dict) else {"input": given}
            can_approve = bool(self.settings.approver or durable.scope.approvers)
            stored = yield from durable.open(question, can_approve=can_approve)
            yield from self._replay(stored, question) if stored else self._run(given, durable)
        finally:
            durable.close()

    def decide(self, decision: Any, review: int | None) -> Flow[None]:
        """Go on with a suspended durable run."""
        durable = self._durable_run()
        try:
            if stored := (yield from durable.open_to_decide()):
                yield from self._replay(
                    stored, stored.inputs or {"input": unmasked(stored.record).input}
                )
            else:
                durable.decide(decision, review, self.agent.toolbox)
                yield from self._run(None, durable)
        finally:
            durable.close()

    def _run(self, given: Any, durable: DurableRun | None) -> Flow[None]:
        chain, earlier = self.chain, durable.start if durable else None
        inputs = earlier.inputs if earlier else (yield from chain.inputs(given))
        run = yield from self._new_run(inputs, durable)
        if run.journal:
            run.journal.is_watched = self.has_consumer or bool(chain.manager.handlers)
        started = yield from chain.start(inputs)
        callbacks = RunCallbacks(
            started,
            run.scope,
            chain.config.get("configurable") or {},
            is_async=chain.is_async,
            is_chat=self.agent.model is not None and self.agent.model.is_chat,
            verbose=chain.verbose,
        )
        stream = AnswerStream(is_async=chain.is_async) if self.answer_deltas else None
        try:
            ending, record = yield from self._recorded_loop(run, callbacks, stream, inputs, durable)
            add_to_traces(started, record)
            result = yield from chain.end(callbacks, inputs, ending, record, run.state)
        except BaseException as error:
            if failed := vars(error).get("record"):
                add_to_traces(started, failed)
            yield from callbacks.notify("on_chain_error", error)
            raise
        if self.on_end:
            self.on_end(record, ending.output)
        if stream:
            yield from stream.complete(ending.output)
        yield EndEvent(result)

    def _new_run(self, inputs: dict[str, Any], durable: DurableRun | None) -> Flow[Run]:
        settings, manager, is_async = self.settings, self.chain.manager, self.chain.is_async
        run_id, parent = str(self.chain.trace_id), self.scope
        if durable:
            assert durable.lease is not None
            self.agent.toolbox.require_context(durable.scope.context)
            run_id = durable.id
            parent = open_scope(parent=durable.scope, cancel=durable.lease)
            if durable.start:
                settings = durable.start.applied_to(settings)
                manager.add_tags(durable.start.tags, inherit=False)
        scope = open_scope(
            settings.limits,
            parent=parent,
            handlers=manager.handlers,
            cancel=self.cancel,
            prices=settings.prices,
            context=self.context,
            monitor=settings.monitor,
            run_id=run_id,
            tags=manager.tags,
        )
        if self.bounds:
            scope.meter.pricer.bounds = self.bounds
        if durable is None:
            state = self.journal.state if self.journal else RunState()
            if self.resume and not state.entries:
                for entry in state_to_resume(self.resume, settings.words).entries:
                    state.append(entry)
            return Run(settings, scope, state, is_async=is_async, journal=self.journal)
        limits = any_of(self._own_conditions).limits
        budgets, guarded = budgets_in(settings.monitor, limits), settings.require_approval
        start = Start(inputs, limits, budgets, guarded, manager.tags, self.caller_data)
        journal = yield from durable.begin(start, scope)
        return Run(
            settings, scope, durable.state, is_async=is_async, journal=journal, continued=True
        )

    def _recorded_loop(
        self,
        run: Run,
        callbacks: RunCallbacks,
        stream: AnswerStream | None,
        inputs: dict[str, Any],
        durable: DurableRun | None,
    ) -> Flow[tuple[Ending, RunRecord]]:
        """The loop, with its record stored whether it returns or raises."""
        agent, resumed = self.agent, self.resume
        fields = {
            "input": question_text(inputs),
            "resumed_id": resumed.id if resumed else None,
            "kind": "continuation" if resumed else "agent",
            "model": agent.model.fixed_name if agent.model else None,
        }
        run.scope.show(lambda: fields)
        decider = Decider(run, agent.toolbox, durable.decisions if durable else {})
        try:
            self.chain.check(inputs)
            agent.toolbox.require_context(run.scope.context)
            planner = agent.planner(run, callbacks, inputs, self.history, stream)
            at_once = self.chain.config.get("max_concurrency")
            actor = agent.actor_class(run, callbacks, agent.toolbox, decider, at_once)
            ending = yield from react(run, planner, actor)
            if durable:
                durable.check_lease()
        except BaseException as error:
            yield from run.record_error(error, **fields)
            if self.on_end:
                self.on_end(vars(error)["record"], error)
            raise
        review = run.state.reviews() if decider.pending else None
        return (yield from run.record(ending, pending=decider.pending, review=review, **fields))

    def _durable_run(self) -> DurableRun:
        settings, handlers = self.settings, self.chain.manager.handlers
        scope = open_scope(parent=self.scope, handlers=handlers, context=self.context)
        seconds = settings.limits.max_execution_time
        return DurableRun(self.run_id, settings.monitor, settings.name, scope, seconds)

    def _replay(self, stored: StoredResult, inputs: dict[str, Any]) -> Flow[None]:
        """Give a stored run's result again. Nothing is called, and nothing is recorded."""
        record, settings, answer_format = stored.record, self.settings, self.agent.answer_format
        text, typed = answer_text(stored.outputs), None
        has_answer = record.answer_source != AnswerSource.FORCED or settings.falls_back(
            record.reason
        )
        if answer_format and has_answer:
            typed = answer_format.parse(text).value
        state = state_to_resume(record, settings.words)
        outputs = self.chain.outputs(RunResult(stored.outputs, record, typed), state)
        if self.answer_deltas and text:
            yield AnswerDeltaEvent(text)
        yield EndEvent(self.chain.with_inputs(outputs, inputs))
