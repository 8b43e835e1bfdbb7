"""Reads a failure: was it billed, is it worth another try, and must it pass through."""

import re
import sys
import time
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any

from langchain_core.exceptions import ContextOverflowError, ModelRateLimitError

from react_agent.redaction import describe_error

_OVERFLOW = re.compile(r"context[ _](size|length|window)|prompt is too long", re.IGNORECASE)
_FIRST_WAIT, _LONGEST_WAIT = 0.5, 8.0


def status_of(error: BaseException) -> int | None:
    status = getattr(error, "status_code", None)
    return status if isinstance(status, int) else None


def never_connected(error: BaseException | None) -> bool:
    while error is not None:
        if type(error).__name__ in ("ConnectError", "ConnectTimeout"):
            return True
        error = error.__cause__
    return False


def is_unbilled(error: BaseException) -> bool:
    """Whether the provider surely did no work: it turned the request down, or never got it."""
    status = status_of(error) or 0
    turned_down = 400 <= status < 500 and status != 408
    return turned_down or isinstance(error, ContextOverflowError) or never_connected(error)


def is_transient(error: BaseException) -> bool:
    status = status_of(error) or 0
    return bool(getattr(error, "is_retryable", False)) or status in (408, 409, 429) or status >= 500


def is_rate_limit(error: BaseException) -> bool:
    """OpenAI gives a 429 for an empty account too, which no waiting will mend."""
    limited = isinstance(error, ModelRateLimitError) or status_of(error) == 429
    return limited and "insufficient_quota" not in str(error)


def is_overflow(error: BaseException) -> bool:
    return isinstance(error, ContextOverflowError) or (
        status_of(error) in (400, 413) and bool(_OVERFLOW.search(str(error)))
    )


def rejects(error: BaseException, parameter: str) -> bool:
    """Whether the provider refused the request because of this parameter."""
    refused = status_of(error) in (400, 403, 422)
    return refused and bool(re.search(rf"\b{parameter}(?![a-z])", str(error), re.IGNORECASE))


def retry_delay(error: BaseException, attempt: int) -> float:
    """The seconds that `Retry-After` asks for, else a wait that doubles."""
    asked = getattr(getattr(error, "response", None), "headers", {}).get("retry-after", "")
    with suppress(ValueError):
        return max(0.0, float(asked))
    with suppress(ValueError):
        return max(0.0, parsedate_to_datetime(asked).timestamp() - time.time())
    return float(min(_FIRST_WAIT * 2 ** min(attempt, 10), _LONGEST_WAIT))


def is_interruption(error: BaseException) -> bool:
    """Ctrl-C, a cancelled task or LangGraph's control flow: nobody's failure, and never handled."""
    graph = sys.modules.get("langgraph.errors")
    return not isinstance(error, Exception) or bool(
        graph and isinstance(error, graph.GraphBubbleUp)
    )


def error_details(error: BaseException) -> dict[str, Any]:
    """What a record says of an exception."""
    facts = {
        "status": status_of(error),
        "transient": is_transient(error),
        "unreachable": never_connected(error),
    }
    return {"error": describe_error(error), **{name: fact for name, fact in facts.items() if fact}}
