"""The events that a run gives out as it goes.

The chunks of `stream` and `iter`, the chat widget and the terminal are all made from them.
"""

from dataclasses import dataclass, field
from typing import Any, ClassVar

from langchain_core.agents import AgentAction

from react_agent.execution.result import RunResult
from react_agent.execution.state import Pair
from react_agent.execution.text import answer_text
from react_agent.parsing import thought_of
from react_agent.records import Step, StepStatus
from react_agent.redaction import redact_result
from react_agent.serialising import jsonable, well_formed


class Event:
    """Something that happened in a run. `type` says what."""

    __slots__ = ()

    type: ClassVar[str]
    _fields: ClassVar[tuple[str, ...]] = ()

    def to_dict(self) -> dict[str, Any]:
        """The type and the event's data, in values that JSON can hold."""
        data = {name: getattr(self, name) for name in self._fields}
        return {"type": self.type, **well_formed(jsonable(data, redact_result))}


@dataclass(frozen=True, slots=True)
class _CallEvent(Event):
    action: AgentAction
    """The call, as LangChain describes it."""

    @property
    def tool(self) -> str:
        return self.action.tool

    @property
    def tool_input(self) -> Any:
        return self.action.tool_input

    @property
    def call_id(self) -> str | None:
        """The id of a native tool call."""
        return vars(self.action).get("tool_call_id")


@dataclass(frozen=True, slots=True)
class ActionEvent(_CallEvent):
    """The model asked for a tool call, which has not been approved or run yet."""

    type = "action"
    _fields = ("tool", "tool_input", "call_id")

    @property
    def thought(self) -> str:
        """What the model said before the call."""
        messages = vars(self.action).get("message_log")
        return str(messages[0].text) if messages else thought_of(self.action.log)


@dataclass(frozen=True, slots=True)
class ObservationEvent(_CallEvent):
    """A tool call has its outcome, or a reply was sent back with the `status` `unusable`."""

    step: Step
    value: Any = field(repr=False)
    """What the tool returned, of which `observation` is the text."""

    type = "observation"
    _fields = ("tool", "tool_input", "call_id", "observation", "status")

    @property
    def observation(self) -> str:
        return self.step.observation or ""

    @property
    def status(self) -> StepStatus:
        return self.step.status


@dataclass(frozen=True, slots=True)
class AnswerDeltaEvent(Event):
    """The next piece of the answer. The pieces since the last `answer_reset` join to `output`."""

    text: str

    type = "answer_delta"

    def to_dict(self) -> dict[str, Any]:
        return {"type": self.type, "text": well_formed(self.text)}


@dataclass(frozen=True, slots=True)
class AnswerResetEvent(Event):
    """The deltas so far were not the answer after all, so the consumer should drop them."""

    type = "answer_reset"


@dataclass(frozen=True, slots=True)
class IterationEvent(Event):
    """An iteration ended. Only `iter` needs this one, so `events` leaves it out."""

    steps: list[Pair]
    iterations: int
    elapsed: float

    type = "iteration"


@dataclass(frozen=True, slots=True)
class EndEvent(Event):
    """The run ended. It is always the last event."""

    result: RunResult

    type = "end"

    def to_dict(self) -> dict[str, Any]:
        record = self.result.record
        summary = {
            name: getattr(record, name)
            for name in ("id", "reason", "answer_source", "pending", "review")
        }
        output = well_formed(answer_text(self.result))
        details = well_formed(jsonable(summary, str))
        return {"type": self.type, "output": output, **details}
