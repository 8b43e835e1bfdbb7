"""Reads and parses a workflow's definition. Nothing in a definition is ever run as code."""

from __future__ import annotations

import hashlib
import json
import operator
from collections.abc import Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import Any, get_args

import yaml
from pydantic import AliasChoices, Field, ValidationError, field_serializer, model_validator

from react_agent.errors import SetupError, explain_invalid
from react_agent.files import read_text
from react_agent.metering.prices import Price
from react_agent.termination.limits import Limits
from react_agent.workflow.nodes import parse_node
from react_agent.workflow.nodes.agents import model_name
from react_agent.workflow.nodes.base import Node, StrictModel
from react_agent.workflow.nodes.control import LoopNode
from react_agent.workflow.rules import Decision

_MAX_CHARACTERS, _MAX_VALUES = 1_000_000, 100_000
_COMPARISONS: dict[str, Any] = {
    "equals": operator.eq,
    "not_equals": operator.ne,
    "at_least": operator.ge,
    "above": operator.gt,
    "at_most": operator.le,
    "below": operator.lt,
    "contains": operator.contains,
}


class When(StrictModel):
    """An edge's condition on one key of a node's output. Every given comparison must hold."""

    key: str
    equals: Any = None
    not_equals: Any = None
    at_least: float | None = None
    above: float | None = None
    at_most: float | None = None
    below: float | None = None
    contains: Any = None

    @model_validator(mode="after")
    def _compares_something(self) -> When:
        if not self.comparisons:
            raise ValueError(f"give one of {', '.join(_COMPARISONS)}")
        return self

    @property
    def comparisons(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _COMPARISONS if name in self.model_fields_set}

    def holds(self, values: Mapping[str, Any]) -> bool:
        try:
            found = values[self.key]
            return all(_COMPARISONS[name](found, value) for name, value in self.comparisons.items())
        except (KeyError, TypeError):
            return False


class Edge(StrictModel):
    source: str = Field(validation_alias=AliasChoices("from", "source"))
    target: str = Field(validation_alias=AliasChoices("to", "target"))
    name: str | None = Field(None, validation_alias=AliasChoices("name", "label"))
    when: When | None = None


class WorkflowLimits(StrictModel):
    max_execution_time: float | None = Field(None, ge=0)
    max_cost: float | None = Field(None, ge=0)
    max_tokens: int | None = Field(None, ge=0)
    max_calls: int | None = Field(None, ge=0)
    stage_timeout: float | None = Field(None, ge=0)

    def for_whole_run(self) -> Limits:
        return Limits(**self.model_dump(exclude={"stage_timeout"}))


class Definition(StrictModel):
    name: str = "workflow"
    description: str = ""
    language: str = "en"
    model: Any = None
    prices: dict[str, Price] = Field(default_factory=dict)
    limits: WorkflowLimits = WorkflowLimits()
    nodes: list[Node]
    edges: list[Edge]

    @classmethod
    def parse(cls, given: Any) -> Definition:
        if not isinstance(given, Mapping) or not isinstance(given.get("nodes"), list | tuple):
            raise SetupError("A workflow needs a list of nodes, and a list of edges.")
        if any(True for _ in islice(_nested_values(given), _MAX_VALUES, None)):
            raise SetupError(f"A workflow may hold at most {_MAX_VALUES:,} values.")
        try:
            return cls(**{**given, "nodes": list(map(parse_node, given["nodes"]))})
        except ValidationError as error:
            raise SetupError(f"The workflow is wrong: {explain_invalid(error)}.") from None

    @field_serializer("model")
    def _model_by_name(self, model: Any) -> Any:
        return model_name(model)

    def node(self, node_id: str | None) -> Node | None:
        return next((node for node in self.nodes if node.id == node_id), None)

    def edges_from(self, node: str) -> list[Edge]:
        return [edge for edge in self.edges if edge.source == node]

    def decisions_at(self, review_node: str) -> tuple[Decision, ...]:
        """What a reviewer can decide. To send a draft back, there must be somewhere to send it."""
        edges = self.edges_from(review_node)
        goes_back = any(e.name or isinstance(self.node(e.target), LoopNode) for e in edges)
        return tuple(one for one in get_args(Decision) if goes_back or one != "send_back")

    def fingerprint(self) -> str:
        """A hash that ignores formatting and defaults. Models and tools count by their names."""
        content = self.model_dump(exclude={"nodes", "description"}, exclude_defaults=True)
        content["nodes"] = {node.id: node.model_dump(exclude_defaults=True) for node in self.nodes}
        text = json.dumps(content, sort_keys=True, default=str)
        return hashlib.sha256(text.encode()).hexdigest()


def read_definition(path: Path) -> Any:
    text = read_text(path)
    if len(text) > _MAX_CHARACTERS:
        raise SetupError(f"{path} is over {_MAX_CHARACTERS:,} characters.")
    try:
        return json.loads(text) if path.suffix.lower() == ".json" else yaml.safe_load(text)
    except (ValueError, yaml.YAMLError, RecursionError) as error:
        raise SetupError(f"Cannot read {path}: {' '.join(str(error).split())}") from None


def _nested_values(root: Any) -> Iterator[Any]:
    """Yield every nested value lazily, since YAML aliases can make their number unbounded."""
    waiting = [root]
    while waiting:
        yield (value := waiting.pop())
        if isinstance(value, Mapping | list | tuple):
            waiting.extend(value.values() if isinstance(value, Mapping) else value)
