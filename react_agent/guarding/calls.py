"""One call of a guarded target, from its scope to its record."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any

from langchain_core.callbacks import BaseCallbackManager
from langchain_core.runnables import Runnable, RunnableConfig
from langchain_core.utils.uuid import uuid7

from react_agent.errors import SetupError
from react_agent.execution.closing import Closing
from react_agent.execution.host import Host
from react_agent.execution.result import RunResult
from react_agent.execution.run import Ending, Run
from react_agent.execution.scope import Scope, ScopeCallback, open_scope
from react_agent.execution.settings import (
    RunSettings,
    is_condition,
    refuse_settings,
    split_callbacks,
)
from react_agent.execution.state import Outcome, RunState
from react_agent.execution.text import state_text
from react_agent.guarding.targets import TargetCall
from react_agent.guarding.watcher import HANDLERS_IN_CONTEXT, RunWatcher
from react_agent.providers.failures import is_interruption
from react_agent.records import AnswerSource, RunRecord, StepStatus, Stop, StopReason
from react_agent.runtime.cancellation import PassiveToken
from react_agent.runtime.effects import Call, Flow, Perform
from react_agent.runtime.outbox import Outbox
from react_agent.termination.caps import limits_of_call
from react_agent.termination.conditions import as_conditions
from react_agent.termination.halt import Halt


class GuardedCall:
    """`convert` turns each of the target's chunks into what `run` gives out, if it is to stream.

    Of the `arguments`, this takes the executor's options, and passes the others to the target.
    """

    def __init__(
        self,
        target: Runnable[Any, Any],
        settings: RunSettings,
        given: Any,
        config: RunnableConfig,
        arguments: Mapping[str, Any],
        *,
        is_async: bool,
        convert: Callable[[Any], Iterable[Any]] | None = None,
    ) -> None:
        rest = dict(arguments)

        def take(name: str) -> Any:
            return rest.pop(name, None)

        if take("run_id") is not None or take("resume") is not None:
            raise SetupError("guard takes no run_id= or resume=. Give the graph a checkpointer.")
        self._callbacks, conditions = split_callbacks(config.get("callbacks"))
        self._handlers = getattr(self._callbacks, "handlers", self._callbacks) or []
        conditions += filter(is_condition, self._handlers)
        limits = limits_of_call(take("max_iterations"), take("max_execution_time"))
        self._settings = settings.joined(
            [*limits, *as_conditions(take("termination")), *conditions]
        )
        self._token = PassiveToken()
        self._open_scope = partial(
            open_scope,
            parent=take("scope"),
            handlers=self._handlers,
            cancel=take("cancel"),
            own_token=self._token,
            context=take("context"),
        )
        self._fields = {"input": state_text(given)}
        self._fields |= take("record_fields") or {}
        self._outbox = Outbox(convert, is_async=is_async) if convert else None
        self._target = TargetCall(target, given, rest, self._outbox.put if self._outbox else None)
        if self._target.is_graph:
            refuse_settings(rest)
        self._config: RunnableConfig = config | {"run_id": config.get("run_id") or uuid7()}
        self._is_async = is_async

    def run(self) -> Flow[RunResult]:
        """Follow the target through its callbacks."""
        settings = self._settings
        scope = self._open_scope(
            settings.limits,
            prices=settings.prices,
            monitor=settings.monitor,
            run_id=str(self._config["run_id"]),
            tags=self._config.get("tags") or (),
        )
        run = Run(settings, scope, RunState(), is_async=self._is_async)
        scope.show(lambda: self._fields)
        watcher = RunWatcher(run, self._token)
        try:
            ending = yield from self._watched(run, watcher)
        except BaseException as error:
            watcher.stop_for(Stop(StopReason.CANCELLED))
            watcher.finish()
            if isinstance(error, Exception) and is_interruption(error):  # It is a graph's node.
                yield from run.record(self._interrupted(run), **self._fields)
            else:
                yield from run.record_error(error, **self._fields)
            raise
        return self._result(*(yield from run.record(ending, **self._fields)))

    def run_by_middleware(self) -> Flow[RunResult]:
        """Leave the work to the agent's own middleware, which can also make a closing call."""
        scope = self._open_scope()
        host = Host(self._settings, scope, self._config["run_id"], self._fields)
        call = self._call(scope, [host])
        effect = Perform([call])  # The middleware keeps the deadline.
        try:
            yield from self._outbox.during(effect) if self._outbox else [effect]
        except BaseException:
            self._token.cancel()
            raise
        if call.error:
            raise call.error
        if (run := host.run) is None:
            raise SetupError("The graph took no step. If its thread has ended, give it new input.")
        if run.recorded:
            return self._result(*run.recorded)
        ending = self._interrupted(run)  # The middleware records it once it has been resumed.
        return self._result(ending, run.seal(ending, **self._fields))

    def _watched(self, run: Run, watcher: RunWatcher) -> Flow[Ending]:
        meter = ScopeCallback(run.scope)
        # In async code, if any handler is inline, a plain LLM's start reaches only those that are.
        is_inline = not self._handlers or any(one.run_inline for one in self._handlers)
        watcher.run_inline = meter.run_inline = is_inline
        call = self._call(run.scope, [watcher, *meter.handlers()], (watcher, meter))
        try:
            yield from run.perform([call], self._outbox)
        except Halt as halt:
            call.error = halt
        stop = watcher.stop or run.stop_behind(call) or _recursion_limit(call.error)
        watcher.finish()
        if watcher.error:
            raise watcher.error
        if stop:
            watcher.stop_for(stop)
            run.raise_if_unpriced(watcher.refusal)
            run.begin_closing()
            return Ending(
                stop, Closing(run.judge, run.state.steps, "", ()).forced(stop), AnswerSource.FORCED
            )
        if call.error:
            blamed = (reason for reason, error in watcher.failures.items() if error is call.error)
            run.blame(next(blamed, "error"))
            raise call.error
        if self._target.is_interrupted:
            return self._interrupted(run)
        run.add_step(None, Outcome(StepStatus.ANSWER))
        answer = run.judge.answer(state_text(self._target.output))
        return Ending(Stop(StopReason.FINAL_ANSWER), answer, AnswerSource.MODEL)

    def _call(self, scope: Scope, handlers: list[Any], in_context: Iterable[Any] = ()) -> Call:
        """The target's call, with these handlers ahead of the user's."""
        callbacks = self._callbacks
        if isinstance(callbacks, BaseCallbackManager):
            callbacks = callbacks.copy()
            callbacks.handlers = [*handlers, *callbacks.handlers]
            callbacks.inheritable_handlers = [*handlers, *callbacks.inheritable_handlers]
        else:
            callbacks = [*handlers, *(callbacks or ())]
        config: RunnableConfig = self._config | {"callbacks": callbacks}
        target, is_async = self._target, self._target.is_async(self._is_async)
        target.give_context(scope.context)
        variables = dict(zip(HANDLERS_IN_CONTEXT, in_context, strict=False))
        return Call(
            "", partial(target.arun if is_async else target.run, config, variables), is_async
        )

    def _interrupted(self, run: Run) -> Ending:
        answer = run.judge.answer(run.judge.words.say("interrupted"))
        return Ending(Stop(StopReason.INTERRUPTED), answer, AnswerSource.MODEL)

    def _result(self, ending: Ending, record: RunRecord) -> RunResult:
        target = self._target
        has_state = target.is_graph and target.output is not None
        is_forced = ending.source is AnswerSource.FORCED
        stands_in = is_forced and (self._settings.fallback is not None or not has_state)
        output = ending.finish.return_values["output"] if stands_in else target.output
        return RunResult({"output": output}, record, ending.answer.structured_response)


def _recursion_limit(error: BaseException | None) -> Stop | None:
    if type(error).__name__ != "GraphRecursionError":
        return None
    return Stop(StopReason.MAX_ITERATIONS, {"error": str(error).partition("\n")[0]})
