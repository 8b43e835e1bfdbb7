"""Makes the graph's tool calls under the run's limits, and turns their results into steps."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from langchain.agents.middleware.types import ToolCallRequest
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import BaseMessage, ToolMessage
from langchain_core.tools import ToolException

from react_agent.errors import FatalToolError
from react_agent.execution.acting.observations import explain_failure
from react_agent.execution.acting.tool_calls import ToolCaller
from react_agent.execution.run import Run
from react_agent.execution.state import Advice, StepTaken
from react_agent.execution.text import RECORDED_CHARACTERS, as_text, sendable
from react_agent.middleware.history import error_result, latest_results
from react_agent.middleware.overriding import on_own_thread, with_methods
from react_agent.providers.failures import is_interruption
from react_agent.records import StepStatus, Stop, StopReason
from react_agent.redaction import describe_error
from react_agent.runtime.cancellation import CancelScope, current_cancel_scope
from react_agent.runtime.drivers import result_of
from react_agent.runtime.effects import Call, Flow, Perform
from react_agent.termination.halt import Halt


class ToolCalls:
    """The graph makes a reply's calls in parallel, so their steps are added afterwards."""

    def __init__(self, run: Run) -> None:
        self._run, self._words = run, run.options.words
        self.started: set[str] = set()
        """The ids of the pending calls that were passed on to their tools."""
        self.stop: Stop | None = None
        """Why no further call may be made, once that is so."""
        self._unfinished: set[str] = set()
        self._unknown: set[str] = set()
        self._errors: dict[str, str] = {}
        self._results: dict[str, ToolMessage] = {}

    def call(self, request: ToolCallRequest, handler: Callable[[Any], Any]) -> Flow[Any]:
        """The tool's result, or an error message in its place if a limit stopped the call."""
        run, call_id = self._run, request.tool_call["id"] or ""
        if self.stop:
            return self.leave_unfinished(request.tool_call)
        start = _StartListener()
        call = self._prepare(request, handler)
        may_be_refused = bool(run.scope.budget.caps)
        if may_be_refused:
            request.runtime.config["callbacks"].add_handler(start, inherit=False)  # type: ignore[union-attr]
        self.started.add(call_id)
        try:
            yield from run.perform([call])
        except Halt as halt:
            call.error, may_be_refused = halt, True
        if call.abandoned or isinstance(call.error, Halt):
            if may_be_refused and not (call.abandoned or start.has_started):
                self.started.discard(call_id)
            call.value = self._stopped(request, call)
        elif call.error is not None:
            call.value = self._failed(request, call.error)
        elif isinstance(call.value, ToolMessage) and isinstance(call.value.content, str):
            call.value.content = sendable(call.value.content)
        # The text of a `Command`'s result is found in the state, unless the graph ends first.
        is_message = isinstance(call.value, ToolMessage)
        self._results[call_id] = call.value if is_message else ToolMessage("", tool_call_id=call_id)
        return call.value

    def stop_for(self, stop: Stop) -> Stop:
        """Allow no further call. Returns the first reason that was given for that."""
        self.stop = self.stop or stop
        return self.stop

    def leave_unfinished(self, call: Any) -> ToolMessage:
        self._unfinished.add(call["id"])
        text = "outcome_unknown" if call["id"] in self.started else "unfinished"
        return error_result(call, self._words.say(text))

    def add_steps(self, messages: Sequence[BaseMessage]) -> None:
        """Add a step for each pending call. Other middleware may have answered or edited some."""
        run, results = self._run, self._results | latest_results(messages)
        for action in run.state.pending:
            call_id = vars(action).get("tool_call_id", "")
            if call_id in self._unfinished or call_id not in results:
                error = self._errors.get(call_id)
                run.leave_unfinished(started=call_id in self.started and not error, error=error)
                continue
            result = results[call_id]
            text = self._words.cut(as_text(result, RECORDED_CHARACTERS), RECORDED_CHARACTERS)
            status = self._status(result)
            error = None if status is StepStatus.OK else text
            run.add_step(action, status, value=text, observation=text, error=error)
        for noted in (self.started, self._unfinished, self._unknown, self._errors, self._results):
            noted.clear()

    def advice(self) -> dict[str, str]:
        """The conditions' notes so far, by the id of the call whose result each one follows."""
        notes, call_id = {}, ""
        for entry in self._run.state.entries:
            if isinstance(entry, StepTaken) and entry.step.action:
                call_id = entry.step.action.call_id or ""
            elif isinstance(entry, Advice):
                notes[call_id] = entry.text
        return notes

    def _prepare(self, request: ToolCallRequest, handler: Callable[[Any], Any]) -> Call:
        run, timeout = self._run, self._run.options.tool_timeout
        if request.tool is None:
            self._unknown.add(request.tool_call["id"] or "")
        else:
            caller = ToolCaller(request.tool, None, None)
            timeout = timeout if caller.timeout is None else caller.timeout
            may_be_abandoned = run.scope.cancellation.bounded or timeout is not None
            tool = caller.tool
            if run.is_async and may_be_abandoned and not caller.has_async:
                tool = with_methods(tool, ainvoke=partial(on_own_thread, tool.invoke))
            elif not run.is_async and caller.has_sync is False:
                tool = with_methods(tool, invoke=partial(_awaited, tool.ainvoke))
            request = request.override(tool=tool)
        name = request.tool_call["name"]
        return Call(name, partial(handler, request), run.is_async, timeout=timeout)

    def _stopped(self, request: ToolCallRequest, call: Call) -> ToolMessage:
        if stop := self._run.stop_behind(call):
            self.stop_for(stop)
            return self.leave_unfinished(request.tool_call)
        text = self._words.say("timed_out", tool=call.name, seconds=call.timeout)
        return error_result(request.tool_call, text)

    def _failed(self, request: ToolCallRequest, error: BaseException) -> ToolMessage:
        """An error that is meant for the model goes to it. As in `create_agent`, others raise."""
        call = request.tool_call
        if isinstance(error, ToolException | FatalToolError) and request.tool:
            text = explain_failure(request.tool, error, self._words)
            if isinstance(error, FatalToolError):
                self.stop_for(Stop(StopReason.TOOL_ERROR, {"tool": call["name"], "error": text}))
            return error_result(call, text)
        if not is_interruption(error):
            self._run.error_reason = StopReason.TOOL_ERROR
            self._errors[call["id"] or ""] = describe_error(error)
        raise error

    def _status(self, result: ToolMessage) -> StepStatus:
        if result.tool_call_id in self._unknown and result.status == "error":
            return StepStatus.UNUSABLE
        if result.status != "error":
            return StepStatus.OK
        return StepStatus.FAILED if result.tool_call_id in self.started else StepStatus.REFUSED


def _awaited(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """This has no deadline of its own, since the call around it is cancelled at its deadline."""
    scope = CancelScope(tokens=(current_cancel_scope.get() or CancelScope()).tokens)
    call = Call("", partial(function, *args, **kwargs), is_async=True)
    result_of(effect for effect in [Perform([call], scope)])
    if call.abandoned:
        raise Halt(Stop(StopReason.CANCELLED))
    if call.error:
        raise call.error
    return call.value


class _StartListener(BaseCallbackHandler):
    """Comes after the meter, and so tells a tool that a cap refused from one that it cut short."""

    run_inline = True
    has_started = False

    def on_tool_start(self, *args: Any, **kwargs: Any) -> None:
        self.has_started = True
