"""Puts whatever a tool returned, or raised, into words."""

import json
import logging
from typing import Any

from langchain_core.messages import BaseMessage
from langchain_core.tools import BaseTool, ToolException
from pydantic import ValidationError

from react_agent.errors import FatalToolError, explain_invalid
from react_agent.prompts.wording import Wording
from react_agent.redaction import describe_error, redact

logger = logging.getLogger("react_agent")

_WRONG_THREAD = "can only be used in that same thread"
_INLINE_HINT = (
    "Under a time limit or a cancel token, and in async code, tools run on other threads. "
    "Give this tool metadata={'inline': True} to keep it on the caller's."
)


def as_text(value: Any) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, BaseMessage):
        return as_text(value.content)
    if isinstance(value, list) and value and all(map(_is_text_block, value)):
        return "\n".join(block["text"] for block in value)
    if isinstance(value, dict | list):
        try:
            return json.dumps(value, ensure_ascii=False, default=str)
        except (TypeError, ValueError):  # Keys that are not text, or a cycle.
            pass
    return str(value)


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


def _is_text_block(block: Any) -> bool:
    return isinstance(block, dict) and block.get("type") == "text" and "text" in block
