"""Reads what a provider says about its reply: whether it was cut off, and how likely it was."""

import math
from typing import Any

from langchain_core.outputs import Generation

_ENDING_KEYS = ("finish_reason", "stop_reason", "done_reason", "stopReason", "incomplete_details")
_CUT_OFF = ("length", "max_tokens", "max_output_tokens", "context_window")


def is_truncated(generation: Generation | None) -> bool:
    """Whether the reply ran into its token limit."""
    facts = _metadata(generation)
    endings = [str(facts[key]).lower() for key in _ENDING_KEYS if facts.get(key)]
    return any(mark in ending for ending in endings for mark in _CUT_OFF)


def mean_probability(generation: Generation | None) -> float | None:
    """The geometric mean of the probabilities of the reply's tokens, if they were reported."""
    logprobs = _metadata(generation).get("logprobs") or {}
    values = logprobs.get("token_logprobs") or [t["logprob"] for t in logprobs.get("content") or ()]
    return math.exp(sum(values) / len(values)) if values else None


def _metadata(generation: Generation | None) -> dict[str, Any]:
    if generation is None:
        return {}
    metadata = getattr(getattr(generation, "message", None), "response_metadata", {})
    return {**(generation.generation_info or {}), **metadata}
