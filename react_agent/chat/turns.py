"""One turn of a conversation, as the chat remembers it."""

from dataclasses import dataclass, replace
from typing import Any

from langchain_core.agents import AgentAction

from react_agent.execution.state import RunState, StepTaken
from react_agent.execution.text import as_text
from react_agent.known_secrets import head
from react_agent.records import NO_USAGE, AnswerSource, RunRecord, StepStatus, Usage
from react_agent.redaction import redact

Message = str | list[Any]
"""Text, or LangChain's content blocks."""

_LONGEST_CALL = 2000


@dataclass(frozen=True, slots=True)
class TurnFacts:
    """What a chat knows about a turn that the turn's record does not say."""

    calls: tuple[str, ...] = ()
    """If the turn did not finish, a line for each tool call that ran or may have run."""
    earlier_usage: Usage = NO_USAGE
    earlier_elapsed: float = 0.0
    """These two cover the turn's other runs, if it was resumed."""
    took_step: bool = True
    """Whether the latest run added a step."""
    printed: tuple[str, ...] = ()
    """What each step's tool printed, if the widget ran the turn."""
    chat_cap: str | None = None
    """The name of the conversation's cap that stopped the turn, if one did."""
    failure: str | None = None
    """If the latest run raised, what went wrong and what to do about it."""
    ever_returned: bool = True
    """Whether any of the turn's runs returned a result, rather than raising."""
    draft: str = ""
    """What the model had written of its reply when the widget's Stop was pressed."""


@dataclass(frozen=True, slots=True)
class Turn:
    """`message` and `output` are the real text, for the model. In `record`, secrets are masked."""

    message: Message
    output: str
    record: RunRecord
    facts: TurnFacts

    @property
    def input(self) -> str:
        return as_text(self.message)

    @property
    def is_answered(self) -> bool:
        """Whether `output` came from the agent, rather than being our note that it stopped."""
        return self.record.answer_source not in (None, AnswerSource.FORCED)

    @property
    def is_cut_short(self) -> bool:
        """Whether `output` is only what could be said when the work was stopped."""
        record = self.record
        return record.answer_source == AnswerSource.GENERATED or record.reason == "truncated"

    def public_record(self) -> RunRecord:
        """The record with the message as its input, since the run's input may include history."""
        return replace(self.record, input=redact(self.input))

    def whole_record(self) -> RunRecord:
        """`public_record`, with the time and usage of all the turn's runs."""
        record, facts = self.public_record(), self.facts
        elapsed = record.elapsed + facts.earlier_elapsed
        return replace(record, usage=record.usage + facts.earlier_usage, elapsed=elapsed)

    def actions(self) -> list[AgentAction | None]:
        """The object behind each step's call. It is the same one in a run that resumes this."""
        entries = getattr(self.record, "_state", RunState()).entries
        return [entry.action for entry in entries if isinstance(entry, StepTaken)]

    def closed(self) -> "Turn":
        """The turn without what only resuming it needs: its images and its tools' results."""
        return replace(self, message=self.input, record=replace(self.record))


def calls_made(record: RunRecord) -> tuple[str, ...]:
    """A line for each call of an unfinished run that ran or may have run, with its outcome."""
    if record.finished:
        return ()
    steps = getattr(record, "_state", record).steps  # A live record's state has the real text.
    lines = []
    for step in steps:
        outcome = " ".join(filter(None, [step.note, step.observation or step.error]))
        started = step.status in (StepStatus.OK, StepStatus.FAILED) or step.note
        if step.action and started:
            call = f"{step.action.tool}({head(as_text(step.action.tool_input), _LONGEST_CALL)})"
            lines.append(f"{call} -> {head(outcome, _LONGEST_CALL)}")
    return tuple(lines)
