"""What only LangChain's private names can tell about a tool."""

from collections.abc import Callable
from functools import wraps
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


def wrapped_methods(
    tool: BaseTool, wrap: Callable[[Callable[..., Any]], Callable[..., Any]]
) -> dict[str, Callable[..., Any]]:
    """The methods that give the tool's own result, by name, with `wrap` round each."""

    def wrapped(name: str) -> Callable[..., Any]:
        method = wrap(getattr(tool, name))
        # LangChain reads a partial's type hints from its function, and would find no `config`.
        return lambda *args, **kwargs: method(*args, **kwargs)

    names = ("_run", "_arun") if tool_methods(tool)[1] else ("_run",)
    return {name: wrapped(name) for name in names}


def with_function_wrapped(
    tool: BaseTool, wrap: Callable[[Callable[..., Any]], Callable[..., Any]]
) -> BaseTool:
    """A copy whose sync method is `wrap(function)`. That function may return an awaitable."""
    if isinstance(tool, Tool | StructuredTool):
        return tool.model_copy(update={"func": wrap(tool_function(tool)), "coroutine": None})

    @wraps(tool._run)
    def run(*args: Any, **kwargs: Any) -> Any:
        try:
            return tool._run(*args, **kwargs)
        except NotImplementedError:
            if type(tool)._arun is BaseTool._arun:
                raise
            return tool._arun(*args, **kwargs)

    copy = tool.model_copy()
    vars(copy)["_run"] = wrap(run)
    return copy
