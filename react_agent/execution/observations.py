"""Puts whatever a tool returned, or raised, into words."""

import json
import logging
from contextlib import suppress
from typing import Any

from langchain_core.messages import BaseMessage
from langchain_core.tools import BaseTool, ToolException
from pydantic import ValidationError

from react_agent.errors import FatalToolError, explain_invalid
from react_agent.prompts.wording import Wording
from react_agent.redaction import describe_error, redact

logger = logging.getLogger("react_agent")

RECORDED_CHARACTERS = 100_000

_WRONG_THREAD = "can only be used in that same thread"
_INLINE_HINT = (
    "Under a time limit or a cancel token, and in async code, tools run on other threads. "
    "Give this tool metadata={'inline': True} to keep it on the caller's."
)


def as_text(value: Any, room: int | None = None) -> str:
    """With `room`, data is written out only that far: writing it all could outlast a deadline."""
    if isinstance(value, str):
        return value
    if isinstance(value, BaseMessage):
        return as_text(value.content, room)
    if isinstance(value, list) and value and all(map(_is_text_block, value)):
        return "\n".join(block["text"] for block in value)
    if room is not None:
        with suppress(RecursionError):
            head, left = _head(value, room)
            value = head if left < 0 else value
    if isinstance(value, dict | list):
        with suppress(Exception):  # Keys that are not text, or a cycle.
            return json.dumps(value, ensure_ascii=False, default=str)
    try:
        return str(value)
    except Exception as error:
        return f"<{type(value).__name__} that cannot be shown: {describe_error(error)}>"


def hint_at_inline(error: BaseException) -> None:
    """Point from sqlite's wrong-thread error to its fix."""
    if _WRONG_THREAD in str(error):
        error.add_note(_INLINE_HINT)
        logger.warning(_INLINE_HINT)


def explain_failure(tool: BaseTool, error: BaseException, words: Wording) -> str:
    """What the model is told of a tool's exception."""
    if isinstance(error, ValidationError):
        return words.say("invalid", tool=tool.name, error=redact(explain_invalid(error)))
    meant_for_the_model = isinstance(error, ToolException | FatalToolError) and str(error)
    message = redact(str(error)) if meant_for_the_model else describe_error(error)
    return words.say("failed", error=" ".join([message, *getattr(error, "__notes__", ())]))


def _head(value: Any, room: int) -> tuple[Any, int]:
    """The start of some data, and the room left after it, which is negative if it did not fit."""
    if isinstance(value, str | bytes | bytearray):
        return value[: max(room, 0) + 1], room - len(value)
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


def _is_text_block(block: Any) -> bool:
    return isinstance(block, dict) and block.get("type") == "text" and "text" in block
