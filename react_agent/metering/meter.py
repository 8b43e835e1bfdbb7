"""Prices the model and tool calls of one scope, and charges them to its budget."""

from __future__ import annotations

import threading
import time
from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass, replace
from decimal import Decimal
from operator import add

from langchain_core.outputs import Generation

from react_agent.metering.budget import Budget, Reservation
from react_agent.metering.claims import Claim, Grant
from react_agent.metering.prices import FREE, Price, Tariff, find_tariff
from react_agent.metering.requests import Request, TokenCounts
from react_agent.metering.room import (
    SMALLEST_REPLY,
    RoomNeeded,
    closing_tokens,
    reply_limit_for,
)
from react_agent.metering.sizing import (
    FlatPrompt,
    InputBounds,
    asks_for_long_cache,
    count_characters,
    flatten,
)
from react_agent.records import NO_USAGE, Stop, StopReason, Usage
from react_agent.runtime.cancellation import halt_if_abandoned
from react_agent.termination.halt import Halt

_MODEL_CALL, _TOOL_CALL = Usage(model_calls=1), Usage(tool_calls=1)
_BYTES_PER_TOKEN = 4

# For how many seconds other calls wait for a reservation whose holder shows no sign of progress.
_LONGEST_CALL, _BETWEEN_TOKENS = 600.0, 10.0
_LONGEST_STEP, _BETWEEN_STEPS = 60.0, 1.0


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
    sent: FlatPrompt
    bound: int
    """The most input tokens that it can be billed for."""
    ceiling: int | None
    """The highest reply limit that it could have, if we are the ones who would set that limit."""


