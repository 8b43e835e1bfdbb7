"""Asks a person before chosen tools run. The run's clock is paused meanwhile."""

from __future__ import annotations

import json
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from react_agent.execution.run import Run
from react_agent.records import Action, Stop, StopReason
from react_agent.runtime.effects import Call, Flow
from react_agent.termination.halt import Halt


@dataclass(frozen=True)
class Approval:
    """A verdict on a tool call. `tool_input` replaces its input; the model is told `reason`."""

    allowed: bool
    tool_input: str | dict[str, Any] | None = None
    reason: str = ""


Approver = Callable[[Action], Approval | bool | Awaitable[Approval | bool]]
ALLOWED = Approval(True)


def seek_approval(run: Run, action: Action) -> Flow[Approval]:
    """Ask the executor's approver, and then those of the work around the run. All must allow."""
    approvers = [run.options.approver, *reversed(run.scope.approvers)]
    approval = Approval(False, reason=run.options.words.say("nobody"))
    for number, approver in enumerate(filter(None, approvers)):
        edit = approval.tool_input if number else None
        if edit is not None:
            action = replace(action, tool_input=edit)
        approval = yield from _ask(run, approver, action)
        if not approval.allowed:
            break
        if approval.tool_input is None:
            approval = replace(approval, tool_input=edit)
    return approval


def _ask(run: Run, approver: Approver, action: Action) -> Flow[Approval]:
    # In sync code the approver stays on the caller's thread, where `input()` and Ctrl-C work.
    call = Call("", partial(approver, action), inline=not run.is_async)
    with run.scope.clock.paused():
        yield from run.perform([call])
    if call.abandoned or run.scope.cancellation.cancelled:
        raise Halt(run.scope.interruption() or Stop(StopReason.CANCELLED))
    if call.error:
        raise call.error
    if not isinstance(call.value, Approval | bool | None):  # The text "no" must not mean yes.
        raise TypeError(f"An approver returns True, False or an Approval, not {call.value!r}")
    return call.value if isinstance(call.value, Approval) else Approval(bool(call.value))


def edited(action: Action, text: str) -> Approval:
    """Allow the call with the input that a person typed."""
    if isinstance(action.tool_input, dict):
        with suppress(ValueError, RecursionError):
            if isinstance(arguments := json.loads(text), dict):
                return Approval(True, arguments)
    return Approval(True, text)
