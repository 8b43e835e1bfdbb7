"""One call of an executor from start to end: memory, chain callbacks, the loop and the record."""

from __future__ import annotations

from functools import partial
from typing import Any

from langchain_classic.schema import RUN_KEY
from langchain_core.callbacks import AsyncCallbackManager, CallbackManager
from langchain_core.load import dumpd
from langchain_core.outputs import RunInfo
from langchain_core.runnables import RunnableConfig
from langchain_core.utils.uuid import uuid7

from react_agent.errors import SetupError
from react_agent.execution.acting.actor import Actor
from react_agent.execution.acting.deciding import Decider
from react_agent.execution.answer_stream import AnswerStream
from react_agent.execution.call_options import CallOptions
from react_agent.execution.callbacks import RunCallbacks
from react_agent.execution.compat.private import validate_inputs
from react_agent.execution.durable import DurableRun, StoredResult
from react_agent.execution.durable_start import Start, budgets_in
from react_agent.execution.events import AnswerDeltaEvent, EndEvent
from react_agent.execution.fields import ExecutorFields, split_callbacks
from react_agent.execution.loop import react
from react_agent.execution.result import RunResult
from react_agent.execution.resuming import state_to_resume
from react_agent.execution.run import Ending, Run
from react_agent.execution.scope import open_scope
from react_agent.execution.setup import Setup
from react_agent.execution.telemetry import add_to_traces
from react_agent.execution.text import answer_text, as_text
from react_agent.records import AnswerSource, RunRecord, StopReason
from react_agent.runtime.effects import Do, Flow
from react_agent.runtime.relay import on_one_thread
from react_agent.termination.conditions import any_of, as_conditions, is_built_in


