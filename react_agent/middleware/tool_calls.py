"""Makes the graph's tool calls under the run's limits, and turns their results into steps."""

from ast import literal_eval
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial
from inspect import signature
from typing import Any

from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain.agents.middleware.types import ToolCallRequest
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import BaseMessage, ToolMessage
from langchain_core.tools import BaseTool, ToolException

from react_agent.execution.acting.abandoning import ToolWatch
from react_agent.execution.acting.approval import ALLOWED, request_for, seek_approval
from react_agent.execution.acting.attempts import Attempt, OverdueCalls
from react_agent.execution.acting.collecting import Collector
from react_agent.execution.acting.tool_calls import ToolCaller
from react_agent.execution.run import Run
from react_agent.execution.state import Advice, Outcome, StepTaken, with_note
from react_agent.execution.text import as_text
from react_agent.execution.watching import NestedLoopGuard
from react_agent.middleware.history import call_key, error_result, latest_reply, latest_results
from react_agent.middleware.journal import TurnJournal
from react_agent.middleware.ordering import CallOrder
from react_agent.middleware.overriding import on_own_thread, with_methods
from react_agent.providers.tools import tool_function, wrapped_methods
from react_agent.records import Action, Approval, Stop, StopReason
from react_agent.runtime.cancellation import CancelScope, current_cancel_scope
from react_agent.runtime.drivers import result_of
from react_agent.runtime.effects import Call, Flow, Perform
from react_agent.schemas import InvalidValue
from react_agent.serialising import well_formed
from react_agent.termination.halt import Halt, NotStarted
from react_agent.tools.adapt import approval_reason

_PLAIN_TYPES = ("str", "int", "float", "bool", "None", "Command", "ToolMessage")


