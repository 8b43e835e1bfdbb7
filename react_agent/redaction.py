"""Masks secrets in what is only looked at: records, logs and pages."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from traceback import format_exception
from typing import Any

from react_agent.known_secrets import Secret, remember_secrets, replace_secrets
from react_agent.records import RunRecord, Step
from react_agent.references import (
    DEFAULT_PASSWORDS,
    MissingSecretError,
    map_texts,
    with_references,
    with_secrets,
)

MASK = "[redacted]"
_STEP_TEXTS = ("reply", "observation", "error", "note")
# Pydantic quotes the two ends of what it rejects, which may be the context or a key.
_REJECTED_INPUT = re.compile(r", input_value=.{0,200}?(?=, input_type=)", re.DOTALL)

Change = Callable[[str, Any], Any]
"""Gets the place of a value in a record and the value, and returns what to put there."""


def redact(text: str) -> str:
    """Mask every known secret, and anything shaped like an API key."""
    return replace_secrets(text, lambda _: MASK)


def redact_result(text: str, mask: str = MASK) -> str:
    """Mask an answer that leaves the process. `mask` may use the secret's `{name}`.

    A default password, such as "postgres", is far more likely to be the answer than a leak.
    """

    def shown(secret: Secret) -> str:
        return secret.value if secret.value in DEFAULT_PASSWORDS else mask.format(name=secret.name)

    return replace_secrets(text, shown)


def redact_record(record: RunRecord) -> RunRecord:
    """The record with its secrets masked, and with the `references` that can undo that.

    Its pending calls keep their real text, since a person decides on them.
    """
    remember_secrets()
    references: dict[str, Any] = {}

    def masked(place: str, value: Any) -> Any:
        shown = _redact_data(value)
        if shown is not value:
            with suppress(RecursionError):
                references[place] = with_references(value)
        return shown

    _change_pending(record, masked)
    record = _change_texts(record, masked)
    details = _redact_data(record.details)
    return replace(record, details=details, references=references | record.references)


def unmasked(record: RunRecord) -> RunRecord:
    """The record with its real input, output and steps. Raises `MissingSecretError`."""
    if not record.references:
        return record
    real = with_secrets(record.references, f"the run {record.id!r}")
    return replace(_change_texts(record, real.get), references={})


def with_real_pending(record: RunRecord) -> RunRecord:
    """A stored record with the secrets of its pending calls put back, or else named."""

    def real(place: str, value: Any) -> Any:
        if place not in record.references:
            return value
        with suppress(MissingSecretError):
            return with_secrets(record.references[place], record.id)
        return record.references[place]

    return _change_pending(record, real)


def describe_error(error: BaseException) -> str:
    """An exception's type and message, fit for a record."""
    name, message = type(error).__name__, redact_error(str(error))
    return f"{name}: {message}" if message else name


def describe_traceback(error: BaseException) -> str:
    return redact_error("".join(format_exception(error)))


def redact_error(text: str) -> str:
    remember_secrets()
    return _REJECTED_INPUT.sub("", redact(text))


def _change_texts(record: RunRecord, change: Change) -> RunRecord:
    def changed(at: int, step: Step) -> Step:
        changes: dict[str, Any] = {}
        for name in _STEP_TEXTS:
            if (text := getattr(step, name)) and (
                new := change(f"steps.{at}.{name}", text)
            ) != text:
                changes[name] = new
        if action := step.action:
            given = change(f"steps.{at}.tool_input", action.tool_input)
            if given is not action.tool_input:
                changes["action"] = replace(action, tool_input=given)
        return replace(step, **changes) if changes else step

    return replace(
        record,
        input=change("input", record.input),
        output=change("output", record.output),
        steps=tuple(changed(at, step) for at, step in enumerate(record.steps)),
    )


def _change_pending(record: RunRecord, change: Change) -> RunRecord:
    pending = tuple(
        replace(call, tool_input=change(f"pending.{at}", call.tool_input))
        for at, call in enumerate(record.pending)
    )
    return replace(record, pending=pending) if pending else record


def _redact_data(value: Any) -> Any:
    try:
        return map_texts(redact, value)
    except RecursionError:
        return "(nested too deeply to record)"
