"""Calls a model on a run's terms: within its budget, and without arguments that it rejects."""

from __future__ import annotations

import re
from collections.abc import AsyncIterator, Iterator, Sequence
from functools import cache, partial
from typing import Any, Self

from langchain_core.callbacks import Callbacks
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import BaseMessage
from langchain_core.prompt_values import PromptValue
from langchain_core.runnables import RunnableConfig

from react_agent.metering.requests import Request
from react_agent.providers.callback import MeterCallback
from react_agent.providers.failures import is_overflow, is_rejection, rejects, rejects_images
from react_agent.providers.messages import has_images, tool_calls_as_text, without_images
from react_agent.providers.model import AnyRunnable, LanguageModel, Model, rebuild
from react_agent.providers.streams import join_chunks
from react_agent.providers.table import (
    Arguments,
    Bound,
    Provider,
    provider_of,
    settings_of,
    without,
)

_LONGEST_SCHEMA_NAME = 64


class GuardedModel(AnyRunnable):
    """Stands where the model stood, for one run. It adds no run of its own to a trace."""

    def __init__(
        self,
        model: Model,
        callback: MeterCallback,
        *,
        ceiling: int,
        report_usage: bool,
        **extra: Any,
    ) -> None:
        self.model = model
        self._callback = callback
        self.meter = meter = callback.meter
        self.extra = extra
        """Arguments for every call, such as `stop` or `logprobs`."""
        if not model.provider.takes_logprobs:
            extra.pop("logprobs", None)
        self._ceiling = ceiling
        self._original = model.reporting if report_usage else model.runnable
        self.retries = 0
        """How often we retry in the client's place, whose retries we could not meter or pace."""
        if meter.budget.caps or callback.throttled:
            self._original, self.retries = model.trying_once, model.retries
        meter.output_maxima[model.name] = model.largest_output
        if getattr(model.base, "require_finish_signal", None) is False:
            callback.unsignalled_models.add(model.name)

        self._cut_at: Sequence[str] = ()
        self._forbids_tools = self._drops_images = False
        self._schema: Arguments | None = None
        self._runnable = self._original
        """The model with those adjustments made."""
        self._limited: tuple[int, AnyRunnable] | None = None
        """`_runnable` with the latest reply limit, which the next call is likely to have too."""
        self._latest_messages: Sequence[BaseMessage] = ()

    def forbid_tools(self) -> None:
        """Make the calls from now on answer in words."""
        if _has_tools(self.model.bound):
            self._forbids_tools = True
            self._adjust()

    def request_schema(self, name: str, json_schema: dict[str, Any]) -> bool:
        """Have the provider's structured output shape the replies from now on, if it has one.

        The request is dropped if the provider rejects it, so a reply must still be validated.
        """
        name = re.sub(r"[^\w-]", "_", name, flags=re.ASCII)[:_LONGEST_SCHEMA_NAME]
        wanted = {"type": "json_schema", "json_schema": {"name": name, "schema": json_schema}}
        provider, arguments = self.model.provider, self.model.bound
        if self._forbids_tools:
            arguments = provider.forbidding_tools(arguments)
        if provider.with_schema(self.model.base, arguments, wanted) is None:
            return False
        self._schema = wanted
        self._adjust()
        return True

    def drop_rejected(self, error: BaseException) -> bool:
        """Go on without the optional thing that this error is about. False if there is none."""
        stop = self.extra.get("stop") or self.model.parameters.get("stop")
        rejected = is_rejection(error) and not is_overflow(error)
        if rejects_images(error) and has_images(self._latest_messages):
            self._drops_images = True
        elif stop and not self._cut_at and rejects(error, "stop"):
            self._cut_at = [stop] if isinstance(stop, str) else stop
            self.extra.pop("stop", None)
        elif "logprobs" in self.extra and rejects(error, "logprobs"):
            del self.extra["logprobs"]
        elif self._schema and (rejected or type(error) is ValueError):  # Some clients check it.
            self._schema = None
        elif self._forbids_tools and rejected:
            self._forbids_tools = False
        else:
            return False
        self._adjust()
        return True

    @property
    def is_bare(self) -> bool:
        """Whether `generate` can stand in for `invoke`, which checks each message again."""
        plain = not (
            self.meter.budget.caps or self._cut_at or vars(self._runnable).get("streaming")
        )
        return plain and _invokes_as_usual(type(self._runnable))

    def generate(self, messages: list[BaseMessage], callbacks: Callbacks) -> Any:
        """For a bare model. It tells the meter itself, which is cheaper than a callback."""
        model, messages = self._prepared(messages)
        with _MeteredCall(self._callback, self._request(messages), self.model.provider) as call:
            return call.settle(model.generate([messages], callbacks=callbacks, **self.extra))

    async def agenerate(self, messages: list[BaseMessage], callbacks: Callbacks) -> Any:
        model, messages = self._prepared(messages)
        with _MeteredCall(self._callback, self._request(messages), self.model.provider) as call:
            return call.settle(await model.agenerate([messages], callbacks=callbacks, **self.extra))

    def invoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        model, prompt = self._prepared(input)
        return self._cut(model.invoke(prompt, config, **self.extra, **kwargs))

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        model, prompt = await self._aprepared(input)
        return self._cut(await model.ainvoke(prompt, config, **self.extra, **kwargs))

    def stream(
        self, input: Any, config: RunnableConfig | None = None, **kwargs: Any
    ) -> Iterator[Any]:
        if self._cut_at:
            yield self.invoke(input, config, **kwargs)
        else:
            model, prompt = self._prepared(input)
            yield from model.stream(prompt, config, **self.extra, **kwargs)

    async def astream(
        self, input: Any, config: RunnableConfig | None = None, **kwargs: Any
    ) -> AsyncIterator[Any]:
        if self._cut_at:
            yield await self.ainvoke(input, config, **kwargs)
        else:
            model, prompt = await self._aprepared(input)
            async for chunk in model.astream(prompt, config, **self.extra, **kwargs):
                yield chunk

    def invoke_streaming(self, input: Any, config: RunnableConfig | None = None) -> Any:
        """`invoke`, with callbacks told of each token."""
        return join_chunks(list(self.stream(input, config)))

    async def ainvoke_streaming(self, input: Any, config: RunnableConfig | None = None) -> Any:
        return join_chunks([chunk async for chunk in self.astream(input, config)])

    def _adjust(self) -> None:
        self._runnable, self._limited = rebuild(self._original, self._adjusted), None

    def _adjusted(self, base: LanguageModel, arguments: Arguments) -> Bound:
        provider = provider_of(base)
        if self._cut_at:
            arguments = without(arguments, ["stop"])
            base = base.model_copy(update={"stop": None}) if getattr(base, "stop", None) else base
        if self._forbids_tools and _has_tools(arguments):
            arguments = provider.forbidding_tools(arguments)
        if self._schema:
            arguments = provider.with_schema(base, arguments, self._schema) or arguments
        return base, arguments

    def _prepared(self, given: Any) -> tuple[Any, Any]:
        """The model to call and the input to give it. Under a cap, this reserves for the call."""
        given, prompt = self._rewritten(given)
        if not self.meter.limits_replies or self.model.base is None:
            return self._runnable, given
        return self._limited_to(self.meter.output_limit(*self._request_and_ceiling(prompt))), given

    async def _aprepared(self, given: Any) -> tuple[Any, Any]:
        given, prompt = self._rewritten(given)
        if not self.meter.limits_replies or self.model.base is None:
            return self._runnable, given
        limit = await self.meter.aoutput_limit(*self._request_and_ceiling(prompt))
        return self._limited_to(limit), given

    def _rewritten(self, given: Any) -> tuple[Any, Any]:
        """The input that the provider can take, and the same as plain messages or text."""
        prompt = given
        if isinstance(given, PromptValue):
            prompt = given.to_messages() if self.model.is_chat else given.to_string()
        if isinstance(prompt, list):
            if self._drops_images:
                given = prompt = without_images(prompt)
            if self._forbids_tools and self.model.provider.needs_tools_for_history:
                given = prompt = tool_calls_as_text(prompt)
            self._latest_messages = prompt
        return given, prompt

    def _request(self, prompt: str | Sequence[BaseMessage]) -> Request:
        request = self.model.request(prompt)
        if self._schema:
            request.schemas = [*request.schemas, self._schema]
        return request

    def _request_and_ceiling(self, prompt: str | Sequence[BaseMessage]) -> tuple[Request, int]:
        request = self._request(prompt)
        ours = request.reserved_output + self._ceiling
        return request, min(filter(None, (request.output_limit, self.model.largest_output, ours)))

    def _limited_to(self, limit: int) -> AnyRunnable:
        if self._limited is None or self._limited[0] != limit:
            self._limited = limit, rebuild(self._runnable, partial(_with_limit, limit))
        return self._limited[1]

    def _cut(self, reply: Any) -> Any:
        if not self._cut_at:
            return reply
        whole = reply if isinstance(reply, str) else reply.text
        text = re.split("|".join(map(re.escape, self._cut_at)), whole, maxsplit=1)[0]
        return text if isinstance(reply, str) else reply.model_copy(update={"content": text})


class _MeteredCall:
    """Meters the model call in its block, which is cheaper than having LangChain report it."""

    __slots__ = ("_callback",)

    def __init__(self, callback: MeterCallback, request: Request, provider: Provider) -> None:
        self._callback = callback
        callback.open(self, request, provider)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        if error is not None:
            self._callback.on_llm_error(error, run_id=self)

    def settle(self, response: Any) -> Any:
        """Charge for the response, and return its message."""
        self._callback.on_llm_end(response, run_id=self)
        return response.generations[0][0].message


def _with_limit(limit: int, base: LanguageModel, arguments: Arguments) -> Bound:
    """A fallback whose thinking budget would fill the limit gets the limit on top of it."""
    provider = provider_of(base)
    thinking = provider.thinking_budget(settings_of(base, arguments))
    return provider.with_limit(base, arguments, limit + thinking if thinking >= limit else limit)


def _has_tools(arguments: Arguments) -> bool:
    return bool(arguments.get("tools") or arguments.get("toolConfig"))


@cache
def _invokes_as_usual(kind: type) -> bool:
    names = ("invoke", "ainvoke", "generate_prompt", "agenerate_prompt")
    return all(getattr(kind, name, None) is getattr(BaseChatModel, name) for name in names)
