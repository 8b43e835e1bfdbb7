"""Carries out a reply's actions, and turns each outcome into a step."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

from langchain_core.agents import AgentAction
from langchain_core.exceptions import OutputParserException
from langchain_core.messages import ToolMessage

from react_agent.errors import FatalToolError
from react_agent.execution.acting.deciding import Decider
from react_agent.execution.acting.observations import explain_failure, hint_at_inline, log_failure
from react_agent.execution.acting.tool_calls import NotStarted
from react_agent.execution.acting.toolbox import Toolbox
from react_agent.execution.callbacks import RunCallbacks
from react_agent.execution.events import ActionEvent, ObservationEvent
from react_agent.execution.images import with_text
from react_agent.execution.run import Run
from react_agent.execution.state import CallsStarted, StepTaken
from react_agent.execution.text import RECORDED_CHARACTERS, as_text
from react_agent.providers.failures import is_interruption
from react_agent.records import Approval, StepStatus, Stop, StopReason
from react_agent.redaction import describe_error, redact
from react_agent.runtime.effects import Call, Flow
from react_agent.schemas import InvalidValue
from react_agent.termination.halt import Halt


@dataclass(slots=True)
class _Planned:
    action: AgentAction
    approval: Approval
    call: Call | None = None
    """`None` if the call was refused, or if there is a `failure` to report in its place."""
    failure: str | None = None


class Actor:
    """Acts for one run."""

    def __init__(
        self, run: Run, callbacks: RunCallbacks, toolbox: Toolbox, decider: Decider
    ) -> None:
        self._run = run
        self._callbacks = callbacks
        self._toolbox = toolbox
        self._decider = decider
        self._words = run.options.words

    def act(self) -> Flow[StepTaken | None]:
        """Act on the latest reply. Returns the step of a `return_direct` tool that answers."""
        state = self._run.state
        reply, actions = state.reply, state.pending
        if reply.error:
            yield from self._send_back(reply.text, reply.error)
            return None
        if self._run.journal and self._run.journal.is_watched:
            yield from self._run.save()
        for action in actions:
            yield ActionEvent(action)
        if isinstance(started := state.latest, CallsStarted):  # The process died during these.
            yield from self._call_together(actions[: len(started.decisions)], started.decisions)
        yield from self._decider.suspend_if_nobody_can_decide()
        # Stock makes a sync run's calls one by one. A durable run's decisions are saved together.
        at_once = self._run.is_async or not self._toolbox.is_stock or self._run.journal
        while state.pending:
            yield from self._call_together(state.pending if at_once else state.pending[:1])

        last = state.latest
        if len(reply.actions) == 1 and isinstance(last, StepTaken) and last.action:
            return last if self._returns_direct(last.action, last.step.status) else None
        return None

    def _call_together(
        self, actions: Sequence[AgentAction], earlier: Sequence[Approval] = ()
    ) -> Flow[None]:
        run = self._run
        planned = []
        for action, decision in zip_longest(actions, earlier):
            planned.append((yield from self._plan(action, decision)))
        if calls := [one.call for one in planned if one.call]:
            if run.journal and not earlier:
                run.state.append(CallsStarted(tuple(one.approval for one in planned)))
                yield from run.save()
            try:
                yield from run.perform(calls)
            except Halt:
                raise
            except BaseException:  # Ctrl-C or a cancelled task, while the calls were under way.
                for one in planned:
                    run.leave_unfinished(started=one.call is not None)
                raise

        start = len(run.state.entries)
        stops = [self._add_outcome(one) for one in planned]
        if not any(stops):
            yield from run.save()
        for entry in run.state.entries[start:]:
            if isinstance(entry, StepTaken) and entry.action and entry.step.observation is not None:
                yield ObservationEvent(entry.action, entry.step, entry.value)
        if stop := next(filter(None, stops), None):
            raise Halt(stop)

    def _plan(self, action: AgentAction, earlier: Approval | None) -> Flow[_Planned]:
        """Get a decision on the call, and prepare it. `earlier` is one made before a crash."""
        try:
            approval = earlier or (yield from self._decider.decide(action))
        except InvalidValue as fault:
            text = self._words.say("invalid", tool=action.tool, error=redact(str(fault)))
            return _Planned(action, Approval(False, reason=str(fault)), failure=text)
        if approval.allowed and approval.tool_input is not None:
            action.tool_input = approval.tool_input
        caller = self._toolbox.callers.get(action.tool)
        if earlier and approval.allowed and caller and not caller.is_idempotent:
            return _Planned(action, approval, failure=self._words.say("outcome_unknown"))
        yield from self._callbacks.notify(
            "on_agent_action", action, color="green", verbose=self._run.options.verbose
        )
        return _Planned(action, approval, self._call(action) if approval.allowed else None)

    def _call(self, action: AgentAction) -> Call:
        toolbox = self._toolbox
        if caller := toolbox.callers.get(action.tool):
            call_id = vars(action).get("tool_call_id")
            return caller.call(self._run, self._callbacks, action.tool_input, call_id)
        names = {"requested_tool_name": action.tool, "available_tool_names": [*toolbox.callers]}
        return toolbox.unknown_tool.call(self._run, self._callbacks, names)

    def _add_outcome(self, planned: _Planned) -> Stop | None:
        """Add one call's step. Returns a stop if its outcome ends the run."""
        action, approval, call = planned.action, planned.approval, planned.call
        self._run.tool_returned_at = call.ended_at if call else None
        note = None
        if approval.tool_input is not None and approval.allowed:
            note = self._words.say("edited", input=as_text(approval.tool_input))
        if planned.failure:
            self._observe(action, planned.failure, StepStatus.FAILED, note)
            return None
        if call is None:
            refusal = self._words.say("refused", reason=approval.reason).strip()
            self._observe(action, refusal, StepStatus.REFUSED)
            return None
        if call.abandoned or isinstance(call.error, Halt):
            return self._add_stopped(action, call, note)
        if call.error is not None:
            return self._add_error(action, call.error, note)
        value, status = call.value, StepStatus.OK
        if action.tool not in self._toolbox.callers:
            status = StepStatus.UNUSABLE
        elif isinstance(value, ToolMessage) and not self._toolbox.is_stock:
            status = StepStatus.FAILED if value.status == "error" else status
            value = value.content
        self._observe(action, value, status, note)
        return None

    def _add_stopped(self, action: AgentAction, call: Call, note: str | None) -> Stop | None:
        """The call ran out of its own time, or a limit of the run stopped it."""
        if stop := self._run.stop_behind(call):
            self._run.leave_unfinished(started=not isinstance(call.error, NotStarted), note=note)
            return stop
        text = self._words.say("timed_out", tool=action.tool, seconds=call.timeout)
        self._observe(action, text, StepStatus.FAILED, note)
        return None

    def _add_error(
        self, action: AgentAction, error: BaseException, note: str | None
    ) -> Stop | None:
        run, caller = self._run, self._toolbox.callers.get(action.tool)
        if is_interruption(error) or caller is None:
            run.leave_unfinished(started=True, note=note)
            raise error
        hint_at_inline(error)
        fatal = isinstance(error, FatalToolError)
        if not fatal and not run.options.handle_tool_errors:
            run.error_reason = StopReason.TOOL_ERROR
            run.leave_unfinished(error=describe_error(error))
            raise error
        text = explain_failure(caller.tool, error, self._words)
        step = self._observe(
            action, text, StepStatus.FAILED, note, log_failure(caller.tool, error)
        ).step
        return (
            Stop(StopReason.TOOL_ERROR, {"tool": action.tool, "error": step.error})
            if fatal
            else None
        )

    def _observe(
        self,
        action: AgentAction,
        value: Any,
        status: StepStatus,
        note: str | None = None,
        traceback: str | None = None,
    ) -> StepTaken:
        limit = self._toolbox.observation_limit
        whole = as_text(value, max(limit or 0, RECORDED_CHARACTERS))
        text = self._words.cut(whole, limit or RECORDED_CHARACTERS)
        if limit is not None and text is not whole and not self._returns_direct(action, status):
            value = with_text(value, text)
        error = None if status is StepStatus.OK else text
        return self._run.add_step(
            action,
            status,
            value=value,
            observation=text,
            error=error,
            note=note,
            traceback=traceback,
        )

    def _returns_direct(self, action: AgentAction, status: StepStatus) -> bool:
        return status is StepStatus.OK and self._toolbox.callers[action.tool].tool.return_direct

    def _send_back(self, text: str, error: OutputParserException) -> Flow[None]:
        """Tell the model what was wrong with its reply, as `handle_parsing_errors` says to."""
        run, log = self._run, str(error)
        policy = run.options.handle_parsing_errors
        if policy is False:
            run.error_reason = StopReason.PARSE_ERROR
            action = AgentAction("_Exception", "", text)
            run.add_step(action, StepStatus.UNUSABLE, value="", observation="", error=log)
            raise ValueError(
                "An output parsing error occurred. To send it back to the agent, pass "
                f"`handle_parsing_errors=True` to the executor. This is the error: {error}"
            ) from error
        if policy is not True:
            note = policy if isinstance(policy, str) else policy(error)
        elif error.send_to_llm:
            note, log = str(error.observation), str(error.llm_output)
        else:
            note = "Invalid or incomplete response"
        action = AgentAction("_Exception", note, log if self._toolbox.is_stock else text)
        if not run.is_async:  # Stock tells callbacks of this action in sync runs only.
            yield from self._callbacks.notify("on_agent_action", action, color="green")
        entry = self._observe(action, note, StepStatus.UNUSABLE)
        echo = self._toolbox.bad_reply.call(run, self._callbacks, note)
        yield from run.perform([echo])
        if echo.error:
            raise echo.error
        yield ObservationEvent(action, entry.step, note)
