"""Asks a person before chosen tools run. The run's clock stands still meanwhile."""

from __future__ import annotations

import inspect
import json
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

from react_agent.records import Action, Stop, StopReason
from react_agent.runtime.effects import Call, Flow
from react_agent.termination.halt import Halt

if TYPE_CHECKING:
    from react_agent.execution.run import Run


@dataclass(frozen=True)
class Approval:
    """A verdict on a tool call. `tool_input` replaces its input; the model is told `reason`."""

    allowed: bool
    tool_input: str | dict[str, Any] | None = None
    reason: str = ""


Approver = Callable[[Action], Approval | bool | Awaitable[Approval | bool]]
ALLOWED = Approval(True)


def seek_approval(run: Run, action: Action) -> Flow[Approval]:
    approver = run.executor.approver or run.scope.approver
    if approver is None:
        return Approval(False, reason=run.words.say("nobody"))
    is_async = inspect.iscoroutinefunction(approver)
    # A plain approver stays on the caller's thread, where `input()` and Ctrl-C work.
    call = Call("", partial(approver, action), is_async, inline=not (is_async or run.is_async))
    with run.scope.clock.paused():
        yield from run.perform([call])
    if call.abandoned or run.scope.cancelled:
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
