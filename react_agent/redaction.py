"""Keeps keys out of records and logs."""

import operator
import os
import re
from collections.abc import Iterable
from dataclasses import replace
from itertools import filterfalse
from typing import Any

from react_agent.records import RunRecord, Step

_SECRET_NAMES = ("_KEY", "_TOKEN", "_SECRET", "_PASSWORD")
_SHORTEST_SECRET = 8  # Shorter values, such as "none", would blank out ordinary words.
_KEY_SHAPE = re.compile(r"sk-(?<![\w-]sk-)[\w*-]{16,}")
_PLAIN_WORD = re.compile(r"[A-Z]?[a-z]{1,14}|[A-Z]{1,14}|\d{1,14}")
_MASK = "[redacted]"
_STEP_TEXTS = ("reply", "observation", "error", "note", "traceback")

_secrets: set[str] = set()


def remember_secrets(*values: str) -> None:
    """Add these values, and those of the environment's secret variables, to what is redacted."""
    named = [os.environ[name] for name in os.environ if name.endswith(_SECRET_NAMES)]
    _secrets.update([value for value in (*values, *named) if len(value) >= _SHORTEST_SECRET])


def redact(text: str) -> str:
    """Mask every remembered secret, and anything shaped like an API key. For records and logs."""
    return _mask(text, _secrets.copy())


def redact_result(text: str) -> str:
    """Mask keys in an answer that is written out to be used, or to be read back later.

    A password that is a plain word or number, such as "postgres", is left alone here: it is far
    more likely to be the answer than a leak, and masking it would change the result.
    """
    return _mask(text, filterfalse(_PLAIN_WORD.fullmatch, _secrets.copy()))


def redact_record(record: RunRecord) -> RunRecord:
    """The record with keys masked in its input, output, details and steps."""
    return replace(
        record,
        input=record.input and redact(record.input),
        output=record.output and redact(record.output),
        details=_redact_data(record.details),
        steps=tuple(map(_redact_step, record.steps)),
        pending=tuple(replace(c, tool_input=_redact_data(c.tool_input)) for c in record.pending),
    )


def describe_error(error: BaseException) -> str:
    """An exception's type and message, fit for a record."""
    remember_secrets()
    name, message = type(error).__name__, redact(str(error))
    return f"{name}: {message}" if message else name


def _mask(text: str, secrets: Iterable[str]) -> str:
    # Longest first, or one that is part of another would leave the rest showing.
    for secret in sorted(secrets, key=len, reverse=True):
        text = text.replace(secret, _MASK)
    return _KEY_SHAPE.sub(_MASK, text)


def _redact_step(step: Step) -> Step:
    texts = {name: _redact_data(getattr(step, name)) for name in _STEP_TEXTS}
    action = step.action and replace(step.action, tool_input=_redact_data(step.action.tool_input))
    return replace(step, action=action, **texts)


def _redact_data(value: Any) -> Any:
    try:
        return _masked(value)
    except RecursionError:
        return "(nested too deeply to record)"


def _masked(value: Any) -> Any:
    """A masked copy of text or of plain containers, or the value itself if it holds no key."""
    if isinstance(value, str):
        text = redact(value)
        return value if text == value else text
    if isinstance(value, dict):
        items = [*value.items()]
        return value if (masked := _masked(items)) is items else dict(masked)
    if isinstance(value, list | tuple):
        parts = [*map(_masked, value)]
        if not all(map(operator.is_, parts, value)):
            return parts if isinstance(value, list) else tuple(parts)
    return value
