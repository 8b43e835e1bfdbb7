"""Sees every model and tool call of one run, and charges it to the run's budget."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import BaseMessage
from langchain_core.outputs import Generation, LLMResult

from react_agent.execution.scope import Scope, current_scope
from react_agent.metering.budget import Reservation
from react_agent.metering.prices import FREE, Price, Tariff, find_tariff
from react_agent.metering.requests import Request, largest_output
from react_agent.metering.sizing import InputBounds, flatten
from react_agent.providers.failures import is_rate_limit, is_unbilled
from react_agent.records import NO_USAGE, Stop, StopReason, Usage
from react_agent.runtime.effects import T
from react_agent.termination.halt import Halt

_MODEL_CALL, _TOOL_CALL = Usage(model_calls=1), Usage(tool_calls=1)
NOT_REAL_TOOLS = ("_Exception", "invalid_tool")
_SMALLEST_REPLY = 64
_CLOSING_REPLY = 256
_CLOSING_PROMPT = 600  # The closing instruction, and a short observation before it.
_BYTES_PER_TOKEN = 4


class Unpriced(Halt):
    """A run with a cost cap met a model whose price is unknown."""

    def __init__(self, model: str | None) -> None:
        advice = (
            f"A cost cap needs the price of the model {model!r}. Give it in dollars per million "
            f"tokens: prices={{{model!r}: Price(input=..., output=...)}}, or --price INPUT,OUTPUT."
        )
        super().__init__(Stop(StopReason.COST, {"error": advice}))


@dataclass(slots=True)
class _Ticket:
    request: Request
    tariff: Tariff | None
    reservation: Reservation
    sent: bytes | None
    """The flattened prompt, which is worked out only under a cap."""


class Meter(BaseCallbackHandler):
    """Reserves as each call starts, raising `Halt` if it does not fit, and settles as it ends."""

    raise_error = True
    ignore_chain = ignore_retriever = ignore_retry = ignore_custom_event = True

    def __init__(self, scope: Scope, prices: Mapping[str, Price], *, will_close: bool) -> None:
        self.scope = scope
        self.latest: Generation | None = None
        """The last reply of any model, which an opaque agent would otherwise hide."""
        self.model: str | None = None
        self.squeezed_by: Stop | None = None
        """The cap that last shortened a reply's limit."""
        self.output_maxima: dict[str | None, int | None] = {}
        self.clamps = not scope.budget.caps.isdisjoint(("max_cost", "max_tokens"))
        self._budget = scope.budget
        self._prices = prices
        self._bounds = InputBounds()
        self._tickets: dict[Hashable, _Ticket] = {}
        self._will_close = will_close
        self._kept: Reservation | None = None
        if will_close and self._budget.caps and not self._budget.refusal(_MODEL_CALL):
            self._kept = self._budget.reserve(_MODEL_CALL, in_flight=False)

    def output_limit(self, request: Request, ceiling: int) -> int:
        """The longest reply that the budget can pay for, with enough kept back for closing."""
        _halt_if_abandoned()
        tariff = self._tariff(request)
        bound = self._bounds.bound(request.model, flatten(request.prompt, request.tools))

        def closing(reply: int) -> Usage:
            if not self._will_close:
                return NO_USAGE
            return _worst(tariff, bound + reply + _CLOSING_PROMPT, min(_CLOSING_REPLY, ceiling))

        def refusal(reply: int) -> Stop | None:
            call = _worst(tariff, bound, reply * request.choices)
            return self._budget.refusal(call + closing(reply))

        self._release_kept()
        limit, self.squeezed_by = ceiling, refusal(ceiling)
        if self.squeezed_by:
            limits = range(min(_SMALLEST_REPLY, ceiling), ceiling, 8)
            affordable = bisect_left(limits, True, key=lambda reply: refusal(reply) is not None)
            if not affordable:
                raise Halt(self.squeezed_by)
            limit = limits[affordable - 1]
        self._kept = self._budget.reserve(closing(limit), in_flight=False)
        return limit

    def begin_closing(self) -> None:
        self._will_close = False
        self._release_kept()

    def seal(self) -> Usage:
        """The run's final usage. Calls that are still open are charged as unknown."""
        self._release_kept()
        for run_id in list(self._tickets):
            if ticket := self._tickets.pop(run_id, None):
                self._budget.settle(ticket.reservation, self._unknown(ticket))
        return self._budget.committed()

    def open(self, run_id: Hashable, request: Request) -> None:
        """Reserve for a model call, which `on_llm_end` or `on_llm_error` then settles."""
        _halt_if_abandoned()
        self.model = self.model or request.model
        tariff, worst, sent = self._tariff(request), _MODEL_CALL, None
        if self.clamps:
            sent = flatten(request.prompt, request.tools)
            reply = self._longest_reply(request, tariff) * request.choices
            worst = _worst(tariff, self._bounds.bound(request.model, sent), reply)
        self._tickets[run_id] = _Ticket(request, tariff, self._budget.reserve(worst), sent)

    def counting(self, tool_call: Callable[[], T]) -> T:
        """Meter a tool call without callbacks."""
        self._budget.charge(_TOOL_CALL)
        return tool_call()

    def on_chat_model_start(
        self, serialized: Any, messages: list[list[BaseMessage]], *, run_id: UUID, **kwargs: Any
    ) -> None:
        self.open(run_id, _request(messages[0], kwargs))

    def on_llm_start(
        self, serialized: Any, prompts: list[str], *, run_id: UUID, **kwargs: Any
    ) -> None:
        self.open(run_id, _request(prompts[0], kwargs))

    def on_llm_new_token(self, token: Any, **kwargs: Any) -> None:
        _halt_if_abandoned()

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **kwargs: Any) -> None:
        if (ticket := self._tickets.pop(run_id, None)) is None:
            return
        generations = response.generations[0]
        used = self._reported(ticket, response) or self._unreported(ticket, generations)
        self._budget.settle(ticket.reservation, used)
        if generations and not (current_scope.get() or self.scope).cancelled:
            self.latest = generations[0]

    def on_llm_error(self, error: BaseException, *, run_id: UUID, **kwargs: Any) -> None:
        if ticket := self._tickets.pop(run_id, None):
            used = _MODEL_CALL if is_unbilled(error) else self._unknown(ticket)
            waited_out = self.scope.throttle and is_rate_limit(error)  # That uses up no call.
            self._budget.settle(ticket.reservation, NO_USAGE if waited_out else used)

    def on_tool_start(self, serialized: dict[str, Any], input_str: str, **kwargs: Any) -> None:
        _halt_if_abandoned()
        if serialized.get("name") not in NOT_REAL_TOOLS:
            self._budget.charge(_TOOL_CALL)

    def _tariff(self, request: Request) -> Tariff | None:
        tariff = find_tariff(request.model, self._prices, request.tier)
        if tariff is None and "max_cost" in self._budget.caps:
            raise Unpriced(request.model)
        return tariff

    def _longest_reply(self, request: Request, tariff: Tariff | None) -> int:
        model = request.model
        if limit := request.output_limit or self.output_maxima.get(model) or largest_output(model):
            return limit
        if "max_tokens" in self._budget.caps:
            reason = StopReason.TOKENS
        elif tariff != FREE:
            reason = StopReason.COST
        else:
            return 0
        raise Halt(Stop(reason, {"error": f"Under a cap, set max_tokens on the model {model!r}."}))

    def _reported(self, ticket: _Ticket, response: LLMResult) -> Usage | None:
        first = next(iter(response.generations[0]), None)
        counts = getattr(getattr(first, "message", None), "usage_metadata", None) or {}
        totals = (response.llm_output or {}).get("token_usage") or {}
        tokens_in = counts.get("input_tokens") or totals.get("prompt_tokens")
        tokens_out = counts.get("output_tokens") or totals.get("completion_tokens") or 0
        if not tokens_in:
            return None
        if ticket.sent is not None:
            self._bounds.learn(ticket.request.model, ticket.sent, tokens_in)
        cost = None
        if ticket.tariff:
            details = counts.get("input_token_details", {}).items()
            read = sum(n for kind, n in details if kind.endswith("cache_read"))
            written = sum(n for kind, n in details if kind.endswith("cache_creation"))
            cost = ticket.tariff.cost(tokens_in, tokens_out, read, written)
        return Usage(tokens_in, tokens_out, cost, False, 1)

    def _unreported(self, ticket: _Ticket, generations: Sequence[Generation]) -> Usage:
        """Under a cap, the most that the call can have used. Otherwise a likely figure."""
        size = sum(
            len(flatten([message] if (message := getattr(one, "message", None)) else one.text))
            for one in generations
        )
        if ticket.sent is None:
            tokens_in = _characters(ticket.request.prompt) // _BYTES_PER_TOKEN + 1
            tokens_out = size // _BYTES_PER_TOKEN
        else:
            held = ticket.reservation.usage
            tokens_in, tokens_out = held.input_tokens, min(size, held.output_tokens or size)
        return replace(_worst(ticket.tariff, tokens_in, tokens_out), estimated=True)

    def _unknown(self, ticket: _Ticket) -> Usage:
        if ticket.sent is None:
            return self._unreported(ticket, [])
        return replace(ticket.reservation.usage, estimated=True)

    def _release_kept(self) -> None:
        if self._kept:
            self._budget.settle(self._kept)
            self._kept = None


