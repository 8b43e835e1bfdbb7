"""Tells from a parameter's annotation whether its value is injected or given by the model."""

import sys
from typing import Any, Literal, get_args, get_origin

from langchain_core.runnables import RunnableConfig
from langchain_core.tools import InjectedToolArg, InjectedToolCallId

Source = Literal["config", "runtime", "call_id", "context"]


def injection_source(annotation: Any) -> Source | None:
    """Where the parameter's value comes from, or `None` if the model gives it."""
    if annotation is RunnableConfig:
        return "config"
    # If LangGraph has not been imported, no annotation can be its `ToolRuntime`.
    runtime = getattr(sys.modules.get("langgraph.prebuilt.tool_node"), "ToolRuntime", ())
    marks: tuple[tuple[Any, Source], ...] = (
        (runtime, "runtime"),
        (InjectedToolCallId, "call_id"),
        (InjectedToolArg, "context"),
    )
    for part in (get_origin(annotation) or annotation, *get_args(annotation)):
        kind = get_origin(part) or part
        for mark, source in marks:
            if issubclass(kind if isinstance(kind, type) else type(kind), mark):
                return source
    return None
