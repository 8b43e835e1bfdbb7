"""Puts whatever a tool returned, or raised, into words."""

import logging
from traceback import format_exception

from langchain_core.tools import BaseTool, ToolException
from pydantic import ValidationError

from react_agent.errors import FatalToolError, explain_invalid
from react_agent.prompts.wording import Wording
from react_agent.redaction import describe_error, redact

logger = logging.getLogger("react_agent")

_LONGEST_TRACEBACK = 20_000
_WRONG_THREAD = "can only be used in that same thread"
_INLINE_HINT = (
    "Under a time limit or a cancel token, and in async code, tools run on other threads. "
    "Give this tool metadata={'inline': True} to keep it on the caller's."
)


def hint_at_inline(error: BaseException) -> None:
    """Point from sqlite's wrong-thread error to its fix."""
    if _WRONG_THREAD in str(error):
        error.add_note(_INLINE_HINT)
        logger.warning(_INLINE_HINT)


def log_failure(tool: BaseTool, error: BaseException) -> str:
    """Log a handled exception's traceback with its keys masked, and return that text."""
    text = redact("".join(format_exception(error)))[-_LONGEST_TRACEBACK:]
    logger.info("The tool %s failed.\n%s", tool.name, text)
    return text


def explain_failure(tool: BaseTool, error: BaseException, words: Wording) -> str:
    """What the model is told of a tool's exception."""
    if isinstance(error, ValidationError):
        return words.say("invalid", tool=tool.name, error=redact(explain_invalid(error)))
    meant_for_the_model = isinstance(error, ToolException | FatalToolError) and str(error)
    message = redact(str(error)) if meant_for_the_model else describe_error(error)
    return words.say("failed", error=" ".join([message, *getattr(error, "__notes__", ())]))
