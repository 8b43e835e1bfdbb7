"""What differs between providers' LangChain clients. Other modules ask this table.

`Provider` itself is the default for a client that the table does not know. A client is recognised
by the names of its classes, so that its package need not be imported. `counting` has the calls that
count a prompt's tokens.
"""

from __future__ import annotations

import inspect
import os
import re
from collections.abc import Collection, Mapping
from functools import cache, cached_property, lru_cache
from typing import Any, ClassVar

from react_agent.metering.requests import Request

Arguments = dict[str, Any]
Settings = Mapping[str, Any]
"""A model's fields, overridden by the arguments that are bound to it."""
Bound = tuple[Any, Arguments]
"""A model and the arguments to call it with."""

LIMIT_NAMES = (
    "max_tokens",
    "max_completion_tokens",
    "max_output_tokens",
    "max_new_tokens",
    "num_predict",
    "maxTokens",
    "maxOutputTokens",
)
"""What providers call the limit on a reply's length."""
REPLY_LIMIT = "react_agent_reply_limit"
"""The metadata key by which a model tells callbacks of a limit that its client does not report."""
_PASSED_THROUGH = ("model_kwargs", "extra_body", "generation_config")
"""Mappings whose contents a client puts on the wire, where they win over its own fields."""
_URL_NAMES = ("api_base", "base_url", "api_url", "endpoint")


class Provider:
    """A client that follows LangChain's conventions, about which nothing more is known."""

    classes: ClassVar[tuple[tuple[str, str], ...]] = ()
    """The package and name of each class of client. Subclasses count too."""
    traced_as: ClassVar[tuple[str, ...]] = ()
    """The `ls_provider` by which callbacks know those classes."""
    ends_streams = False
    """Whether a whole stream is known to end with a finish reason or with its usage."""
    streams_usage_early = False
    """Whether usage comes with every chunk, and so does not show that a stream has ended."""
    streams_increments = False
    """Whether the client turns the running totals of a stream's usage into increments."""
    always_streams = False
    caches_unasked = True
    """Whether the provider may charge for writing a cache that the request does not ask for."""
    unsendable_fields: ClassVar[Settings] = {}
    """What each request's body must have, but the client has no way to send."""
    takes_logprobs = True
    takes_images_from_tools = False
    needs_tools_for_history = False
    """Whether earlier tool calls must be rewritten as text in a request that offers no tools."""

    def http_clients(self, model: Any) -> tuple[Any, Any]:
        """The sync and the async client that hooks can be put on. Either may be `None`."""
        sync, async_ = (_sdk_client(model, name) for name in ("client", "async_client"))
        return getattr(sync, "_client", None), getattr(async_, "_client", None)

    def retries(self, model: Any) -> int:
        """How often the client repeats a failed request."""
        return getattr(_sdk_client(model, "client") or model, "max_retries", 0) or 0

    def without_retries(self, model: Any, arguments: Arguments) -> Bound:
        fields = type(model).model_fields
        if "max_retries" not in fields:
            return model, arguments
        update: Arguments = {"max_retries": 0}
        for name in ("client", "async_client"):
            if client := _sdk_client(model, name):
                once = client.with_options(max_retries=0)
                update[name] = type(getattr(model, name))(once)
                if f"root_{name}" in fields:
                    update[f"root_{name}"] = once
        copy = model.model_copy(update=update)
        for name in vars(copy).keys() - fields.keys():
            if isinstance(getattr(type(copy), name, None), cached_property):
                del vars(copy)[name]  # A cached property may hold a client that still retries.
        return copy, arguments

    def window(self, settings: Settings) -> int | None:
        """The context window, if the settings decide it and not the model's profile."""
        return None

    def hidden_settings(self, serialized: Mapping[str, Any]) -> Settings:
        """Settings that callbacks can learn only from the serialized model."""
        return serialized.get("kwargs") or {}

    def url(self, settings: Settings) -> str | None:
        """Where the requests go, if the settings say."""
        found = (value for name, value in settings.items() if name.endswith(_URL_NAMES))
        return next((url for url in found if isinstance(url, str) and "://" in url), None)

    def bills_only_what_it_sent(self, request: Request) -> bool:
        """Whether hanging up on a stream ends the billing, and all that was billed was shown.

        OpenRouter's page on streaming lists the providers that stop when the connection closes.
        """
        return False

    def reply_limit(self, settings: Settings) -> int | None:
        """The limit on the reply's length that reaches the wire."""
        return _largest_limit(settings, *(settings.get(place) for place in _PASSED_THROUGH))

    def can_limit(self, settings: Settings) -> bool:
        return True

    def thinking_budget(self, settings: Settings) -> int:
        """The tokens of the reply's limit that the model may spend before it starts to answer."""
        return 0

    def with_limit(self, model: Any, arguments: Arguments, tokens: int) -> Bound:
        """Make `tokens` the limit on the reply, in place of any other."""
        arguments = without(arguments, LIMIT_NAMES) | _without_limits(arguments)
        fields = type(model).model_fields
        name = next((name for name in LIMIT_NAMES if name in fields), None)
        home_made = name is None or (name == "max_tokens" and "max_retries" not in fields)
        if home_made and _takes_a_limit(model.__class__):
            return model, arguments | {"max_tokens": tokens}  # A copy would lose the model's state.
        if name is None:  # The meter refuses the call, unless it is free or has a known maximum.
            return model, arguments
        limits = {other: None for other in LIMIT_NAMES if other in fields} | {name: tokens}
        return model.model_copy(update=limits | _without_limits(vars(model))), arguments

    def forbidding_tools(self, arguments: Arguments) -> Arguments:
        """The arguments for a call that must answer in words."""
        return arguments | {"tool_choice": "none"}

    def with_schema(self, model: Any, arguments: Arguments, wanted: Arguments) -> Arguments | None:
        """The arguments that ask for `wanted`, which is a `response_format` as OpenAI writes it.

        `None` if the provider has no structured output for this call.
        """
        return None

    def with_grammar(self, model: Any, arguments: Arguments, grammar: str) -> Arguments | None:
        """The arguments that hold the reply to a GBNF grammar. `None` if it cannot be done."""
        return None


