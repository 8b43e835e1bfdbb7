"""Reads a model call's request and its token counts from what LangChain reports of them."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import BaseMessage
from langchain_core.outputs import Generation

from react_agent.metering.requests import Request, TokenCounts
from react_agent.providers.replies import metadata_of
from react_agent.providers.table import (
    REPLY_LIMIT,
    Arguments,
    provider_of,
    settings_of,
    traced_provider,
)

_SCHEMA_NAMES = ("tools", "functions", "toolConfig", "response_format", "format", "cache_control")


def read_request(
    prompt: str | Sequence[BaseMessage],
    parameters: Mapping[str, Any],
    metadata: Mapping[str, Any],
    serialized: Mapping[str, Any] | None = None,
) -> Request:
    """The last three arguments are as LangChain gives them to callbacks."""
    provider = traced_provider(metadata)
    settings = {
        "max_tokens": metadata.get("ls_max_tokens"),
        **provider.hidden_settings(serialized or {}),
        **{name: value for name, value in parameters.items() if value is not None},
    }
    places = (parameters, settings.get("extra_body") or {}, settings.get("model_kwargs") or {})
    name = metadata.get("ls_model_name") or parameters.get("model") or parameters.get("_type")
    others = (parameters.get("model"), parameters.get("azure_deployment"))
    return Request(
        prompt,
        name,
        [place[key] for place in places for key in _SCHEMA_NAMES if place.get(key)],
        parameters.get("service_tier"),
        int(parameters.get("n") or 1),
        metadata.get(REPLY_LIMIT) or provider.reply_limit(settings),
        other_names=tuple(other for other in others if isinstance(other, str) and other != name),
        is_deployment=metadata.get("ls_provider") == "azure",
    )


def describe_call(model: Any, arguments: Arguments) -> tuple[dict[str, Any], Request]:
    """The parameters that callbacks would be given for a call, and its request with no prompt."""
    parameters, metadata = {}, {}
    if isinstance(model, BaseChatModel):
        parameters = model._get_invocation_params(**arguments)
    elif model is not None:
        parameters = {**model._identifying_params, "_type": model._llm_type, **arguments}
    if model is not None:
        metadata = dict(model._get_ls_params(**arguments))
    request = read_request("", parameters, metadata)
    provider, settings = provider_of(model), settings_of(model, arguments)
    if provider.can_limit(settings):
        request.output_limit = provider.reply_limit(settings) or request.output_limit
        request.reserved_output = provider.thinking_budget(settings)
    else:
        request.output_limit = (getattr(model, "profile", None) or {}).get("max_output_tokens")
        request.reserved_output = request.output_limit or 0
    return parameters, request


def read_token_counts(
    reply: Generation | None, output: Mapping[str, Any], streamed: Mapping[str, Any] | None = None
) -> TokenCounts | None:
    """The usage that the provider reported, or `None`. `streamed` is the usage of the chunks."""
    counts = streamed or getattr(getattr(reply, "message", None), "usage_metadata", None) or {}
    totals = output.get("token_usage") or {}
    tokens_in = counts.get("input_tokens") or totals.get("prompt_tokens")
    tokens_out = counts.get("output_tokens") or totals.get("completion_tokens") or 0
    if not tokens_in:
        return None
    model = output.get("model_name") or metadata_of(reply).get("model_name")
    if not (details := counts.get("input_token_details")):
        return TokenCounts(tokens_in, tokens_out, model=model)
    read = sum(n for kind, n in details.items() if kind.endswith("cache_read"))
    written = sum(n for kind, n in details.items() if kind.endswith("cache_creation"))
    short, long = (details.get(f"ephemeral_{ttl}_input_tokens") or 0 for ttl in ("5m", "1h"))
    written_1h = long if short or long else None
    return TokenCounts(tokens_in, tokens_out, read, max(written, short + long), written_1h, model)


@lru_cache(maxsize=256)
def largest_output(model: str | None) -> int | None:
    """The longest reply that a model of OpenAI's can give. Callbacks are not told its profile."""
    from langchain_openai import ChatOpenAI

    # It is never called, so the placeholders spare it from needing a key and building clients.
    unused: Any = {"api_key": "unused", "client": object(), "async_client": object()}
    return (ChatOpenAI(model=model or "", **unused).profile or {}).get("max_output_tokens")
