"""Finds an action written as a JSON object, with or without a label before it."""

import re
from typing import Any, NamedTuple

from react_agent.parsing.literals import read_object

MAX_JSON_SECTIONS = 8
"""How many sections of a reply are searched for JSON, since decoding it is slow."""

_START = re.compile(
    r"^[ \t]*+(?:(?:`{3,}+\w*+|`|<tool_call>)[ \t]*+\n?[ \t]*+)?(?:\[[ \t]*+\n?[ \t]*+)?"
    r"(?=\{\s*+[\"']?(?:action|name|tool|thought|arguments|reason))",
    re.I | re.M,
)
_END = re.compile(r"(?:\s*+\])?(?:\s*+(?:`++|</tool_call>))?")
_ACTION_KEY = re.compile(r"\{\s*+[\"']action(?:_input)?[\"']", re.I)
_INPUT_KEYS = ("action_input", "tool_input", "arguments", "parameters", "args", "input")


class JsonAction(NamedTuple):
    """A JSON action and its span, with any fence or tags. `name` is None if it is malformed."""

    name: str | None
    input: Any
    start: int
    end: int


def find_json_action(text: str) -> JsonAction | None:
    """Read the first JSON object that starts a line and has an action's keys, if there is one."""
    opening = _START.search(text) if "{" in text else None
    if not opening:
        return None
    found = read_object(text, opening.end())
    if not found:
        is_action = _ACTION_KEY.match(text, opening.end())
        return JsonAction(None, None, opening.start(), len(text)) if is_action else None
    fields = {key.lower().replace(" ", "_"): value for key, value in found[0].items()}
    inputs = [fields[key] for key in _INPUT_KEYS if key in fields]
    name = fields.get("action")
    if name is None and inputs:  # An object with a name but no input is data, not a call.
        name = fields.get("tool", fields.get("name"))
    if not isinstance(name, str):
        return None
    closing = _END.match(text, found[1])
    end = closing.end() if closing else found[1]
    return JsonAction(name, inputs[0] if inputs else None, opening.start(), end)