class OpenAI(Provider):
    """OpenAI, Azure, and the servers and clients that are compatible with them."""

    classes: ClassVar[tuple[tuple[str, str], ...]] = (
        ("langchain_openai", "BaseChatOpenAI"),
        ("langchain_openai", "BaseOpenAI"),
    )
    traced_as: ClassVar[tuple[str, ...]] = ("openai", "azure")
    ends_streams = True

    def url(self, settings: Settings) -> str | None:
        return super().url(settings) or os.environ.get("OPENAI_BASE_URL")  # The SDK reads this.

    def bills_only_what_it_sent(self, request: Request) -> bool:
        return openai_profile(request.model).get("reasoning_output") is False

    def with_schema(self, model: Any, arguments: Arguments, wanted: Arguments) -> Arguments | None:
        if not hasattr(model, "_use_responses_api") or _has_structured_output(model) is False:
            return None
        if model._use_responses_api(model.model_kwargs | arguments):
            return arguments | {"response_format": wanted}
        # As an argument, it would make the SDK insist on strict tools and raise on a cut-off reply.
        extra = arguments.get("extra_body") or model.extra_body or {}
        return arguments | {"extra_body": {**extra, "response_format": wanted}}


class Embedded(OpenAI):
    """llama.cpp's server, as `load_model` starts it."""

    classes = (("react_agent", "EmbeddedChatModel"),)
    traced_as = ()

    def with_grammar(self, model: Any, arguments: Arguments, grammar: str) -> Arguments | None:
        extra = arguments.get("extra_body") or model.extra_body or {}
        return arguments | {"extra_body": {"grammar": grammar, **extra}}


class Anthropic(Provider):
    classes = (("langchain_anthropic", "ChatAnthropic"),)
    traced_as = ("anthropic",)
    ends_streams = True
    takes_logprobs = caches_unasked = False
    takes_images_from_tools = True

    def bills_only_what_it_sent(self, request: Request) -> bool:
        return True  # Its thinking shows in the stream, as blocks that `StreamWatcher` looks for.

    def http_clients(self, model: Any) -> tuple[Any, Any]:
        return model._client._client, model._async_client._client

    def retries(self, model: Any) -> int:
        return int(model._client.max_retries)

    def without_retries(self, model: Any, arguments: Arguments) -> Bound:
        names = ("_client", "_async_client")  # These are cached properties.
        once = {name: getattr(model, name).with_options(max_retries=0) for name in names}
        return model.model_copy(update={"max_retries": 0, **once}), arguments

    def thinking_budget(self, settings: Settings) -> int:
        return _claude_budget(settings) or _claude_budget(settings.get("model_kwargs"))

    def forbidding_tools(self, arguments: Arguments) -> Arguments:
        return arguments | {"tool_choice": {"type": "none"}}

    def with_schema(self, model: Any, arguments: Arguments, wanted: Arguments) -> Arguments | None:
        return _with_response_format(model, arguments, wanted)


