"""What has happened in a run, as one append-only list of entries with real, unmasked text.

The model's transcript, `intermediate_steps` and the record's steps are all views of it.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import chain, repeat
from typing import Any, Literal

from langchain_core.agents import AgentAction, AgentFinish
from langchain_core.exceptions import OutputParserException

from react_agent.execution.images import with_text
from react_agent.execution.text import Bytes, as_text
from react_agent.records import Action, Approval, RunRecord, Step, StepStatus, Stop

Pair = tuple[AgentAction, Any]
"""An action and its observation, as in LangChain's `intermediate_steps`."""


@dataclass(slots=True)
class Reply:
    """The outcome of one planning call: actions, a finish or an error, and never two of them."""

    text: str
    actions: Sequence[AgentAction] = ()
    finish: AgentFinish | None = None
    error: OutputParserException | None = None
    confidence: float | None = None
    truncated: bool = False
    structured_response: Any = None
    """The answer as an instance of the `response_format`."""


@dataclass(frozen=True, slots=True)
class Outcome:
    """What became of a call or a reply. It has no `observation` if there is no result."""

    status: StepStatus
    observation: str | None = None
    value: Any = None
    """What the model is shown, of which `observation` is the text."""
    error: str | None = None
    note: str | None = None
    traceback: str | None = None
    stop: Stop | None = None
    """Set if the run must now stop."""
    raises: BaseException | None = None
    """Set if the run must now end with this exception."""
    artifacts: Sequence[Any] = ()


@dataclass(frozen=True, slots=True)
class NoReply:
    """A planning call that was made but gave no reply. It counts as an iteration."""


@dataclass(slots=True)
class StepTaken:
    """A step, with the objects behind its text. The model is not shown one with no `action`."""

    step: Step
    action: AgentAction | None = None
    value: Any = None
    """What the tool returned."""
    artifacts: Sequence[Any] = ()

    def __post_init__(self) -> None:
        self.step = _with_artifacts(self.step, self.artifacts)


@dataclass(frozen=True, slots=True)
class Advice:
    """A note for the model alone, which follows the latest observation."""

    text: str


@dataclass(frozen=True, slots=True)
class AwaitingApproval:
    """A durable run was suspended. These positions among the pending actions need a decision."""

    positions: tuple[int, ...]


@dataclass(frozen=True, slots=True)
class CallsStarted:
    """A durable run is about to act on its first pending actions, with a decision for each.

    If no steps follow this, the process died, and the allowed calls may or may not have run.
    """

    decisions: tuple[Approval, ...]


@dataclass(frozen=True, slots=True)
class CallEnded:
    """One of several calls has its outcome, which waits for the others to become a step.

    It is only ever saved and loaded. `step` is the index that its step is going to have.
    """

    step: int
    outcome: Outcome


@dataclass(frozen=True, slots=True)
class Stopped:
    """A guard has stopped a durable run, so only its closing call is left to make."""

    stop: Stop


@dataclass(frozen=True, slots=True)
class Summary:
    """What the summarizer wrote of the first `count` earlier turns, or groups of steps."""

    of: Literal["turns", "steps"]
    count: int
    text: str


Entry = Reply | NoReply | StepTaken | Advice | AwaitingApproval | CallsStarted | Stopped | Summary


class RunState:
    """The entries, and what follows from them. Only `append` changes it."""

    __slots__ = ("ended", "entries", "iterations", "pending", "reply", "steps")

    def __init__(self, entries: Iterable[Entry | CallEnded] = ()) -> None:
        self.entries: list[Entry] = []
        self.iterations = 0
        self.steps: list[Step] = []
        self.reply = Reply("")
        """The latest reply."""
        self.pending: Sequence[AgentAction] = ()
        """The latest reply's actions that have no step yet."""
        self.ended: dict[int, Outcome] = {}
        """The outcomes that were saved ahead of their steps, by the index of the step."""
        for entry in entries:
            if isinstance(entry, CallEnded):
                self.ended[entry.step] = entry.outcome
            else:
                self.append(entry)

    def append(self, entry: Entry) -> None:
        self.entries.append(entry)
        if isinstance(entry, StepTaken):
            self.steps.append(entry.step)
            self.iterations = entry.step.iteration
            self.pending = _without(self.pending, entry.step.action)
        elif isinstance(entry, Reply):
            self.iterations += 1
            self.reply, self.pending = entry, entry.actions
        elif isinstance(entry, NoReply):
            self.iterations += 1

    @property
    def latest(self) -> Entry | None:
        return self.entries[-1] if self.entries else None

    def reviews(self) -> int:
        """How many times the run has been suspended for approval."""
        return sum(isinstance(entry, AwaitingApproval) for entry in self.entries)

    def stop(self) -> Stop | None:
        return next((entry.stop for entry in self.entries if isinstance(entry, Stopped)), None)

    def summaries(self) -> dict[str, Summary]:
        """The latest summary of the earlier turns, and that of the steps."""
        return {entry.of: entry for entry in self.entries if isinstance(entry, Summary)}

    def intermediate_steps(self, start: int = 0) -> list[Pair]:
        """The calls that have a result, as callers get them, from the entry at `start` on."""
        return [
            (entry.action, entry.value)
            for entry in self.entries[start:]
            if isinstance(entry, StepTaken) and entry.action and entry.step.observation is not None
        ]

    def shown_steps(self, start: int = 0) -> list[Pair]:
        """The calls as the model gets them, with our notes and with those that did not finish."""
        pairs: list[Pair] = []
        for entry in self.entries[start:]:
            if isinstance(entry, StepTaken) and entry.action:
                pairs.append((entry.action, _shown(entry)))
            elif isinstance(entry, Advice) and pairs:
                action, seen = pairs[-1]
                pairs[-1] = action, with_note(seen, entry.text)
        return pairs


def with_state(record: RunRecord, state: RunState) -> RunRecord:
    """A copy of the record for the caller, which can be resumed with its real text."""
    made = chain((step.artifacts for step in state.steps), repeat(()))
    # The monitor's own must not keep the tools' results alive.
    copy = replace(record, steps=tuple(map(_with_artifacts, record.steps, made)))
    object.__setattr__(copy, "_state", state)
    return copy


def as_recorded(action: AgentAction) -> Action:
    # Through `vars`, because asking a pydantic model for an attribute that it lacks is slow.
    return Action(action.tool, action.tool_input, vars(action).get("tool_call_id"))


def unusable_action(note: str, reply: str) -> AgentAction:
    """How LangChain's `intermediate_steps` hold a reply that went back to the model."""
    return AgentAction("_Exception", note, reply)


def with_note(observation: Any, note: str) -> Any:
    return with_text(observation, f"{as_text(observation)}\n\n{note}")


def _with_artifacts(step: Step, artifacts: Sequence[Any]) -> Step:
    if artifacts:
        step = replace(step)
        object.__setattr__(step, "_artifacts", artifacts)
    return step


def _shown(entry: StepTaken) -> Any:
    note = entry.step.note
    if entry.step.observation is None:
        return note or entry.value
    value = entry.step.observation if isinstance(entry.value, Bytes) else entry.value
    return with_note(value, note) if note else value


def _without(pending: Sequence[AgentAction], done: Action | None) -> Sequence[AgentAction]:
    """Calls that have ids may end in any order. Others end in the order in which they were made."""
    if (
        not (done and done.call_id)
        or not pending
        or as_recorded(pending[0]).call_id == done.call_id
    ):
        return pending[1:]
    return [action for action in pending if as_recorded(action).call_id != done.call_id]
