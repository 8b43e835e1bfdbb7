"""Describes a tool to the model in the form of a function signature."""

import json
from collections.abc import Iterator
from typing import Any

from langchain_core.tools import BaseTool
from langchain_core.utils.function_calling import convert_to_openai_tool

_TYPES = {"string": "str", "integer": "int", "number": "float", "boolean": "bool", "null": "None"}
_NESTED = ("list", "dict", "{", "[")
_CONSTRAINTS = (
    *("format", "pattern", "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"),
    *("multipleOf", "minLength", "maxLength", "minItems", "maxItems"),
)


def parameters(tool: BaseTool) -> dict[str, Any]:
    """The JSON schema of the arguments that the model must provide."""
    schema: dict[str, Any] = convert_to_openai_tool(tool)["function"].get("parameters", {})
    return schema


def describe_tool(tool: BaseTool, *, show_input: bool = False) -> str:
    """`name(argument: type = default): description`, and a line for each described field.

    `show_input` adds a sample `Action Input:` line for a tool whose input is a JSON object.
    """
    schema = parameters(tool)
    arguments = schema.get("properties", {})
    notes = [note for name, one in arguments.items() for note in _notes(name, one)]
    takes_others = isinstance(schema.get("additionalProperties"), dict)
    if show_input and (_takes_object(arguments) or takes_others):
        notes.append("Action Input: {" + ", ".join(f'"{key}": ...' for key in arguments) + "}")
    return "\n  ".join([_heading(tool, schema, exact=True), *dict.fromkeys(notes)])


def outline_tool(tool: BaseTool) -> str:
    """A shorter description. A batch's id is a hash of it, so its form must never change."""
    schema = parameters(tool)
    notes = [
        f"{name}: {argument['description']}"
        for name, argument in schema.get("properties", {}).items()
        if argument.get("description")
    ]
    return "\n  ".join([_heading(tool, schema, exact=False), *notes])


def _heading(tool: BaseTool, schema: dict[str, Any], *, exact: bool) -> str:
    signature = _fields(schema, exact).replace("__arg1", "input")
    if isinstance(others := schema.get("additionalProperties"), dict):
        signature = ", ".join(filter(None, [signature, f"**others: {_type(others, exact)}"]))
    return f"{tool.name}({signature}): {tool.description.strip()}"


def _notes(path: str, schema: Any) -> Iterator[str]:
    """The description and the constraints of a field, and of each field inside it."""
    if not isinstance(schema, dict):
        return
    limits = ", ".join(f"{key} {schema[key]}" for key in _CONSTRAINTS if key in schema)
    if said := " ".join(filter(None, [schema.get("description"), limits and f"({limits})"])):
        yield f"{path}: {said}"
    for option in _options(schema) or schema.get("allOf", ()):
        yield from _notes(path, option)
    for name, field in schema.get("properties", {}).items():
        yield from _notes(f"{path}.{name}", field)
    for at, item in enumerate(schema.get("prefixItems", ())):
        yield from _notes(f"{path}[{at}]", item)
    yield from _notes(f"{path}[]", schema.get("items"))
    yield from _notes(f"{path}.*", schema.get("additionalProperties"))


def _takes_object(arguments: dict[str, Any]) -> bool:
    types = (_type(one, exact=True) for one in arguments.values())
    return len(arguments) > 1 or any(one.startswith(_NESTED) for one in types)


def _options(schema: dict[str, Any]) -> list[Any]:
    return schema.get("anyOf") or schema.get("oneOf") or []


def _fields(schema: dict[str, Any], exact: bool) -> str:
    required = schema.get("required", ())
    return ", ".join(
        f"{name}: {_type(field, exact)}"
        + ("" if name in required else f" = {field.get('default')!r}")
        for name, field in schema.get("properties", {}).items()
    )


def _type(schema: Any, exact: bool) -> str:
    """Only an `exact` type shows a constant, a tuple's items and a mapping's values."""
    if not isinstance(schema, dict):
        return "any"
    kind = schema.get("type", "any")
    if exact and (spelled_out := _exact_type(schema)):
        return spelled_out
    if "enum" in schema:
        return " | ".join(json.dumps(value, ensure_ascii=False) for value in schema["enum"])
    if options := _options(schema):
        return " | ".join(_type(option, exact) for option in options)
    if isinstance(kind, list):
        return " | ".join(_type({**schema, "type": one}, exact) for one in kind)
    if kind == "array":
        return f"list[{_type(schema.get('items'), exact)}]"
    if kind == "object":
        return f"{{{_fields(schema, exact)}}}" if schema.get("properties") else "dict"
    return _TYPES.get(kind, str(kind))


def _exact_type(schema: dict[str, Any]) -> str | None:
    if "const" in schema:
        return json.dumps(schema["const"], ensure_ascii=False)
    if parts := schema.get("allOf"):
        return " & ".join(_type(part, exact=True) for part in parts)
    if items := schema.get("prefixItems"):
        return f"[{', '.join(_type(item, exact=True) for item in items)}]"
    values = schema.get("additionalProperties")
    if values and isinstance(values, dict) and not schema.get("properties"):
        return f"dict[str, {_type(values, exact=True)}]"
    return None
