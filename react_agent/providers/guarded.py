"""Calls a model on a run's terms: within its budget, and without arguments that it rejects."""

from __future__ import annotations

import inspect
import re
from collections.abc import AsyncIterator, Iterator, Sequence
from functools import cache
from typing import Any, Self

from langchain_core.callbacks import Callbacks
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import BaseMessage
from langchain_core.prompt_values import PromptValue
from langchain_core.runnables import RunnableConfig

from react_agent.metering.requests import Request
from react_agent.providers.callback import MeterCallback
from react_agent.providers.failures import rejects
from react_agent.providers.model import AnyRunnable, LanguageModel, Model, rebuild, without
from react_agent.providers.requests import LIMIT_NAMES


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
        self._ceiling = ceiling
        self._cut_at: Sequence[str] = ()
        self._runnable = model.reporting if report_usage else model.runnable
        self.retries = 0
        """How often we retry in the client's place, whose retries we could not meter or pace."""
        if meter.budget.caps or callback.throttled:
            self._runnable, self.retries = model.trying_once, model.retries
        meter.output_maxima[model.name] = model.largest_output

    def drop_rejected(self, error: BaseException) -> bool:
        """Go on without an optional argument that this error is about. False if there is none."""
        stop = self.extra.get("stop") or self.model.parameters.get("stop")
        if stop and not self._cut_at and rejects(error, "stop"):
            self._cut_at = [stop] if isinstance(stop, str) else stop
            self.extra.pop("stop", None)
            self._runnable = rebuild(self._runnable, _without_stop, drop=["stop"])
            return True
        return rejects(error, "logprobs") and self.extra.pop("logprobs", None) is not None

    def forbid_tools(self) -> None:
        """Make the next call answer in words."""
        if self.model.bound.get("tools"):
            anthropic = "anthropic" in self.model.parameters.get("_type", "")
            self.extra["tool_choice"] = {"type": "none"} if anthropic else "none"

    @property
    def is_bare(self) -> bool:
        """Whether `generate` can stand in for `invoke`, which checks each message again."""
        plain = not (
            self.meter.budget.caps or self._cut_at or vars(self._runnable).get("streaming")
        )
        return plain and _invokes_as_usual(type(self._runnable))

    def generate(self, messages: list[BaseMessage], callbacks: Callbacks) -> Any:
        """For a bare model. It tells the meter itself, which is cheaper than a callback."""
        model: Any = self._runnable
        with _MeteredCall(self._callback, self.model.request(messages)) as call:
            return call.settle(model.generate([messages], callbacks=callbacks, **self.extra))

    async def agenerate(self, messages: list[BaseMessage], callbacks: Callbacks) -> Any:
        model: Any = self._runnable
        with _MeteredCall(self._callback, self.model.request(messages)) as call:
            return call.settle(await model.agenerate([messages], callbacks=callbacks, **self.extra))

    def invoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        return self._cut(self._clamped(input).invoke(input, config, **self.extra, **kwargs))

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        model = await self._aclamped(input)
        return self._cut(await model.ainvoke(input, config, **self.extra, **kwargs))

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
            model = await self._aclamped(input)
            async for chunk in model.astream(input, config, **self.extra, **kwargs):
                yield chunk

    def _clamped(self, prompt: Any) -> AnyRunnable:
        if not self.meter.limits_replies or self.model.base is None:
            return self._runnable
        return self._with_limit(self.meter.output_limit(*self._request_and_ceiling(prompt)))

    async def _aclamped(self, prompt: Any) -> AnyRunnable:
        if not self.meter.limits_replies or self.model.base is None:
            return self._runnable
        return self._with_limit(await self.meter.aoutput_limit(*self._request_and_ceiling(prompt)))

    def _request_and_ceiling(self, prompt: Any) -> tuple[Request, int]:
        if isinstance(prompt, PromptValue):
            prompt = prompt.to_messages() if self.model.is_chat else prompt.to_string()
        request = self.model.request(prompt)
        ceiling = min(
            filter(None, (request.output_limit, self.model.largest_output, self._ceiling))
        )
        return request, ceiling

    def _with_limit(self, limit: int) -> AnyRunnable:
        return rebuild(self._runnable, lambda base: _limited(base, limit), drop=LIMIT_NAMES)

    def _cut(self, reply: Any) -> Any:
        if not self._cut_at:
            return reply
        whole = reply if isinstance(reply, str) else reply.text
        text = re.split("|".join(map(re.escape, self._cut_at)), whole, maxsplit=1)[0]
        return text if isinstance(reply, str) else reply.model_copy(update={"content": text})


class _MeteredCall:
    """Meters the model call in its block, which is cheaper than having LangChain report it."""

    __slots__ = ("_callback",)

    def __init__(self, callback: MeterCallback, request: Request) -> None:
        self._callback = callback
        callback.open(self, request)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        if error is not None:
            self._callback.on_llm_error(error, run_id=self)

    def settle(self, response: Any) -> Any:
        """Charge for the response, and return its message."""
        self._callback.on_llm_end(response, run_id=self)
        return response.generations[0][0].message


def _limited(base: LanguageModel, tokens: int) -> AnyRunnable:
    fields = type(base).model_fields
    name = next((name for name in LIMIT_NAMES if name in fields), None)
    home_made = name is None or (name == "max_tokens" and "max_retries" not in fields)
    if home_made and _takes_a_limit(base):
        return base.bind(max_tokens=tokens)  # A copy would lose the model's state.
    if name is None:
        return base  # The meter refuses the call, unless it is free or the model has a maximum.
    overrides = {
        place: without(arguments, LIMIT_NAMES)
        for place in ("model_kwargs", "extra_body")
        if (arguments := getattr(base, place, None))
    }
    return base.model_copy(update={name: tokens, **overrides})


def _takes_a_limit(base: Any) -> bool:
    call = inspect.getfullargspec(getattr(base, "_call", base._generate))
    return call.varkw is not None or "max_tokens" in (*call.args, *call.kwonlyargs)


def _without_stop(base: LanguageModel) -> LanguageModel:
    return base.model_copy(update={"stop": None}) if getattr(base, "stop", None) else base


@cache
def _invokes_as_usual(kind: type) -> bool:
    names = ("invoke", "ainvoke", "generate_prompt", "agenerate_prompt")
    return all(getattr(kind, name, None) is getattr(BaseChatModel, name) for name in names)
