"""Shows a tool to the model as the signature of a function."""

import json
from typing import Any

from langchain_core.tools import BaseTool
from langchain_core.utils.function_calling import convert_to_openai_tool

_TYPES = {"string": "str", "integer": "int", "number": "float", "boolean": "bool", "null": "None"}
_NESTED = ("list", "dict", "{")


def parameters(tool: BaseTool) -> dict[str, Any]:
    """The JSON schema of the arguments that the model is to give."""
    schema: dict[str, Any] = convert_to_openai_tool(tool)["function"].get("parameters", {})
    return schema


def describe_tool(tool: BaseTool) -> str:
    """`name(argument: type = default): description`, and a line for each described argument."""
    schema = parameters(tool)
    signature = _fields(schema).replace("__arg1", "input")
    notes = [
        f"\n  {name}: {argument['description']}"
        for name, argument in schema.get("properties", {}).items()
        if argument.get("description")
    ]
    return f"{tool.name}({signature}): {tool.description.strip()}{''.join(notes)}"


def show_input(tool: BaseTool) -> str:
    """A line with the object to write, or nothing if the input is one plain value."""
    arguments = parameters(tool).get("properties", {})
    if len(arguments) < 2 and not any(_type(a).startswith(_NESTED) for a in arguments.values()):
        return ""
    return "\n  Action Input: {" + ", ".join(f'"{name}": ...' for name in arguments) + "}"


def _fields(schema: dict[str, Any]) -> str:
    required = schema.get("required", ())
    return ", ".join(
        f"{name}: {_type(field)}" + ("" if name in required else f" = {field.get('default')!r}")
        for name, field in schema.get("properties", {}).items()
    )


def _type(schema: Any) -> str:
    if not isinstance(schema, dict):
        return "any"
    kind = schema.get("type", "any")
    if "enum" in schema:
        return " | ".join(json.dumps(value, ensure_ascii=False) for value in schema["enum"])
    if options := schema.get("anyOf") or schema.get("oneOf"):
        return " | ".join(map(_type, options))
    if isinstance(kind, list):
        return " | ".join(_type({**schema, "type": one}) for one in kind)
    if kind == "array":
        return f"list[{_type(schema.get('items'))}]"
    if kind == "object":
        return f"{{{_fields(schema)}}}" if schema.get("properties") else "dict"
    return _TYPES.get(kind, str(kind))
