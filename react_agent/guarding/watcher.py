"""Feeds a guarded target's calls to its run, and stops every branch when a guard says so."""

from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

from langchain_core.agents import AgentAction
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.outputs import Generation
from langchain_core.tracers.context import register_configure_hook

from react_agent.execution.run import Run
from react_agent.execution.state import Reply
from react_agent.execution.watching import CallWatcher, OpenCall, as_action
from react_agent.providers.replies import is_truncated
from react_agent.records import Action, Stop, StopReason
from react_agent.runtime.cancellation import CancelToken
from react_agent.runtime.effects import Call
from react_agent.termination.halt import Halt

HANDLERS_IN_CONTEXT: list[ContextVar[BaseCallbackHandler | None]] = [
    ContextVar(f"react_agent_{name}", default=None) for name in ("watcher", "meter")
]
"""LangChain adds these to every call in the context, even one that is given its own callbacks."""
for _variable in HANDLERS_IN_CONTEXT:
    register_configure_hook(_variable, inheritable=True)


class RunWatcher(CallWatcher):
    """Each model call is an iteration, and each tool call is a step."""

    def __init__(self, run: Run, token: CancelToken) -> None:
        super().__init__(run)
        self.stop: Stop | None = None
        self.refusal: Halt | None = None
        self.error: Exception | None = None
        """What one of the user's conditions raised."""
        self.failures: dict[str, BaseException] = {}
        """The latest exception of a model and of a tool, by the reason that each would give."""
        self._token = token
        self._model_calls = 0
        self._has_finished = False
        run.brief_judge(handled_errors=(Exception,))  # What becomes of one is the target's choice.
        run.scope.meter.on_refusal = self._refused

    def stop_for(self, stop: Stop) -> None:
        """Let no further node or call begin. The first reason that is given counts."""
        self.stop = self.stop or self.run.scope.interruption() or stop
        self._token.cancel()

    def finish(self) -> None:
        """Add a step for each call that is still under way, and hear of nothing more."""
        with self.lock:
            self._has_finished = True
            for opened in self.open_calls.values():
                self.run.scope.abandoned.append(opened.action.tool)
                unfinished = self.run.judge.unfinished(started=True)
                self.run.add_step(opened.action, unfinished, branch=opened.branch)
            self.open_calls.clear()

    def on_chain_start(self, *args: Any, **kwargs: Any) -> None:
        self._halt_if_stopped()
        super().on_chain_start(*args, **kwargs)

    def on_llm_start(self, *args: Any, **kwargs: Any) -> None:
        with self.lock:
            self._model_calls += 1
            if stop := self.run.scope.budget.limits.out_of_iterations(self._model_calls - 1):
                self.stop_for(stop)
        self._halt_if_stopped()

    on_chat_model_start = on_llm_start

    def on_tool_start(self, *args: Any, **kwargs: Any) -> None:
        self._halt_if_stopped()
        if self.is_own():  # A call that a cap refuses must not count as started.
            self.run.scope.meter.open_tool_call(kwargs["run_id"])
        super().on_tool_start(*args, **kwargs)

    def on_llm_error(self, error: BaseException, **kwargs: Any) -> None:
        self.failures[StopReason.MODEL_ERROR] = error

    def replied(self, reply: Generation) -> None:
        if self._has_finished:
            return
        calls = getattr(getattr(reply, "message", None), "tool_calls", ()) if self.is_own() else ()
        actions = [as_action(call["name"], call["args"], call["id"]) for call in calls]
        # A target may want a short text, but no tool may run on arguments that were cut off.
        seen = Reply(reply.text, actions, truncated=bool(actions) and is_truncated(reply))
        self._ask(lambda: self.run.add_reply(seen))

    def calling(self, call: Action, metadata: dict[str, Any]) -> AgentAction | None:
        run = self.run
        if run.note_tool(call.tool, metadata):  # A callback has no way to answer the model.
            self.stop_for(Stop(StopReason.MAX_CALLS, {"tool": call.tool}))
        self._halt_if_stopped()
        if self._has_finished:
            return None
        if not self._model_calls and not self.open_calls:
            run.add_missing_reply()  # With no model, each round of calls is an iteration.
        # A target may call a tool with the arguments alone, and not with the model's whole call.
        taken = [id(opened.action) for opened in self.open_calls.values()]
        same = None
        for one in run.state.pending:
            if (one.tool, one.tool_input) == (call.tool, call.tool_input) and id(one) not in taken:
                if vars(one).get("tool_call_id") == call.call_id:
                    return one
                same = same or one
        return same

    def returned(self, opened: OpenCall, call: Call) -> None:
        run = self.run
        if self._has_finished:
            return
        if isinstance(call.error, Exception):
            self.failures[StopReason.TOOL_ERROR] = call.error
        halt = call.error.stop if isinstance(call.error, Halt) else None
        outcome = run.judge.outcome(call, halt and (self.stop or halt))
        run.add_step(opened.action, outcome, branch=opened.branch)
        self._ask(lambda: outcome.stop or run.check_conditions())

    def _refused(self, halt: Halt) -> None:
        self.refusal = self.refusal or halt
        self.stop_for(halt.stop)

    def _ask(self, check: Callable[[], Stop | None]) -> None:
        """The target must not see a condition's exception, which it might retry or swallow."""
        try:
            stop = check()
        except Exception as error:
            self.error, stop = error, Stop(self.run.error_reason)
        # The current node may still finish, so that the graph's state has the reply or the result.
        self.stop = self.stop or stop

    def _halt_if_stopped(self) -> None:
        if stop := self.stop or self.run.scope.interruption():
            self.stop_for(stop)
            raise Halt(stop)
