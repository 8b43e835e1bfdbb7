"""Checks a call's decoded arguments, and decodes those that the model wrote as JSON in a string."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

from react_agent.parsing.faults import Fault, UnusableReplyError
from react_agent.parsing.literals import MAX_DEPTH, is_shallow
from react_agent.parsing.signatures import Signature

Schema = Mapping[str, Any]

_CONTAINERS: dict[type, str] = {dict: "object", list: "array"}
# What is left of a path such as C:\temp\new.txt after JSON has read `\t` and `\n` as escapes.
_MISREAD_BACKSLASH = re.compile(
    r"""[\x08\f] [a-z]                                              # \bin, \files, \frac
      | \A (?: [C-PR-Zc-e]: | \.\.? | ~ | %\w++% | \\[\w.-]++ ) [\t\n\r] [a-z]
      | \b [C-Zc-e]: (?: \\[\w -]++ )*+ [\t\r] [a-z]                # cd C:\temp
      | \b [C-Z]: \n [a-z] [\w-]*+ (?: [\t\n\r\\] [\w-]++ ){0,20}+ \.[a-z]{1,4}\b
      | \A [\w-]++ (?: [\t\n\r] [a-z] [\w-]*+ )++ \.[a-z]{1,4} \Z   # docs\new.txt
    """,
    re.VERBOSE,
)


def fit_arguments(arguments: Any, tool: Signature, reply: str) -> Any:
    """Return the arguments with JSON strings decoded wherever the schema allows no string.

    Raises `UnusableReplyError` if a string looks like a path whose backslashes were read as
    escapes. A string that stands in `reply` exactly as it is had no escapes, so it is not checked.
    """
    if isinstance(arguments, dict) and tool.schema and not tool.takes_text:
        arguments = _decoded(arguments, tool.schema, tool.schema)
    for text in _strings(arguments):
        if _MISREAD_BACKSLASH.search(text) and text not in reply:
            raise UnusableReplyError(Fault.SINGLE_BACKSLASH, tool)
    return arguments


def decode_json(text: str) -> Any:
    """Decode JSON that was encoded once or twice. Text that is not JSON is returned unchanged."""
    try:
        value = json.loads(text, strict=False)
        value = json.loads(value, strict=False) if isinstance(value, str) else value
    except (ValueError, RecursionError):
        return text
    return text if type(value) in _CONTAINERS and not is_shallow(value) else value


def allows_string(tool: Signature, parameter: str) -> bool:
    """Whether the tool accepts a string for this parameter, or its type is not known."""
    schema = tool.schema.get("properties", {}).get(parameter, {})
    return any("string" in _types(option) for option in _options(schema, tool.schema))


def _decoded(value: Any, schema: Any, root: Schema) -> Any:
    if not isinstance(value, str | dict | list):
        return value
    options = list(_options(schema, root))
    if isinstance(value, str):
        allowed = {kind for option in options for kind in _types(option)}
        if (
            "string" in allowed
            or _CONTAINERS.get(type(parsed := decode_json(value))) not in allowed
        ):
            return value
        value = parsed
    fitting = [option for option in options if _CONTAINERS.get(type(value)) in _types(option)]
    if len(fitting) != 1:  # Several options could give the contents different meanings.
        return value
    (option,) = fitting
    if isinstance(value, list):
        return [_decoded(item, option.get("items"), root) for item in value]
    properties, others = option.get("properties", {}), option.get("additionalProperties")
    return {key: _decoded(item, properties.get(key, others), root) for key, item in value.items()}


def _options(schema: Any, root: Schema, depth: int = 0) -> Iterator[Schema]:
    """The alternatives that a schema allows, with references and unions resolved."""
    if not isinstance(schema, Mapping) or depth > MAX_DEPTH:
        yield {}
    elif reference := schema.get("$ref"):
        definitions = root.get("$defs") or root.get("definitions") or {}
        yield from _options(definitions.get(reference.rpartition("/")[2]), root, depth + 1)
    elif union := schema.get("anyOf") or schema.get("oneOf") or schema.get("allOf"):
        for option in union:
            yield from _options(option, root, depth + 1)
    else:
        yield schema


def _types(schema: Schema) -> list[str]:
    """A schema with no type is taken to allow a string, so that its values are left alone."""
    kind = schema.get("type", "object" if "properties" in schema else "string")
    return kind if isinstance(kind, list) else [kind]


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _strings(item)