class Gemini(Provider):
    classes = (("langchain_google_genai", "ChatGoogleGenerativeAI"),)
    traced_as = ("google_genai",)
    ends_streams = streams_usage_early = streams_increments = True
    takes_logprobs = False

    def http_clients(self, model: Any) -> tuple[Any, Any]:
        api = getattr(model.client, "_api_client", None)
        return getattr(api, "_httpx_client", None), None

    def retries(self, model: Any) -> int:
        return max(int(model.max_retries) - 1, 0)  # The setting counts the first attempt too.

    def without_retries(self, model: Any, arguments: Arguments) -> Bound:
        return model.model_copy(update={"max_retries": 1}), without(arguments, ["max_retries"])

    def reply_limit(self, settings: Settings) -> int | None:
        return _largest_limit(settings.get("generation_config")) or _largest_limit(settings)

    def thinking_budget(self, settings: Settings) -> int:
        config = dict(settings.get("thinking_config") or {})
        return max(settings.get("thinking_budget") or config.get("thinking_budget") or 0, 0)

    def forbidding_tools(self, arguments: Arguments) -> Arguments:
        return super().forbidding_tools(without(arguments, ["tool_config"]))

    def with_schema(self, model: Any, arguments: Arguments, wanted: Arguments) -> Arguments | None:
        return _with_response_format(model, arguments, wanted)


class Ollama(Provider):
    """Bound `options` replace all of the model's own, and there is no `tool_choice`."""

    classes = (("langchain_ollama", "ChatOllama"), ("langchain_ollama", "OllamaLLM"))
    traced_as = ("ollama",)
    ends_streams = always_streams = True
    # Otherwise the server cuts a long prompt, and answers as if it had read it all.
    unsendable_fields: ClassVar[Settings] = {"truncate": False, "shift": False}

    def http_clients(self, model: Any) -> tuple[Any, Any]:
        clients = model._client, model._async_client
        return getattr(clients[0], "_client", None), getattr(clients[1], "_client", None)

    def window(self, settings: Settings) -> int | None:
        """Without `num_ctx`, this is the smallest window that a server chooses by itself."""
        return self._options(settings).get("num_ctx") or 4096

    def hidden_settings(self, serialized: Mapping[str, Any]) -> Settings:
        # The client tells callbacks nothing of these, except in the model's `repr`.
        text = serialized.get("repr") or ""
        limit, url = re.search(r"\bnum_predict=(\d+)", text), re.search(r"base_url='(.*?)'", text)
        found = {"num_predict": limit and int(limit[1]), "base_url": url and url[1]}
        return super().hidden_settings(serialized) or found

    def reply_limit(self, settings: Settings) -> int | None:
        return _largest_limit(self._options(settings))

    def with_limit(self, model: Any, arguments: Arguments, tokens: int) -> Bound:
        if (options := arguments.get("options")) is not None:
            return model, arguments | {"options": {**dict(options), "num_predict": tokens}}
        metadata = {**(model.metadata or {}), REPLY_LIMIT: tokens}
        return model.model_copy(update={"num_predict": tokens, "metadata": metadata}), arguments

    def forbidding_tools(self, arguments: Arguments) -> Arguments:
        return without(arguments, ["tools", "tool_choice"])

    def with_schema(self, model: Any, arguments: Arguments, wanted: Arguments) -> Arguments | None:
        if arguments.get("tools"):  # The schema's grammar would rule out every tool call.
            return None
        return arguments | {"format": wanted["json_schema"]["schema"]}

    def _options(self, settings: Settings) -> Settings:
        return settings if settings.get("options") is None else dict(settings["options"])


