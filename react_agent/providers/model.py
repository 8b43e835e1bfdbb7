"""What is known about a LangChain model, however it is bound, wrapped or configured."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property, partial
from typing import Any

from langchain_core.language_models import BaseChatModel, BaseLanguageModel
from langchain_core.messages import BaseMessage
from langchain_core.runnables import Runnable, RunnableBinding, RunnableWithFallbacks
from langchain_core.runnables.base import RunnableBindingBase
from langchain_core.runnables.configurable import DynamicRunnable
from langchain_core.runnables.retry import RunnableRetry
from langchain_core.tools import BaseTool
from pydantic import SecretStr

from react_agent.errors import SetupError
from react_agent.known_secrets import remember_secrets
from react_agent.metering.requests import Request
from react_agent.providers.connections import ConnectionGuard
from react_agent.providers.pools import reconnect_after_fork
from react_agent.providers.rate_limiters import with_watched_limiter
from react_agent.providers.requests import describe_call
from react_agent.providers.table import Arguments, Bound, provider_of, settings_of, without

AnyRunnable = Runnable[Any, Any]
LanguageModel = BaseLanguageModel[Any]
_BASE_MODULES = (
    "langchain_core.language_models.chat_models",
    "langchain_core.language_models.llms",
)


class Model:
    """A model as the user gave it, perhaps bound or wrapped, and what is known about it."""

    def __init__(
        self,
        given: AnyRunnable,
        tools: Sequence[BaseTool] = (),
        configurable: dict[str, Any] | None = None,
    ) -> None:
        self._given, self._tools = given, tools
        self.is_configurable = _is_configurable(given)
        runnable = _configured(given, configurable or {}) if self.is_configurable else given
        self.runnable = runnable = _with_tools(runnable, tools) if tools else runnable
        self.base, self.bound = unwrap(runnable)
        self.is_chat = self.base is None or isinstance(self.base, BaseChatModel)
        self.is_async = self.base is None or _has_async_api(self.base)
        self.provider = provider = provider_of(self.base)
        settings = settings_of(self.base, self.bound)
        profile = getattr(self.base, "profile", None) or {}
        self.window: int | None = provider.window(settings) or profile.get("max_input_tokens")
        self.retries = provider.retries(self.base)
        self.parameters, self._request = describe_call(self.base, self.bound)
        self.name = self._request.model
        self.fixed_name = None if self.is_configurable else self.name
        """The name, unless each run may choose another model."""
        self.takes_images: bool = self.is_chat and profile.get("image_inputs", True)
        """True if that is unknown, since a provider's rejection of an image is recovered from."""
        self.takes_images_from_tools = self.takes_images and provider.takes_images_from_tools
        """Whether an image may stand in a tool message, and not only in a user's."""
        self.takes_pdfs: bool = self.is_chat and profile.get("pdf_inputs", False)
        models = list(_models_in(runnable))
        self.is_retried = _is_retried(runnable)
        """Whether it has `with_retry`, which applies to `invoke` and not to `stream`."""
        self.streaming = {"stream": True} if all(map(_can_stream, models)) else {}
        """The arguments under which `invoke` tells callbacks of each token."""
        self.connections = ConnectionGuard(models)
        self.has_rate_limiter = any(getattr(model, "rate_limiter", None) for model in models)
        for model in models:
            _remember_keys(model)
            reconnect_after_fork(model)

    def configured(self, configurable: dict[str, Any]) -> Model:
        """The model that a run's `configurable` settings choose."""
        if self.is_configurable and configurable:
            return Model(self._given, self._tools, configurable)
        return self

    def request(self, prompt: str | Sequence[BaseMessage]) -> Request:
        return self._request.with_prompt(prompt)

    @cached_property
    def as_given(self) -> Variant:
        given = Variant(self.runnable)
        return given.changed(with_watched_limiter) if self.has_rate_limiter else given

    @cached_property
    def reporting(self) -> Variant:
        """The model, made to report its usage when it streams."""
        return self.as_given.changed(_with_streamed_usage)

    @cached_property
    def trying_once(self) -> Variant:
        """`reporting`, with the client's own retries off."""
        return self.reporting.changed(_without_retries)


class Variant:
    """A model with some of our changes made. It keeps what is costly to work out for each call."""

    def __init__(self, runnable: AnyRunnable) -> None:
        self.runnable = runnable
        self._limited: tuple[int, Variant] | None = None

    def changed(self, change: Callable[[LanguageModel, Arguments], Bound]) -> Variant:
        return Variant(rebuild(self.runnable, change))

    @property
    def is_chat(self) -> bool:
        return isinstance(unwrap(self.runnable)[0], BaseChatModel)

    def wrapping_each(self, wrap: Callable[[Variant], AnyRunnable]) -> AnyRunnable:
        """The same fallbacks and retries, round `wrap` of each model with its bound arguments."""
        runnable = self.runnable
        inner = runnable.bound if isinstance(runnable, RunnableBinding) else runnable
        if isinstance(inner, BaseLanguageModel):
            return wrap(self)
        return rebuild(runnable, lambda base, bound: (wrap(Variant(base.bind(**bound))), {}))

    def limited_to(self, tokens: int) -> Variant:
        """With this limit on its reply. The next call is likely to have the same one."""
        limited = self._limited
        if limited is None or limited[0] != tokens:
            limited = self._limited = tokens, self.changed(partial(_with_limit, tokens))
        return limited[1]

    @cached_property
    def request(self) -> Request:
        """What each call asks for, apart from its prompt."""
        return describe_call(*unwrap(self.runnable))[1]


