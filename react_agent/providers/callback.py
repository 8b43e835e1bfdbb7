"""The LangChain callback that tells a meter about every model and tool call."""

from collections.abc import Hashable, Sequence
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import BaseMessage
from langchain_core.outputs import LLMResult

from react_agent.metering.meter import Meter, current_meter
from react_agent.metering.requests import Request
from react_agent.providers.failures import is_rate_limit, is_unbilled
from react_agent.providers.requests import largest_output, read_request, read_token_counts
from react_agent.records import Stop, StopReason
from react_agent.runtime.cancellation import current_cancel_scope
from react_agent.termination.halt import Halt

NOT_REAL_TOOLS = ("_Exception", "invalid_tool")
"""The tools by which `AgentExecutor` reports a bad reply. They count as no tool call."""


class MeterCallback(BaseCallbackHandler):
    """Charges each call to the innermost scope around it.

    LangChain hands callbacks down to nested work, so a call may be reported to the callbacks of
    several scopes. Each of them passes it to the same meter, which charges it once.
    """

    raise_error = True
    ignore_chain = ignore_retriever = ignore_retry = ignore_custom_event = True

    def __init__(self, meter: Meter, *, throttled: bool) -> None:
        self.meter = meter
        self.throttled = throttled

    @property
    def _innermost(self) -> Meter:
        """A thread that was started without its context has only the callbacks to go by."""
        return current_meter.get() or self.meter

    def open(self, key: Hashable, request: Request) -> None:
        halt_if_abandoned()
        meter, model = self._innermost, request.model
        if meter.limits_replies and not request.output_limit:
            request.output_limit = meter.output_maxima.get(model) or largest_output(model)
        meter.open(key, request)

    def on_chat_model_start(
        self, serialized: Any, messages: list[list[BaseMessage]], *, run_id: UUID, **kwargs: Any
    ) -> None:
        self.open(run_id, _request(messages[0], kwargs))

    def on_llm_start(
        self, serialized: Any, prompts: list[str], *, run_id: UUID, **kwargs: Any
    ) -> None:
        self.open(run_id, _request(prompts[0], kwargs))

    def on_llm_new_token(self, token: Any, **kwargs: Any) -> None:
        halt_if_abandoned()

    def on_llm_end(self, response: LLMResult, *, run_id: Hashable, **kwargs: Any) -> None:
        meter, replies = self._innermost, response.generations[0]
        meter.settle(run_id, read_token_counts(response), replies)
        if replies and not _is_abandoned():
            meter.latest = replies[0]

    def on_llm_error(self, error: BaseException, *, run_id: Hashable, **kwargs: Any) -> None:
        waited_out = self.throttled and is_rate_limit(error)
        self._innermost.fail(
            run_id, maybe_billed=not is_unbilled(error), counts_as_call=not waited_out
        )

    def on_tool_start(
        self, serialized: dict[str, Any], input_str: str, *, run_id: UUID, **kwargs: Any
    ) -> None:
        halt_if_abandoned()
        if serialized.get("name") not in NOT_REAL_TOOLS:
            self._innermost.open_tool_call(run_id)

    def on_tool_end(self, output: Any, *, run_id: UUID, **kwargs: Any) -> None:
        self._innermost.close_tool_call(run_id)

    def on_tool_error(self, error: BaseException, *, run_id: UUID, **kwargs: Any) -> None:
        self._innermost.close_tool_call(run_id)


def halt_if_abandoned() -> None:
    """Keep a call that nobody waits for any more from doing further work."""
    if _is_abandoned():
        raise Halt(Stop(StopReason.CANCELLED))


def _is_abandoned() -> bool:
    scope = current_cancel_scope.get()
    return scope is not None and scope.cancelled


def _request(prompt: str | Sequence[BaseMessage], event: dict[str, Any]) -> Request:
    return read_request(prompt, event.get("invocation_params") or {}, event.get("metadata") or {})
