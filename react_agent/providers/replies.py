"""Reads what a provider says about its reply: how it ended, and how likely it was."""

import math
import re
from typing import Any

from langchain_core.exceptions import IncompleteStreamError, ModelError, OutputParserException
from langchain_core.outputs import Generation

from react_agent.known_secrets import head
from react_agent.providers.failures import is_refusal
from react_agent.records import Stop, StopReason
from react_agent.redaction import describe_error
from react_agent.termination.halt import Halt

ENDED_EARLY = "react_agent_ended_early"
BROKEN_ARGUMENTS = "react_agent_broken_arguments"
"""The keys by which a stream's faults are marked, in the meter's own copy of the reply."""

_ENDING_KEYS = (
    "normalized_finish_reason",
    "finish_reason",
    "stop_reason",
    "done_reason",
    "stopReason",
    "incomplete_details",
)
_CUT_OFF = ("length", "max_tokens", "max_output_tokens", "context_window")
_REFUSED = ("refusal", "content_filter", "guardrail_intervened")
_MALFORMED = ("malformed", "unexpected_tool_call", "too_many_tool_calls")
_FAILED = re.compile(
    r"\b(?:\w*error|failed|abort(?:ed)?|cancell?ed|incomplete|insufficient_system_resource"
    r"|pause_turn|continuation|missing_thought_signature|other other|unload)\b"
)
"""Clients normalise any ending that they do not know to "other". Only Gemini's own is a failure."""
_NOT_BEGUN = ("queued", "in_progress")
_LONGEST_EXPLANATION = 500


def marked(reply: Generation, fault: str) -> Generation:
    info = {**(reply.generation_info or {}), fault: True}
    return reply.model_copy(update={"generation_info": info})


def failure_of(reply: Generation | None, error: BaseException | None) -> BaseException | None:
    """What a model call failed with, given its reply and any `error` that it raised.

    A refusal becomes `Halt`, and a reply that is not whole becomes an error that is worth a retry.
    Either one comes before a parser's complaint about the same reply.
    """
    if error is not None and not isinstance(error, OutputParserException):
        if is_refusal(error):
            return _refusal(describe_error(error))
        if reply is None or not isinstance(error, Exception):
            return error
    if reply is None:
        return error
    metadata = metadata_of(reply)
    if explanation := _why_refused(reply, metadata):
        return _refusal(explanation)
    if ENDED_EARLY in metadata:
        return IncompleteStreamError(
            "The model's stream ended without a finish reason, so its reply is incomplete. If the "
            "server never sends one, set require_finish_signal=False on the model."
        )
    endings = _endings(metadata)
    if any(mark in endings for mark in _NOT_BEGUN):  # A retry would queue, and pay for, another.
        return ModelError("The response is still in the provider's queue. Set background=False.")
    if _FAILED.search(endings) and not (is_truncated(reply) or has_broken_arguments(reply)):
        return IncompleteStreamError(f"The provider did not finish its reply ({endings}).")
    return error


def is_truncated(reply: Generation | None) -> bool:
    """Whether the reply ran into its token limit."""
    endings = _endings(metadata_of(reply))
    return any(mark in endings for mark in _CUT_OFF)


def has_broken_arguments(reply: Generation | None) -> bool:
    """Whether the provider found a tool call malformed, or its streamed JSON was not whole."""
    metadata = metadata_of(reply)
    endings = _endings(metadata)
    return BROKEN_ARGUMENTS in metadata or any(mark in endings for mark in _MALFORMED)


def has_finish_reason(reply: Generation) -> bool:
    metadata = metadata_of(reply)
    return bool(_endings(metadata) or metadata.get("done") or _block_reason(metadata))


def mean_probability(reply: Generation | None) -> float | None:
    """The geometric mean of the probabilities of the reply's tokens, if they were reported."""
    logprobs = metadata_of(reply).get("logprobs") or {}
    if isinstance(logprobs, list):  # Ollama gives the tokens alone.
        logprobs = {"content": logprobs}
    values = logprobs.get("token_logprobs") or [t["logprob"] for t in logprobs.get("content") or ()]
    return math.exp(sum(values) / len(values)) if values else None


def metadata_of(reply: Generation | None) -> dict[str, Any]:
    if reply is None:
        return {}
    metadata = getattr(getattr(reply, "message", None), "response_metadata", {})
    return {**(reply.generation_info or {}), **metadata}


def _endings(metadata: dict[str, Any]) -> str:
    """All that the provider said about how the reply ended, in lower case."""
    return " ".join([str(metadata[key]) for key in _ENDING_KEYS if metadata.get(key)]).lower()


def _block_reason(metadata: dict[str, Any]) -> Any:
    """Gemini gives no reply at all to a prompt that it blocks, and says why here."""
    return (metadata.get("prompt_feedback") or {}).get("block_reason")


def _why_refused(reply: Generation, metadata: dict[str, Any]) -> str | None:
    extras = getattr(getattr(reply, "message", None), "additional_kwargs", {})
    if said := extras.get("refusal") or _block_reason(metadata):
        return str(getattr(said, "value", said))
    endings = _endings(metadata)
    return next((mark for mark in _REFUSED if mark in endings), None)


def _refusal(explanation: str) -> Halt:
    message = f"The provider refused or filtered the reply: {explanation}"
    return Halt(Stop(StopReason.REFUSAL, {"error": head(message, _LONGEST_EXPLANATION)}))
