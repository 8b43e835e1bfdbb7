"""Replays recorded runs against conditions, to find which runs they would have stopped."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from itertools import groupby

from react_agent.analysis.needs import needs_of, room_by_step
from react_agent.errors import SetupError
from react_agent.records import (
    NO_USAGE,
    Progress,
    RunRecord,
    Step,
    StepStatus,
    Stop,
    StopReason,
    Usage,
)
from react_agent.termination.conditions import Condition
from react_agent.termination.confidence import confidence_source
from react_agent.termination.limits import Limits
from react_agent.termination.resources import ResourceBasedTermination


@dataclass(frozen=True)
class StoppedRun:
    """A run that would have stopped after `iteration`. `saved` ignores any closing call."""

    id: str
    reason: str
    iteration: int
    saved: Usage
    lost_right_answer: bool


@dataclass(frozen=True)
class Replay:
    """The outcome of a replay: how many `runs` were checked, and which would have `stopped`."""

    runs: int
    stopped: tuple[StoppedRun, ...] = field(repr=False)
    saved: Usage
    right_answers_lost: int


def replay(records: Iterable[RunRecord], condition: Condition) -> Replay:
    if any(isinstance(leaf, ResourceBasedTermination) for leaf in condition.leaves()):
        raise SetupError("Memory and CPU time are not recorded, so they cannot be replayed.")
    if condition.limits.shared:
        raise SetupError("A shared budget depends on other runs, so it cannot be replayed.")
    readers = [leaf.name for leaf in condition.leaves() if leaf.reads_text]
    runs, stopped = 0, []
    for record in records:
        if readers and not record.has_text:
            raise SetupError(
                f"{readers[0]} may read the steps' text, but run {record.id} was stored "
                "with store_text=False."
            )
        runs += 1
        if outcome := _replay_one(record, condition):
            stopped.append(outcome)
    saved = sum((run.saved for run in stopped), NO_USAGE)
    return Replay(runs, tuple(stopped), saved, sum(run.lost_right_answer for run in stopped))


def _replay_one(record: RunRecord, condition: Condition) -> StoppedRun | None:
    """Check the condition at the same points as a live run: after each reply and its tools."""

    def stopped(stop: Stop, at: Progress) -> StoppedRun:
        saved = sum((step.usage for step in record.steps), NO_USAGE) - at.usage
        lost = record.correct is True and at.answer is None
        return StoppedRun(record.id, stop.reason, at.iteration, saved, lost)

    source, before = confidence_source(condition), Progress()
    limits, position = _HardLimits(record, condition.limits), 0
    for _, group in groupby(record.steps, lambda step: step.iteration):
        steps = list(group)
        replied = _progress_after_reply(record, before, steps)
        if callable(source):
            replied = replace(replied, confidence=source(replied))
        replied_at = steps[0].replied_at or replied.elapsed
        if stop := condition.limits.out_of_iterations(before.iteration) or limits.stop_before(
            position, replied.usage, replied_at
        ):
            return stopped(stop, before)
        if stop := condition.check(replied):
            return stopped(stop, replied)
        done = tuple(step for step in steps if step.observation is not None)
        usage = sum((step.usage for step in steps), before.usage)
        position += len(steps)
        if stop := limits.stop_before(position - 1, usage, steps[-1].elapsed):
            return stopped(stop, replied)
        before = replace(replied, steps=before.steps + done, usage=usage, elapsed=steps[-1].elapsed)
        if done and (stop := condition.check(before)):
            return stopped(stop, before)
    return None


class _HardLimits:
    """Applies caps and a time limit to a record as a live run does: ahead of each call."""

    def __init__(self, record: RunRecord, limits: Limits) -> None:
        needs = needs_of(record)
        self._limits, self._room = limits, room_by_step(record)
        self._closing_calls = int(needs.closing_call)
        worked = record.stopped_at or record.elapsed
        self._limit_per_second = needs.time / worked if worked else 1.0

    def stop_before(self, step: int, used: Usage, elapsed: float) -> Stop | None:
        """The stop that keeps the run from getting this far into the step at this position."""
        seconds = self._limits.max_execution_time
        if seconds is not None and elapsed * self._limit_per_second > seconds:
            return Stop(StopReason.TIMEOUT, {"max_execution_time": seconds})
        cost, tokens = self._room[step]
        model_calls = used.model_calls + self._closing_calls
        return self._limits.passed_by(Usage(tokens, 0, cost, False, model_calls, used.tool_calls))


def _progress_after_reply(record: RunRecord, before: Progress, steps: list[Step]) -> Progress:
    first = steps[0]
    return Progress(
        iteration=first.iteration,
        elapsed=first.elapsed,
        usage=before.usage + replace(first.usage, tool_calls=0),
        steps=before.steps,
        reply=first.reply,
        confidence=first.confidence,
        actions=tuple(step.action for step in steps if step.action),
        answer=(record.output or "") if first.status is StepStatus.ANSWER else None,
    )
