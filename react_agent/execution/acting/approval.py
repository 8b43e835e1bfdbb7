"""Asks a person before chosen tools run. The run's clock is paused meanwhile."""

from __future__ import annotations

import json
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from react_agent.execution.acting.arguments import Arguments, ToolInput
from react_agent.execution.run import Run
from react_agent.records import Action, Approval, Stop, StopReason
from react_agent.runtime.effects import Call, Flow
from react_agent.termination.halt import Halt


@dataclass(frozen=True, slots=True, kw_only=True)
class ApprovalRequest(Action):
    """The call that an approver is asked about. Its arguments have passed the tool's schema."""

    context: Any = field(repr=False)
    """What the caller gave as `context=`."""
    arguments: Arguments = field(repr=False)

    def check_edit(self, edit: ToolInput) -> ToolInput:
        """The input to run with instead. Raises `InvalidValue` if the tool cannot take it."""
        return self.arguments.checked_edit(edit, self.context)


Approver = Callable[[Any], Approval | bool | Awaitable[Approval | bool]]
ALLOWED = Approval(True)


def as_approval(decision: Any) -> Approval:
    if not isinstance(decision, Approval | bool | None):  # The text "no" must not mean yes.
        raise TypeError(f"A decision is True, False or an Approval, not {decision!r}")
    return decision if isinstance(decision, Approval) else Approval(bool(decision))


def approvers_of(run: Run) -> list[Approver]:
    """The executor's approver, and then those of the work around the run, innermost first."""
    return [one for one in (run.options.approver, *reversed(run.scope.approvers)) if one]


def seek_approval(run: Run, request: ApprovalRequest) -> Flow[Approval]:
    """Ask each approver in turn. All must allow the call, and each sees the edits before it."""
    approvers, edit = approvers_of(run), None
    if not approvers:
        return Approval(False, reason=run.options.words.say("nobody"))
    for approver in approvers:
        approval = yield from _ask(run, approver, request)
        if not approval.allowed:
            return approval
        if approval.tool_input is not None:
            edit = request.check_edit(approval.tool_input)
            request = replace(request, tool_input=request.arguments.checked(edit, request.context))
    return Approval(True, edit)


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
