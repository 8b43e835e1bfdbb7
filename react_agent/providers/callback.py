"""The LangChain callback that tells a meter about every model and tool call."""

import warnings
from collections.abc import Hashable, Sequence
from functools import cache
from typing import Any
from uuid import UUID

from langchain_core.callbacks import AsyncCallbackHandler, BaseCallbackHandler
from langchain_core.messages import BaseMessage
from langchain_core.outputs import LLMResult

from react_agent.metering.meter import Meter, current_meter
from react_agent.metering.requests import Request
from react_agent.providers.failures import (
    is_interruption,
    is_rate_limit,
    is_unbilled,
    note_mid_stream,
)
from react_agent.providers.replies import BROKEN_ARGUMENTS, ENDED_EARLY, marked
from react_agent.providers.requests import largest_output, read_request
from react_agent.providers.streams import StreamWatcher
from react_agent.providers.table import traced_provider
from react_agent.providers.usage import read_token_counts
from react_agent.runtime.cancellation import halt_if_abandoned, is_abandoned
from react_agent.runtime.stalls import running_loop


class MeterCallback(BaseCallbackHandler):
    """Charges each call to the innermost scope around it.

    LangChain hands callbacks down to nested work, so a call may be reported to the callbacks of
    several scopes. Each of them passes it to the same meter, which charges it once.
    """

    raise_error = True
    ignore_chain = ignore_retriever = ignore_retry = ignore_custom_event = True

    def __init__(self, meter: Meter, *, throttled: bool) -> None:
        self.meter = meter
        self.throttled = meter.is_throttled = throttled
        self.unsignalled_models: set[str | None] = set()
        """The models whose streams, as the user has said, may end without a finish reason."""
        self._streams: dict[Hashable, StreamWatcher] = {}

    @property
    def _innermost(self) -> Meter:
        """A thread that was started without its context has only the callbacks to go by."""
        return current_meter.get() or self.meter

    def handlers(self) -> list[BaseCallbackHandler]:
        """This handler, and under a cap the one that must come before it."""
        _silence_skipped_events()
        return [WaitingCallback(self), self] if self.meter.budget.caps else [self]

    def prepare(
        self, prompt: str | Sequence[BaseMessage], serialized: Any, event: dict[str, Any]
    ) -> tuple[Meter, Request] | None:
        """The meter to charge for a call, and its request. None if the call is known already."""
        halt_if_abandoned()
        if event["run_id"] in self._streams:
            return None
        meter, metadata = self._innermost, event.get("metadata") or {}
        request = read_request(prompt, event.get("invocation_params") or {}, metadata, serialized)
        # With no cap it serves only advice on caps, for a call whose reply we would not limit.
        if not request.output_limit and (meter.limits_replies or meter.next_ceiling is None):
            request.output_limit = meter.output_maxima.get(request.model) or largest_output(request)
            request.is_unlimited = True
        return meter, request

    def watch(self, request: Request, event: dict[str, Any]) -> None:
        """Follow the stream of a call that has been opened."""
        provider = traced_provider(event.get("metadata") or {})
        checks_end = request.model not in self.unsignalled_models
        self._streams[event["run_id"]] = StreamWatcher(provider, request, checks_end=checks_end)

    def on_chat_model_start(
        self, serialized: Any, messages: list[list[BaseMessage]], **kwargs: Any
    ) -> None:
        self._open(messages[0], serialized, kwargs)

    def on_llm_start(self, serialized: Any, prompts: list[str], **kwargs: Any) -> None:
        self._open(prompts[0], serialized, kwargs)

    def _open(
        self, prompt: str | Sequence[BaseMessage], serialized: Any, event: dict[str, Any]
    ) -> None:
        if prepared := self.prepare(prompt, serialized, event):
            meter, request = prepared
            meter.open(event["run_id"], request)
            self.watch(request, event)

    def on_llm_new_token(self, token: Any, *, run_id: UUID, **kwargs: Any) -> None:
        halt_if_abandoned()
        meter, stream = self._innermost, self._streams.get(run_id)
        if stream:
            stream.add(kwargs.get("chunk"))
        meter.note_token(
            run_id, stream.billed_so_far() if stream and meter.limits_replies else None
        )

    def on_llm_end(self, response: LLMResult, *, run_id: Hashable, **kwargs: Any) -> None:
        meter = self._innermost
        replies, output = response.generations[0], response.llm_output
        stream, reply = self._streams.pop(run_id, None), replies[0] if replies else None
        if stream and reply and stream.ended_early(reply):
            meter.fail(run_id, maybe_billed=True)
            reply = marked(reply, ENDED_EARLY)
        else:
            counts = read_token_counts(reply, output or {}, stream.usage if stream else None)
            meter.settle(run_id, counts, replies)
        if stream and reply and stream.has_broken_arguments():
            reply = marked(reply, BROKEN_ARGUMENTS)
        if reply and not is_abandoned():
            meter.latest = reply

    def on_llm_error(self, error: BaseException, *, run_id: Hashable, **kwargs: Any) -> None:
        stream = self._streams.pop(run_id, None)
        has_begun = stream is not None and stream.has_begun  # Then any status comes too late.
        if has_begun:
            note_mid_stream(error)
        waited_out = self.throttled and is_rate_limit(error)
        self._innermost.fail(
            run_id,
            maybe_billed=has_begun or not is_unbilled(error),
            hung_up=is_interruption(error) or is_abandoned(),
            counts_as_call=not waited_out,
        )

    def on_tool_start(
        self, serialized: dict[str, Any], input_str: str, *, run_id: UUID, **kwargs: Any
    ) -> None:
        halt_if_abandoned()
        self._innermost.open_tool_call(run_id)

    def on_tool_end(self, output: Any, *, run_id: UUID, **kwargs: Any) -> None:
        self._innermost.close_tool_call(run_id)

    def on_tool_error(self, error: BaseException, *, run_id: UUID, **kwargs: Any) -> None:
        self._innermost.close_tool_call(run_id)


class WaitingCallback(AsyncCallbackHandler):
    """Opens the model calls of async code ahead of a `MeterCallback`, which could not await room.

    LangChain would only log an async handler's refusal of a sync call, so both handlers are needed.
    """

    raise_error = True
    ignore_agent = ignore_chain = ignore_retriever = ignore_retry = ignore_custom_event = True

    def __init__(self, callback: MeterCallback) -> None:
        self._callback = callback
        self.run_inline = callback.run_inline

    @property
    def ignore_llm(self) -> bool:
        return running_loop() is None

    ignore_chat_model = ignore_llm

    async def on_chat_model_start(
        self, serialized: Any, messages: list[list[BaseMessage]], **kwargs: Any
    ) -> None:
        await self._open(messages[0], serialized, kwargs)

    async def on_llm_start(self, serialized: Any, prompts: list[str], **kwargs: Any) -> None:
        await self._open(prompts[0], serialized, kwargs)

    async def _open(
        self, prompt: str | Sequence[BaseMessage], serialized: Any, event: dict[str, Any]
    ) -> None:
        if prepared := self._callback.prepare(prompt, serialized, event):
            meter, request = prepared
            # `agenerate` opens all its calls before it makes any, so one cannot wait for another.
            await meter.aopen(event["run_id"], request, patient=event.get("batch_size", 1) == 1)
            self._callback.watch(request, event)


@cache
def _silence_skipped_events() -> None:
    """When a handler refuses a call, LangChain drops the coroutines that it made for the others."""
    warnings.filterwarnings("ignore", "coroutine 'ahandle_event' was never awaited", RuntimeWarning)
