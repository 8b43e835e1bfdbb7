"""Describes a tool to the model in the form of a function signature."""

import json
from typing import Any

from langchain_core.tools import BaseTool
from langchain_core.utils.function_calling import convert_to_openai_tool

_TYPES = {"string": "str", "integer": "int", "number": "float", "boolean": "bool", "null": "None"}
_NESTED = ("list", "dict", "{")


def parameters(tool: BaseTool) -> dict[str, Any]:
    """The JSON schema of the arguments that the model must provide."""
    schema: dict[str, Any] = convert_to_openai_tool(tool)["function"].get("parameters", {})
    return schema


def describe_tool(tool: BaseTool, *, show_input: bool = False) -> str:
    """`name(argument: type = default): description`, and a line for each described argument.

    `show_input` adds a sample `Action Input:` line for a tool whose input is a JSON object.
    """
    schema = parameters(tool)
    arguments = schema.get("properties", {})
    signature = _fields(schema).replace("__arg1", "input")
    if isinstance(others := schema.get("additionalProperties"), dict):
        signature = ", ".join(filter(None, [signature, f"**others: {_type(others)}"]))
    notes = [
        f"\n  {name}: {argument['description']}"
        for name, argument in arguments.items()
        if argument.get("description")
    ]
    if show_input and (_takes_object(arguments) or isinstance(others, dict)):
        notes.append("\n  Action Input: {" + ", ".join(f'"{key}": ...' for key in arguments) + "}")
    return f"{tool.name}({signature}): {tool.description.strip()}{''.join(notes)}"


def _takes_object(arguments: dict[str, Any]) -> bool:
    return len(arguments) > 1 or any(_type(one).startswith(_NESTED) for one in arguments.values())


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