def is_model(runnable: AnyRunnable) -> bool:
    chosen = _configured(runnable, {}) if _is_configurable(runnable) else runnable
    return unwrap(chosen)[0] is not None


def unwrap(runnable: AnyRunnable) -> tuple[LanguageModel | None, dict[str, Any]]:
    """The model inside `bind`, `with_retry` and `with_fallbacks`, and the arguments bound to it."""
    bound: dict[str, Any] = {}
    while not isinstance(runnable, BaseLanguageModel):
        if isinstance(runnable, RunnableBindingBase):
            bound = {**runnable.kwargs, **bound}
            runnable = runnable.bound
        elif isinstance(runnable, RunnableWithFallbacks):
            runnable = runnable.runnable
        else:
            return None, {}
    return runnable, bound


def rebuild(
    runnable: AnyRunnable,
    change: Callable[[LanguageModel, Arguments], Bound],
    outer: Arguments | None = None,
) -> AnyRunnable:
    """The same wrappers round changed models.

    `change` gets each model with all the arguments that are bound to it, and returns both. They
    end up bound next to that model, so that a fallback can have other arguments than the first.
    """
    outer = outer or {}
    update: dict[str, Any]
    if isinstance(runnable, RunnableBindingBase):
        arguments = {**runnable.kwargs, **outer}
        if isinstance(runnable.bound, BaseLanguageModel):
            model, arguments = change(runnable.bound, arguments)
            update = {"bound": model, "kwargs": arguments}
        else:
            update = {"bound": rebuild(runnable.bound, change, arguments), "kwargs": {}}
        return runnable.model_copy(update=update)
    if isinstance(runnable, RunnableWithFallbacks):
        first, *others = (rebuild(one, change, outer) for one in runnable.runnables)
        return runnable.model_copy(update={"runnable": first, "fallbacks": others})
    if isinstance(runnable, BaseLanguageModel):
        runnable, outer = change(runnable, outer)
    return runnable.bind(**outer) if outer else runnable


def _is_configurable(runnable: AnyRunnable) -> bool:
    if isinstance(runnable, RunnableBindingBase):
        return _is_configurable(runnable.bound)
    # `init_chat_model` gives the second kind. It is known by name, since its class is private, and
    # importing that would load all of `langchain`.
    return isinstance(runnable, DynamicRunnable) or type(runnable).__name__ == "_ConfigurableModel"


def _configured(runnable: Any, configurable: dict[str, Any]) -> AnyRunnable:
    """The same bindings round the model that these settings choose."""
    chosen: AnyRunnable = runnable
    if isinstance(runnable, RunnableBindingBase):
        settings = runnable.config.get("configurable", {}) | configurable
        return runnable.model_copy(update={"bound": _configured(runnable.bound, settings)})
    if isinstance(runnable, DynamicRunnable):
        chosen = runnable.prepare({"configurable": configurable})[0]
        own: Any = without(runnable.config or {}, ["configurable"])
        return chosen.with_config(own) if any(own.values()) else chosen
    with suppress(TypeError):  # It has no default model, and none is named yet.
        chosen = runnable._model({"configurable": configurable})
    return chosen


def _with_tools(runnable: Any, tools: Sequence[BaseTool]) -> AnyRunnable:
    def bind(model: Any) -> AnyRunnable:
        try:
            bound: AnyRunnable = model.bind_tools(tools)
        except (AttributeError, NotImplementedError):
            raise SetupError(
                f"{type(model).__name__} makes no native tool calls. Use protocol='text'."
            ) from None
        return bound

    if unwrap(runnable)[0] is None:
        return bind(runnable)
    return rebuild(runnable, lambda model, arguments: (bind(model), arguments))


def _models_in(runnable: AnyRunnable) -> Iterator[LanguageModel]:
    """Every model that a call may reach, including fallbacks."""
    if isinstance(runnable, BaseLanguageModel):
        yield runnable
    elif isinstance(runnable, RunnableBindingBase):
        yield from _models_in(runnable.bound)
    elif isinstance(runnable, RunnableWithFallbacks):
        for choice in runnable.runnables:
            yield from _models_in(choice)


def _is_retried(runnable: AnyRunnable) -> bool:
    if isinstance(runnable, RunnableWithFallbacks):
        return any(map(_is_retried, runnable.runnables))
    is_bound = isinstance(runnable, RunnableBindingBase)
    return isinstance(runnable, RunnableRetry) or (
        is_bound and _is_retried(vars(runnable)["bound"])
    )


def _can_stream(base: LanguageModel) -> bool:
    if not isinstance(base, BaseChatModel) or base.disable_streaming:
        return False
    return type(base)._stream is not BaseChatModel._stream


def _remember_keys(base: LanguageModel) -> None:
    """Register the model's keys for masking, so that they are never recorded."""
    settings = vars(base).values()
    remember_secrets(*(v.get_secret_value() for v in settings if isinstance(v, SecretStr)))


def _with_streamed_usage(base: LanguageModel, arguments: Arguments) -> Bound:
    silent = getattr(base, "stream_usage", True) is None
    return (base.model_copy(update={"stream_usage": True}) if silent else base), arguments


def _with_limit(limit: int, base: LanguageModel, arguments: Arguments) -> Bound:
    return provider_of(base).with_limit(base, arguments, limit)


def _without_retries(base: LanguageModel, arguments: Arguments) -> Bound:
    return provider_of(base).without_retries(base, arguments)


def _has_async_api(base: LanguageModel) -> bool:
    """False if LangChain would use the event loop's own threads, which it waits for at exit."""
    return any(
        not vars(cls).keys().isdisjoint(("_agenerate", "_acall"))
        for cls in type(base).__mro__
        if cls.__module__ not in _BASE_MODULES
    )
