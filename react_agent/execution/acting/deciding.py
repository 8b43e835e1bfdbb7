"""Decides which of a reply's calls may run, by asking an approver or by suspending the run."""

from collections.abc import Mapping
from contextlib import suppress

from langchain_core.agents import AgentAction

from react_agent.execution.acting.approval import (
    ALLOWED,
    ApprovalRequest,
    approvers_of,
    seek_approval,
)
from react_agent.execution.acting.toolbox import Toolbox
from react_agent.execution.run import Run
from react_agent.execution.state import AwaitingApproval
from react_agent.records import Action, Approval, Stop, StopReason
from react_agent.runtime.effects import Flow
from react_agent.schemas import InvalidValue
from react_agent.termination.halt import Halt


class Decider:
    """`given` are the decisions that a suspended run was resumed with, by pending position."""

    def __init__(self, run: Run, toolbox: Toolbox, given: Mapping[int, Approval]) -> None:
        self._run, self._toolbox = run, toolbox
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
        if run.journal is None or approvers_of(run):
            return
        requests = {}
        for at, action in enumerate(run.state.pending):
            if self._needs_approval(action) and self._given_for(action) is None:
                with suppress(InvalidValue):  # The model is told of that when the run goes on.
                    requests[at] = self._request(action)
        if requests:
            if not isinstance(run.state.latest, AwaitingApproval):
                run.state.append(AwaitingApproval(tuple(requests)))
            yield from run.save()
            self.pending = tuple(Action(r.tool, r.tool_input, r.call_id) for r in requests.values())
            tools = [call.tool for call in self.pending]
            raise Halt(Stop(StopReason.AWAITING_APPROVAL, {"tools": tools}))

    def decide(self, action: AgentAction) -> Flow[Approval]:
        """Raises `InvalidValue` if the tool would refuse the call, or an approver's edit of it."""
        if not self._needs_approval(action):
            return ALLOWED
        if given := self._given_for(action):
            return given
        request = self._request(action)
        yield from self._run.save()  # A person may take long, and the reply has been paid for.
        return (yield from seek_approval(self._run, request))

    def _needs_approval(self, action: AgentAction) -> bool:
        required = action.tool in self._run.options.require_approval
        return required or any(action is one for one in self._suspended)

    def _given_for(self, action: AgentAction) -> Approval | None:
        return next((approval for one, approval in self._given if one is action), None)

    def _request(self, action: AgentAction) -> ApprovalRequest:
        arguments, context = self._toolbox.callers[action.tool].arguments, self._run.scope.context
        checked = arguments.checked(action.tool_input, context)
        call_id = vars(action).get("tool_call_id")
        return ApprovalRequest(action.tool, checked, call_id, context=context, arguments=arguments)
