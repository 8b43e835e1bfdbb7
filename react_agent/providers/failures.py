"""Reads a failed call: whether it was billed, is worth a retry, or must pass through.

Errors are recognised by their shape and their class names, since no provider's package is imported.
"""

import re
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any

from langchain_core.exceptions import (
    ContextOverflowError,
    IncompleteStreamError,
    ModelRateLimitError,
    ModelRefusalError,
)

from react_agent.redaction import describe_error

_OVERFLOW = re.compile(r"context[ _](size|length|window)|prompt is too long", re.IGNORECASE)
_FILTERED = re.compile(r"content[ _](filter|policy|management policy)", re.IGNORECASE)
_ABOUT_IMAGES = re.compile(r"image|vision|multi-?modal", re.IGNORECASE)
_RETRY_INFO = re.compile(r"retryDelay\W+(\d+(?:\.\d+)?)s")  # In the body of Gemini's 429.
_PASSING_EVENT = re.compile(r"overloaded|(api|server|timeout)_error|rate_limit", re.IGNORECASE)
_MID_STREAM = "react_agent_mid_stream"
_FIRST_WAIT, _LONGEST_WAIT = 0.5, 8.0
_LONGEST_CHAIN = 16

_TURNED_DOWN = frozenset({*range(400, 500), 500, 501, 503, 529}) - {408}
"""After any other status, such as a gateway's 502 or 504, the model may have done the work."""
_NEVER_CONNECTED = frozenset(
    {
        *("ConnectError", "ConnectTimeout", "PoolTimeout"),  # httpx
        *("EndpointConnectionError", "ConnectTimeoutError", "ProxyConnectionError"),  # botocore
        *("ClientConnectorError", "ConnectionTimeoutError"),  # aiohttp
    }
)
_CONNECTION_FAILED = _NEVER_CONNECTED | {
    "ConnectionError",  # Python's own, which Bedrock's client raises if a stream ends early.
    *("NetworkError", "TimeoutException", "RemoteProtocolError"),  # httpx
    *("HTTPClientError", "EventStreamError", "ProtocolError", "ReadTimeoutError"),  # botocore
    *("ClientConnectionError", "ClientPayloadError"),  # aiohttp
}


def status_of(error: BaseException) -> int | None:
    """The HTTP status that the provider answered with, wherever its client keeps it."""
    if _is_any(error, frozenset({"EventStreamError"})):  # botocore invents a 400 for it.
        return None
    for cause in _causes(error):
        for status in (
            getattr(cause, "status_code", None),
            getattr(cause, "code", None),
            getattr(getattr(cause, "response", None), "status_code", None),
            _boto_metadata(cause).get("HTTPStatusCode"),
        ):
            if isinstance(status, int) and 100 <= status < 600:
                return status
    return None


def never_connected(error: BaseException) -> bool:
    return _is_any(error, _NEVER_CONNECTED)


def is_unbilled(error: BaseException) -> bool:
    """Whether the provider surely did no work: it turned the request down, or never got it."""
    return (
        status_of(error) in _TURNED_DOWN
        or isinstance(error, ContextOverflowError)
        or never_connected(error)
        or _is_unknown_argument(error)
    )


def is_transient(error: BaseException) -> bool:
    status = status_of(error) or 0
    retryable = bool(getattr(error, "is_retryable", False)) or _is_any(error, _CONNECTION_FAILED)
    if _is_from_event(error):
        return retryable or bool(_PASSING_EVENT.search(f"{error} {getattr(error, 'body', '')}"))
    return retryable or status in (408, 409, 429) or status >= 500


def note_mid_stream(error: BaseException) -> None:
    vars(error)[_MID_STREAM] = True


def came_after_success(error: BaseException) -> bool:
    """Whether the request had been answered with a 200. A client retries no such failure."""
    is_incomplete = isinstance(error, IncompleteStreamError)
    return is_incomplete or _MID_STREAM in vars(error) or _is_from_event(error)


