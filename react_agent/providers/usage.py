"""Reads what a reply says that its call used."""

from collections.abc import Mapping
from decimal import Decimal
from typing import Any

from langchain_core.outputs import Generation

from react_agent.metering.pricing import BYTES_PER_TOKEN
from react_agent.metering.requests import FROM_CACHE, TokenCounts
from react_agent.metering.sizing import is_image
from react_agent.providers.replies import metadata_of

_TIERS = ("priority", "flex")
"""OpenAI's client names these in the usage, even where it drops the reply's `service_tier`."""


def read_token_counts(
    reply: Generation | None, output: Mapping[str, Any], streamed: Mapping[str, Any] | None = None
) -> TokenCounts | None:
    """The usage that the provider reported, or `None`. `streamed` is the usage of the chunks."""
    message = getattr(reply, "message", None)
    usage = streamed or getattr(message, "usage_metadata", None) or {}
    if usage.get("total_cost") == 0:  # This is how LangChain marks a hit in its cache.
        return FROM_CACHE
    metadata = {**metadata_of(reply), **output}
    raw = metadata.get("token_usage") or metadata.get("usage") or {}
    if not (tokens_in := usage.get("input_tokens") or raw.get("prompt_tokens")):
        return None
    tokens_out = usage.get("output_tokens") or raw.get("completion_tokens") or 0
    total = usage.get("total_tokens") or raw.get("total_tokens") or 0
    # Some servers, such as xAI's, count reasoning in the total and not in the completion.
    counts = TokenCounts(tokens_in, max(tokens_out, total - tokens_in))
    details = usage.get("input_token_details") or {}
    counts.model, counts.speed = metadata.get("model_name"), raw.get("speed")
    counts.tier = next(filter(details.__contains__, _TIERS), metadata.get("service_tier"))
    counts.cost = _own_cost(metadata) if "cost" in metadata else _own_cost(raw)
    _add_cache(counts, details)
    content = getattr(message, "content", "")
    blocks = [] if isinstance(content, str) else [one for one in content if isinstance(one, dict)]
    counts.compaction = _compaction(raw.get("iterations") or (), blocks)
    if reply and any(map(is_image, blocks)):
        # Gemini's client drops the split of the output, so the text's part of it is estimated.
        thoughts = (usage.get("output_token_details") or {}).get("reasoning") or 0
        counts.image_output = max(counts.output - thoughts - len(reply.text) // BYTES_PER_TOKEN, 0)
        counts.is_estimate = bool(reply.text)
    return counts


def _add_cache(counts: TokenCounts, details: Mapping[str, int]) -> None:
    counts.cache_read = sum(n for kind, n in details.items() if kind.endswith("cache_read"))
    written = sum(n for kind, n in details.items() if kind.endswith("cache_creation"))
    short, long = (details.get(f"ephemeral_{ttl}_input_tokens") or 0 for ttl in ("5m", "1h"))
    counts.cache_write = max(written, short + long)
    counts.cache_write_1h = long if short or long else None


def _own_cost(usage: Mapping[str, Any]) -> Decimal | None:
    """The `cost` that OpenRouter and other gateways report."""
    cost = usage.get("cost")
    if not isinstance(cost, int | float) or not 0 <= cost < float("inf"):
        return None
    # With the user's own key at the host, `cost` is only the gateway's fee.
    upstream = (usage.get("cost_details") or {}).get("upstream_inference_cost") or 0
    return Decimal(str(cost)) + (Decimal(str(upstream)) if upstream > 2 * cost else 0)


def _compaction(iterations: Any, blocks: list[dict[str, Any]]) -> TokenCounts | None:
    """Anthropic bills the pass that summarised the input, but leaves it out of the totals."""
    if passes := [one for one in iterations if one.get("type") == "compaction"]:
        names = ("input", "output", "cache_read_input", "cache_creation_input")
        plain, out, read, written = (sum(p.get(f"{n}_tokens") or 0 for p in passes) for n in names)
        return TokenCounts(plain + read + written, out, read, written)
    # In a stream, the client passes on the summary but not what it cost.
    if summaries := [str(one.get("content")) for one in blocks if one.get("type") == "compaction"]:
        return TokenCounts(0, len("".join(summaries).encode()), is_estimate=True)
    return None