class ToolCalls:
    """The graph makes a reply's calls in parallel, so their steps are added afterwards."""

    def __init__(self, run: Run, journal: TurnJournal | None, hooks: Iterable[Any]) -> None:
        self._run, self._journal = run, journal
        self._reviewers = [one for one in hooks if isinstance(one, HumanInTheLoopMiddleware)]
        self._overdue = OverdueCalls(run.scope.context)
        run.brief_judge(handled_errors=(ToolException,))  # As in `create_agent`, others raise.
        self.started: set[str] = set()
        """The ids of the pending calls that may have reached their tools."""
        self.unknown: set[str] = set()
        """The ids of those that no tool could take."""
        self.stop: Stop | None = None
        """Why no further call may be made, once that is so."""
        self._failures: dict[str, Outcome] = {}
        self._results: dict[str, ToolMessage] = {}
        self._collectors: dict[str, Collector] = {}
        self._order = CallOrder(run)

    def call(self, request: ToolCallRequest, handler: Callable[[Any], Any]) -> Flow[Any]:
        """The tool's result, or an error message in its place."""
        if not (request.tool and (request.tool.metadata or {}).get("sequential")):
            return (yield from self._call(request, handler))
        with self._order.making(call_id := request.tool_call["id"]):
            try:
                yield from self._order.wait_for_turn(request.tool.name, call_id)
            except Halt as halt:
                self.stop_for(halt.stop)
            return (yield from self._call(request, handler))

    def _call(self, request: ToolCallRequest, handler: Callable[[Any], Any]) -> Flow[Any]:
        run, call_id = self._run, request.tool_call["id"] or ""
        if self.stop:
            return self.leave_unfinished(request.tool_call)
        journal, reply = self._journal, latest_reply(request.state["messages"])
        key = call_key(reply, request.tool_call)
        if (earlier := self._in_place_of_repeat(request, key)) is not None:
            return earlier
        try:
            approval = yield from self._approval(request)
            if not approval.allowed:
                return self._failed(request.tool_call, run.judge.refusal(approval.reason))
            if (edit := approval.tool_input) is not None:
                request = request.override(tool_call={**request.tool_call, "args": edit})  # type: ignore[typeddict-item]
            attempt = Attempt(request.tool_call["name"], request.tool_call["args"])
            call, start = self._prepare(request, handler, attempt), _StartListener()
        except InvalidValue as fault:
            invalid = run.judge.invalid_arguments(request.tool_call["name"], str(fault))
            return self._failed(request.tool_call, invalid)
        except Halt as halt:  # The run was stopped while a person was being asked.
            self.stop_for(halt.stop)
            return self.leave_unfinished(request.tool_call)
        if request.tool and (refusal := run.note_tool(request.tool.name, request.tool.metadata)):
            return self._failed(request.tool_call, refusal)
        manager: Any = request.runtime.config["callbacks"]
        manager.add_handler(start, inherit=False)
        is_inline = any(one.run_inline for one in manager.inheritable_handlers)
        NestedLoopGuard(run, inline=is_inline).inside(manager)
        self.started.add(call_id)
        self._failures.pop(call_id, None)  # Earlier middleware may be retrying it.
        try:
            if journal:
                yield from journal.save_intent(key)
            yield from run.perform([call])
        except Halt as halt:
            call.error = halt
        self._overdue.note(call, attempt)
        if journal and isinstance(call.error, Exception):
            journal.withdraw_intent(key)
        if not (start.has_started or call.abandoned):
            self.started.discard(call_id)
            if isinstance(call.error, Halt):
                call.error = NotStarted(call.error.stop)
        if call.abandoned or call.error is not None:
            return self._failed(request.tool_call, run.judge.outcome(call, run.stop_behind(call)))
        # The text of a `Command`'s result is found in the state, unless the graph ends first.
        is_message = isinstance(call.value, ToolMessage)
        result = call.value if is_message else ToolMessage("", tool_call_id=call_id)
        if isinstance(result.content, str):
            result.content = well_formed(_without_escapes(result.content, request.tool))
        if edit is not None:
            note = run.judge.words.say("edited", input=as_text(edit))
            result.content = with_note(result.content, note)
        if request.tool is None and result.status == "error" and not start.has_started:
            self.unknown.add(call_id)
        self._results[call_id] = result
        if journal and is_message:
            journal.save_result(key, result)
        return call.value

    def stop_for(self, stop: Stop) -> Stop:
        """Allow no further call. Returns the first reason that was given for that."""
        self.stop = self.stop or stop
        return self.stop

    def leave_unfinished(self, call: Any) -> ToolMessage:
        return self._failed(call, self._run.judge.unfinished(started=call["id"] in self.started))

    def add_steps(self, messages: Sequence[BaseMessage]) -> None:
        """Add a step for each pending call. Other middleware may have answered or edited some."""
        run, results = self._run, self._results | latest_results(messages)
        for action in run.state.pending:
            call_id = vars(action).get("tool_call_id", "")
            outcome, started = self._failures.get(call_id), call_id in self.started
            if call_id in results and (outcome is None or outcome.raises):
                started, known = started or outcome is not None, call_id not in self.unknown
                outcome = run.judge.tool_message(results[call_id], started=started, known=known)
                if collector := self._collectors.pop(call_id, None):
                    outcome = collector.added_to(outcome)
            run.add_step(action, outcome or run.judge.unfinished(started=started))
        for noted in (self.started, self.unknown, self._failures, self._results, self._order):
            noted.clear()

    def advice(self) -> dict[str, str]:
        """The conditions' notes so far, by the id of the call whose result each one follows."""
        notes, call_id = {}, ""
        for entry in self._run.state.entries:
            if isinstance(entry, StepTaken):
                call_id = (entry.step.action and entry.step.action.call_id) or ""
            elif isinstance(entry, Advice):
                notes[call_id] = entry.text
        return notes

    def _in_place_of_repeat(self, request: ToolCallRequest, key: str) -> BaseMessage | None:
        """The result of a call that ran before a crash or is still running, and must not again."""
        call, judge = request.tool_call, self._run.judge
        earlier = self._journal.calls if self._journal else {}
        if result := earlier.get(key):
            self.started.add(call["id"] or "")
            return result
        if request.tool is None:
            return None
        caller = ToolCaller(request.tool)
        if key in earlier and not caller.is_idempotent:
            return self._failed(call, judge.failure(judge.words.say("outcome_unknown")))
        if self._overdue.is_repeat(caller, call["args"]):
            return self._failed(call, judge.still_running(call["name"]))
        return None

    def _approval(self, request: ToolCallRequest) -> Flow[Approval]:
        """A tool that needs approval gets it from the graph's own reviewer, or else from a chat."""
        tool, call = request.tool, request.tool_call
        if tool is None or not approval_reason(tool):
            return ALLOWED
        reviews = (one.interrupt_on.get(tool.name) for one in self._reviewers)
        if any(review and not review.get("when") for review in reviews):
            return ALLOWED
        asked = request_for(
            self._run, ToolCaller(tool), Action(tool.name, call["args"], call["id"])
        )
        return (yield from seek_approval(self._run, asked))

    def _prepare(
        self, request: ToolCallRequest, handler: Callable[[Any], Any], attempt: Attempt
    ) -> Call:
        run, timeout = self._run, self._run.settings.tool_timeout
        report = None
        if request.tool is not None:
            caller = ToolCaller(request.tool)
            caller.arguments.check_names(request.tool_call["args"])
            timeout = timeout if caller.timeout is None else caller.timeout
            may_be_abandoned = run.scope.cancellation.bounded or timeout is not None
            tool = caller.tool
            collector = self._collectors[request.tool_call["id"] or ""] = Collector()
            if tool.response_format != "content" or _return_type(tool) in _PLAIN_TYPES:
                handler = collector.watching(handler)
            else:  # It may return a table or a figure, which LangChain turns into text at once.
                tool = with_methods(tool, **wrapped_methods(tool, collector.watching))
            if run.is_async and may_be_abandoned and not caller.has_async:
                invoke = attempt.watching(tool.invoke)
                tool = with_methods(tool, ainvoke=partial(on_own_thread, invoke))
            elif not run.is_async and caller.has_sync is False:
                tool = with_methods(tool, invoke=partial(_awaited, tool.ainvoke))
            request = request.override(tool=tool)
            if not (caller.has_async if run.is_async else caller.has_sync is False):
                manager: Any = request.runtime.config["callbacks"]
                watch = ToolWatch(tool, manager)
                watch.added_to(manager)
                report = watch.report
        name = request.tool_call["name"]
        function = attempt.watching(partial(handler, request))
        return Call(name, function, run.is_async, timeout=timeout, on_abandon=report)

    def _failed(self, call: Any, outcome: Outcome) -> ToolMessage:
        self._failures[call["id"] or ""] = outcome
        if outcome.stop:
            self.stop_for(outcome.stop)
        if outcome.raises:
            raise outcome.raises
        return error_result(call, outcome.note or outcome.value)


def _without_escapes(content: str, tool: BaseTool | None) -> str:
    """LangChain has written bytes as a literal. Only the return type tells that from text."""
    if tool and content.startswith(("b'", 'b"')) and "bytes" in _return_type(tool):
        with suppress(SyntaxError, ValueError):
            return as_text(literal_eval(content))
    return content


def _return_type(tool: BaseTool) -> str:
    with suppress(ValueError):
        annotation = signature(tool_function(tool)).return_annotation
        return annotation.__name__ if isinstance(annotation, type) else str(annotation)
    return ""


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
    """Comes after the meter, and so hears of no call that a cap or later middleware refuses."""

    run_inline = True
    has_started = False

    def on_tool_start(self, *args: Any, **kwargs: Any) -> None:
        self.has_started = True
