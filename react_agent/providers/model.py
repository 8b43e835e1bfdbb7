"""Calls a LangChain model on a run's terms: within its budget, and without what it rejects."""

from __future__ import annotations

import inspect
import re
from collections.abc import AsyncIterator, Callable, Collection, Iterator, Sequence
from contextlib import suppress
from functools import cache, cached_property
from typing import Any

from langchain_core.callbacks import Callbacks
from langchain_core.language_models import BaseChatModel, BaseLanguageModel
from langchain_core.messages import BaseMessage
from langchain_core.prompt_values import PromptValue
from langchain_core.runnables import Runnable, RunnableConfig, RunnableWithFallbacks
from langchain_core.runnables.base import RunnableBindingBase
from langchain_core.runnables.configurable import DynamicRunnable
from langchain_core.tools import BaseTool
from pydantic import SecretStr

from react_agent.errors import SetupError
from react_agent.metering.meter import Meter, MeteredCall
from react_agent.metering.requests import LIMIT_NAMES, Request
from react_agent.providers.connections import ConnectionGuard, sdk_client, without_retries
from react_agent.providers.failures import rejects
from react_agent.redaction import remember_secrets

AnyRunnable = Runnable[Any, Any]
_Base = BaseLanguageModel[Any]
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
        profile = getattr(self.base, "profile", None) or {}
        self.window: int | None = profile.get("max_input_tokens")
        self.largest_output: int | None = profile.get("max_output_tokens")
        self.retries: int = getattr(sdk_client(self.base) or self.base, "max_retries", 0) or 0
        self._parameters, self._metadata = _describe(self.base, self.bound)
        self.name = self.request("").model
        models = list(_models_in(runnable))
        self.connections = ConnectionGuard(models)
        for model in models:
            _remember_keys(model)

    def configured(self, configurable: dict[str, Any]) -> Model:
        """The model that a run's `configurable` settings choose."""
        if self.is_configurable and configurable:
            return Model(self._given, self._tools, configurable)
        return self

    def request(self, prompt: str | Sequence[BaseMessage]) -> Request:
        return Request.of(prompt, self._parameters, self._metadata)

    @cached_property
    def reporting(self) -> AnyRunnable:
        """The model, made to report its usage when it streams."""
        return _rebuild(self.runnable, _with_streamed_usage)

    @cached_property
    def trying_once(self) -> AnyRunnable:
        """`reporting`, with the client's own retries off."""
        return _rebuild(self.reporting, without_retries)


