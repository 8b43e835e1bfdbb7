"""What is known of a model or a tool. Working that out is slow, so it is kept between runs."""

from functools import lru_cache
from typing import Any

from langchain_core.tools import BaseTool

from react_agent.execution.acting.tool_calls import ToolCaller
from react_agent.providers.model import Model


class _ByIdentity:
    """A cache key for a model or a tool, neither of which can be hashed."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __hash__(self) -> int:
        return id(self.value)

    def __eq__(self, other: Any) -> bool:
        return self.value is other.value


def describe_model(model: Any) -> Model:
    return _model(_ByIdentity(model))


def describe_tool(tool: BaseTool) -> ToolCaller:
    return _tool(_ByIdentity(tool))


@lru_cache(maxsize=32)
def _model(key: _ByIdentity) -> Model:
    return Model(key.value)


@lru_cache(maxsize=256)
def _tool(key: _ByIdentity) -> ToolCaller:
    return ToolCaller(key.value, None, None)
