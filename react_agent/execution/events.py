"""The values that pass between the parts of a run."""

from dataclasses import dataclass, field
from typing import Any

from langchain_core.agents import AgentAction, AgentFinish
from langchain_core.exceptions import OutputParserException

from react_agent.records import AnswerSource, Stop

Pair = tuple[AgentAction, Any]
"""An action and its observation, as in LangChain's `intermediate_steps`."""


@dataclass(slots=True)
class Reply:
    """What a planning call came to: actions, a finish or an error, and never two of them."""

    text: str
    actions: list[AgentAction] = field(default_factory=list)
    finish: AgentFinish | None = None
    error: OutputParserException | None = None
    confidence: float | None = None
    truncated: bool = False


@dataclass(slots=True)
class Observed:
    action: AgentAction
    observation: Any


@dataclass(slots=True)
class IterationEnded:
    pairs: list[Pair]
    iterations: int
    elapsed: float


@dataclass(frozen=True, slots=True)
class Ending:
    stop: Stop
    finish: AgentFinish
    source: AnswerSource
    closing_error: str | None = None