def is_refusal(error: BaseException) -> bool:
    """Whether the client raised because the provider refused or filtered the prompt or reply."""
    if isinstance(error, ModelRefusalError):
        return True
    if _is_any(error, frozenset({"ContentFilterFinishReasonError"})):
        return True
    may_be = status_of(error) == 400 or type(error) is ValueError  # Azure's client raises this.
    return may_be and bool(_FILTERED.search(str(error)))


def is_cut_off(error: BaseException) -> bool:
    """Whether the client raised because a structured reply ran into its token limit."""
    return _is_any(error, frozenset({"LengthFinishReasonError"}))


def is_rate_limit(error: BaseException) -> bool:
    """OpenAI gives a 429 for an empty account too, which no waiting will mend."""
    limited = isinstance(error, ModelRateLimitError) or status_of(error) == 429
    return limited and "insufficient_quota" not in str(error)


def is_overflow(error: BaseException) -> bool:
    return isinstance(error, ContextOverflowError) or (
        status_of(error) in (400, 413) and bool(_OVERFLOW.search(str(error)))
    )


def is_rejection(error: BaseException) -> bool:
    """Whether the provider or its client found something wrong with the request."""
    return status_of(error) in (400, 403, 415, 422) or _is_unknown_argument(error)


def rejects(error: BaseException, parameter: str) -> bool:
    """Whether the request was rejected because of this parameter."""
    named = re.search(rf"\b{parameter}(?![a-z])", str(error), re.IGNORECASE)
    return bool(named) and is_rejection(error)


def rejects_images(error: BaseException) -> bool:
    """llama.cpp and Ollama answer with a 500 when their model takes no images."""
    rejected = is_rejection(error) or status_of(error) == 500
    return rejected and bool(_ABOUT_IMAGES.search(str(error)))


def retry_delay(error: BaseException, attempt: int) -> float:
    """The seconds that the provider asks us to wait, or else a wait that doubles."""
    asked = asked_delay(error)
    return (
        float(min(_FIRST_WAIT * 2 ** min(attempt, 10), _LONGEST_WAIT)) if asked is None else asked
    )


def asked_delay(error: BaseException) -> float | None:
    return seconds_in(_retry_after(error))


def seconds_in(retry_after: str) -> float | None:
    with suppress(ValueError):
        return max(0.0, float(retry_after))
    with suppress(ValueError):
        return max(0.0, parsedate_to_datetime(retry_after).timestamp() - time.time())
    return None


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


def _causes(error: BaseException) -> Iterator[BaseException]:
    """The error, and then those that it was raised from."""
    for _ in range(_LONGEST_CHAIN):
        yield error
        if error.__cause__ is None:
            return
        error = error.__cause__


def _is_any(error: BaseException, class_names: frozenset[str]) -> bool:
    kinds = (kind for cause in _causes(error) for kind in type(cause).__mro__)
    return any(kind.__name__ in class_names for kind in kinds)


def _is_from_event(error: BaseException) -> bool:
    """Whether an event in a stream reported it. OpenAI's client gives those no status."""
    status = status_of(error)
    is_bare = any(type(cause).__name__ == "APIError" for cause in _causes(error))
    return status == 200 or (status is None and is_bare)


def _is_unknown_argument(error: BaseException) -> bool:
    return isinstance(error, TypeError) and "unexpected keyword argument" in str(error)


def _boto_metadata(error: BaseException) -> Mapping[str, Any]:
    response = getattr(error, "response", None)
    return (response.get("ResponseMetadata") or {}) if isinstance(response, dict) else {}


def _retry_after(error: BaseException) -> str:
    for cause in _causes(error):
        headers = getattr(getattr(cause, "response", cause), "headers", None)
        if asked := (headers or _boto_metadata(cause).get("HTTPHeaders", {})).get("retry-after"):
            return str(asked)
    found = _RETRY_INFO.search(str(error))
    return found[1] if found else ""