class MeteredCall:
    """Meters the model call in its block, without callbacks."""

    __slots__ = ("_meter",)

    def __init__(self, meter: Meter, request: Request) -> None:
        self._meter: Any = meter
        self._meter.open(self, request)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        if error is not None:
            self._meter.on_llm_error(error, run_id=self)

    def settle(self, response: Any) -> Any:
        """Charge for the response, and give its message."""
        self._meter.on_llm_end(response, run_id=self)
        return response.generations[0][0].message


def _request(prompt: str | Sequence[BaseMessage], event: dict[str, Any]) -> Request:
    return Request.of(prompt, event.get("invocation_params"), event.get("metadata"))


def _worst(tariff: Tariff | None, tokens_in: int, tokens_out: int) -> Usage:
    """One call at its dearest, which at some providers is when it writes its input to a cache."""
    cost = None
    if tariff:
        cost = max(tariff.cost(tokens_in, tokens_out, 0, written) for written in (0, tokens_in))
    return Usage(tokens_in, tokens_out, cost, False, 1)


def _characters(prompt: str | Sequence[BaseMessage]) -> int:
    if isinstance(prompt, str):
        return len(prompt)
    return sum([len(str(message.content)) for message in prompt])


def _halt_if_abandoned() -> None:
    scope = current_scope.get()
    if scope is not None and scope.cancelled:
        raise Halt(Stop(StopReason.CANCELLED))
