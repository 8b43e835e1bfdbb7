"""Parses what a model wrote as a tool's input into a string or a dict of arguments."""

import json
import re
from typing import Any, NamedTuple

from react_agent.parsing.arguments import decode_json
from react_agent.parsing.faults import Fault, UnusableReplyError
from react_agent.parsing.literals import read_arguments, read_object
from react_agent.parsing.signatures import Signature

ToolInput = str | dict[str, Any]

_NO_INPUT = re.compile(
    r"[\s`'\"(\[<*]*+(?:none|null|n/a|nothing|empty|no input|无|\{\s*+\}|-)?"
    r"(?: needed| required)?[\s`'\")\]>*.。]*+",
    re.I,
)
_OBJECT_START = re.compile(r"\s*+(?P<wrapper>`{3,}+\w*+|~{3,}+\w*+|['\"`])?\s*+(?=\{)")
_ENCODED_OBJECT = re.compile(r'\s*+("\{\s*+\\"(?:[^"\\]++|\\.)*+")')
_WRAPPER_END = re.compile(r"\s*+(?:`{3,}+|~{3,}+)|['\"`]")
_FIRST_KEY = re.compile(r"\{\s*+(?:[\"'“]([^\"'”\n]*+)|(\w++)\s*+:|\Z)")
_OF_STRINGS = re.compile(r"[^:]*+:\s*+[\"'“].*[\"'”]\s*+\}[\s`~]*+\Z", re.S)
_FIRST_KEYWORD = re.compile(r"(?:^|,)\s*+(\w++)\s*+=(?!=)")
_FENCE = re.compile(r"(`{3,}+|~{3,}+)(?:[ \t]*+[\w+-]*+[ \t]*+\n)?")
_QUOTES = {'"""': '"""', "'''": "'''", '"': '"', "'": "'", "`": "`", "“": "”", "‘": "’", "「": "」"}
_APOSTROPHE = re.compile(r"(?<=\w)['’](?=\w)")
_BRACKETS = {"(": re.compile(r"[()]"), "[": re.compile(r"[\[\]]"), "（": re.compile(r"[（）]")}
_CLOSERS = {"(": ")", "[": "]", "（": "）"}


class ParsedInput(NamedTuple):
    """A tool's input, and the number of characters after it that were not part of it."""

    value: ToolInput
    unread: int = 0


def means_no_input(text: str) -> bool:
    """Whether `text` is blank, or a way to say that there is no input: None, N/A, `{}`."""
    return _NO_INPUT.fullmatch(text) is not None


def read_input(text: str, tool: Signature) -> ParsedInput:
    """Read the text of an `Action Input:`."""
    if tool.parameters == () or (not tool.needs_input and means_no_input(text)):
        return _read_object(text, tool) or ParsedInput({})
    reading = _read_object(text, tool) or _read_keywords(text, tool)
    if reading:
        return reading
    if content := _unwrapped(text, tool):
        return ParsedInput(content)
    raise UnusableReplyError(Fault.MISSING_INPUT, tool)


def read_call(text: str, tool: Signature) -> ParsedInput:
    """Read the `[...]` or `(...)` that follows a tool's name. `text` starts at the bracket."""
    if text[0] == "(" and (arguments := read_arguments(text, 1)):
        positional, named, end = arguments
        bound = _bind(positional, named, tool)
        if bound is not None:
            return ParsedInput(bound, len(text) - end)
    content, unread = bracketed(text, tool)
    keyword = _FIRST_KEYWORD.search(content)
    if text[0] == "(" and keyword and (tool.parameters is None or keyword[1] in tool.parameters):
        raise UnusableReplyError(Fault.BROKEN_INPUT, tool)
    return ParsedInput(read_input(content, tool).value, unread)


def bracketed(text: str, tool: Signature | None) -> tuple[str, int]:
    """Return the contents of the bracket that starts `text`, and the number of characters after."""
    opener, closer, depth = text[0], _CLOSERS[text[0]], 0
    for bracket in _BRACKETS[opener].finditer(text):
        depth += 1 if bracket[0] == opener else -1
        if depth == 0:
            end = bracket.start()
            rest_of_line = text[end + 1 :].partition("\n")[0]
            if rest_of_line.count(closer) > rest_of_line.count(opener):  # as in `[(0, 1] or so]`
                end += 1 + rest_of_line.rindex(closer)
            return text[1:end], len(text) - end - 1
    raise UnusableReplyError(Fault.BROKEN_INPUT, tool or Signature(""))


def from_value(value: Any, tool: Signature) -> ToolInput:
    """Convert a decoded value, such as a JSON action's `action_input`, to the tool's input."""
    if isinstance(value, dict):
        if not value and tool.takes_text and tool.needs_input:
            raise UnusableReplyError(Fault.MISSING_INPUT, tool)
        return value if _takes_object(tool, value) else as_text(value)
    text = as_text(value)
    if not text.strip() or not tool.needs_input:
        return read_input(text, tool).value
    return (_read_object(text, tool) or ParsedInput(text)).value


