"""The registry of node types. To add a built-in one, subclass `Node` and list it here."""

from collections.abc import Callable, Mapping
from typing import Any

from pydantic import ValidationError

from react_agent.errors import SetupError, explain_invalid
from react_agent.workflow.nodes.agents import AgentNode, FactCheckNode, VoteNode
from react_agent.workflow.nodes.base import Node
from react_agent.workflow.nodes.control import (
    ContextSynthesisNode,
    EndNode,
    HumanReviewNode,
    LoopNode,
    StartNode,
)
from react_agent.workflow.nodes.custom import NODE_FUNCTIONS, CustomNode

_BUILT_IN: dict[str, type[Node]] = {
    "start": StartNode,
    "agent": AgentNode,
    "vote": VoteNode,
    "fact_check": FactCheckNode,
    "loop": LoopNode,
    "context_synthesis": ContextSynthesisNode,
    "human_review": HumanReviewNode,
    "end": EndNode,
}


def register_node(name: str, function: Callable[..., Any]) -> None:
    """Add a node type to every workflow that is built from now on.

    `function(values, **settings)` gets the node's input and the node's other keys, and returns a
    dict for its output. It may be async.
    """
    if name.lower() in _BUILT_IN:
        raise SetupError(f"{name!r} is a built-in node type. Choose another name.")
    NODE_FUNCTIONS[name.lower()] = function


def parse_node(given: Any) -> Node:
    if not isinstance(given, Mapping):
        raise SetupError(f"A node must have an id and a type, but one is just {given!r}.")
    name, kind = given.get("id"), str(given.get("type")).lower()
    if kind not in _BUILT_IN and kind not in NODE_FUNCTIONS:
        known = ", ".join([*_BUILT_IN, *NODE_FUNCTIONS])
        raise SetupError(f"Node {name!r} has the unknown type {kind!r}. Choose from: {known}.")
    try:
        return _BUILT_IN.get(kind, CustomNode).model_validate({**given, "type": kind})
    except ValidationError as error:
        problem = explain_invalid(error).replace("Extra inputs are not permitted", "unknown key")
        raise SetupError(f"Node {name!r}: {problem}.") from None
