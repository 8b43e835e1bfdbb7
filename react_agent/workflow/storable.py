"""Prepares values for the checkpoint database: masks keys, and replaces what it would reject."""

import re
from dataclasses import replace
from typing import Any

from langgraph.types import Interrupt

from react_agent.redaction import redact_result
from react_agent.serialising import jsonable

_SURROGATE = re.compile("[\ud800-\udfff]")
_SMALLEST_INT, _LARGEST_INT = -(2**63), 2**64 - 1


def storable(value: Any) -> Any:
    """A copy of a channel's value that MessagePack can hold, with keys masked."""
    if isinstance(value, Interrupt):
        return replace(value, value=storable(value.value))
    if isinstance(value, list | tuple):
        return [storable(item) for item in value]
    if isinstance(value, dict):
        return {storable(str(key)): storable(item) for key, item in value.items()}
    if isinstance(value, int) and not _SMALLEST_INT <= value <= _LARGEST_INT:
        return str(value)
    return jsonable(value, lambda text: _SURROGATE.sub("\ufffd", redact_result(text)))


def storable_text(text: str) -> str:
    """Text that PostgreSQL's text and JSON types accept: no NUL, and no lone surrogate."""
    return _SURROGATE.sub("\ufffd", text).replace("\0", "\ufffd")
