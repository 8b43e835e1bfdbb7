"""Carries out a reply's actions, and adds a step for what the judge makes of each outcome."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import zip_longest
from typing import Any

from langchain_core.agents import AgentAction
from langchain_core.exceptions import OutputParserException

from react_agent.execution.acting.approval import Decider, decision_note
from react_agent.execution.acting.attempts import Attempt, OverdueCalls
from react_agent.execution.acting.collecting import Collector
from react_agent.execution.acting.tool_calls import Toolbox, hint_at_inline
from react_agent.execution.callbacks import RunCallbacks
from react_agent.execution.events import ActionEvent, ObservationEvent
from react_agent.execution.judge import feedback
from react_agent.execution.run import Run
from react_agent.execution.state import CallsStarted, Outcome, Reply, StepTaken, unusable_action
from react_agent.execution.text import as_text
from react_agent.records import Approval, StepStatus, StopReason
from react_agent.runtime.effects import Call, Flow
from react_agent.schemas import InvalidValue
from react_agent.termination.halt import Halt


@dataclass(slots=True)
class Planned:
    action: AgentAction
    approval: Approval
    work: Call | Outcome
    """The call to make, or the outcome that stands in its place."""
    collector: Collector = field(default_factory=Collector)


class Actor:
    """Acts for one run."""

    def __init__(
        self,
        run: Run,
        callbacks: RunCallbacks,
        toolbox: Toolbox,
        decider: Decider,
        max_concurrency: int | None,
    ) -> None:
        self._run = run
        self._callbacks = callbacks
        self._toolbox = toolbox
        self._decider = decider
        self._overdue = OverdueCalls(run.scope.context)
        self._max_concurrency = max_concurrency or None

    def act(self) -> Flow[Reply | None]:
        """Act on the latest reply. Returns the answer, if a `return_direct` tool gave one."""
        run, state = self._run, self._run.state
        reply, actions = state.reply, state.pending
        if reply.error:
            yield from self._send_back(reply.text, reply.error)
            return None
        if run.journal and run.journal.is_watched:
            yield from run.save()
        for action in actions:
            yield ActionEvent(action)
        if isinstance(started := state.latest, CallsStarted):  # The process died during these.
            yield from self._call_together(actions[: len(started.decisions)], started.decisions)
        yield from self._decider.suspend_if_nobody_can_decide()
        while state.pending:
            yield from self._call_together(self._next_actions())
        last = state.latest
        if len(reply.actions) == 1 and isinstance(last, StepTaken) and last.action:
            is_answer = last.step.status is StepStatus.OK and self._returns_direct(last.action)
            return run.judge.direct_answer(last.value) if is_answer else None
        return None

    def _next_actions(self) -> Sequence[AgentAction]:
        """The pending actions that run at the same time."""
        actions, begun = self._run.state.pending[: self._max_concurrency], set()
        for at, action in enumerate(actions):
            if action.tool in begun:
                return actions[:at]
            if (caller := self._toolbox.callers.get(action.tool)) and caller.is_sequential:
                begun.add(action.tool)
        return actions

    def _call_together(
        self, actions: Sequence[AgentAction], earlier: Sequence[Approval] = ()
    ) -> Flow[None]:
        run = self._run
        planned = []
        for action, decision in zip_longest(actions, earlier):
            planned.append((yield from self._plan(action, decision)))
        for step, one in enumerate(planned if earlier else (), len(run.state.steps)):
            one.work = run.state.ended.get(step, one.work)
        if attempts := self._attempts(planned):
            if not earlier:
                yield from run.save_intent([one.approval for one in planned])
            try:
                yield from run.perform([*attempts])
            except Halt:
                raise
            except BaseException:  # Ctrl-C or a cancelled task, while the calls were under way.
                for one in planned:
                    started = isinstance(one.work, Call)
                    run.add_step(one.action, run.judge.unfinished(started=started))
                raise
        for call, attempt in attempts.items():
            self._overdue.note(call, attempt)
        outcomes = [self._outcome(one) for one in planned]
        entries = [
            run.add_step(
                one.action,
                outcome,
                getattr(one.work, "ended_at", None),
                decision=decision_note(asked, one.approval),
            )
            for asked, one, outcome in zip(actions, planned, outcomes, strict=True)
        ]
        if error := next((one.raises for one in outcomes if one.raises), None):
            raise error
        stop = next((one.stop for one in outcomes if one.stop), None)
        if not stop:
            yield from run.save()
        for entry in entries:
            if entry.action and entry.step.observation is not None:
                yield ObservationEvent(entry.action, entry.step, entry.value)
        if stop:
            raise Halt(stop)

    def _plan(self, action: AgentAction, earlier: Approval | None) -> Flow[Planned]:
        """Get a decision on the call, and prepare it. `earlier` is one made before a crash."""
        judge, callers = self._run.judge, self._toolbox.callers
        caller = callers.get(action.tool)
        try:
            if caller:
                caller.arguments.check_names(action.tool_input)
            approval = earlier or (yield from self._decider.decide(action))
        except InvalidValue as fault:
            refused = Approval(False, reason=str(fault))
            return Planned(action, refused, judge.invalid_arguments(action.tool, str(fault)))
        if approval.allowed and approval.tool_input is not None:
            action = action.model_copy(update={"tool_input": approval.tool_input})
        if earlier and approval.allowed and caller and not caller.is_idempotent:
            return Planned(action, approval, judge.failure(judge.words.say("outcome_unknown")))
        yield from self._callbacks.announce("on_agent_action", action)
        if not approval.allowed:
            return Planned(action, approval, judge.refusal(approval.reason))
        if caller is None:
            return Planned(action, approval, judge.unknown_tool(action.tool, [*callers]))
        if self._overdue.is_repeat(caller, action.tool_input):
            return Planned(action, approval, judge.still_running(action.tool))
        if refusal := self._run.note_tool(action.tool, caller.tool.metadata):
            return Planned(action, Approval(False, reason=str(refusal.observation)), refusal)
        call_id = vars(action).get("tool_call_id")
        call = caller.call(self._run, self._callbacks, action.tool_input, call_id)
        return Planned(action, approval, call)

    def _attempts(self, planned: Sequence[Planned]) -> dict[Call, Attempt]:
        """The calls to make, each of them followed to its real end."""
        attempts = {}
        for step, one in enumerate(planned, len(self._run.state.steps)):
            if isinstance(call := one.work, Call):
                attempts[call] = attempt = Attempt(call.name, one.action.tool_input)
                call.function = attempt.watching(one.collector.watching(call.function))
                if self._run.journal and len(planned) > 1:
                    attempt.on_end = partial(self._save_outcome, step, call, one.collector)
        return attempts

    def _save_outcome(
        self, step: int, call: Call, collector: Collector, value: Any, error: Exception | None
    ) -> None:
        """A crash must not lose a result that is only waiting for the other calls."""
        ended = Call(call.name, call.function, value=value, error=error)
        self._run.save_outcome(step, collector.added_to(self._run.judge.outcome(ended, None)))

    def _outcome(self, planned: Planned) -> Outcome:
        run, outcome, edit = self._run, planned.work, planned.approval.tool_input
        if isinstance(call := outcome, Call):
            hint_at_inline(call.error)
            whole = self._returns_direct(planned.action)
            outcome = run.judge.outcome(call, run.stop_behind(call), whole=whole)
            outcome = planned.collector.added_to(outcome)
        assert isinstance(outcome, Outcome)
        may_have_run = outcome.observation is not None or outcome.note
        if edit is None or not planned.approval.allowed or not may_have_run:
            return outcome
        notes = outcome.note, run.judge.words.say("edited", input=as_text(edit))
        return replace(outcome, note="\n\n".join(filter(None, notes)))

    def _returns_direct(self, action: AgentAction) -> bool:
        return self._toolbox.callers[action.tool].tool.return_direct

    def _send_back(self, text: str, error: OutputParserException) -> Flow[None]:
        """Tell the model what was wrong with its reply, as `handle_parsing_errors` says to."""
        run, policy = self._run, self._run.settings.handle_parsing_errors
        if policy is False:
            run.blame(StopReason.PARSE_ERROR)
            outcome = replace(run.judge.unusable(""), error=str(error))
            run.add_step(unusable_action("", text), outcome)
            raise ValueError(
                "An output parsing error occurred. To send it back to the agent, pass "
                f"`handle_parsing_errors=True` to the executor. This is the error: {error}"
            ) from error
        note = feedback(error, policy)
        action = yield from self._action_for_fault(note, text, error)
        entry = run.add_step(action, run.judge.unusable(note))
        yield ObservationEvent(action, entry.step, note)

    def _action_for_fault(
        self, note: str, text: str, error: OutputParserException
    ) -> Flow[AgentAction]:
        action = unusable_action(note, text)
        yield from self._callbacks.announce("on_agent_action", action)
        return action
