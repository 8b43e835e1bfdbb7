"""Gives each attempt at a model call the longest reply that the budget can pay for."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Iterator
from functools import partial
from typing import Any

from langchain_core.prompt_values import PromptValue
from langchain_core.runnables import RunnableConfig

from react_agent.metering.meter import Meter
from react_agent.metering.pricing import Unpriced
from react_agent.metering.requests import Request
from react_agent.providers.counting import can_count, count_input
from react_agent.providers.model import AnyRunnable, Variant, unwrap
from react_agent.records import StopReason
from react_agent.runtime.threads import in_thread
from react_agent.termination.halt import Halt

_WORTH_COUNTING = 400
"""A count takes a request, which is not made for fewer unmeasured tokens than this."""


class LimitedModel(AnyRunnable):
    """Stands for one model inside any `with_fallbacks` or `with_retry`, and reserves its calls."""

    def __init__(self, variant: Variant, meter: Meter, ceiling: int) -> None:
        self._variant, self._meter = variant, meter
        self._base, self._arguments = unwrap(variant.runnable)
        request = variant.request
        largest = (getattr(self._base, "profile", None) or {}).get("max_output_tokens")
        meter.output_maxima[request.model] = largest
        ours = request.reserved_output + ceiling
        self._ceiling: int = min(filter(None, (request.output_limit, largest, ours)))

    def invoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        return self._reserved(input).invoke(input, config, **kwargs)

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        return await (await self._areserved(input)).ainvoke(input, config, **kwargs)

    def stream(
        self, input: Any, config: RunnableConfig | None = None, **kwargs: Any
    ) -> Iterator[Any]:
        yield from self._reserved(input).stream(input, config, **kwargs)

    async def astream(
        self, input: Any, config: RunnableConfig | None = None, **kwargs: Any
    ) -> AsyncIterator[Any]:
        async for chunk in (await self._areserved(input)).astream(input, config, **kwargs):
            yield chunk

    def _reserved(self, given: Any) -> AnyRunnable:
        """The model to call. Under a cap, room is reserved for it and its reply is limited."""
        meter = self._meter
        if not meter.limits_replies:
            return self._limited_to(None)
        request = self._request(given)
        try:
            granted: int | Halt = meter.output_limit(request, self._ceiling)
        except Halt as refusal:
            granted = refusal
        if self._bound_is_in_the_way(request, granted) and self._count(request):
            granted = meter.output_limit(request, self._ceiling)
        return self._limited_to(granted)

    async def _areserved(self, given: Any) -> AnyRunnable:
        meter = self._meter
        if not meter.limits_replies:
            return self._limited_to(None)
        request = self._request(given)
        try:
            granted: int | Halt = await meter.aoutput_limit(request, self._ceiling)
        except Halt as refusal:
            granted = refusal
        if self._bound_is_in_the_way(request, granted) and await asyncio.wrap_future(
            in_thread(partial(self._count, request))
        ):
            granted = await meter.aoutput_limit(request, self._ceiling)
        return self._limited_to(granted)

    def _request(self, given: Any) -> Request:
        if isinstance(given, PromptValue):
            given = given.to_messages() if self._variant.is_chat else given.to_string()
        return self._variant.request.with_prompt(given)

    def _bound_is_in_the_way(self, request: Request, granted: int | Halt) -> bool:
        """Whether the provider's count might let the call go ahead, or have a longer reply."""
        if isinstance(granted, Halt):
            is_short = granted.stop.reason in (StopReason.COST, StopReason.TOKENS)
        else:
            is_short = granted < self._ceiling
        meter = self._meter
        if not is_short or isinstance(granted, Unpriced) or request.model in meter.cannot_count:
            return False
        unmeasured = meter.pricer.quote(request, self._ceiling).unmeasured
        return unmeasured >= _WORTH_COUNTING and can_count(self._base)

    def _count(self, request: Request) -> bool:
        if tokens := count_input(self._base, self._arguments, request):
            self._meter.pricer.note_count(request, self._ceiling, tokens)
        else:
            self._meter.cannot_count.add(request.model)
        return bool(tokens)

    def _limited_to(self, granted: int | Halt | None) -> AnyRunnable:
        if isinstance(granted, Halt):
            raise granted
        self._meter.next_ceiling = self._ceiling  # With no cap too, for advice on caps.
        return (self._variant.limited_to(granted) if granted else self._variant).runnable
