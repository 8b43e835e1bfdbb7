"""Stops a run that is stuck: it keeps repeating a tool call, or keeps failing."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from react_agent.records import Action, Progress, StepStatus, Stop, StopReason
from react_agent.termination.conditions import Condition, any_of


@dataclass(frozen=True)
class RepetitionTermination(Condition):
    """Stops when the same call has given the same observation `max_repeats` times in one run.

    The model is warned from the second time on. A call whose result changes, as in polling, does
    not count as a repeat. Case, spacing and final punctuation in an input are ignored.
    """

    max_repeats: int = 3

    def __post_init__(self) -> None:
        if not isinstance(self.max_repeats, int) or self.max_repeats < 2:
            raise ValueError(f"max_repeats must be 2 or more, not {self.max_repeats!r}")

    def should_terminate(self, progress: Progress) -> Stop | None:
        for action, times in _repeats(progress):
            if times >= self.max_repeats:
                return Stop(StopReason.REPETITION, {"tool": action.tool, "times": times})
        return None

    def advise(self, progress: Progress) -> str | None:
        return "repeated" if any(_repeats(progress)) else None


@dataclass(frozen=True)
class ErrorStreak(Condition):
    """Stops after `length` iterations in a row in which every step had this `status`."""

    status: StepStatus
    length: int
    reason: StopReason

    def should_terminate(self, progress: Progress) -> Stop | None:
        steps = progress.steps
        if not steps or steps[-1].status is not self.status:
            return None
        if steps[-1].iteration != progress.iteration:
            return None
        last_good = next((s.iteration for s in reversed(steps) if s.status is not self.status), 0)
        streak = progress.iteration - last_good
        if streak < self.length:
            return None
        return Stop(self.reason, {"in_a_row": streak, "error": steps[-1].error})


def with_repetition_guard(conditions: list[Condition]) -> list[Condition]:
    """The conditions, and the default `RepetitionTermination` unless they have one already."""
    if any(isinstance(leaf, RepetitionTermination) for leaf in any_of(conditions).leaves()):
        return conditions
    return [*conditions, RepetitionTermination()]


def _repeats(progress: Progress) -> Iterator[tuple[Action, int]]:
    """The calls of the latest iteration that are repeats, and how often each has now happened."""
    for step in reversed(progress.steps):
        if step.iteration != progress.iteration:
            return
        action, observation = step.action, step.observation
        if action is None or step.status is StepStatus.UNUSABLE:
            continue
        tool, given = action.tool, _normalised(action.tool_input)
        if step.status is StepStatus.REFUSED:  # A person may give another reason each time.
            alike = [other for other in progress.steps if other.status is StepStatus.REFUSED]
        else:
            alike = [other for other in progress.steps if other.observation == observation]
        inputs = [one.action.tool_input for one in alike if one.action and one.action.tool == tool]
        if len(inputs) > 1 and (times := _count_alike(given, inputs)) > 1:
            yield action, times


def _count_alike(wanted: Any, inputs: list[Any]) -> int:
    """How many of `inputs` equal `wanted` once they are normalised."""
    if isinstance(wanted, str):
        return [_normalised_text(one) for one in inputs if type(one) is str].count(wanted)
    if isinstance(wanted, dict):
        inputs = [one for one in inputs if type(one) is dict]
        # Narrowing by one argument at a time spares normalising most inputs as a whole.
        for key, value in wanted.items():
            if isinstance(value, str):
                inputs = [
                    one
                    for one in inputs
                    if type(text := one.get(key)) is str and _normalised_text(text) == value
                ]
            elif not isinstance(value, dict | list):
                inputs = [one for one in inputs if one.get(key) == value]
    return list(map(_normalised, inputs)).count(wanted)


def _normalised(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _normalised(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_normalised(item) for item in value]
    return _normalised_text(value) if isinstance(value, str) else value


@lru_cache(maxsize=4096)
def _normalised_text(text: str) -> str:
    words = " ".join(text.casefold().split())
    return words.rstrip(" .,;!?。，；！？") or words
