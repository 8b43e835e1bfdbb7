"""What the middleware adds to the graph's state: the stop reason, and an interrupted run."""

from dataclasses import dataclass
from functools import cache
from typing import Annotated, Any, NotRequired, Self

from langchain.agents.middleware.types import AgentState, OmitFromInput, PrivateStateAttr
from langgraph.managed.is_last_step import RemainingStepsManager
from pydantic import TypeAdapter

from react_agent.documents import check_format
from react_agent.records import AnswerSource, Stop, Usage
from react_agent.references import from_stored, to_stored
from react_agent.serialising import jsonable

SUSPENDED = "react_agent_suspended_run"
JOURNAL = "react_agent_journal"
STEPS_LEFT = "react_agent_steps_left"
_FORMAT = 1


def _latest(earlier: Any, later: Any) -> Any:
    """Allows several writes in one step, such as those of sub-agents that ran in parallel."""
    return later


class TerminationState(AgentState[Any]):
    stop_reason: NotRequired[Annotated[str | None, OmitFromInput, _latest]]
    record_id: NotRequired[Annotated[str | None, OmitFromInput, _latest]]
    react_agent_suspended_run: NotRequired[Annotated[Any, PrivateStateAttr, _latest]]
    react_agent_journal: NotRequired[Annotated[str | None, PrivateStateAttr, _latest]]
    react_agent_steps_left: NotRequired[Annotated[int, PrivateStateAttr, RemainingStepsManager]]


@dataclass(frozen=True)
class SavedAnswer:
    """The answer of a run that was interrupted after giving it, such as for a person's review."""

    stop: Stop
    output: str
    source: AnswerSource
    closing_error: str | None
    is_recorded: bool


@dataclass(frozen=True)
class SuspendedRun:
    """What any process needs to go on with a run after an interrupt, an exception or a crash."""

    id: str
    resumed_id: str | None
    parent_id: str | None
    question: str | None
    model: str | None
    usage: Usage
    nested_usage: Usage
    elapsed: float
    abandoned: list[str]
    started_calls: list[str]
    """The ids of the pending tool calls that have reached their tools."""
    stop: Stop | None
    answer: SavedAnswer | None
    entries: list[dict[str, Any]]
    """The run's state, as `state_format` writes it."""
    context_binding: str | None = None
    """`None` if an earlier release suspended the run."""
    has_raised: bool = False
    """Whether it was recorded with an exception. If it goes on, that record is replaced."""

    def to_document(self) -> dict[str, Any]:
        """Only JSON's types are used, since every checkpointer can store and load those."""
        document: dict[str, Any] = jsonable({**vars(self), "entries": []}, mask=str)
        return to_stored(document | {"format": _FORMAT, "entries": self.entries})

    @classmethod
    def from_document(cls, document: dict[str, Any]) -> Self:
        check_format(document.get("format"), _FORMAT)
        suspended: Self = _adapter().validate_python(from_stored(document, "the interrupted run"))
        return suspended


@cache
def _adapter() -> TypeAdapter[Any]:
    return TypeAdapter(SuspendedRun)
