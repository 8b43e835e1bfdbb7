"""What only LangChain's private names can tell about a tool."""

from collections.abc import Callable
from typing import Any

from langchain_core.tools import BaseTool, StructuredTool, Tool


def tool_methods(tool: BaseTool) -> tuple[bool | None, bool]:
    """Whether the tool has a sync method and an async one. `None` if only a call can tell."""
    if isinstance(tool, Tool | StructuredTool):
        return tool.func is not None, tool.coroutine is not None
    has_async = type(tool)._arun is not BaseTool._arun
    return (None if has_async else True), has_async


def tool_function(tool: BaseTool) -> Callable[..., Any]:
    """The function that does the tool's work."""
    return getattr(tool, "func", None) or getattr(tool, "coroutine", None) or tool._run
