"""Asks a provider how many input tokens a request has. None of them charges for that.

LangChain's own `get_num_tokens_from_messages` leaves out tools, files or held input, or else
downloads a tokenizer. So each client builds its real request, and that is what is counted.
"""

import json
import logging
from collections.abc import Callable
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import BaseMessage, HumanMessage

from react_agent.metering.requests import Request
from react_agent.metering.sizing import reasoning_tokens
from react_agent.providers.table import (
    Anthropic,
    Arguments,
    Bedrock,
    Gemini,
    OpenAI,
    Provider,
    provider_of,
)
from react_agent.redaction import describe_error

logger = logging.getLogger("react_agent")

_TIMEOUT = 10
_OPENAI_FIELDS = (
    *("model", "input", "instructions", "tools", "tool_choice", "text", "reasoning"),
    *("previous_response_id", "conversation"),
)
_ANTHROPIC_FIELDS = (
    *("model", "messages", "system", "tools", "tool_choice", "thinking", "output_config"),
    *("betas", "extra_headers"),
)


def can_count(model: Any) -> bool:
    return isinstance(model, BaseChatModel) and type(provider_of(model)) in _COUNTERS


def count_input(model: Any, arguments: Arguments, request: Request) -> int | None:
    """The request's input tokens, or `None` if the server does not count them."""
    prompt = request.prompt
    messages: list[BaseMessage] = (
        [HumanMessage(prompt)] if isinstance(prompt, str) else list(prompt)
    )
    try:
        tokens = _COUNTERS[type(provider_of(model))](model, messages, dict(arguments))
    except Exception as error:  # Most compatible servers answer 404.
        logger.debug("%s did not count a prompt: %s", request.model, describe_error(error))
        return None
    return tokens if isinstance(tokens, int) and tokens > 0 else None


def _openai(model: Any, messages: list[BaseMessage], arguments: Arguments) -> Any:
    """Only the Responses API counts, so a request for Chat Completions is put into its form."""
    responding = model.model_copy(update={"use_responses_api": True})
    payload = responding._get_request_payload(messages, **arguments)
    extra = payload.get("extra_body") or {}
    fields = _only(payload | extra, _OPENAI_FIELDS)
    counted = model.root_client.responses.input_tokens.count(**fields, timeout=_TIMEOUT)
    return counted.input_tokens + _size(extra.get("response_format"))


def _anthropic(model: Any, messages: list[BaseMessage], arguments: Arguments) -> Any:
    fields = _only(model._get_request_payload(messages, **arguments), _ANTHROPIC_FIELDS)
    api = model._client.beta if "betas" in fields else model._client
    return api.messages.count_tokens(**fields, timeout=_TIMEOUT).input_tokens


def _gemini(model: Any, messages: list[BaseMessage], arguments: Arguments) -> Any:
    """Its client counts contents alone, so schemas and earlier thoughts keep their bounds."""
    if model._use_interactions_api(arguments):
        return None
    request, client = model._prepare_request(messages, **arguments), model.client
    system, contents = request["config"].system_instruction, request["contents"]
    contents = [{"role": "user", "parts": system.parts}, *contents] if system else contents
    config = {"http_options": {"timeout": 1000 * _TIMEOUT}}
    counted = client.models.count_tokens(model=request["model"], contents=contents, config=config)
    tokens = counted.total_tokens + sum(map(reasoning_tokens, messages))
    if cached := arguments.get("cached_content") or model.cached_content:
        tokens += client.caches.get(name=cached, config=config).usage_metadata.total_token_count
    return tokens + _size(arguments.get("tools")) + _size(request["config"].response_json_schema)


class _Built(Exception):
    """Carries the request that Bedrock's client was about to send."""


class _RequestCatcher:
    def converse(self, **request: Any) -> None:
        raise _Built(request)


def _bedrock(model: Any, messages: list[BaseMessage], arguments: Arguments) -> Any:
    """Its client builds the request in the method that sends it, so that is given a stand-in."""
    try:
        model.model_copy(update={"client": _RequestCatcher()})._generate(messages, **arguments)
    except _Built as built:
        (request,) = built.args
        asked = {"converse": _only(request, ("messages", "system", "toolConfig"))}
        counted = model.client.count_tokens(modelId=model._get_base_model(), input=asked)
        return counted["inputTokens"] + _size(request.get("outputConfig"))
    return None


def _only(payload: Arguments, names: tuple[str, ...]) -> Arguments:
    return {name: payload[name] for name in names if payload.get(name)}


def _size(schema: Any) -> int:
    return len(json.dumps(schema, default=str)) if schema else 0


_COUNTERS: dict[type[Provider], Callable[[Any, list[BaseMessage], Arguments], Any]] = {
    OpenAI: _openai,
    Anthropic: _anthropic,
    Gemini: _gemini,
    Bedrock: _bedrock,
}