class GuardedModel(AnyRunnable):
    """Stands where the model stood, for one run. It adds no run of its own to a trace."""

    def __init__(
        self, model: Model, meter: Meter, *, ceiling: int, report_usage: bool, **extra: Any
    ) -> None:
        self.model = model
        self.meter = meter
        self.extra = extra
        """Arguments for every call, such as `stop` or `logprobs`."""
        self._ceiling = ceiling
        self._cut_at: Sequence[str] = ()
        self._runnable = model.reporting if report_usage else model.runnable
        if meter.scope.does_own_retries:
            self._runnable = model.trying_once
        meter.output_maxima[model.name] = model.largest_output

    def drop_rejected(self, error: BaseException) -> bool:
        """Go on without an optional argument that this error is about. False if there is none."""
        stop = self.extra.get("stop") or self.model.request("").parameters.get("stop")
        if stop and not self._cut_at and rejects(error, "stop"):
            self._cut_at = [stop] if isinstance(stop, str) else stop
            self.extra.pop("stop", None)
            self._runnable = _rebuild(self._runnable, _without_stop, drop=["stop"])
            return True
        return rejects(error, "logprobs") and self.extra.pop("logprobs", None) is not None

    def forbid_tools(self) -> None:
        """Make the next call answer in words."""
        if self.model.bound.get("tools"):
            anthropic = "anthropic" in self.model.request("").parameters.get("_type", "")
            self.extra["tool_choice"] = {"type": "none"} if anthropic else "none"

    @property
    def is_bare(self) -> bool:
        """Whether `generate` can stand in for `invoke`, which checks each message again."""
        plain = not (self.meter.clamps or self._cut_at or vars(self._runnable).get("streaming"))
        return plain and _invokes_as_usual(type(self._runnable))

    def generate(self, messages: list[BaseMessage], callbacks: Callbacks) -> Any:
        """For a bare model. It tells the meter itself, which is cheaper than a callback."""
        model: Any = self._runnable
        with MeteredCall(self.meter, self.model.request(messages)) as call:
            return call.settle(model.generate([messages], callbacks=callbacks, **self.extra))

    async def agenerate(self, messages: list[BaseMessage], callbacks: Callbacks) -> Any:
        model: Any = self._runnable
        with MeteredCall(self.meter, self.model.request(messages)) as call:
            return call.settle(await model.agenerate([messages], callbacks=callbacks, **self.extra))

    def invoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        return self._cut(self._clamped(input).invoke(input, config, **self.extra, **kwargs))

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        return self._cut(await self._clamped(input).ainvoke(input, config, **self.extra, **kwargs))

    def stream(
        self, input: Any, config: RunnableConfig | None = None, **kwargs: Any
    ) -> Iterator[Any]:
        if self._cut_at:
            yield self.invoke(input, config, **kwargs)
        else:
            yield from self._clamped(input).stream(input, config, **self.extra, **kwargs)

    async def astream(
        self, input: Any, config: RunnableConfig | None = None, **kwargs: Any
    ) -> AsyncIterator[Any]:
        if self._cut_at:
            yield await self.ainvoke(input, config, **kwargs)
        else:
            async for chunk in self._clamped(input).astream(input, config, **self.extra, **kwargs):
                yield chunk

    def _clamped(self, prompt: Any) -> AnyRunnable:
        if not self.meter.clamps or self.model.base is None:
            return self._runnable
        if isinstance(prompt, PromptValue):
            prompt = prompt.to_messages() if self.model.is_chat else prompt.to_string()
        request = self.model.request(prompt)
        ceiling = min(
            filter(None, (request.output_limit, self.model.largest_output, self._ceiling))
        )
        limit = self.meter.output_limit(request, ceiling)
        return _rebuild(self._runnable, lambda base: _limited(base, limit), drop=LIMIT_NAMES)

    def _cut(self, reply: Any) -> Any:
        if not self._cut_at:
            return reply
        whole = reply if isinstance(reply, str) else reply.text
        text = re.split("|".join(map(re.escape, self._cut_at)), whole, maxsplit=1)[0]
        return text if isinstance(reply, str) else reply.model_copy(update={"content": text})


def is_model(runnable: AnyRunnable) -> bool:
    chosen = _configured(runnable, {}) if _is_configurable(runnable) else runnable
    return unwrap(chosen)[0] is not None


def unwrap(runnable: AnyRunnable) -> tuple[_Base | None, dict[str, Any]]:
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


def _rebuild(
    runnable: AnyRunnable, change: Callable[[_Base], AnyRunnable], drop: Collection[str] = ()
) -> AnyRunnable:
    """The same wrappers round changed models, less the bound arguments in `drop`."""
    if isinstance(runnable, BaseLanguageModel):
        return change(runnable)
    update: dict[str, Any]
    if isinstance(runnable, RunnableBindingBase):
        update = {
            "bound": _rebuild(runnable.bound, change, drop),
            "kwargs": _without(runnable.kwargs, drop),
        }
    elif isinstance(runnable, RunnableWithFallbacks):
        first, *others = (_rebuild(one, change, drop) for one in runnable.runnables)
        update = {"runnable": first, "fallbacks": others}
    else:
        return runnable
    return runnable.model_copy(update=update)