def as_text(value: Any) -> str:
    """Convert a decoded value to text: a string as it is, None as empty, and the rest as JSON."""
    if value is None:
        return ""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _takes_object(tool: Signature, value: dict[str, Any]) -> bool:
    """Whether the object is the call's arguments, and not the text of its only one."""
    if tool.takes_json_text:
        return tuple(value) == tool.parameters or not (value or tool.needs_input)
    return not tool.is_unnamed or [type(one) for one in value.values()] == [str]


def _read_object(text: str, tool: Signature) -> ParsedInput | None:
    """The object with which `text` starts, or None if the input is plain text."""
    if encoded := _ENCODED_OBJECT.match(text):  # An object that was encoded as JSON twice.
        decoded = decode_json(encoded[1])
        if isinstance(decoded, dict) and _takes_object(tool, decoded):
            return ParsedInput(decoded, len(text) - encoded.end())
    opening = _OBJECT_START.match(text)
    if not opening:
        return None
    start = opening.end()
    found = read_object(text, start)
    if not found:
        if _is_meant_as_arguments(text[start:], tool):
            raise UnusableReplyError(Fault.BROKEN_INPUT, tool)
        return None
    value, end = found
    closing = _WRAPPER_END.match(text, end) if opening["wrapper"] else None
    rest = text[closing.end() if closing else end :]
    goes_on = rest.partition("\n")[0].strip() or (opening["wrapper"] and not closing)
    if goes_on and tool.takes_text and tuple(value) != tool.parameters:
        return None  # This is code that happens to begin with an object.
    return ParsedInput(value if _takes_object(tool, value) else text[start:end], len(rest))


def _is_meant_as_arguments(text: str, tool: Signature) -> bool:
    """Whether text that starts with a brace, and cannot be read, is a failed try at an object."""
    key = _FIRST_KEY.match(text)
    if not key or not tool.takes_text or (key[1] or key[2],) == tool.parameters:
        return bool(key)
    # A tool of one string may well be given code, such as `{"total": df.sum()}`.
    return not tool.takes_json_text and ("}" not in text or bool(_OF_STRINGS.match(text)))


def _read_keywords(text: str, tool: Signature) -> ParsedInput | None:
    """Read `city="Oslo", days=2`, if those are the tool's own parameters."""
    if tool.takes_text or not tool.parameters or "=" not in text:
        return None
    match read_arguments(f"{text})", 0):
        case ([], named, end) if end > len(text) and named.keys() <= set(tool.parameters):
            return ParsedInput(named)
    return None


def _bind(positional: list[Any], named: dict[str, Any], tool: Signature) -> ToolInput | None:
    """Match a call's arguments to the tool's parameters. None means to read them as plain text."""
    if not positional:
        if not named and tool.parameters and tool.needs_input:
            raise UnusableReplyError(Fault.MISSING_INPUT, tool)
        return named
    if not named:
        if len(positional) == 1 and isinstance(positional[0], str | dict):
            return from_value(positional[0], tool)
        if tool.takes_text or tool.parameters is None:
            return None
    if (arguments := tool.bind(positional, named)) is None:
        raise UnusableReplyError(Fault.BROKEN_INPUT, tool)
    return arguments


def _unwrapped(text: str, tool: Signature) -> str:
    """`text` without the fence or the quotes that wrap all of it."""
    text = _trimmed(text)
    if fence := _FENCE.match(text):
        content = text[fence.end() :]
        if fence[1] not in content:
            raise UnusableReplyError(Fault.BROKEN_INPUT, tool)
        inside = content.removesuffix(fence[1])
        wraps_all = inside != content and f"\n{fence[1]}" not in inside
        return _trimmed(f"\n{inside}") if wraps_all else text
    for opener, closer in _QUOTES.items():
        if text.startswith(opener) and text[len(opener) :].endswith(closer):
            inside = text[len(opener) : -len(closer)]
            escaped = f"\\{closer}"
            if closer not in _APOSTROPHE.sub("", inside.replace(escaped, "")):
                return inside.replace(escaped, closer)
    return text


def _trimmed(text: str) -> str:
    """Strip whitespace, and dedent a block that starts on its own line."""
    first_line, _, block = text.partition("\n")
    if first_line.strip() or not block.startswith((" ", "\t")):
        return text.strip()
    lines = block.split("\n")  # textwrap.dedent is slow on a long run of spaces.
    margin = min((len(line) - len(line.lstrip()) for line in lines if line.strip()), default=0)
    return "\n".join(line[margin:] for line in lines).strip()
