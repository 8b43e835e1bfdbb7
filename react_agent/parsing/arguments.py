"""Checks a call's decoded arguments, and decodes those that the model wrote as JSON in a string."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from react_agent.parsing.faults import Fault, UnusableReplyError
from react_agent.parsing.literals import MAX_CALLS, MAX_DEPTH, is_shallow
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


def as_arguments(given: Any, tool: Signature) -> dict[str, Any]:
    """A native call's decoded arguments as an object, if they have one reading as that."""
    if isinstance(given, str) and isinstance(decoded := decode_json(given), dict | list):
        given = decoded
    if isinstance(given, dict):
        return given
    names = tool.parameters or ()
    if isinstance(given, list) and len(given) == 1 and isinstance(given[0], dict):
        is_wrapped = given[0].keys() <= {*names}
        if is_wrapped or not _is_only_argument(given, tool):
            return given[0]
    if _is_only_argument(given, tool):
        return {names[0]: given}
    raise UnusableReplyError(Fault.UNREADABLE_CALL)


def check_size(calls: Sequence[Any]) -> None:
    """Raise `UnusableReplyError` if these, the arguments of a reply's calls, pass a limit."""
    if len(calls) > MAX_CALLS:
        raise UnusableReplyError(Fault.TOO_MANY_CALLS)
    if not all(is_shallow(one) for one in calls if type(one) in _CONTAINERS):
        raise UnusableReplyError(Fault.TOO_DEEP)


def unknown_names(value: Any, schema: Any, root: Schema, path: str = "") -> list[str]:
    """A fault for each key, at any depth, that the schema has no place for and that has a value."""
    kind = _CONTAINERS.get(type(value))
    if kind is None or not isinstance(schema, Mapping) or len(schema.get("allOf", ())) > 1:
        return []
    fitting = (option for option in _options(schema, root) if kind in _types(option))
    return min((_unknown_to(one, value, root, path) for one in fitting), key=len, default=[])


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


def _is_only_argument(value: Any, tool: Signature) -> bool:
    """Whether the tool has one parameter, and this is a string or a list as that takes."""
    if not tool.parameters or len(tool.parameters) > 1:
        return False
    if isinstance(value, str):  # What begins as an object may have been cut off.
        return tool.takes_text and not value.lstrip().startswith("{")
    options = _options(tool.schema.get("properties", {}).get(tool.parameters[0]), tool.schema)
    return isinstance(value, list) and any("array" in _types(option) for option in options)


def _unknown_to(schema: Schema, value: Any, root: Schema, path: str) -> list[str]:
    faults = []
    if isinstance(value, list):
        for at, item in enumerate(value):
            faults += unknown_names(item, schema.get("items"), root, f"{path}{at}.")
        return faults
    known = schema.get("properties", {})
    # Where a schema lists its names and is silent on others, a tool all but always drops them.
    others = schema.get("additionalProperties", not known or "patternProperties" in schema)
    for name, item in value.items():
        if name in known or others is not False:
            faults += unknown_names(item, known.get(name, others), root, f"{path}{name}.")
        elif item not in (None, ""):
            faults.append(f"{path}{name}: no such argument. Use {', '.join(known) or 'none'}.")
    return faults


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