class Bedrock(Provider):
    """A bound `inference_config` replaces the model's own, and `toolChoice` has no "none"."""

    classes = (("langchain_aws", "ChatBedrockConverse"), ("langchain_aws", "ChatBedrock"))
    traced_as = ("amazon_bedrock",)
    ends_streams = takes_images_from_tools = needs_tools_for_history = True
    takes_logprobs = caches_unasked = False
    _CONFIGS = ("inference_config", "inferenceConfig")

    def http_clients(self, model: Any) -> tuple[Any, Any]:
        return model.client, None

    def retries(self, model: Any) -> int:
        config = getattr(getattr(model.client, "meta", None), "config", None)
        retries = getattr(config, "retries", None) or {}
        default = 5 if retries.get("mode") == "legacy" else 3
        return int(retries.get("total_max_attempts", default)) - 1

    def without_retries(self, model: Any, arguments: Arguments) -> Bound:
        return model, arguments  # A boto3 client cannot be copied, so a hook stops its retries.

    def reply_limit(self, settings: Settings) -> int | None:
        if name := self._config_name(settings):
            return _largest_limit(settings[name])
        return super().reply_limit(settings) if self.can_limit(settings) else None

    def can_limit(self, settings: Settings) -> bool:
        """At Nova's high reasoning effort, the client leaves `maxTokens` out."""
        reasoning = self._model_fields(settings).get("reasoningConfig") or {}
        high = reasoning.get("type") == "enabled" and reasoning.get("maxReasoningEffort") == "high"
        is_nova = "nova" in str(settings.get("model_id") or settings.get("model"))
        return not (high or (is_nova and settings.get("reasoning_effort") == "high"))

    def thinking_budget(self, settings: Settings) -> int:
        places = (self._model_fields(settings), settings.get("model_kwargs"))
        return max(map(_claude_budget, places))

    def with_limit(self, model: Any, arguments: Arguments, tokens: int) -> Bound:
        if name := self._config_name(arguments):
            config = without(arguments[name], LIMIT_NAMES) | {"maxTokens": tokens}
            return model, arguments | {name: config}
        update = {"max_tokens": tokens, **_without_limits(vars(model))}
        return model.model_copy(update=update), without(arguments, LIMIT_NAMES)

    def forbidding_tools(self, arguments: Arguments) -> Arguments:
        return without(arguments, ["tools", "tool_choice", "toolConfig"])

    def with_schema(self, model: Any, arguments: Arguments, wanted: Arguments) -> Arguments | None:
        has_one = _has_structured_output(model) and "output_config" in type(model).model_fields
        return arguments | {"response_format": wanted} if has_one else None

    def _config_name(self, settings: Settings) -> str | None:
        return next((name for name in self._CONFIGS if settings.get(name)), None)

    def _model_fields(self, settings: Settings) -> Settings:
        name = "additional_model_request_fields"
        return settings.get(name) or (settings.get("model_kwargs") or {}).get(name) or {}


class Mistral(Provider):
    classes = (("langchain_mistralai", "ChatMistralAI"),)
    traced_as = ("mistral",)
    ends_streams = True
    takes_logprobs = False

    def http_clients(self, model: Any) -> tuple[Any, Any]:
        return model.client, model.async_client

    def retries(self, model: Any) -> int:
        return max(int(model.max_retries) - 1, 0)  # The setting counts the first attempt too.

    def with_schema(self, model: Any, arguments: Arguments, wanted: Arguments) -> Arguments | None:
        return _with_response_format(model, arguments, wanted)


class OpenRouter(Provider):
    """Its retries are built into its SDK's client, which retries for an hour if it has none set."""

    classes = (("langchain_openrouter", "ChatOpenRouter"),)
    traced_as = ("openrouter",)
    ends_streams = True

    def http_clients(self, model: Any) -> tuple[Any, Any]:
        return model.client.sdk_configuration.client, model.client.sdk_configuration.async_client

    def without_retries(self, model: Any, arguments: Arguments) -> Bound:
        return model, arguments | {"retries": None}

    def bills_only_what_it_sent(self, request: Request) -> bool:
        # Other makers' models may be routed to hosts that go on, such as Bedrock and Google.
        maker, _, name = (request.model or "").partition("/")
        return maker == "openai" and openai_profile(name).get("reasoning_output") is False

    def with_schema(self, model: Any, arguments: Arguments, wanted: Arguments) -> Arguments | None:
        return _with_response_format(model, arguments, wanted)


