"""Decides which calls may run, by asking a person or by suspending the run."""

from __future__ import annotations

import json
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from langchain_core.agents import AgentAction

from react_agent.execution.acting.arguments import Arguments, ToolInput
from react_agent.execution.acting.tool_calls import Toolbox, ToolCaller
from react_agent.execution.journal import DurableJournal
from react_agent.execution.run import Run
from react_agent.execution.state import AwaitingApproval, as_recorded
from react_agent.records import Action, Approval, DecisionNote, Stop, StopReason
from react_agent.redaction import redact
from react_agent.runtime.effects import Call, Flow
from react_agent.schemas import InvalidValue
from react_agent.serialising import jsonable
from react_agent.termination.halt import Halt
from react_agent.tools.adapt import real_names
from react_agent.views.text import call_text


@dataclass(frozen=True, slots=True, kw_only=True)
class ApprovalRequest(Action):
    """The call that an approver is asked about. Its arguments have passed the tool's schema."""

    context: Any = field(repr=False)
    """What the caller gave as `context=`."""
    arguments: Arguments = field(repr=False)
    reason: str | None = None
    """Why the call needs approval, if it is the tool that asks for it."""

    def check_edit(self, edit: ToolInput) -> ToolInput:
        """The input to run with instead. Raises `InvalidValue` if the tool cannot take it."""
        return self.arguments.checked_edit(edit, self.context)


Approver = Callable[[Any], Approval | bool | Awaitable[Approval | bool]]
ALLOWED = Approval(True)


def as_approval(decision: Any) -> Approval:
    if not isinstance(decision, Approval | bool | None):  # The text "no" must not mean yes.
        raise TypeError(f"A decision is True, False or an Approval, not {decision!r}")
    return decision if isinstance(decision, Approval) else Approval(bool(decision))


class Decider:
    """`given` are the decisions that a suspended run was resumed with, by pending position."""

    def __init__(self, run: Run, toolbox: Toolbox, given: Mapping[int, Approval]) -> None:
        self._run, self._toolbox = run, toolbox
        tools = [caller.tool for caller in toolbox.callers.values()]
        self._guarded = real_names(run.settings.require_approval, tools)
        self._guarded += [name for name, one in toolbox.callers.items() if one.approval_reason]
        self.pending: tuple[Action, ...] = ()
        """The calls that the run was suspended for."""
        # What was suspended needs a decision, whatever this executor's own settings are.
        latest, actions = run.state.latest, run.state.pending
        positions = latest.positions if isinstance(latest, AwaitingApproval) else ()
        self._suspended = [actions[at] for at in positions]
        self._given = [(actions[at], approval) for at, approval in given.items()]

    def suspend_if_nobody_can_decide(self) -> Flow[None]:
        """Raise `Halt` if a durable run needs a decision that it has no way to get."""
        run = self._run
        if not isinstance(run.journal, DurableJournal) or _approvers_of(run):
            return
        requests = {}
        for at, action in enumerate(run.state.pending):
            if self._needs_approval(action) and self._given_for(action) is None:
                with suppress(InvalidValue):  # The model is told of that when the run goes on.
                    requests[at] = self._request(action)
        if requests:
            yield from run.save_suspension(list(requests))
            self.pending = tuple(Action(r.tool, r.tool_input, r.call_id) for r in requests.values())
            details: dict[str, Any] = {"tools": [call.tool for call in self.pending]}
            if why := next((one.reason for one in requests.values() if one.reason), None):
                details["why"] = why
            raise Halt(Stop(StopReason.AWAITING_APPROVAL, details))

    def decide(self, action: AgentAction) -> Flow[Approval]:
        """Raises `InvalidValue` if the tool would refuse the call, or an approver's edit of it."""
        if not self._needs_approval(action):
            return ALLOWED
        if given := self._given_for(action):
            return replace(given, by=given.by or "the caller of resume")
        request = self._request(action)
        yield from self._run.save()  # A person may take long, and the reply has been paid for.
        return (yield from seek_approval(self._run, request))

    def _needs_approval(self, action: AgentAction) -> bool:
        required = action.tool in self._guarded
        return required or any(action is one for one in self._suspended)

    def _given_for(self, action: AgentAction) -> Approval | None:
        return next((approval for one, approval in self._given if one is action), None)

    def _request(self, action: AgentAction) -> ApprovalRequest:
        return request_for(self._run, self._toolbox.callers[action.tool], as_recorded(action))


