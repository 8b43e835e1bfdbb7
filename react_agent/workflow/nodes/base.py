"""What a node is, and what it has to work with."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar

from langchain_core.tools import BaseTool
from pydantic import BaseModel, ConfigDict, Field

from react_agent.metering.prices import Price
from react_agent.records import Stop
from react_agent.runtime.effects import Flow
from react_agent.workflow.outer import OuterRun
from react_agent.workflow.rules import Round
from react_agent.workflow.stages import Stage, Watcher

CARRIED = ("input", "output", "score", "passed", "feedback", "context")
"""The keys that go from a node's input to its output without being named in `passthrough`."""


class Strict(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", arbitrary_types_allowed=True)


@dataclass(frozen=True)
class Supplies:
    """What a workflow gives its nodes to build their agents from."""

    model: Callable[[Any], Any]
    tools: Mapping[str, BaseTool]
    prices: dict[str, Price]
    language: str


@dataclass(frozen=True)
class Visit:
    """One execution of a node."""

    values: Mapping[str, Any]
    """Its input: the output of the node before it."""
    inputs: Mapping[str, Any]
    """What the workflow was started with."""
    rounds: list[Round]
    """Those of this loop, or for any other node of the latest loop."""
    stages: list[Stage]
    outer: OuterRun
    watcher: Watcher


@dataclass(frozen=True)
class Outcome:
    """`values` of `None` are dropped from the output. `stop` is why a loop or a person ended it."""

    values: dict[str, Any] = field(default_factory=dict)
    edge: str | None = None
    rounds: list[Round] | None = None
    stop: Stop | None = None


class Node(Strict):
    id: str = Field(pattern=r"^[^\W_][\w -]*$", max_length=100)
    type: str
    passthrough: list[str] = Field(default_factory=list)

    exits: ClassVar[tuple[str | None, ...]] = (None,)
    optional_exits: ClassVar[tuple[str, ...]] = ()
    gives: ClassVar[tuple[str, ...] | None] = ()
    """The keys that it adds to `CARRIED`, or `None` if they cannot be known."""

    def tool_names(self) -> Iterable[str]:
        return ()

    def variables(self) -> set[str]:
        """Those that its prompts use."""
        return set()

    def stages(self, supplies: Supplies) -> list[Stage]:
        return []

    def visit(self, visit: Visit) -> Flow[Outcome] | Outcome:
        return Outcome()
