"""Prices the model and tool calls of one scope, and charges them to its budget."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Hashable, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, replace

from langchain_core.messages import BaseMessage
from langchain_core.outputs import Generation

from react_agent.metering.budget import Budget, Reservation
from react_agent.metering.prices import FREE, Price, Tariff, find_tariff
from react_agent.metering.requests import Request, TokenCounts
from react_agent.metering.sizing import InputBounds, flatten
from react_agent.records import NO_USAGE, Stop, StopReason, Usage
from react_agent.termination.halt import Halt

_MODEL_CALL, _TOOL_CALL = Usage(model_calls=1), Usage(tool_calls=1)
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
class _OpenCall:
    meter: Meter
    request: Request
    tariff: Tariff | None
    reservation: Reservation
    sent: bytes | None
    """The flattened prompt, which is worked out only under a cap."""


class Meter:
    """Reserves as each call starts, raising `Halt` if it does not fit, and settles as it ends.

    A call is known by a key. Nested meters share their open calls, so a call that several of them
    are told about is charged once, by the first.
    """

    def __init__(
        self, budget: Budget, prices: Mapping[str, Price], parent: Meter | None = None
    ) -> None:
        self.budget = budget
        self.prices: Mapping[str, Price] = _joined(prices, parent.prices) if parent else prices
        self.limits_replies = not budget.caps.isdisjoint(("max_cost", "max_tokens"))
        """Whether a cap needs every call to have a known longest reply."""
        self.model: str | None = None
        """The name of the first model that was called."""
        self.latest: Generation | None = None
        """The last reply of any model, which an opaque agent would otherwise hide."""
        self.limiting_cap: Stop | None = None
        """The cap that last lowered a reply's limit."""
        self.output_maxima: dict[str | None, int | None] = {}
        self._bounds = InputBounds()
        self._open: dict[Hashable, _OpenCall | None] = parent._open if parent else {}
        self._will_close = False
        self._for_closing: Reservation | None = None

    def keep_back_for_closing(self) -> None:
        """From now on, keep enough of the budget reserved for one closing call."""
        self._will_close = True
        if self.budget.caps and not self.budget.refusal(_MODEL_CALL):
            self._for_closing = self.budget.reserve(_MODEL_CALL, in_flight=False)

    def begin_closing(self) -> None:
        """Release what was kept back, for the closing call to use."""
        self._will_close = False
        self._release_closing()

    def output_limit(self, request: Request, ceiling: int) -> int:
        """The longest reply that the budget can pay for, with enough kept back for closing."""
        tariff = self._tariff(request)
        bound = self._bounds.bound(request.model, flatten(request.prompt, request.schemas))

        def closing(reply: int) -> Usage:
            if not self._will_close:
                return NO_USAGE
            return _worst(tariff, bound + reply + _CLOSING_PROMPT, min(_CLOSING_REPLY, ceiling))

        def refusal(reply: int) -> Stop | None:
            call = _worst(tariff, bound, reply * request.choices)
            return self.budget.refusal(call + closing(reply))

        self._release_closing()
        limit, self.limiting_cap = ceiling, refusal(ceiling)
        if self.limiting_cap:
            limits = range(min(_SMALLEST_REPLY, ceiling), ceiling, 8)
            affordable = bisect_left(limits, True, key=lambda reply: refusal(reply) is not None)
            if affordable < len(limits):  # Of several caps, the tightest is the one to name.
                self.limiting_cap = refusal(limits[affordable]) or self.limiting_cap
            if not affordable:
                raise Halt(self.limiting_cap)
            limit = limits[affordable - 1]
        self._for_closing = self.budget.reserve(closing(limit), in_flight=False)
        return limit

    def open(self, key: Hashable, request: Request) -> None:
        """Reserve for a model call, which `settle` or `fail` then ends."""
        if key in self._open:
            return
        self.model = self.model or request.model
        tariff, worst, sent = self._tariff(request), _MODEL_CALL, None
        if self.limits_replies:
            sent = flatten(request.prompt, request.schemas)
            reply = self._longest_reply(request, tariff) * request.choices
            worst = _worst(tariff, self._bounds.bound(request.model, sent), reply)
        self._open[key] = _OpenCall(self, request, tariff, self.budget.reserve(worst), sent)

    def settle(
        self, key: Hashable, counts: TokenCounts | None, replies: Sequence[Generation]
    ) -> None:
        """Charge a finished call by its reported `counts`, or else by an estimate."""
        if call := self._open.pop(key, None):
            used = call.meter._reported(call, counts) if counts else _estimated(call, replies)
            call.meter.budget.settle(call.reservation, used)

    def fail(self, key: Hashable, *, maybe_billed: bool, counts_as_call: bool = True) -> None:
        """End a call that gave no reply. If it may have been billed, it keeps its reservation."""
        if call := self._open.pop(key, None):
            used = _unknown(call) if maybe_billed else _MODEL_CALL
            call.meter.budget.settle(call.reservation, used if counts_as_call else NO_USAGE)

    def open_tool_call(self, key: Hashable | None = None) -> None:
        """Charge for a tool call. With a `key`, that is done once until `close_tool_call`."""
        if key not in self._open:
            self.budget.charge(_TOOL_CALL)
            if key is not None:
                self._open[key] = None

    def close_tool_call(self, key: Hashable) -> None:
        self._open.pop(key, None)

    def seal(self) -> Usage:
        """The scope's final usage. Calls that are still open are charged as unknown."""
        self._release_closing()
        for key, call in self._open.copy().items():
            if call and call.meter is self:
                self.fail(key, maybe_billed=True)
        return self.budget.committed()

    def _tariff(self, request: Request) -> Tariff | None:
        tariff = find_tariff(request.model, self.prices, request.tier)
        if tariff is None and "max_cost" in self.budget.caps:
            raise Unpriced(request.model)
        return tariff

    def _longest_reply(self, request: Request, tariff: Tariff | None) -> int:
        if request.output_limit:
            return request.output_limit
        if "max_tokens" in self.budget.caps:
            reason = StopReason.TOKENS
        elif tariff != FREE:
            reason = StopReason.COST
        else:
            return 0
        advice = f"Under a cap, set max_tokens on the model {request.model!r}."
        raise Halt(Stop(reason, {"error": advice}))

    def _reported(self, call: _OpenCall, counts: TokenCounts) -> Usage:
        if call.sent is not None:
            self._bounds.learn(call.request.model, call.sent, counts.input)
        cost = None
        if call.tariff:
            cached = (counts.cache_read, counts.cache_write)
            cost = call.tariff.cost(counts.input, counts.output, *cached)
        return Usage(counts.input, counts.output, cost, False, 1)

    def _release_closing(self) -> None:
        if self._for_closing:
            self.budget.settle(self._for_closing)
            self._for_closing = None


