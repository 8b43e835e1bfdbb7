"""One call of an executor from start to end: memory, chain callbacks, the loop and the record."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import Any

from langchain_classic.schema import RUN_KEY
from langchain_core.callbacks import AsyncCallbackManager, CallbackManager
from langchain_core.load import dumpd
from langchain_core.outputs import RunInfo
from langchain_core.runnables import RunnableConfig
from langchain_core.utils.uuid import uuid7

from react_agent.execution.acting.actor import Actor
from react_agent.execution.callbacks import RunCallbacks
from react_agent.execution.compat.private import validate_inputs
from react_agent.execution.events import EndEvent
from react_agent.execution.fields import ExecutorFields, split_callbacks
from react_agent.execution.loop import react
from react_agent.execution.result import RunResult
from react_agent.execution.resuming import state_to_resume
from react_agent.execution.run import Ending, Run
from react_agent.execution.scope import Scope, open_scope
from react_agent.execution.setup import Setup
from react_agent.execution.text import as_text
from react_agent.records import RunRecord
from react_agent.runtime.cancellation import CancelToken
from react_agent.runtime.effects import Do, Flow
from react_agent.termination.conditions import as_conditions
from react_agent.termination.limits import Limits


@dataclass(frozen=True, slots=True)
class CallOptions:
    """The keyword arguments of every entry point."""

    resume: RunRecord | None = None
    cancel: CancelToken | None = None
    context: Any = None
    max_iterations: int | None = None
    max_execution_time: float | None = None
    termination: Any = None
    scope: Scope | None = None
    """The scope of the chat, batch or workflow that makes this call."""
    include_run_info: bool = False
    return_only_outputs: bool = False

    @classmethod
    def of(cls, arguments: dict[str, Any]) -> CallOptions:
        """Like stock, this ignores the other arguments that wrappers pass along."""
        return cls(**{name: arguments[name] for name in arguments if name in cls.__slots__})


def invocation(
    executor: ExecutorFields,
    setup: Setup,
    call: CallOptions,
    given: Any,
    config: RunnableConfig,
    *,
    is_async: bool,
    as_iterator: bool = False,
) -> Flow[None]:
    """Gives out the run's events. Stock's iterator differs a little in its inputs and outputs."""
    state = state_to_resume(call.resume, setup.words)
    handlers, conditions = split_callbacks(config.get("callbacks"))
    manager = _callback_manager(executor, handlers, config, is_async)
    conditions += as_conditions(call.termination)
    limits = Limits(call.max_iterations, call.max_execution_time)
    options = setup.options(executor, [*conditions, *manager.handlers], limits)
    trace_id = config.get("run_id") or uuid7()
    scope = open_scope(
        options.limits,
        parent=call.scope,
        handlers=manager.handlers,
        cancel=call.cancel,
        prices=options.prices,
        context=call.context,
        monitor=options.monitor,
        run_id=str(trace_id),
    )

    inputs = given  # The iterator has loaded the memory already.
    if not as_iterator:
        load = executor.aprep_inputs if is_async else executor.prep_inputs
        inputs = yield Do(partial(load, given))
    serialized = dumpd(executor) if as_iterator and manager.handlers else None
    name = config.get("run_name") or executor.get_name()
    started = yield Do(partial(manager.on_chain_start, serialized, inputs, trace_id, name=name))
    configurable = config.get("configurable") or {}
    callbacks = RunCallbacks(started, scope, configurable, is_async=is_async, is_chat=setup.is_chat)
    run = Run(options, scope, state, is_async=is_async)
    try:
        ending, record = yield from _recorded_loop(executor, setup, call, run, callbacks, inputs)
        yield from callbacks.notify(
            "on_agent_finish", ending.finish, color="green", verbose=executor.verbose
        )
        outputs = RunResult(ending.finish.return_values, record)
        if executor.return_intermediate_steps:
            outputs["intermediate_steps"] = state.intermediate_steps()
        save = executor.aprep_outputs if is_async else executor.prep_outputs
        only_outputs = as_iterator or call.return_only_outputs
        result = RunResult((yield Do(partial(save, inputs, outputs, only_outputs))), record)
    except BaseException as error:
        yield from callbacks.notify("on_chain_error", error)
        raise
    if as_iterator:
        outputs["messages"] = result["messages"] = ending.finish.messages
    yield from callbacks.notify("on_chain_end", outputs)
    if call.include_run_info:
        result[RUN_KEY] = RunInfo(run_id=started.run_id)
    yield EndEvent(result)


def _callback_manager(
    executor: ExecutorFields, handlers: Any, config: RunnableConfig, is_async: bool
) -> CallbackManager | AsyncCallbackManager:
    return (AsyncCallbackManager if is_async else CallbackManager).configure(
        handlers,
        executor.callbacks,
        executor.verbose,
        config.get("tags"),
        executor.tags,
        config.get("metadata"),
        executor.metadata,
    )


def _recorded_loop(
    executor: ExecutorFields,
    setup: Setup,
    call: CallOptions,
    run: Run,
    callbacks: RunCallbacks,
    inputs: dict[str, Any],
) -> Flow[tuple[Ending, RunRecord]]:
    """The loop, with its record stored whether it returns or raises."""
    question = inputs.get("input", next(iter(inputs.values()), None))
    fields = {
        "input": None if question is None else as_text(question),
        "resumed_id": call.resume.id if call.resume else None,
        "kind": "continuation" if call.resume else "agent",
        "model": setup.model_name,
        "tags": tuple(callbacks.manager.tags),
    }
    try:
        validate_inputs(executor, inputs)
        setup.toolbox.require_context(run.scope.context)
        planner = setup.planner(executor, run, callbacks, inputs)
        ending = yield from react(run, planner, Actor(run, callbacks, setup.toolbox))
    except BaseException as error:
        yield from run.record_error(error, **fields)
        raise
    return ending, (yield from run.record(ending, **fields))