def _is_configurable(runnable: AnyRunnable) -> bool:
    if isinstance(runnable, RunnableBindingBase):
        return _is_configurable(runnable.bound)
    # The second is what `init_chat_model` gives; importing it would load all of `langchain`.
    return isinstance(runnable, DynamicRunnable) or type(runnable).__name__ == "_ConfigurableModel"


def _configured(runnable: Any, configurable: dict[str, Any]) -> AnyRunnable:
    """The same bindings round the model that these settings choose."""
    chosen: AnyRunnable = runnable
    if isinstance(runnable, RunnableBindingBase):
        settings = runnable.config.get("configurable", {}) | configurable
        return runnable.model_copy(update={"bound": _configured(runnable.bound, settings)})
    if isinstance(runnable, DynamicRunnable):
        chosen = runnable.prepare({"configurable": configurable})[0]
        own: Any = _without(runnable.config or {}, ["configurable"])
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

    return bind(runnable) if unwrap(runnable)[0] is None else _rebuild(runnable, bind)


def _models_in(runnable: AnyRunnable) -> Iterator[_Base]:
    """Every model that a call may reach, including fallbacks."""
    if isinstance(runnable, BaseLanguageModel):
        yield runnable
    elif isinstance(runnable, RunnableBindingBase):
        yield from _models_in(runnable.bound)
    elif isinstance(runnable, RunnableWithFallbacks):
        for choice in runnable.runnables:
            yield from _models_in(choice)


def _remember_keys(base: _Base) -> None:
    """Register the model's keys for masking, so that they are never recorded."""
    settings = vars(base).values()
    remember_secrets(*(v.get_secret_value() for v in settings if isinstance(v, SecretStr)))


def _limited(base: _Base, tokens: int) -> AnyRunnable:
    fields = type(base).model_fields
    name = next((name for name in LIMIT_NAMES if name in fields), None)
    home_made = name is None or (name == "max_tokens" and "max_retries" not in fields)
    if home_made and _takes_a_limit(base):
        return base.bind(max_tokens=tokens)  # A copy would lose the model's state.
    if name is None:
        return base  # The meter refuses the call, unless it is free or the model has a maximum.
    overrides = {
        place: _without(arguments, LIMIT_NAMES)
        for place in ("model_kwargs", "extra_body")
        if (arguments := getattr(base, place, None))
    }
    return base.model_copy(update={name: tokens, **overrides})


def _takes_a_limit(base: Any) -> bool:
    call = inspect.getfullargspec(getattr(base, "_call", base._generate))
    return call.varkw is not None or "max_tokens" in (*call.args, *call.kwonlyargs)


def _with_streamed_usage(base: _Base) -> _Base:
    silent = getattr(base, "stream_usage", True) is not True
    return base.model_copy(update={"stream_usage": True}) if silent else base


def _without_stop(base: _Base) -> _Base:
    return base.model_copy(update={"stop": None}) if getattr(base, "stop", None) else base


def _without(arguments: Any, names: Collection[str]) -> dict[str, Any]:
    return {name: value for name, value in arguments.items() if name not in names}


def _describe(base: Any, bound: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The parameters and metadata that callbacks will be given for a call to this model."""
    if base is None:
        return {}, {}
    if isinstance(base, BaseChatModel):
        parameters = base._get_invocation_params(**bound)
    else:
        parameters = {**base._identifying_params, "_type": base._llm_type, **bound}
    return parameters, dict(base._get_ls_params(**bound))


@cache
def _invokes_as_usual(kind: type) -> bool:
    names = ("invoke", "ainvoke", "generate_prompt", "agenerate_prompt")
    return all(getattr(kind, name, None) is getattr(BaseChatModel, name) for name in names)


def _has_async_api(base: _Base) -> bool:
    """False if LangChain would use the event loop's own threads, which it waits for at exit."""
    return any(
        not vars(cls).keys().isdisjoint(("_agenerate", "_acall"))
        for cls in type(base).__mro__
        if cls.__module__ not in _BASE_MODULES
    )
