"""Reserves for the model and tool calls of one scope, and charges them to its budget."""

from __future__ import annotations

import threading
import time
from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass, replace
from operator import add

from langchain_core.outputs import Generation

from react_agent.metering.budget import Budget, Reservation
from react_agent.metering.claims import Claim, Grant
from react_agent.metering.prices import Price
from react_agent.metering.pricing import BYTES_PER_TOKEN, Pricer, Quote
from react_agent.metering.requests import Request, TokenCounts
from react_agent.metering.room import (
    SMALLEST_REPLY,
    RoomNeeded,
)
from react_agent.records import NO_USAGE, Stop, StopReason, Usage
from react_agent.runtime.cancellation import halt_if_abandoned
from react_agent.termination.halt import Halt

_MODEL_CALL, _TOOL_CALL = Usage(model_calls=1), Usage(tool_calls=1)

# For how many seconds other calls wait for a reservation whose holder shows no sign of progress.
_LONGEST_CALL, _BETWEEN_TOKENS = 600.0, 10.0
_LONGEST_STEP, _BETWEEN_STEPS = 60.0, 1.0


@dataclass(slots=True)
class _OpenCall:
    meter: Meter
    quote: Quote
    reservation: Reservation

    def estimate(self, replies: Sequence[Generation]) -> Usage:
        reserved = self.reservation.usage if self.meter.limits_replies else None
        return self.quote.estimate(replies, reserved)

    def unknown_outcome(self) -> Usage:
        if not self.meter.limits_replies:
            return self.estimate([])
        return replace(self.reservation.usage, estimated=True)


@dataclass(slots=True)
class _Granted:
    """What `output_limit` has reserved, until `open` takes it over for the call."""

    call: _OpenCall
    limit: int

    def is_for(self, request: Request) -> bool:
        """Whether this is the very request that it was made for, with the limit now set."""
        asked = self.call.quote.request
        same = request.prompt == asked.prompt and request.schemas == asked.schemas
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
        self.pricer: Pricer = Pricer(prices, budget.caps, parent.pricer if parent else None)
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
            meter, quote = call.meter, call.quote
            used = meter.pricer.charge(quote, counts) if counts else call.estimate(replies)
            if not meter._is_closing:  # A run that finishes makes no closing call.
                meter.needed.add_finished(quote, used, will_close=meter._will_close)
            if not (counts or meter.limits_replies):
                most = quote.at_most(quote.bound, (used.output_tokens + 1) * BYTES_PER_TOKEN)
                meter.needed.add_unreported(most - used)
            meter.budget.settle(call.reservation, used)

    def fail(self, key: Hashable, *, maybe_billed: bool, counts_as_call: bool = True) -> None:
        """End a call that gave no reply. If it may have been billed, it keeps its reservation."""
        if call := self._open.pop(key, None):
            used = call.unknown_outcome() if maybe_billed else _MODEL_CALL
            call.meter.budget.settle(call.reservation, used if counts_as_call else NO_USAGE)

    def charge_tool_call(self) -> None:
        is_capped = not self.budget.caps.isdisjoint(("max_calls", "max_tool_calls"))
        self.budget.settle(self.budget.reserve(_TOOL_CALL) if is_capped else None, _TOOL_CALL)

    def note_charged(self, key: Hashable) -> None:
        self._open[key] = None

    def open_tool_call(self, key: Hashable) -> None:
        """Charge for a tool call, once until `close_tool_call`."""
        if key not in self._open:
            self.charge_tool_call()
            self.note_charged(key)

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
        quote = self.pricer.quote(request, ceiling)
        by_limit: dict[int, tuple[Usage, Usage]] = {}

        def call_and_closing(reply: int) -> tuple[Usage, Usage]:
            if reply not in by_limit:
                closing = NO_USAGE
                if self._will_close:
                    closing = quote.at_most(*self.needed.for_closing(quote, reply, ceiling))
                by_limit[reply] = quote.at_most(quote.bound, reply * request.choices), closing
            return by_limit[reply]

        def take(grant: Grant) -> int:
            call, closing = call_and_closing(grant.limit)
            with self._lock:
                if self._will_close:
                    self._keep(closing, grant)
                held = self._reserve_call(call, grant)
                held.run, self.limiting_cap = self.budget, grant.limiting_cap
                self._granted = _Granted(_OpenCall(self, quote, held), grant.limit)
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
        quote, worst = self.pricer.quote(request, ceiling), _MODEL_CALL

        def open_with(reservation: Reservation) -> None:
            self._open[key] = _OpenCall(self, quote, reservation)

        if not self.budget.caps:
            open_with(self.budget.reserve(worst))
            return None
        if self.limits_replies:
            worst = quote.at_most(quote.bound, self.pricer.longest_reply(quote) * request.choices)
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


current_meter: ContextVar[Meter | None] = ContextVar("react_agent_meter", default=None)
"""The meter of the innermost scope around this code."""
