"""Tells which of a tool's parameters are injected, and keeps their values out of warnings."""

import sys
from typing import Annotated, Any, Literal, get_args, get_origin

from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool, InjectedToolArg, InjectedToolCallId, StructuredTool
from pydantic import BaseModel, PlainSerializer, create_model

Source = Literal["config", "runtime", "call_id", "context"]


def injection_source(annotation: Any) -> Source | None:
    """Where the parameter's value comes from, or `None` if the model gives it."""
    if bare_type(annotation) in (RunnableConfig, RunnableConfig | None):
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


def bare_type(annotation: Any) -> Any:
    """The type without any `Annotated` around it."""
    return get_args(annotation)[0] if get_origin(annotation) is Annotated else annotation


def with_opaque_runtime(tool: BaseTool) -> BaseTool:
    """The tool, with a schema that does not look into its `ToolRuntime`.

    LangChain serializes each call's arguments. For a `ToolRuntime` with no type for its context,
    pydantic would then print a warning that quotes the context, with any keys in it.
    """
    schema: Any = tool.args_schema
    is_pydantic = isinstance(schema, type) and issubclass(schema, BaseModel)
    if not (is_pydantic and isinstance(tool, StructuredTool)):
        return tool
    fields: Any = {
        name: (Annotated[Any, InjectedToolArg, PlainSerializer(lambda _: None)], field.default)
        for name, field in schema.model_fields.items()
        if injection_source(field.annotation) == "runtime"
    }
    if not fields:
        return tool
    opaque = create_model(schema.__name__, __base__=schema, **fields)
    return tool.model_copy(update={"args_schema": opaque})
