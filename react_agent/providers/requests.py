"""Reads a model call's request from what LangChain reports of it."""

import sys
from collections.abc import Mapping, Sequence
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import BaseMessage

from react_agent.metering.prices import context_window
from react_agent.metering.requests import SELF_HOSTED, Request, Terms
from react_agent.providers.table import (
    LIMIT_NAMES,
    REPLY_LIMIT,
    UNKNOWN,
    Arguments,
    openai_profile,
    provider_of,
    settings_of,
    traced_provider,
    without,
)

_SCHEMA_NAMES = (
    *("tools", "functions", "toolConfig", "response_format", "format", "cache_control"),
    *("system", "instructions"),
)
_HELD_NAMES = ("previous_response_id", "previous_interaction_id", "cached_content", "conversation")
_HOSTS = ("groq", "cerebras", "together", "fireworks", "openrouter", "mistral", "litellm")
"""Each is an `ls_provider`, and also the name of a price list in the catalogue."""
_OLLAMA_PORT = ":11434"
_DEFAULT_COMPACTION = 150_000


def read_request(
    prompt: str | Sequence[BaseMessage],
    parameters: Mapping[str, Any],
    metadata: Mapping[str, Any],
    serialized: Mapping[str, Any] | None = None,
) -> Request:
    """The last three arguments are as LangChain gives them to callbacks."""
    provider = traced_provider(metadata)
    hidden = provider.hidden_settings(serialized or {})
    if metadata.get("ls_max_tokens"):  # A copy of a model can have the original's serialized form.
        hidden = without(hidden, LIMIT_NAMES)
    settings = {
        "max_tokens": metadata.get("ls_max_tokens"),
        **{name: value for name, value in hidden.items() if value is not None},
        **{name: value for name, value in parameters.items() if value is not None},
    }
    sent = {**settings.get("model_kwargs", {}), **settings, **settings.get("extra_body", {})}
    name = metadata.get("ls_model_name") or parameters.get("model") or parameters.get("_type")
    others = (parameters.get("model"), parameters.get("azure_deployment"))
    url, tier, speed = provider.url(settings), sent.get("service_tier"), sent.get("speed")
    host = _host(metadata.get("ls_provider") or "", url or "", name or "")
    return Request(
        prompt,
        name,
        [sent[key] for key in _SCHEMA_NAMES if sent.get(key)],
        Terms(url, host, tier and str(tier), speed and str(speed)),
        int(parameters.get("n") or 1),
        metadata.get(REPLY_LIMIT) or provider.reply_limit(settings),
        other_names=tuple(other for other in others if isinstance(other, str) and other != name),
        is_deployment=metadata.get("ls_provider") == "azure",
        held=[sent[key] for key in _HELD_NAMES if sent.get(key)],
        held_grows=bool(sent.get("conversation")),
        continues_reply=bool(sent.get("use_previous_response_id")),
        compacts_at=_compaction_trigger(sent.get("context_management")),
        caches_unasked=provider.caches_unasked,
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
    provider, settings = provider_of(model), settings_of(model, arguments)
    # A home-made model's fields could mean anything, and callbacks are not told them.
    has_fields = model is not None and (provider is not UNKNOWN or model.is_lc_serializable())
    request = read_request("", parameters, metadata, {"kwargs": vars(model) if has_fields else {}})
    if provider.can_limit(settings):
        request.output_limit = provider.reply_limit(settings) or request.output_limit
        request.reserved_output = provider.thinking_budget(settings)
    else:
        request.output_limit = (getattr(model, "profile", None) or {}).get("max_output_tokens")
        request.reserved_output = request.output_limit or 0
    return parameters, request


def largest_output(request: Request) -> int | None:
    """The longest reply that the model can give: its maximum if known, or else its window."""
    # If nobody has imported OpenAI's client, the model is not worth that slow import.
    profile = openai_profile(request.model) if "langchain_openai" in sys.modules else {}
    return profile.get("max_output_tokens") or context_window(request.model, request.terms)


def _host(client: str, url: str, model: str) -> str | None:
    """Any other server on this machine may be a gateway to the cloud, so it is not self-hosted."""
    if client in ("ollama", "llamacpp") or _OLLAMA_PORT in url:
        return "ollama" if model.endswith("cloud") or "ollama.com" in url else SELF_HOSTED
    if "vertex" in client:
        return "google"
    return client if client in _HOSTS else None


def _compaction_trigger(management: Any) -> int | None:
    """The input tokens at which Anthropic's `context_management` summarises the prompt."""
    for edit in management.get("edits") or () if isinstance(management, Mapping) else ():
        if str(edit.get("type")).startswith("compact"):
            return int((edit.get("trigger") or {}).get("value") or _DEFAULT_COMPACTION)
    return None