@dataclass(slots=True)
class _Granted:
    """What `output_limit` has reserved, until `open` takes it over for the call."""

    call: _OpenCall
    limit: int

    def is_for(self, request: Request) -> bool:
        """Whether this is the very request that it was made for, with the limit now set."""
        asked = self.call.request
        same = request.prompt is asked.prompt and request.schemas == asked.schemas
        return same and request.model == asked.model and request.output_limit == self.limit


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
        self.is_throttled = False
        """Whether calls wait their turn, which a client's own retries would not."""
        self.next_ceiling: int | None = None
        """Set before a call whose reply we would limit under a cap, to its highest such limit."""
        self.needed: RoomNeeded = RoomNeeded(budget, parent.needed if parent else None)
        self._deployments: dict[str | None, str] = parent._deployments if parent else {}
        self.bounds = InputBounds()
        """What is known of the size of earlier prompts. A chat carries it from turn to turn."""
        self._open: dict[Hashable, _OpenCall | None] = parent._open if parent else {}
        self._will_close = False
        self._is_closing = self._in_a_hurry = self._is_sealed = False
        self._granted: _Granted | None = None
        self._lock = threading.RLock()

    def keep_back_for_closing(self) -> None:
        """From now on, keep enough of the budget reserved for one closing call."""
        self._will_close = True
        if self.budget.caps:
            with suppress(Halt):
                self._keep(_MODEL_CALL)

    def begin_closing(self, *, in_a_hurry: bool = False) -> None:
        """Let the next call use what was kept back. `in_a_hurry`, it does not wait for more."""
        self._will_close, self._is_closing, self._in_a_hurry = False, True, in_a_hurry

    def note_activity(self, *, calls_under_way: bool) -> None:
        """Tell calls that need the room kept for closing whether this run is still moving."""
        if closing := self.budget.closing:
            seconds = _LONGEST_STEP if calls_under_way else _BETWEEN_STEPS
            closing.expected_until = time.monotonic() + seconds

    def note_token(self, key: Hashable) -> None:
        """A stream that has stopped may be waiting for its reader, so nobody waits long for it."""
        if self.budget.caps and (call := self._open.get(key)):
            call.reservation.expected_until = time.monotonic() + _BETWEEN_TOKENS

    def output_limit(self, request: Request, ceiling: int) -> int:
        """Reserve for the longest reply that the budget can pay for, and return its length.

        Enough is kept back for closing. If others' reservations are in the way, this waits.
        """
        return self._claim_longest(request, ceiling).acquire()

    async def aoutput_limit(self, request: Request, ceiling: int) -> int:
        return await self._claim_longest(request, ceiling).aacquire()

    def open(self, key: Hashable, request: Request) -> None:
        """Reserve for a model call, which `settle` or `fail` then ends. This too may wait."""
        if claim := self._begin(key, request, patient=True):
            claim.acquire()

    async def aopen(self, key: Hashable, request: Request, *, patient: bool = True) -> None:
        if claim := self._begin(key, request, patient=patient):
            await claim.aacquire()

    def settle(
        self, key: Hashable, counts: TokenCounts | None, replies: Sequence[Generation]
    ) -> None:
        """Charge a finished call by its reported `counts`, or else by an estimate."""
        if call := self._open.pop(key, None):
            used = call.meter._reported(call, counts) if counts else _estimated(call, replies)
            call.meter._note_room(call, used)
            if not (counts or call.meter.limits_replies):
                most = _worst(call.tariff, call.bound, (used.output_tokens + 1) * _BYTES_PER_TOKEN)
                call.meter.needed.add_unreported(most - used)
            call.meter.budget.settle(call.reservation, used)

    def fail(self, key: Hashable, *, maybe_billed: bool, counts_as_call: bool = True) -> None:
        """End a call that gave no reply. If it may have been billed, it keeps its reservation."""
        if call := self._open.pop(key, None):
            used = _unknown(call) if maybe_billed else _MODEL_CALL
            call.meter.budget.settle(call.reservation, used if counts_as_call else NO_USAGE)

    def open_tool_call(self, key: Hashable | None = None) -> None:
        """Charge for a tool call. With a `key`, that is done once until `close_tool_call`."""
        if key not in self._open:
            is_capped = not self.budget.caps.isdisjoint(("max_calls", "max_tool_calls"))
            self.budget.settle(self.budget.reserve(_TOOL_CALL) if is_capped else None, _TOOL_CALL)
            if key is not None:
                self._open[key] = None

    def close_tool_call(self, key: Hashable) -> None:
        self._open.pop(key, None)

    def seal(self) -> Usage:
        """The scope's final usage. Calls that are still open are charged as unknown."""
        with self._lock:
            self._is_sealed = True
            self._release_grant()
            if closing := self.budget.closing:
                self.budget.closing = None
                self.budget.settle(closing)
        for key, call in self._open.copy().items():
            if call and call.meter is self:
                self.fail(key, maybe_billed=True)
        return self.budget.committed()

    def _claim_longest(self, request: Request, ceiling: int) -> Claim[int]:
        tariff = self._tariff(request)
        sent = self.bounds.flatten(request)
        bound = self.bounds.bound(request.model, sent)
        by_limit: dict[int, tuple[Usage, Usage]] = {}

        def call_and_closing(reply: int) -> tuple[Usage, Usage]:
            if reply not in by_limit:
                closing = NO_USAGE
                if self._will_close:
                    closing = _worst(tariff, *self._closing_tokens(request, bound, reply, ceiling))
                by_limit[reply] = _worst(tariff, bound, reply * request.choices), closing
            return by_limit[reply]

        def take(grant: Grant) -> int:
            call, closing = call_and_closing(grant.limit)
            with self._lock:
                if self._will_close:
                    self._keep(closing, grant)
                held = self._reserve_call(call, grant)
                held.run, self.limiting_cap = self.budget, grant.limiting_cap
                opened = _OpenCall(self, request, tariff, held, sent, bound, ceiling)
                self._granted = _Granted(opened, grant.limit)
            return grant.limit

        with self._lock:
            self._release_grant()
        kept = self.budget.closing
        has_kept_tokens = bool(kept and kept.usage.total_tokens)
        return Claim(
            self.budget,
            range(min(request.reserved_output + SMALLEST_REPLY, ceiling), ceiling + 1),
            lambda reply: add(*call_and_closing(reply)),
            take,
            replaces_closing=True,
            patient=not (self._in_a_hurry and has_kept_tokens),
            begins_run=self._will_close and not has_kept_tokens,
        )

    def _begin(self, key: Hashable, request: Request, *, patient: bool) -> Claim[None] | None:
        """Open the call if it needs no further room. Otherwise return its claim to that room."""
        if key in self._open:
            return None
        self._open[key] = None  # Other callbacks may be told of this call while it waits.
        self.model = self.model or request.model
        ceiling, self.next_ceiling = self.next_ceiling, None
        if ceiling and request.output_limit and not self.limits_replies:
            ceiling = min(ceiling, request.output_limit)
        with self._lock:
            if self._granted and self._granted.is_for(request):
                self._open[key], self._granted = self._granted.call, None
                return None
        tariff, worst, sent = self._tariff(request), _MODEL_CALL, self.bounds.flatten(request)
        bound = self.bounds.bound(request.model, sent)

        def open_with(reservation: Reservation) -> None:
            self._open[key] = _OpenCall(self, request, tariff, reservation, sent, bound, ceiling)

        if not self.budget.caps:
            open_with(self.budget.reserve(worst))
            return None
        if self.limits_replies:
            worst = _worst(tariff, bound, self._longest_reply(request, tariff) * request.choices)
        with self._lock:
            granted, self._granted = self._granted.call.reservation if self._granted else None, None
            if granted and granted.usage == worst:
                open_with(granted)
                return None

        was_sealed = self._is_sealed

        def take(grant: Grant) -> None:
            with self._lock:
                if self._is_sealed and not was_sealed:  # LangChain shields it from a cancel.
                    raise Halt(Stop(StopReason.CANCELLED))
                open_with(self._reserve_call(worst, grant))

        if granted:
            self.budget.settle(granted)
        kept = self.budget.closing if self._is_closing else None
        patient = patient and not (self._in_a_hurry and kept)
        return Claim(
            self.budget, [0], lambda _: worst, take, replaces_closing=bool(kept), patient=patient
        )

    def _closing_tokens(
        self, request: Request, bound: int, reply: int, ceiling: int
    ) -> tuple[int, int]:
        thinking, spent = request.reserved_output, self.needed.spent.total_tokens
        return closing_tokens(bound, reply, ceiling, thinking=thinking, spent=spent)

    def _note_room(self, call: _OpenCall, used: Usage) -> None:
        """Note the least that this finished call could have reserved, and still been whole."""
        if self._is_closing:  # A run that finishes makes no closing call.
            return
        request, tariff, ceiling = call.request, call.tariff, call.ceiling
        reply = request.output_limit or used.output_tokens
        if ceiling:
            reply = reply_limit_for(used.output_tokens, ceiling, request.reserved_output)
            if self._will_close:
                closing = self._closing_tokens(request, call.bound, reply, ceiling)
                self.needed.keep_for_closing(tariff, closing, ceiling)
        reply *= request.choices
        cost = tariff.highest_cost(call.bound, reply) if tariff else Decimal(0)
        self.needed.add_call(cost, call.bound + reply, is_own=bool(ceiling))

    def _reserve_call(self, usage: Usage, grant: Grant) -> Reservation:
        halt_if_abandoned()  # Its run may be sealed already, and would never release the room.
        kept = self.budget.closing if self._is_closing else None
        reservation = self.budget.reserve(usage, replacing=kept)
        if kept:
            self.budget.closing = None
        reservation.expected_until = time.monotonic() + _LONGEST_CALL
        reservation.loop = grant.loop
        reservation.thread = None if grant.loop else threading.get_ident()
        return reservation

    def _keep(self, usage: Usage, grant: Grant | None = None) -> None:
        halt_if_abandoned()
        closing = self.budget.reserve(usage, in_flight=False, replacing=self.budget.closing)
        closing.run, closing.loop = self.budget, grant.loop if grant else None
        self.budget.closing = closing
        self.note_activity(calls_under_way=grant is not None)

    def _release_grant(self) -> None:
        granted, self._granted = self._granted, None
        if granted:
            self.budget.settle(granted.call.reservation)

    def _tariff(self, request: Request) -> Tariff | None:
        tariff = find_tariff(
            request.model,
            self.prices,
            request.tier,
            other_names=request.other_names,
            replied=self._deployments.get(request.model),
        )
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
        self.bounds.learn(call.request.model, call.sent, counts.input)
        request, tariff, cost = call.request, call.tariff, None
        if request.is_deployment and counts.model:
            self._deployments[request.model] = counts.model
            tariff = self._tariff(request)
        if tariff:
            written, written_1h = counts.cache_write, counts.cache_write_1h or 0
            unsplit = written and counts.cache_write_1h is None  # As in Anthropic's streams.
            if unsplit and asks_for_long_cache(request.prompt, request.schemas):
                written_1h = written
            cost = tariff.cost(counts.input, counts.output, counts.cache_read, written, written_1h)
        return Usage(counts.input, counts.output, cost, False, 1)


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
    if not call.meter.limits_replies:
        tokens_in = count_characters(call.request.prompt) // _BYTES_PER_TOKEN + 1
        tokens_out = size // _BYTES_PER_TOKEN
    else:
        held = call.reservation.usage
        tokens_in, tokens_out = held.input_tokens, min(size, held.output_tokens or size)
    return replace(_worst(call.tariff, tokens_in, tokens_out), estimated=True)


def _unknown(call: _OpenCall) -> Usage:
    if not call.meter.limits_replies:
        return _estimated(call, [])
    return replace(call.reservation.usage, estimated=True)


def _worst(tariff: Tariff | None, tokens_in: int, tokens_out: int) -> Usage:
    """The most that a call can use."""
    cost = tariff.highest_cost(tokens_in, tokens_out) if tariff else None
    return Usage(tokens_in, tokens_out, cost, False, 1)