class LiteLLM(Provider):
    """The client, LiteLLM itself and the SDK that it calls each have retries of their own."""

    classes = (("langchain_litellm", "ChatLiteLLM"),)
    traced_as = ("litellm",)
    _SDK_RETRIES = 2

    def retries(self, model: Any) -> int:
        given = (model.model_kwargs.get(name) for name in ("num_retries", "max_retries"))
        inner = next((n for n in given if n is not None), self._SDK_RETRIES)
        return max(int(model.max_retries) - 1, int(inner))

    def without_retries(self, model: Any, arguments: Arguments) -> Bound:
        once = model.model_copy(update={"max_retries": 1})
        return once, arguments | {"max_retries": 0, "num_retries": 0}


PROVIDERS = (
    *(OpenAI(), Embedded(), Anthropic(), Gemini(), Ollama(), Bedrock()),
    *(Mistral(), OpenRouter(), LiteLLM()),
)
UNKNOWN = Provider()
_BY_CLASS = {kind: provider for provider in PROVIDERS for kind in provider.classes}
_BY_TRACE = {name: provider for provider in PROVIDERS for name in provider.traced_as}


def provider_of(model: Any) -> Provider:
    return _provider_of_class(model.__class__)


def traced_provider(metadata: Mapping[str, Any]) -> Provider:
    """The provider of a call that is known only by what LangChain tells callbacks."""
    return _BY_TRACE.get(metadata.get("ls_provider", ""), UNKNOWN)


def settings_of(model: Any, arguments: Arguments) -> Settings:
    """A limit among the arguments replaces the model's own, whatever each of them is called."""
    fields = getattr(model, "__dict__", {})
    return (without(fields, LIMIT_NAMES) if _largest_limit(arguments) else fields) | arguments


def without(arguments: Mapping[str, Any], names: Collection[str]) -> Arguments:
    return {name: value for name, value in arguments.items() if name not in names}


@lru_cache(maxsize=256)
def openai_profile(model: str | None) -> Mapping[str, Any]:
    """What LangChain knows of a model of OpenAI's. Callbacks are not told a model's profile."""
    from langchain_openai import ChatOpenAI

    # It is never called, so the placeholders spare it from needing a key and building clients.
    unused: Any = {"api_key": "unused", "client": object(), "async_client": object()}
    return ChatOpenAI(model=model or "", **unused).profile or {}


@cache
def _provider_of_class(kind: type) -> Provider:
    names = ((base.__module__.partition(".")[0], base.__name__) for base in kind.__mro__)
    return next((_BY_CLASS[name] for name in names if name in _BY_CLASS), UNKNOWN)


def _sdk_client(model: Any, resource: str) -> Any:
    """The OpenAI-style SDK client that owns one of the model's resources, if there is one."""
    client = getattr(getattr(model, resource, None), "_client", None)
    return client if hasattr(client, "with_options") else None


def _largest_limit(*places: Any) -> int | None:
    mappings = [place for place in places if place and isinstance(place, Mapping)]
    limits = [place[name] for place in mappings for name in LIMIT_NAMES if name in place]
    return max([n for n in limits if isinstance(n, int) and n > 0], default=None)


def _without_limits(settings: Settings) -> Arguments:
    """Those of the passed-through mappings that are set, each without a limit on the reply."""
    places = {name: settings.get(name) for name in _PASSED_THROUGH}
    return {name: without(p, LIMIT_NAMES) for name, p in places.items() if isinstance(p, Mapping)}


@cache
def _takes_a_limit(kind: Any) -> bool:
    call = inspect.getfullargspec(getattr(kind, "_call", kind._generate))
    return call.varkw is not None or "max_tokens" in (*call.args, *call.kwonlyargs)


def _claude_budget(settings: Settings | None) -> int:
    thinking = (settings or {}).get("thinking") or {}
    return int(thinking.get("budget_tokens") or 0) if thinking.get("type") == "enabled" else 0


def _with_response_format(model: Any, arguments: Arguments, wanted: Arguments) -> Arguments | None:
    has_none = _has_structured_output(model) is False
    return None if has_none else arguments | {"response_format": wanted}


def _has_structured_output(model: Any) -> bool | None:
    """`None` if the model's profile does not say."""
    known: bool | None = (getattr(model, "profile", None) or {}).get("structured_output")
    return known
