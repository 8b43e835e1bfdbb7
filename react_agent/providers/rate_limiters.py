"""Lets the meter see a call wait in its model's `rate_limiter`, where nothing is sent or billed."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

from langchain_core.rate_limiters import BaseRateLimiter

from react_agent.metering.meter import current_meter
from react_agent.providers.table import UNKNOWN, Arguments, Bound, provider_of


def with_watched_limiter(model: Any, arguments: Arguments) -> Bound:
    """A home-made model is left alone, because a copy would lose its state."""
    limiter = getattr(model, "rate_limiter", None)
    is_client = provider_of(model) is not UNKNOWN or "max_retries" in type(model).model_fields
    if limiter and is_client:
        model = model.model_copy(update={"rate_limiter": _WatchedLimiter(limiter)})
    return model, arguments


class _WatchedLimiter(BaseRateLimiter):
    def __init__(self, limiter: BaseRateLimiter) -> None:
        self._limiter = limiter

    def acquire(self, *, blocking: bool = True) -> bool:
        with _queueing():
            return self._limiter.acquire(blocking=blocking)

    async def aacquire(self, *, blocking: bool = True) -> bool:
        with _queueing():
            return await self._limiter.aacquire(blocking=blocking)


def _queueing() -> AbstractContextManager[None]:
    meter = current_meter.get()
    return meter.queueing() if meter else nullcontext()