def request_for(run: Run, caller: ToolCaller, call: Action) -> ApprovalRequest:
    """Raises `InvalidValue` if the tool would refuse the call."""
    arguments, context, reason = caller.arguments, run.scope.context, caller.approval_reason
    shown = _shown(arguments, call.tool_input, context)
    return ApprovalRequest(
        call.tool, shown, call.call_id, context=context, arguments=arguments, reason=reason
    )


def _shown(arguments: Arguments, given: ToolInput, context: Any) -> ToolInput:
    """The input to show a person. Sent back as an edit, it must make the very same call.

    An edit goes through the tool's validators. If those would change the checked values again, as
    from dollars to cents, the person sees the input as the tool's validators are going to get it.
    """
    checked = arguments.checked(given, context)
    with suppress(InvalidValue):
        if arguments.checked(jsonable(checked, str), context) == checked:
            return checked
    return arguments.named(given)


def _approvers_of(run: Run) -> list[Approver]:
    """The executor's approver, and then those of the work around the run, innermost first."""
    return [one for one in (run.settings.approver, *reversed(run.scope.approvers)) if one]


def seek_approval(run: Run, request: ApprovalRequest) -> Flow[Approval]:
    """Ask each approver in turn. All must allow the call, and each sees the edits before it."""
    approvers, edit, names = _approvers_of(run), None, []
    if not approvers:
        reasons = run.judge.words.say("nobody"), request.reason
        return Approval(False, reason=" ".join(filter(None, reasons)))
    for approver in approvers:
        approval = yield from _ask(run, approver, request)
        names.append(approval.by or _name_of(approver))
        if not approval.allowed:
            return replace(approval, by=names[-1])
        if approval.tool_input is not None:
            edit = request.check_edit(approval.tool_input)
            request = replace(request, tool_input=_shown(request.arguments, edit, request.context))
    return Approval(True, edit, by=" and ".join(names))


def _name_of(approver: Approver) -> str:
    if getattr(approver, "__module__", "").startswith("react_agent."):
        return "the user"
    name = getattr(approver, "__name__", "")
    return f"the approver {name}" if name.isidentifier() else "the approver"


def decision_note(asked: AgentAction, approval: Approval) -> DecisionNote | None:
    """What a step keeps of the decision on its call, if anybody made one."""
    if not approval.by:
        return None
    outcome, text = "approved" if approval.allowed else "rejected", approval.reason
    if approval.allowed and approval.tool_input is not None:
        outcome, text = "edited", call_text(asked.tool, jsonable(approval.tool_input))
    subject = call_text(asked.tool, jsonable(asked.tool_input))
    return DecisionNote(outcome, redact(str(approval.by)), subject, redact(str(text)))


def _ask(run: Run, approver: Approver, request: ApprovalRequest) -> Flow[Approval]:
    # In sync code the approver stays on the caller's thread, where `input()` and Ctrl-C work.
    call = Call("", partial(approver, request), inline=not run.is_async)
    with run.scope.clock.paused():
        yield from run.perform([call])
    if call.abandoned or run.scope.cancellation.cancelled:
        raise Halt(run.scope.interruption() or Stop(StopReason.CANCELLED))
    if call.error:
        raise call.error
    return as_approval(call.value)


def edited(action: Action, text: str) -> Approval:
    """Allow the call with the input that a person typed."""
    if isinstance(action.tool_input, dict):
        with suppress(ValueError, RecursionError):
            if isinstance(arguments := json.loads(text), dict):
                return Approval(True, arguments)
    return Approval(True, text)
