"""Turns whatever a user offers as tools into LangChain tools."""

import inspect
from collections.abc import Iterable
from typing import Any

from langchain_core.tools import BaseTool, StructuredTool

from react_agent.errors import SetupError


def as_tools(offered: Any) -> list[BaseTool]:
    """Flatten tools, plain functions, toolkits and lists of them."""
    if isinstance(offered, BaseTool):
        return [offered]
    if inspect.isroutine(offered):
        return [_from_function(offered)]
    if hasattr(offered, "get_tools") and not isinstance(offered, type):
        return as_tools(offered.get_tools())
    if isinstance(offered, Iterable) and not isinstance(offered, str | dict):
        return [tool for one in offered for tool in as_tools(one)]
    raise SetupError(f"{offered!r} is not a tool. Give a function, a BaseTool or a toolkit.")


def _from_function(function: Any) -> BaseTool:
    description = inspect.getdoc(function)
    if not description:
        raise SetupError(
            f"The function {function.__name__} needs a docstring, to tell the model what it does."
        )
    if inspect.iscoroutinefunction(function):
        return StructuredTool.from_function(coroutine=function, description=description)
    return StructuredTool.from_function(function, description=description)
