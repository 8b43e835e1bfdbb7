"""One turn of a conversation, as the chat remembers it."""

from dataclasses import dataclass, replace
from typing import Self

from react_agent.execution.result import RunResult
from react_agent.execution.text import answer_text
from react_agent.prompts.template import HISTORY
from react_agent.records import RunRecord
from react_agent.redaction import redact


@dataclass(frozen=True, slots=True)
class Turn:
    """`input` and `output` are the real text, for the model. In `record`, secrets are masked."""

    input: str
    output: str
    record: RunRecord

    @classmethod
    def of(cls, message: str, result: RunResult) -> Self:
        outputs = {name: value for name, value in result.items() if name not in ("input", *HISTORY)}
        return cls(message, answer_text(outputs), result.record)

    def public_record(self) -> RunRecord:
        """The record with the message as its input, since the run's input may include history."""
        return replace(self.record, input=redact(self.input))
