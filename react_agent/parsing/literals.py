"""Reads objects and argument lists, written in JSON, in Python or in a mix of the two.

Nothing is computed, completed or repaired: `{"x": 2+3}` and `{"x": "cut of` are refused.
`ast.literal_eval` is not used, because it is slow on long input and warns about odd escapes.
"""

import json
import re
from typing import Any

MAX_CALLS = 128
"""The most tool calls in one reply."""
MAX_DEPTH = 50
MAX_TOKENS = 2000
"""The limit for input that is not valid JSON, which goes through the much slower `_Reader`."""

_TOKEN = re.compile(
    r"""\s*+(?:
        (?P<string> r? (?: "{3}.*?"{3} | '{3}.*?'{3}
                         | "(?:[^"\\]++|\\.)*+" | '(?:[^'\\]++|\\.)*+' ) | “[^”]*+” )
      | (?P<number> [-+]? (?:[0-9]++\.?[0-9]*+|\.[0-9]++) (?:[eE][-+]?[0-9]++)? )
      | (?P<word> \w++ )
      | (?P<mark> . | \Z )
    )""",
    re.VERBOSE | re.DOTALL,
)
_KEYWORD = re.compile(r"\s*+([^\W\d]\w*+)\s*+[=:]")
_ESCAPE = re.compile(r"(?:\\u[0-9a-fA-F]{4})++|\\x[0-9a-fA-F]{2}|\\U000[0-9a-fA-F]{5}|\\[ntr\\'\"]")
_UNKNOWN_ESCAPE = r"""(?<!\\)\\(?![ntrbf\\'"/]|u[0-9a-fA-F]{4}|x[0-9a-fA-F]{2}|U000)"""
_UNESCAPED_PATH = re.compile(rf"(?=.*?{_UNKNOWN_ESCAPE})(?!\\\w)(?:\w:)?[\w\\ .~%$()-]++")
_UNESCAPED_DRIVE = re.compile(rf"\b[A-Za-z]:(?:\\[\w.-]++){{0,20}}?{_UNKNOWN_ESCAPE}")
_SIMPLE_ESCAPES = {"n": "\n", "t": "\t", "r": "\r"}
_CONSTANTS = {"true": True, "false": False, "null": None, "none": None}
_FULL_WIDTH_MARKS = {"，": ",", "：": ":"}


def _unambiguous(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Make a dict. A key with two different values is refused, since choosing one is a guess."""
    items = dict(pairs)
    if len(items) < len(pairs) and any(items[key] != value for key, value in pairs):
        raise ValueError("a key has two values")
    return items


# Not strict, because models put raw newlines in strings.
_JSON = json.JSONDecoder(strict=False, object_pairs_hook=_unambiguous)


def read_object(text: str, start: int) -> tuple[dict[str, Any], int] | None:
    """Return the object whose `{` is at `start` and the position after it, or None if invalid."""
    try:
        value, end = _JSON.raw_decode(text, start)
    except RecursionError:
        return None
    except ValueError:
        reader = _Reader(text, start)
        try:
            return reader.value(), reader.position
        except ValueError:
            return None
    return (value, end) if is_shallow(value) else None


def read_arguments(text: str, start: int) -> tuple[list[Any], dict[str, Any], int] | None:
    """Return the positional and named arguments from `start` to `)`, and the position after it."""
    reader = _Reader(text, start)
    try:
        return *reader.arguments(), reader.position
    except ValueError:
        return None


def is_shallow(value: Any) -> bool:
    """Whether `value` is within `MAX_DEPTH`. Printing a deeper one could overflow the stack."""
    level = [value]
    for _ in range(MAX_DEPTH):
        level = [
            child
            for parent in level
            for child in (parent.values() if type(parent) is dict else parent)
            if type(child) in (dict, list)
        ]
        if not level:
            return True
    return False


class _Reader:
    """A recursive-descent parser for literals. It raises ValueError on anything else."""

    def __init__(self, text: str, position: int) -> None:
        self._text = text
        self._tokens_left = MAX_TOKENS
        self.position = position

    def value(self, depth: int = 0) -> Any:
        if depth >= MAX_DEPTH:
            raise ValueError("nested too deeply")
        match self._take():
            case "string", token:
                return _string(token)
            case "number", token:
                return int(token) if token.lstrip("+-").isdigit() else float(token)
            case "word", token if token.lower() in _CONSTANTS:
                return _CONSTANTS[token.lower()]
            case "mark", "{":
                return self._object(depth + 1)
            case "mark", "[":
                return self._sequence("]", depth + 1)
            case "mark", "(":
                return self._sequence(")", depth + 1)
        raise ValueError("not a literal")

    def arguments(self) -> tuple[list[Any], dict[str, Any]]:
        positional: list[Any] = []
        named: list[tuple[str, Any]] = []
        while self._has_item(")", first=not (positional or named)):
            if keyword := _KEYWORD.match(self._text, self.position):
                self.position = keyword.end()
                named.append((keyword[1], self.value()))
            else:
                positional.append(self.value())
        return positional, _unambiguous(named)

    def _object(self, depth: int) -> dict[str, Any]:
        items: list[tuple[str, Any]] = []
        while self._has_item("}", first=not items):
            kind, key = self._take()
            if kind == "mark" or not self._skip(":"):
                raise ValueError("not a key")
            items.append((_string(key) if kind == "string" else key, self.value(depth)))
        return _unambiguous(items)

    def _sequence(self, closer: str, depth: int) -> list[Any]:
        items: list[Any] = []
        while self._has_item(closer, first=not items):
            items.append(self.value(depth))
        return items

    def _has_item(self, closer: str, *, first: bool) -> bool:
        separated = first or self._skip(",")
        if self._skip(closer):
            return False
        if not separated:
            raise ValueError("no comma")
        return True

    def _skip(self, mark: str) -> bool:
        before = self.position
        if self._take() == ("mark", mark):
            return True
        self.position = before
        return False

    def _take(self) -> tuple[str | None, str]:
        self._tokens_left -= 1
        match = _TOKEN.match(self._text, self.position)
        if not match or self._tokens_left < 0:
            raise ValueError("too long")
        self.position = match.end()
        token = match[0].lstrip()
        return match.lastgroup, _FULL_WIDTH_MARKS.get(token, token)


def _string(token: str) -> str:
    quoted = token.removeprefix("r")
    width = 3 if quoted.startswith(('"""', "'''")) else 1
    content = quoted[width:-width]
    # An unknown escape, like the `\U` of `C:\Users\tom`, shows that a path was written as it is.
    if token.startswith("r") or _UNESCAPED_PATH.fullmatch(content):
        return content
    if _UNESCAPED_DRIVE.search(content) and re.search(r"\\[ntr]", content):
        raise ValueError("a path among text, whose escapes may or may not be meant")
    return _ESCAPE.sub(_unescape, content)


def _unescape(match: re.Match[str]) -> str:
    escape = match[0]
    if escape[1] == "u":  # The JSON decoder joins surrogate pairs.
        return str(json.loads(f'"{escape}"'))
    if escape[1] in "xU":
        return chr(int(escape[2:], 16))
    return _SIMPLE_ESCAPES.get(escape[1], escape[1])
