"""One run from start to end: memory, chain callbacks, the loop, and exactly one record."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

from langchain_classic.schema import RUN_KEY
from langchain_core.callbacks import AsyncCallbackManager, CallbackManager
from langchain_core.load import dumpd
from langchain_core.outputs import RunInfo
from langchain_core.runnables import RunnableConfig
from langchain_core.utils.uuid import uuid7

from react_agent.execution.events import Ending
from react_agent.execution.loop import react
from react_agent.execution.recording import Recorder
from react_agent.execution.result import RunResult
from react_agent.execution.resuming import steps_to_resume
from react_agent.execution.run import Run, answer_text
from react_agent.execution.scope import Scope, current_scope
from react_agent.execution.setup import Setup, split_callbacks
from react_agent.execution.text import as_text
from react_agent.metering.meter import Meter
from react_agent.providers.failures import error_details, is_interruption
from react_agent.records import RunRecord, Stop, StopReason
from react_agent.redaction import redact_record
from react_agent.runtime.cancellation import CancelToken
from react_agent.runtime.effects import Do, Flow

if TYPE_CHECKING:
    from react_agent.execution.executor import ReActExecutor


@dataclass(frozen=True, slots=True)
class Options:
    """The keyword arguments of every entry point."""

    resume: RunRecord | None = None
    cancel: CancelToken | None = None
    scope: Scope | None = None
    include_run_info: bool = False
    return_only_outputs: bool = False


def session(
    executor: ReActExecutor,
    given: Any,
    config: RunnableConfig,
    options: Options,
    *,
    is_async: bool,
    streaming: bool = False,
) -> Flow[None]:
    """Gives out the loop's events, and last of all the `RunResult`."""
    setup, earlier = executor._current_setup(), steps_to_resume(options.resume)
    callbacks, conditions = split_callbacks(config.get("callbacks"))
    manager = (AsyncCallbackManager if is_async else CallbackManager).configure(
        callbacks,
        executor.callbacks,
        executor.verbose,
        config.get("tags"),
        executor.tags,
        config.get("metadata"),
        executor.metadata,
    )
    condition, limits = setup.rules(executor, [*conditions, *manager.handlers])
    run_id = config.get("run_id") or uuid7()
    outer = _outer_scope(options, manager.handlers)
    recorder = Recorder(str(run_id), outer.recorder if outer else None, executor.monitor)
    scope = Scope.inside(outer, limits, recorder, options.cancel)

    inputs = given  # Stock's iterator has loaded the memory already.
    if not streaming:
        inputs = yield Do(
            partial(executor.aprep_inputs if is_async else executor.prep_inputs, given)
        )
    started = yield Do(
        partial(
            manager.on_chain_start,
            dumpd(executor) if streaming and manager.handlers else None,
            inputs,
            run_id,
            name=config.get("run_name") or executor.get_name(),
        )
    )
    run = Run(
        executor,
        inputs,
        condition,
        scope,
        started,
        setup,
        is_async=is_async,
        earlier=earlier,
        configurable=config.get("configurable") or {},
    )
    try:
        ending, record = yield from _recorded(run, setup, recorder, options)
        yield from run.notify(
            "on_agent_finish", ending.finish, color="green", verbose=executor.verbose
        )
        outputs = RunResult(ending.finish.return_values, record)
        if executor.return_intermediate_steps:
            outputs["intermediate_steps"] = run.pairs
        prepare = executor.aprep_outputs if is_async else executor.prep_outputs
        only_outputs = streaming or options.return_only_outputs
        result = RunResult((yield Do(partial(prepare, inputs, outputs, only_outputs))), record)
    except BaseException as error:
        yield from run.notify("on_chain_error", error)
        raise
    if streaming:
        outputs["messages"] = result["messages"] = ending.finish.messages
    yield from run.notify("on_chain_end", outputs)
    if options.include_run_info:
        result[RUN_KEY] = RunInfo(run_id=started.run_id)
    yield result


def _recorded(
    run: Run, setup: Setup, recorder: Recorder, options: Options
) -> Flow[tuple[Ending, RunRecord]]:
    """The loop, with its record filed whether it returns or raises."""
    seal = partial(_seal, run, setup, recorder, options)
    try:
        run.executor._validate_inputs(run.inputs)
        ending = yield from react(run, setup.planner(run), setup.toolbox)
    except BaseException as error:
        run.wind_up()
        reason = StopReason.CANCELLED if is_interruption(error) else run.blame
        record = seal(Stop(reason, error_details(error)), None)
        error.__dict__["record"] = record
        yield from recorder.file(record, is_async=run.is_async and isinstance(error, Exception))
        raise
    record = seal(ending.stop, ending)
    yield from recorder.file(record, is_async=run.is_async)
    return ending, record


def _seal(
    run: Run, setup: Setup, recorder: Recorder, options: Options, stop: Stop, ending: Ending | None
) -> RunRecord:
    question = run.inputs.get("input", next(iter(run.inputs.values()), None))
    record = RunRecord(
        reason=stop.reason,
        details=stop.details,
        answer_source=ending.source if ending else None,
        input=None if question is None else as_text(question),
        output=answer_text(ending.finish.return_values) if ending else None,
        iterations=run.iterations,
        usage=run.meter.seal(),
        elapsed=run.scope.clock.elapsed(),
        steps=tuple(run.steps),
        confidence=run.reply.confidence,
        abandoned=tuple(run.abandoned),
        closing_error=ending.closing_error if ending else None,
        id=recorder.id,
        parent_id=recorder.parent.id if recorder.parent else None,
        resumed_id=options.resume.id if options.resume else None,
        kind="continuation" if options.resume else "agent",
        model=setup.model_name or run.meter.model,
        preset=run.executor.preset,
        tags=tuple(run.callbacks.manager.tags),
    )
    return redact_record(record)


def _outer_scope(options: Options, handlers: list[Any]) -> Scope | None:
    """The work that this run is part of: as given, as the context says, or as callbacks show."""
    metered = (handler.scope for handler in handlers if isinstance(handler, Meter))
    return options.scope or current_scope.get() or next(metered, None)
