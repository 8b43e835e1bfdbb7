"""Reads a model call's request and its token counts from what LangChain reports of them."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

from langchain_core.messages import BaseMessage
from langchain_core.outputs import LLMResult

from react_agent.metering.requests import Request, TokenCounts

LIMIT_NAMES = (
    "max_tokens",
    "max_completion_tokens",
    "max_output_tokens",
    "max_new_tokens",
    "num_predict",
)
"""What providers call the limit on a reply's length."""
_SCHEMA_NAMES = ("tools", "functions", "response_format")


def read_request(
    prompt: str | Sequence[BaseMessage], parameters: Mapping[str, Any], metadata: Mapping[str, Any]
) -> Request:
    """`parameters` and `metadata` are as LangChain gives them to callbacks."""
    places = (parameters, parameters.get("extra_body") or {})
    limits = [metadata.get("ls_max_tokens"), *(p.get(name) for p in places for name in LIMIT_NAMES)]
    return Request(
        prompt,
        metadata.get("ls_model_name") or parameters.get("model") or parameters.get("_type"),
        [parameters[name] for name in _SCHEMA_NAMES if parameters.get(name)],
        parameters.get("service_tier"),
        int(parameters.get("n") or 1),
        max((n for n in limits if isinstance(n, int) and n > 0), default=None),
    )


def read_token_counts(response: LLMResult) -> TokenCounts | None:
    """The usage that the provider reported, or `None` if it reported none."""
    first = next(iter(response.generations[0]), None)
    counts = getattr(getattr(first, "message", None), "usage_metadata", None) or {}
    totals = (response.llm_output or {}).get("token_usage") or {}
    tokens_in = counts.get("input_tokens") or totals.get("prompt_tokens")
    tokens_out = counts.get("output_tokens") or totals.get("completion_tokens") or 0
    if not tokens_in:
        return None
    details = counts.get("input_token_details", {}).items()
    read = sum(n for kind, n in details if kind.endswith("cache_read"))
    written = sum(n for kind, n in details if kind.endswith("cache_creation"))
    return TokenCounts(tokens_in, tokens_out, read, written)


@lru_cache(maxsize=256)
def largest_output(model: str | None) -> int | None:
    """The longest reply that a model of OpenAI's can give. Callbacks are not told its profile."""
    from langchain_openai.chat_models.base import _get_default_model_profile

    return _get_default_model_profile(model or "").get("max_output_tokens")
