"""Any value as JSON, with keys redacted. What JSON cannot hold becomes text."""

import json
import math
import re
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from datetime import datetime
from decimal import Decimal
from typing import Any

from react_agent.redaction import redact

UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\u2028-\u202e\u2066-\u2069]")
"""Control characters, lone surrogates, and marks that break lines or reverse text."""
_DEEPEST = 32


def dump(value: Any) -> str:
    """One line that is safe to print or store, and still readable in any language."""
    line = json.dumps(jsonable(value), ensure_ascii=False)
    return UNPRINTABLE.sub(lambda found: f"\\u{ord(found[0]):04x}", line)


def jsonable(value: Any, above: tuple[int, ...] = ()) -> Any:
    if isinstance(value, str):
        return redact(str.__str__(value))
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
        return {f.name: jsonable(getattr(value, f.name, None), above) for f in fields(value)}
    if isinstance(value, Mapping):
        return {redact(str(key)): jsonable(item, above) for key, item in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        return [jsonable(item, above) for item in value]
    try:
        return str(value) if isinstance(value, Decimal) else redact(repr(value))
    except Exception:
        return f"<{type(value).__name__}>"
