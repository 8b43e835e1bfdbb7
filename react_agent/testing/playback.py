"""Gives a run what a record holds: its replies, results and decisions, with their time and cost."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NoReturn

from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.messages.ai import UsageMetadata

from react_agent.errors import FatalToolError
from react_agent.execution.closing import without_notice
from react_agent.execution.resuming import reply_message
from react_agent.execution.run import Run
from react_agent.prompts.wording import brief
from react_agent.records import (
    NO_USAGE,
    Action,
    AnswerSource,
    Approval,
    RunRecord,
    Step,
    StepStatus,
    Stop,
    StopReason,
    Usage,
    details_of,
)
from react_agent.runtime.effects import Call
from react_agent.serialising import dump, jsonable
from react_agent.termination.halt import Halt, NotStarted

_BY_A_LIMIT = (StopReason.TIMEOUT, StopReason.COST, StopReason.TOKENS, StopReason.MAX_CALLS)
_FROM_OUTSIDE = (
    StopReason.CANCELLED,
    StopReason.REFUSAL,
    StopReason.RESOURCES,
    StopReason.AWAITING_APPROVAL,
)
"""The stops that a replay cannot reach by itself, and so takes from the record."""


class ReplayError(AssertionError):
    """The agent asked for something that the record lacks. The message says where they part."""


class Playback:
    """Serves one run. With `has_no_rules`, the agent takes every stop from the record."""

    run: Run

    def __init__(self, record: RunRecord, *, has_no_rules: bool) -> None:
        self._record, self._has_no_rules = record, has_no_rules
        self._steps: dict[int, list[Step]] = defaultdict(list)
        for step in record.steps:
            self._steps[step.iteration].append(step)
        self._played: set[int] = set()
        self._replied_at = 0.0
        self._spent_after = NO_USAGE
        """The total after the latest iteration. Its tools are charged what its reply is not."""
        self.parting: str | None = None
        """Where the run and the record parted, if they did."""

    def require_reply(self) -> None:
        """End the run as the record ended, if that has no reply for the next iteration."""
        run, record, iteration = self.run, self._record, self.run.state.iterations + 1
        if iteration in self._steps:
            return
        if iteration <= record.iterations:
            run.add_missing_reply()
        self._wait_until(self._now() + self._stopped_at() - self._ended_at(iteration - 1))
        if record.reason == StopReason.MODEL_ERROR:
            error = RuntimeError(details_of(record).get("error", "The model failed."))
            run.stop_on_model_failure(error)
            raise error
        self._stop_or_part(Halt, iteration, "another reply from the model")

    def has_closing_reply(self) -> bool:
        """The recorded answer rests on all of the record's steps, so an earlier stop has none."""
        record = self._record
        is_at_end = _count_observed(self.run.state.steps) >= _count_observed(record.steps)
        was_made = record.answer_source == AnswerSource.GENERATED or record.closing_error
        return bool(was_made) and is_at_end

    def reply(self) -> AIMessage:
        record, iteration = self._record, self.run.state.iterations + 1
        if self.run.closing:
            message = AIMessage("" if record.closing_error else without_notice(record.output or ""))
            usage = record.usage - sum((step.usage for step in record.steps), NO_USAGE)
            seconds = record.elapsed - self._stopped_at()
        else:
            steps = self._steps[iteration]
            message, usage = reply_message(steps), sum((step.usage for step in steps), NO_USAGE)
            seconds = _replied_at(steps[0]) - self._ended_at(iteration - 1)
            message.response_metadata["iteration"] = iteration
            if confidence := steps[0].confidence:
                tokens = [{"logprob": math.log(confidence)}]
                message.response_metadata["logprobs"] = {"content": tokens}
            if record.reason == StopReason.TRUNCATED and iteration == record.iterations:
                message.response_metadata["finish_reason"] = "length"
        self._wait_until(self._now() + seconds)
        self._replied_at, self._spent_after = self._now(), usage + self.run.scope.budget.spent
        return _with_usage(message, usage) if usage.model_calls == 1 else message

    def decide(self, request: Action) -> Approval:
        """The decision that was made at the time. Nobody is asked again."""
        step = self._step_for(request.tool, request.tool_input, may_be_edited=True)
        if step and step.status is StepStatus.REFUSED:
            self._played.add(id(step))
            return Approval(False, reason=self._inside("refused", step.observation, reason=""))
        if step and step.action and not _is_same(step.action, request):
            return Approval(True, step.action.tool_input)
        return Approval(True)

    def tool_call(self, tool: str, given: Any, timeout: float | None, *, is_inline: bool) -> Call:
        """A call that gives the recorded result. Its time passes only on the run's clock."""
        step, run = self._step_for(tool, given), self.run
        asked = f"the result of {_shown(Action(tool, given))}"
        if step:
            self._played.add(id(step))

        def play() -> Any:
            if step is None or step.status in (StepStatus.REFUSED, StepStatus.UNUSABLE):
                self._part(run.state.iterations, asked)
            if step.status is StepStatus.UNFINISHED and not step.note:
                self._stop_or_part(NotStarted, run.state.iterations, asked)
            try:
                run.scope.meter.charge_tool_call()
            except Halt as halt:
                raise NotStarted(halt.stop) from None
            seconds = (step.returned_at or step.elapsed) - _replied_at(step)
            if is_inline:  # No limit can cut such a call short.
                run.scope.clock.advance(max(self._replied_at + seconds - self._now(), 0))
            elif timeout is not None and seconds > timeout:
                self._wait_until(self._replied_at + timeout)
                raise Halt(Stop(StopReason.TIMEOUT))
            else:
                self._wait_until(self._replied_at + seconds)
            if step.status is StepStatus.UNFINISHED:
                call.timeout = None  # So that a timeout counts as the run's, and not as the tool's.
                self._stop_or_part(Halt, run.state.iterations, asked)
            self._charge_nested_calls()
            return self._result_of(step)

        call = Call(tool, play, inline=True, timeout=timeout)
        return call

    def _result_of(self, step: Step) -> Any:
        if step.status is StepStatus.OK:
            return step.observation
        if step.observation is None:
            raise RuntimeError(step.error)
        if step.action and self._record.details == {"tool": step.action.tool, "error": step.error}:
            raise FatalToolError(self._inside("failed", step.observation, error=""))
        return ToolMessage(step.observation, tool_call_id="", status="error")

    def _charge_nested_calls(self) -> None:
        budget = self.run.scope.budget
        rest = replace(self._spent_after - budget.spent, tool_calls=0)
        if rest.model_calls > 0 and min(rest.input_tokens, rest.output_tokens) >= 0:
            budget.settle(budget.reserve(rest), rest)

    def _step_for(self, tool: str, given: Any, *, may_be_edited: bool = False) -> Step | None:
        calls = [
            (step, step.action)
            for step in self._steps.get(self.run.state.iterations, ())
            if step.action and step.action.tool == tool and id(step) not in self._played
        ]
        same = [step for step, action in calls if _is_same(action, Action(tool, given))]
        edited = [step for step, _ in calls if may_be_edited and step.note]
        return next(iter(same + edited), None)

    def _wait_until(self, moment: float) -> None:
        """Move the clock on, and raise `Halt` if the deadline comes first."""
        scope = self.run.scope
        seconds, left = max(moment - self._now(), 0), max(scope.clock.remaining(), 0)
        scope.clock.advance(min(seconds, left + 1e-6))
        if seconds > left and (stop := scope.interruption()):
            raise Halt(stop)

    def _stop_or_part(self, halt: type[Halt], iteration: int, asked: str) -> NoReturn:
        record, limits = self._record, self.run.settings.limits.numbers
        bounds = {name: then for name, then in record.limits.items() if name != "max_iterations"}
        is_as_tight = all(limits.get(name, math.inf) <= then for name, then in bounds.items())
        is_repeated = self._has_no_rules or record.reason in _FROM_OUTSIDE
        if not record.finished and (is_repeated or (record.reason in _BY_A_LIMIT and is_as_tight)):
            raise halt(Stop(record.reason, record.details))
        self._part(iteration, asked)

    def _part(self, iteration: int, asked: str) -> NoReturn:
        """A `Halt` ends the run, since an agent may be set up to handle any exception."""
        record = self._record
        held = ", ".join(map(_summary, self._steps.get(iteration, ())))
        self.parting = self.parting or (
            f"The agent and run {record.id} part at iteration {iteration}. The agent asks for "
            f"{asked}, but the record {f'has {held}' if held else f'ends ({record.reason})'}."
        )
        raise Halt(Stop(StopReason.CANCELLED))

    def _inside(self, name: str, observation: str | None, **blank: str) -> str:
        """The part of an observation that followed our own words."""
        opening = self.run.judge.words.say(name, **blank).strip()
        return (observation or "").removeprefix(opening).strip()

    def _now(self) -> float:
        return self.run.scope.clock.elapsed()

    def _ended_at(self, iteration: int) -> float:
        return max((step.elapsed for step in self._steps.get(iteration, ())), default=0.0)

    def _stopped_at(self) -> float:
        return self._record.stopped_at or self._record.elapsed


def _replied_at(step: Step) -> float:
    return step.elapsed if step.replied_at is None else step.replied_at


def _count_observed(steps: Sequence[Step]) -> int:
    return sum(step.observation is not None for step in steps)


def _with_usage(message: AIMessage, usage: Usage) -> AIMessage:
    message.usage_metadata = UsageMetadata(
        input_tokens=usage.input_tokens,
        output_tokens=usage.output_tokens,
        total_tokens=usage.total_tokens,
    )
    if usage.cost is not None:
        message.response_metadata["cost"] = float(usage.cost)
    return message


def _is_same(first: Action, second: Action) -> bool:
    """A stored input has been through JSON."""
    return bool(jsonable(first.tool_input, str) == jsonable(second.tool_input, str))


def _shown(call: Action) -> str:
    return f"{call.tool}({brief(dump(call.tool_input))})"


def _summary(step: Step) -> str:
    if step.action is None:
        return f"a reply with no call ({step.status})"
    has_result = step.status in (StepStatus.OK, StepStatus.FAILED)
    return _shown(step.action) + ("" if has_result else f" with no result ({step.status})")
