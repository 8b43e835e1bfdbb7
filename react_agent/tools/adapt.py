"""Converts functions, toolkits and lists of them into LangChain tools."""

from collections.abc import Iterable, Sequence
from typing import Any

from langchain_core.tools import BaseTool

from react_agent.errors import SetupError
from react_agent.tools.functions import function_tool, repaired

ALIAS = "mcp_name"
"""The metadata key under which a renamed tool keeps its original name."""


def as_tools(source: Any) -> list[BaseTool]:
    """Make a flat list of tools from a tool, a callable, a toolkit or a nested list of those."""
    if isinstance(source, BaseTool):
        return [repaired(source)]
    if hasattr(source, "get_tools") and not isinstance(source, type):
        return as_tools(source.get_tools())
    if isinstance(source, Iterable) and not isinstance(source, str | dict | type):
        return [tool for item in source for tool in as_tools(item)]
    if callable(source) and not isinstance(source, type):
        return [function_tool(source)]
    raise SetupError(f"{source!r} is not a tool. Give a function, a BaseTool or a toolkit.")


def by_name(tools: Sequence[BaseTool]) -> dict[str, BaseTool]:
    """The tools by their names and aliases, for settings that refer to tools."""
    aliases = {alias: tool for tool in tools if (alias := (tool.metadata or {}).get(ALIAS))}
    return aliases | {tool.name: tool for tool in tools}


def approval_reason(tool: BaseTool) -> str | None:
    """Why each call of the tool needs approval, if the tool itself says that it does."""
    return vars(tool).get("approval_reason")


def as_approved(tool: BaseTool) -> BaseTool:
    """Such a tool refuses every call. This copy is for the calls that have been approved."""
    return tool.model_copy(update={"approval_reason": None})


def real_names(names: Sequence[str], tools: Sequence[BaseTool]) -> list[str]:
    """The names, with each alias replaced by the name that the model calls."""
    known = by_name(tools) if names else {}
    return [known[name].name if name in known else name for name in names]
