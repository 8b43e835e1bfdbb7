"""Converts functions, toolkits and lists of them into LangChain tools."""

import inspect
from collections.abc import Iterable
from typing import Any

from langchain_core.tools import BaseTool, StructuredTool

from react_agent.errors import SetupError


def as_tools(source: Any) -> list[BaseTool]:
    """Make a flat list of tools from a tool, a function, a toolkit or a nested list of those."""
    if isinstance(source, BaseTool):
        return [source]
    if inspect.isroutine(source):
        return [_from_function(source)]
    if hasattr(source, "get_tools") and not isinstance(source, type):
        return as_tools(source.get_tools())
    if isinstance(source, Iterable) and not isinstance(source, str | dict):
        return [tool for item in source for tool in as_tools(item)]
    raise SetupError(f"{source!r} is not a tool. Give a function, a BaseTool or a toolkit.")


def _from_function(function: Any) -> BaseTool:
    description = inspect.getdoc(function)
    if not description:
        raise SetupError(
            f"The function {function.__name__} needs a docstring, to tell the model what it does."
        )
    if inspect.iscoroutinefunction(function):
        return StructuredTool.from_function(coroutine=function, description=description)
    return StructuredTool.from_function(function, description=description)
