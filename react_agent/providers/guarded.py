"""Calls a model on a run's terms: within its budget, and without arguments that it rejects."""

from __future__ import annotations

import re
from collections.abc import AsyncIterator, Iterator, Sequence
from typing import Any

from langchain_core.messages import BaseMessage
from langchain_core.prompt_values import PromptValue
from langchain_core.runnables import RunnableConfig

from react_agent.providers.callback import MeterCallback
from react_agent.providers.failures import is_overflow, is_rejection, rejects, rejects_images
from react_agent.providers.limited import LimitedModel
from react_agent.providers.messages import (
    has_images,
    tool_calls_as_text,
    well_formed_messages,
    without_images,
)
from react_agent.providers.model import AnyRunnable, LanguageModel, Model, Variant
from react_agent.providers.streams import join_chunks
from react_agent.providers.table import (
    Arguments,
    Bound,
    provider_of,
    without,
)
from react_agent.serialising import well_formed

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
        self._original = model.reporting if report_usage else model.as_given
        self.retries = 0
        """How often we retry in the client's place, whose retries we could not meter or pace."""
        if meter.budget.caps or callback.throttled:
            self._original, self.retries = model.trying_once, model.retries
        if getattr(model.base, "require_finish_signal", None) is False:
            callback.unsignalled_models.add(model.name)

        self._cut_at: Sequence[str] = ()
        self._forbids_tools = self._drops_images = self._drops_usage = False
        self._schema: Arguments | None = None
        self._grammar: str | None = None
        self._runnable = self._limited(self._original)
        """The model with those adjustments made."""
        self._latest_messages: Sequence[BaseMessage] = ()
        self._mended: tuple[list[BaseMessage], list[BaseMessage]] = [], []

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

    def request_grammar(self, grammar: str) -> None:
        """Hold the replies to a GBNF grammar, if the provider takes one. A schema overrides it."""
        if self.model.provider.with_grammar(self.model.base, self.model.bound, grammar):
            self._grammar = grammar
            self._adjust()

    def drop_rejected(self, error: BaseException) -> bool:
        """Go on without the optional thing that this error is about. False if there is none."""
        stop = self.extra.get("stop") or self.model.parameters.get("stop")
        rejected = is_rejection(error) and not is_overflow(error)
        if rejects_images(error) and has_images(self._latest_messages):
            self._drops_images = True
        elif stop and not self._cut_at and rejects(error, "stop"):
            self._cut_at = [stop] if isinstance(stop, str) else stop
            self.extra.pop("stop", None)
        elif not self._drops_usage and rejects(error, "stream_options"):
            self._drops_usage = True
        elif "logprobs" in self.extra and rejects(error, "logprobs"):
            del self.extra["logprobs"]
        elif self._schema and (rejected or type(error) is ValueError):  # Some clients check it.
            self._schema = None
        elif self._grammar and rejected:
            self._grammar = None
        elif self._forbids_tools and rejected:
            self._forbids_tools = False
        else:
            return False
        self._adjust()
        return True

    def invoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        prompt = self._rewritten(input)
        return self._cut(self._runnable.invoke(prompt, config, **self.extra, **kwargs))

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        prompt = self._rewritten(input)
        return self._cut(await self._runnable.ainvoke(prompt, config, **self.extra, **kwargs))

    def stream(
        self, input: Any, config: RunnableConfig | None = None, **kwargs: Any
    ) -> Iterator[Any]:
        if self._cut_at:
            yield self.invoke(input, config, **kwargs)
        elif self.model.is_retried:
            yield self.invoke(input, config, **self.model.streaming | kwargs)
        else:
            prompt = self._rewritten(input)
            yield from self._runnable.stream(prompt, config, **self.extra, **kwargs)

    async def astream(
        self, input: Any, config: RunnableConfig | None = None, **kwargs: Any
    ) -> AsyncIterator[Any]:
        if self._cut_at:
            yield await self.ainvoke(input, config, **kwargs)
        elif self.model.is_retried:
            yield await self.ainvoke(input, config, **self.model.streaming | kwargs)
        else:
            prompt = self._rewritten(input)
            async for chunk in self._runnable.astream(prompt, config, **self.extra, **kwargs):
                yield chunk

    def invoke_streaming(self, input: Any, config: RunnableConfig | None = None) -> Any:
        """`invoke`, with callbacks told of each token."""
        return join_chunks(list(self.stream(input, config)))

    async def ainvoke_streaming(self, input: Any, config: RunnableConfig | None = None) -> Any:
        return join_chunks([chunk async for chunk in self.astream(input, config)])

    def _adjust(self) -> None:
        self._runnable = self._limited(self._original.changed(self._adjusted))

    def _limited(self, variant: Variant) -> AnyRunnable:
        return variant.wrapping_each(lambda one: LimitedModel(one, self.meter, self._ceiling))

    def _adjusted(self, base: LanguageModel, arguments: Arguments) -> Bound:
        provider = provider_of(base)
        if self._cut_at:
            arguments = without(arguments, ["stop"])
            base = base.model_copy(update={"stop": None}) if getattr(base, "stop", None) else base
        if self._drops_usage and getattr(base, "stream_usage", None):
            base = base.model_copy(update={"stream_usage": False})
        if self._forbids_tools and _has_tools(arguments):
            arguments = provider.forbidding_tools(arguments)
        if self._schema:
            arguments = provider.with_schema(base, arguments, self._schema) or arguments
        elif self._grammar:
            arguments = provider.with_grammar(base, arguments, self._grammar) or arguments
        return base, arguments

    def _rewritten(self, given: Any) -> Any:
        """The input that the provider can take."""
        prompt = given
        if isinstance(given, PromptValue):
            prompt = given.to_messages() if self.model.is_chat else given.to_string()
        if isinstance(prompt, str) and (mended := well_formed(prompt)) != prompt:
            given = prompt = mended
        if isinstance(prompt, list):
            if (messages := self._well_formed(prompt)) != prompt:
                given = prompt = messages
            if self._drops_images:
                given = prompt = without_images(prompt)
            if self._forbids_tools and self.model.provider.needs_tools_for_history:
                given = prompt = tool_calls_as_text(prompt)
            self._latest_messages = prompt
        return given

    def _well_formed(self, prompt: list[BaseMessage]) -> list[BaseMessage]:
        """A prompt mostly grows at its end, so only what is new in it is read."""
        before, mended = self._mended
        known = len(before) if prompt[: len(before)] == before else 0
        mended = mended[:known] + well_formed_messages(prompt[known:])
        self._mended = list(prompt), mended
        return list(mended)

    def _cut(self, reply: Any) -> Any:
        if not self._cut_at:
            return reply
        whole = reply if isinstance(reply, str) else reply.text
        text = re.split("|".join(map(re.escape, self._cut_at)), whole, maxsplit=1)[0]
        return text if isinstance(reply, str) else reply.model_copy(update={"content": text})


def _has_tools(arguments: Arguments) -> bool:
    return bool(arguments.get("tools") or arguments.get("toolConfig"))
