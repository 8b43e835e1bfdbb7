"""Stops a run that keeps repeating the same tool call."""

from collections.abc import Iterator
from dataclasses import dataclass

from react_agent.records import Action, Progress, StepStatus, Stop, StopReason
from react_agent.termination.conditions import Condition


@dataclass(frozen=True)
class RepetitionTermination(Condition):
    """Stops when the same call has given the same observation `max_repeats` times in one run.

    The model is warned from the second time on. A call whose result changes, as in polling, does
    not count as a repeat.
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


def _repeats(progress: Progress) -> Iterator[tuple[Action, int]]:
    """The calls of the latest iteration that are repeats, and how often each has now happened."""
    for step in reversed(progress.steps):
        if step.iteration != progress.iteration:
            return
        action, observation = step.action, step.observation
        if action is None or step.status is StepStatus.UNUSABLE:
            continue
        alike = [other.action for other in progress.steps if other.observation == observation]
        times = sum(
            other is not None and (other.tool, other.tool_input) == (action.tool, action.tool_input)
            for other in alike
        )
        if times > 1:
            yield action, times
