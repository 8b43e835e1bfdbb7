"""Any value as JSON, with keys redacted. What JSON cannot hold becomes text."""

import json
import math
import re
from collections.abc import Callable, Mapping
from dataclasses import fields, is_dataclass
from datetime import datetime
from decimal import Decimal
from typing import Any, TypeVar, cast

from react_agent.redaction import redact

UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\u2028-\u202e\u2066-\u2069]")
"""Control characters, lone surrogates, and marks that break lines or reverse text."""
_SURROGATE = re.compile("[\ud800-\udfff]")
_DEEPEST = 32

Mask = Callable[[str], str]
T = TypeVar("T")


def well_formed(value: T) -> T:
    """Text, or lists and dicts of it, with U+FFFD for each lone surrogate, which UTF-8 lacks.

    It is for text that leaves the process other than by `dump`, which escapes them instead.
    """
    if isinstance(value, str) and not value.isascii():
        return cast(T, _SURROGATE.sub("\ufffd", value))
    if isinstance(value, dict):
        return cast(T, {well_formed(key): well_formed(item) for key, item in value.items()})
    return cast(T, [*map(well_formed, value)]) if isinstance(value, list) else value


def dump(value: Any, mask: Mask = redact, indent: int | None = None) -> str:
    """One line, unless indented, that is safe to print or store and readable in any language."""
    line = json.dumps(jsonable(value, mask), ensure_ascii=False, indent=indent)
    return UNPRINTABLE.sub(lambda found: f"\\u{ord(found[0]):04x}", line)


def jsonable(value: Any, mask: Mask = redact) -> Any:
    """The value in JSON's types, with `mask` applied to all text. `mask=str` changes no text."""
    return _jsonable(value, mask, ())


def _jsonable(value: Any, mask: Mask, above: tuple[int, ...]) -> Any:
    if isinstance(value, str):
        return mask(str.__str__(value))
    if (
        value is None
        or isinstance(value, int)
        or (isinstance(value, float) and math.isfinite(value))
    ):
        return value
    if isinstance(value, datetime):
        return value.isoformat()
    if id(value) in above or len(above) > _DEEPEST:
        return "..."
    above += (id(value),)
    if is_dataclass(value) and not isinstance(value, type):
        return {f.name: _jsonable(getattr(value, f.name, None), mask, above) for f in fields(value)}
    if isinstance(value, Mapping):
        return {mask(str(key)): _jsonable(item, mask, above) for key, item in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        return [_jsonable(item, mask, above) for item in value]
    try:
        return str(value) if isinstance(value, Decimal) else mask(repr(value))
    except Exception:
        return f"<{type(value).__name__}>"
