"""Stops a run that is stuck: it keeps repeating a tool call, or keeps failing."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from react_agent.records import Action, Progress, Step, StepStatus, Stop, StopReason
from react_agent.termination.conditions import Condition, any_of

_MEMORY = 100
"""How many steps back a call is remembered, which keeps a check's cost level in a long run."""
_COMMENTARY = frozenset(
    {"description", "explanation", "justification", "purpose", "intent"}
    | {"rationale", "reason", "reasoning", "thought", "thoughts"}
)
"""Arguments in which a model says why it makes a call, and which it rewords each time."""
_USES_ITS_WORDING = re.compile(
    r"(?:^|[\W_])(?i:add|append|book|create|insert|log|new|open|post|record|save|send|set|submit"
    r"|update|write|delegate|task)(?![a-z])"
)
"""The names of tools that store such an argument, or hand it to a sub-agent."""
_READS_AS_FAILURE = re.compile(
    r"\W*(?:error|invalid|failed|could not|cannot|unable|no (?:more )?results?)\b", re.IGNORECASE
)


@dataclass(frozen=True)
class RepetitionTermination(Condition):
    """Stops when the same call gives the same result `max_repeats` times with no progress between.

    Progress is a call, or a result, that is new and did not fail, so editing a file and running
    the same linter again is no loop. The model is warned from the second time on.

    The guard remembers 100 steps. It ignores case, spacing, final punctuation, and arguments such
    as `description` or `reason`, unless the tool's name says that it uses them (`add_note`,
    `task`). A tool opts out with `metadata={"repeatable": True}`.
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
    """The latest iteration's repeats, and in how many iterations since any progress each was made.

    A refused call counts whatever came between, since each time it is put to a person again.
    """
    if not progress.steps or progress.steps[-1].iteration != progress.iteration:
        return
    steps = [step for step in progress.steps[-_MEMORY:] if step.action]
    latest_first = reversed(range(len(steps)))
    since = next((steps[n].iteration for n in latest_first if _is_progress(steps[n], steps[:n])), 0)
    for step in reversed(steps):
        if step.iteration != progress.iteration:
            return
        start = 0 if step.status is StepStatus.REFUSED else since
        if start < step.iteration and step.action and step.status is not StepStatus.UNUSABLE:
            alike = {one.iteration for one in steps if one.iteration >= start and _same(one, step)}
            if len(alike) > 1 and not step.repeatable:
                yield step.action, len(alike)


def _is_progress(step: Step, earlier: Sequence[Step]) -> bool:
    """Many tools return their errors as text, so a result that begins like one is a failure."""
    if step.status is not StepStatus.OK or _READS_AS_FAILURE.match(step.observation or ""):
        return False
    alike = [one for one in earlier if one.observation == step.observation]
    return step.repeatable or not any(_same(one, step) for one in alike)


def _same(one: Step, other: Step) -> bool:
    """Whether one call had one outcome in both. A person may refuse for another reason."""
    if one.observation != other.observation and not (
        one.status is other.status is StepStatus.REFUSED
    ):
        return False
    assert one.action and other.action
    is_same_tool = (one.action.tool, one.branch) == (other.action.tool, other.branch)
    return is_same_tool and _input(one.action) == _input(other.action)


def _input(action: Action) -> Any:
    """What a call asks for, without its case, spacing, final punctuation and commentary."""
    given = action.tool_input
    if isinstance(given, dict) and not _USES_ITS_WORDING.search(action.tool):
        given = {name: value for name, value in given.items() if name not in _COMMENTARY} or given
    return _normalised(given)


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
