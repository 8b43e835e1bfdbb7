"""Writes any value as text, for the model and for the record."""

import json
import math
from codecs import BOM_UTF16_LE
from contextlib import suppress
from functools import partial
from typing import Any

from langchain_core.messages import BaseMessage, convert_to_messages

from react_agent.artifacts import is_picture
from react_agent.execution.images import is_text_block, media_blocks
from react_agent.execution.tables import array_items, table_text
from react_agent.known_secrets import secret_across
from react_agent.redaction import describe_error

RECORDED_CHARACTERS = 100_000
Bytes = bytes | bytearray | memoryview

_FILE_KINDS = {
    b"\x89PNG": "a PNG image",
    b"\xff\xd8\xff": "a JPEG image",
    b"GIF89a": "a GIF image",
    b"%PDF-": "a PDF file",
    b"PK\x03\x04": "a ZIP archive or an Office file",
}


def as_text(value: Any, room: int | None = None) -> str:
    """With `room`, data is written out only that far: writing it all could outlast a deadline."""
    if isinstance(value, str):
        return value
    if isinstance(value, Bytes):
        return _bytes_text(value)
    if isinstance(value, BaseMessage):
        return as_text(value.content, room)
    if isinstance(value, list) and value and all(map(is_text_block, value)):
        return "\n".join(block["text"] for block in value)
    if blocks := media_blocks(value):
        return "\n".join(block.get("text") or f"[{block['type']}]" for block in blocks)
    if is_picture(value):
        return "[A picture, which the user can see.]"
    limit = math.inf if room is None else room
    if (table := table_text(value, limit)) is not None:
        return table
    value = array_items(value, limit)
    if room is not None:
        with suppress(RecursionError):
            head, left = _head(value, room)
            value = head if left < 0 else value
    if isinstance(value, dict | list):
        with suppress(Exception):  # Keys that are not text, or a cycle.
            return json.dumps(value, ensure_ascii=False, default=partial(_for_json, limit))
    try:
        return str(value)
    except Exception as error:
        return f"<{type(value).__name__} that cannot be shown: {describe_error(error)}>"


def _bytes_text(value: Bytes) -> str:
    """The text that the bytes hold, or else a note of what they are."""
    data = bytes(value)
    kind = next((kind for start, kind in _FILE_KINDS.items() if data.startswith(start)), None)
    with suppress(UnicodeDecodeError):
        text = data.decode("utf-16" if data.startswith(BOM_UTF16_LE) else "utf-8-sig")
        if kind is None and "\0" not in text:
            return text
    return f"[{len(data):,} bytes of {kind or 'binary data, or of text that is not UTF-8'}]"


def _for_json(room: float, value: Any) -> Any:
    if isinstance(value, Bytes):
        return _bytes_text(value)
    items = array_items(value, room)
    return items if items is not value else table_text(value, room) or str(value)


def _head(value: Any, room: int) -> tuple[Any, int]:
    """The start of some data, and the room left after it, which is negative if it did not fit."""
    if isinstance(value, str | Bytes):
        text, end = as_text(value), max(room, 0) + 1
        if end < len(text):
            _, end = secret_across(text, end)
        return text[:end], room - len(text)
    if not isinstance(value, dict | list | tuple | set | frozenset):
        return value, room - 1
    is_dict = isinstance(value, dict)
    kept: dict[Any, Any] = {}
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        if room < 0:
            kept["..."] = f"... {len(value) - len(kept)} more items"
            break
        kept[key], room = _head(item, room - 2 - (len(str(key)) if is_dict else 0))
    return kept if is_dict else [*kept.values()], room


def question_text(inputs: dict[str, Any]) -> str | None:
    """The question among an agent's inputs, as text."""
    question = inputs.get("input", next(iter(inputs.values()), None))
    return None if question is None else as_text(question)


def answer_text(values: dict[str, Any]) -> str:
    """The answer among an agent's return values, as text."""
    answer = values["output"] if "output" in values else next(iter(values.values()), "")
    return as_text(answer, RECORDED_CHARACTERS)


def state_text(state: Any) -> str:
    """The latest message of a graph's input or state, or any other value, as text."""
    messages = state.get("messages") if isinstance(state, dict) else None
    if isinstance(messages, list) and messages:
        with suppress(ValueError, NotImplementedError):
            state = convert_to_messages(messages[-1:])[0]
    return as_text(state, RECORDED_CHARACTERS)