current_meter: ContextVar[Meter | None] = ContextVar("react_agent_meter", default=None)
"""The meter of the innermost scope around this code."""


def _joined(own: Mapping[str, Price], inherited: Mapping[str, Price]) -> Mapping[str, Price]:
    """A scope's own prices, followed by those that it inherits. The first match is used."""
    return {**own, **{name: price for name, price in inherited.items() if name not in own}}


def _estimated(call: _OpenCall, replies: Sequence[Generation]) -> Usage:
    """Under a cap, the most that the call can have used. Otherwise a likely figure."""
    size = sum(
        len(flatten([message] if (message := getattr(one, "message", None)) else one.text))
        for one in replies
    )
    if call.sent is None:
        tokens_in = _characters(call.request.prompt) // _BYTES_PER_TOKEN + 1
        tokens_out = size // _BYTES_PER_TOKEN
    else:
        held = call.reservation.usage
        tokens_in, tokens_out = held.input_tokens, min(size, held.output_tokens or size)
    return replace(_worst(call.tariff, tokens_in, tokens_out), estimated=True)


def _unknown(call: _OpenCall) -> Usage:
    if call.sent is None:
        return _estimated(call, [])
    return replace(call.reservation.usage, estimated=True)


def _worst(tariff: Tariff | None, tokens_in: int, tokens_out: int) -> Usage:
    """The most that a call can use. Some providers charge extra to write its input to a cache."""
    cost = None
    if tariff:
        cost = max(tariff.cost(tokens_in, tokens_out, 0, written) for written in (0, tokens_in))
    return Usage(tokens_in, tokens_out, cost, False, 1)


def _characters(prompt: str | Sequence[BaseMessage]) -> int:
    if isinstance(prompt, str):
        return len(prompt)
    return sum([len(str(message.content)) for message in prompt])