class Invocation:
    """Each public method is a flow that gives out the run's events, and last an `EndEvent`.

    Stock's iterator loads the memory itself and gives other outputs, hence `as_iterator`.
    """

    def __init__(
        self,
        executor: ExecutorFields,
        setup: Setup,
        call: CallOptions,
        config: RunnableConfig,
        *,
        is_async: bool,
        as_iterator: bool = False,
    ) -> None:
        self._executor, self._setup, self._call, self._config = executor, setup, call, config
        self._is_async, self._as_iterator = is_async, as_iterator
        self._has_consumer = call.has_consumer or as_iterator
        handlers, conditions = split_callbacks(config.get("callbacks"))
        self._manager = (AsyncCallbackManager if is_async else CallbackManager).configure(
            handlers,
            executor.callbacks,
            executor.verbose,
            config.get("tags"),
            executor.tags,
            config.get("metadata"),
            executor.metadata,
        )
        conditions += as_conditions(call.termination)
        self._call_limits = call.limits
        self._call_conditions = conditions
        self._options = setup.options(
            executor, [*conditions, *self._manager.handlers], self._call_limits
        )

    def start(self, given: Any) -> Flow[None]:
        """Run on this input or, with the `run_id` of a stored run, go on with that run."""
        if self._call.run_id is None:
            yield from self._run(given, None)
            return
        if self._call.resume is not None:
            raise SetupError("Give either run_id= or resume=. A durable run goes on by itself.")
        durable = self._durable_run()
        try:
            question = given if isinstance(given, dict) else {"input": given}
            can_approve = bool(self._options.approver or durable.scope.approvers)
            stored = yield from durable.open(question, can_approve=can_approve)
            yield from self._replay(stored, question) if stored else self._run(given, durable)
        finally:
            durable.close()

    def decide(self, decision: Any) -> Flow[None]:
        """Go on with a suspended durable run."""
        durable = self._durable_run()
        try:
            if stored := (yield from durable.open_to_decide()):
                yield from self._replay(stored, stored.inputs or {"input": stored.record.input})
            else:
                durable.decide(decision, self._setup.toolbox, durable.scope.context)
                yield from self._run(None, durable)
        finally:
            durable.close()

    def _durable_run(self) -> DurableRun:
        call, options = self._call, self._options
        scope = open_scope(parent=call.scope, handlers=self._manager.handlers, context=call.context)
        seconds = options.limits.max_execution_time
        return DurableRun(call.run_id, options.monitor, options.name, scope, seconds)

    def _run(self, given: Any, durable: DurableRun | None) -> Flow[None]:
        executor, earlier = self._executor, durable.start if durable else None
        inputs = earlier.inputs if earlier else given
        if not (earlier or self._as_iterator):
            inputs = yield Do(
                partial(executor.aprep_inputs if self._is_async else executor.prep_inputs, given)
            )
        trace_id = self._config.get("run_id") or uuid7()
        run = yield from self._new_run(str(trace_id), inputs, durable)

        manager = self._manager
        serialized = dumpd(executor) if self._as_iterator and manager.handlers else None
        name = self._config.get("run_name") or executor.get_name()
        started = yield Do(partial(manager.on_chain_start, serialized, inputs, trace_id, name=name))
        callbacks = RunCallbacks(
            started,
            run.scope,
            self._config.get("configurable") or {},
            is_async=self._is_async,
            is_chat=self._setup.is_chat,
        )
        stream = AnswerStream(is_async=self._is_async) if self._call.answer_deltas else None
        try:
            ending, record = yield from self._recorded_loop(run, callbacks, stream, inputs, durable)
            add_to_traces(started, record)
            result = yield from self._result(run, callbacks, inputs, ending, record)
        except BaseException as error:
            if failed := vars(error).get("record"):
                add_to_traces(started, failed)
            yield from callbacks.notify("on_chain_error", error)
            raise
        if self._call.on_end:
            self._call.on_end(record, answer_text(ending.finish.return_values))
        if stream:
            yield from stream.complete(answer_text(ending.finish.return_values))
        yield EndEvent(result)

    def _new_run(
        self, run_id: str, inputs: dict[str, Any], durable: DurableRun | None
    ) -> Flow[Run]:
        call, options, parent = self._call, self._options, self._call.scope
        if durable:
            assert durable.lease is not None
            self._setup.toolbox.require_context(durable.scope.context)
            run_id, parent = (
                durable.id,
                open_scope(parent=durable.scope, cancel=durable.lease.token),
            )
            if durable.start:
                options = durable.start.applied_to(options)
                self._manager.add_tags(durable.start.tags, inherit=False)
        scope = open_scope(
            options.limits,
            parent=parent,
            handlers=self._manager.handlers,
            cancel=call.cancel,
            prices=options.prices,
            context=call.context,
            monitor=options.monitor,
            run_id=run_id,
        )
        if call.bounds:
            scope.meter.pricer.bounds = call.bounds
        if durable is None:
            state = state_to_resume(call.resume, options.words)
            return Run(options, scope, state, is_async=self._is_async)
        limits = self._call_limits & any_of(self._call_conditions).limits
        budgets, tags = budgets_in(options.monitor, limits), self._manager.tags
        start = Start(inputs, limits, budgets, options.require_approval, tags, call.caller_data)
        journal = yield from durable.begin(start, scope)
        journal.is_watched = self._has_consumer or bool(self._manager.handlers)
        return Run(options, scope, durable.state, is_async=self._is_async, journal=journal)

    def _recorded_loop(
        self,
        run: Run,
        callbacks: RunCallbacks,
        stream: AnswerStream | None,
        inputs: dict[str, Any],
        durable: DurableRun | None,
    ) -> Flow[tuple[Ending, RunRecord]]:
        """The loop, with its record stored whether it returns or raises."""
        setup, resumed = self._setup, self._call.resume
        question = inputs.get("input", next(iter(inputs.values()), None))
        fields = {
            "input": None if question is None else as_text(question),
            "resumed_id": resumed.id if resumed else None,
            "kind": "continuation" if resumed else "agent",
            "model": setup.model_name,
            "tags": tuple(callbacks.manager.tags),
        }
        decider = Decider(run, setup.toolbox, durable.decisions if durable else {})
        try:
            validate_inputs(self._executor, inputs)
            setup.toolbox.require_context(run.scope.context)
            planner = setup.planner(self._executor, run, callbacks, inputs, self._call.history)
            if stream:
                planner.stream_answers_to(stream)
            loop = react(run, planner, Actor(run, callbacks, setup.toolbox, decider))
            ending = yield from on_one_thread(loop) if self._may_leave_thread(run) else loop
            if run.journal:
                run.journal.check_lease()
        except BaseException as error:
            yield from run.record_error(error, **fields)
            if self._call.on_end:
                self._call.on_end(vars(error)["record"], error)
            raise
        return (yield from run.record(ending, pending=decider.pending, **fields))

    def _may_leave_thread(self, run: Run) -> bool:
        """Whether the loop may run on a worker. The user's code in it would expect the caller's."""
        if self._is_async or self._has_consumer or self._setup.toolbox.is_stock:
            return False
        executor = self._executor
        hooks = executor.handle_parsing_errors, executor.trim_intermediate_steps
        has_hooks = any(map(callable, (*hooks, run.confidence_source)))
        return not has_hooks and is_built_in(run.options.condition)

    def _result(
        self,
        run: Run,
        callbacks: RunCallbacks,
        inputs: dict[str, Any],
        ending: Ending,
        record: RunRecord,
    ) -> Flow[RunResult]:
        """Build the result, save it in the memory, and tell the callbacks, as stock does."""
        executor, finish = self._executor, ending.finish
        yield from callbacks.notify(
            "on_agent_finish", finish, color="green", verbose=executor.verbose
        )
        outputs = RunResult(finish.return_values, record, ending.structured_response)
        if executor.return_intermediate_steps:
            outputs["intermediate_steps"] = run.state.intermediate_steps()
        if record.reason == StopReason.AWAITING_APPROVAL:  # The memory gets the real answer later.
            values = self._with_inputs(outputs, inputs)
        else:
            save = executor.aprep_outputs if self._is_async else executor.prep_outputs
            values = yield Do(partial(save, inputs, outputs, self._only_outputs))
        result = RunResult(values, record, ending.structured_response)
        if self._as_iterator:
            outputs["messages"] = result["messages"] = finish.messages
        yield from callbacks.notify("on_chain_end", outputs)
        if self._call.include_run_info:
            result[RUN_KEY] = RunInfo(run_id=callbacks.manager.run_id)
        return result

    def _replay(self, stored: StoredResult, inputs: dict[str, Any]) -> Flow[None]:
        """Give a stored run's result again. Nothing is called, and nothing is recorded."""
        record, outputs, options = stored.record, dict(stored.outputs), self._options
        text, structured = answer_text(outputs), None
        has_answer = record.answer_source != AnswerSource.FORCED or options.fallback is not None
        if options.answer_format and has_answer:
            structured = options.answer_format.parse(text).value
        if self._executor.return_intermediate_steps:
            outputs["intermediate_steps"] = state_to_resume(
                record, options.words
            ).intermediate_steps()
        if self._call.answer_deltas and text:
            yield AnswerDeltaEvent(text)
        yield EndEvent(RunResult(self._with_inputs(outputs, inputs), record, structured))

    @property
    def _only_outputs(self) -> bool:
        return self._as_iterator or self._call.return_only_outputs

    def _with_inputs(self, outputs: dict[str, Any], inputs: dict[str, Any]) -> dict[str, Any]:
        return dict(outputs) if self._only_outputs else {**inputs, **outputs}
