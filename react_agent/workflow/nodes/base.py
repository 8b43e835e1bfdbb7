"""The base class of nodes, and the values that a node receives and returns."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar

from langchain_core.tools import BaseTool
from pydantic import BaseModel, ConfigDict, Field

from react_agent.metering.prices import Price
from react_agent.records import RunRecord, Stop
from react_agent.runtime.effects import Flow
from react_agent.workflow.agent_journals import AgentJournals
from react_agent.workflow.rules import Decision, Round
from react_agent.workflow.stage_runner import StageRunner
from react_agent.workflow.stages import Stage, StepListener

VERDICT_KEYS = ("score", "passed", "feedback", "replaced_score")
"""The keys that describe `output`, and so do not hold for a new text."""
CARRIED_KEYS = ("input", "output", "context", *VERDICT_KEYS)
"""The keys that go from a node's input to its output without being named in `passthrough`."""


class StrictModel(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", arbitrary_types_allowed=True)


@dataclass(frozen=True)
class NodeResources:
    """The models, tools and settings from which nodes build their stages."""

    model: Callable[[Any], Any]
    tools: Mapping[str, BaseTool]
    prices: dict[str, Price]
    language: str


@dataclass(frozen=True)
class NodeContext:
    """Everything that a node needs for one execution."""

    values: Mapping[str, Any]
    """The node's input, which is the output of the previous node."""
    inputs: Mapping[str, Any]
    """The inputs that the workflow was started with."""
    rounds: list[Round]
    """A loop node's own earlier rounds. Other nodes get those of the loop that ran last."""
    decision: Decision | None
    """What a person last decided about the input's `output`, if anyone has reviewed it."""
    failed_run: RunRecord | None
    """When the node is retried, the run of its agent that a model error cut short."""
    journals: AgentJournals
    stages: list[Stage]
    runner: StageRunner
    on_step: StepListener


@dataclass(frozen=True)
class NodeResult:
    """What a node returns."""

    values: dict[str, Any] = field(default_factory=dict)
    """The node's output. A key whose value is `None` is removed."""
    edge: str | None = None
    """The name of the edge to take."""
    rounds: list[Round] | None = None
    stop: Stop | None = None
    """Why a loop exited, or that a person stopped the run."""


class Node(StrictModel):
    id: str = Field(pattern=r"^[^\W_][\w -]*$", max_length=100)
    type: str
    passthrough: list[str] = Field(default_factory=list)

    exits: ClassVar[tuple[str | None, ...]] = (None,)
    """The names of the edges that must leave this node. `None` is an unnamed edge."""
    optional_exits: ClassVar[tuple[str, ...]] = ()
    output_keys: ClassVar[tuple[str, ...] | None] = ()
    """The keys that it outputs besides `CARRIED_KEYS`, or `None` if they are unknown."""

    def tool_names(self) -> Iterable[str]:
        return ()

    def variables(self) -> set[str]:
        """The template variables that the node's prompts use."""
        return set()

    def build_stages(self, resources: NodeResources) -> list[Stage]:
        return []

    def run(self, context: NodeContext) -> Flow[NodeResult] | NodeResult:
        return NodeResult()
