"""Reserves for the model and tool calls of one scope, and charges them to its budget."""

from __future__ import annotations

import asyncio
import threading
import time
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, replace

from langchain_core.outputs import Generation

from react_agent.metering.budget import Budget, Reservation
from react_agent.metering.claims import Claim, Grant
from react_agent.metering.prices import Price
from react_agent.metering.pricing import Pricer, Quote, size_of
from react_agent.metering.requests import FROM_CACHE, Request, TokenCounts
from react_agent.metering.room import SMALLEST_REPLY, RoomNeeded, closing_after, second_attempt
from react_agent.records import NO_USAGE, Stop, StopReason, Usage
from react_agent.runtime.cancellation import halt_if_abandoned
from react_agent.termination.halt import Halt

_MODEL_CALL, _TOOL_CALL = Usage(model_calls=1), Usage(tool_calls=1)

# For how many seconds other calls wait for a reservation whose holder shows no sign of progress.
_LONGEST_CALL, _BETWEEN_TOKENS = 600.0, 10.0
_LONGEST_STEP, _BETWEEN_STEPS = 60.0, 1.0

# What a provider may have generated beyond the last chunk that we read, when we hang up.
_TOKENS_ON_THE_WAY, _TOKENS_PER_SECOND = 64, 200


@dataclass(slots=True)
class _OpenCall:
    meter: Meter
    quote: Quote
    reservation: Reservation
    is_queued: bool = False
    """Whether it is waiting in a rate limiter, so that nothing has been sent."""
    received: int | None = None
    """The bytes streamed so far, if hanging up would end the provider's billing there."""
    received_at: float = 0.0

    def without_usage(self, replies: Sequence[Generation] = ()) -> Usage:
        """The charge if the provider did not report one. Under a cap, it is the reservation."""
        reserved = self.reservation.usage
        if self.meter.limits_replies and reserved.output_tokens:
            return replace(reserved, estimated=True)
        return self.quote.estimate(replies)

    def after_hanging_up(self) -> Usage:
        most = self.without_usage()
        if self.received is None or not self.meter.limits_replies:
            return most
        unread = _TOKENS_ON_THE_WAY + _TOKENS_PER_SECOND * (time.monotonic() - self.received_at)
        sent = self.quote.with_reply(self.received + int(unread))
        return replace(sent, estimated=True) if sent.output_tokens < most.output_tokens else most


@dataclass(slots=True)
class _Granted:
    """What `output_limit` has reserved, until `open` takes it over for the call."""

    call: _OpenCall
    limit: int

    def is_for(self, request: Request) -> bool:
        """Whether this is the very request that it was made for, with the limit now set."""
        asked = self.call.quote.request
        same = request.prompt == asked.prompt or _texts(request) == _texts(asked)
        same = same and request.schemas == asked.schemas and request.model == asked.model
        return same and request.output_limit == self.limit


def _texts(request: Request) -> list[str]:
    """LangChain rewrites images and files for its callbacks, so only the text can be compared."""
    prompt = request.prompt
    return [prompt] if isinstance(prompt, str) else [message.text for message in prompt]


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
        self.fallback: str | None = None
        """The model that answered when that one failed, unless that one has answered since."""
        self.latest: Generation | None = None
        """The last reply of any model, which an opaque agent would otherwise hide."""
        self.limiting_cap: Stop | None = None
        """The cap that last lowered a reply's limit."""
        self.output_maxima: dict[str | None, int | None] = {}
        self.cannot_count: set[str | None] = set()
        """The models whose providers have failed to count a prompt, and are not asked again."""
        self.is_throttled = False
        """Whether calls wait their turn, which a client's own retries would not."""
        self.next_ceiling: int | None = None
        """Set before a call whose reply we would limit under a cap, to its highest such limit."""
        self.on_refusal: Callable[[Halt], object] = lambda halt: None
        """Hears of a refused call, which the code that made it might not pass on."""
        self.needed: RoomNeeded = RoomNeeded(budget, parent.needed if parent else None)
        self._open: dict[Hashable, _OpenCall | None] = parent._open if parent else {}
        self._will_close = False
        self._is_closing = self._in_a_hurry = self._is_sealed = False
        self._granted: _Granted | None = None
        self._own_key: Hashable = None
        """That of the latest call for which `next_ceiling` was set."""
        self._model_failed = self._lost_a_call = False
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

    def note_token(self, key: Hashable, received: int | None) -> None:
        """`received` is the size of the stream so far, if the provider bills only what it sends."""
        if self.budget.caps and (call := self._open.get(key)):
            call.received, call.received_at = received, time.monotonic()
            # A stream that has stopped may be waiting for its reader, so nobody waits long for it.
            call.reservation.expected_until = call.received_at + _BETWEEN_TOKENS

    @contextmanager
    def queueing(self) -> Iterator[None]:
        """Mark the scope's own call as unsent during the block, which waits in a rate limiter."""
        if (call := self._open.get(key := self._own_key)) is None:
            yield
            return
        call.is_queued = True
        yield
        halt_if_abandoned()
        call.is_queued = False
        if key not in self._open:  # It has been written off as unsent, so it must stay unsent.
            raise Halt(Stop(StopReason.CANCELLED))

    def output_limit(self, request: Request, ceiling: int) -> int:
        """Reserve for the longest reply that the budget can pay for, and return its length.

        Enough is kept back for closing. If others' reservations are in the way, this waits.
        """
        return self._claim_longest(request, ceiling).acquire()

    async def aoutput_limit(self, request: Request, ceiling: int) -> int:
        return await self._claim_longest(request, ceiling).aacquire()

    def open(self, key: Hashable, request: Request) -> None:
        """Reserve for a model call, which `settle` or `fail` then ends. This too may wait."""
        with self._reporting_refusal(request):
            if claim := self._begin(key, request, patient=True):
                claim.acquire()

    async def aopen(self, key: Hashable, request: Request, *, patient: bool = True) -> None:
        with self._reporting_refusal(request):
            if claim := self._begin(key, request, patient=patient):
                await claim.aacquire()

    def settle(
        self, key: Hashable, counts: TokenCounts | None, replies: Sequence[Generation]
    ) -> None:
        """Charge a finished call by its reported `counts`, or else by its reservation."""
        if not (call := self._open.pop(key, None)):
            return
        meter, quote = call.meter, call.quote
        if counts and counts is not FROM_CACHE:
            used = seen = meter.pricer.charge(quote, counts)
        else:
            used = _MODEL_CALL if counts else call.without_usage(replies)
            seen = Usage(quote.bound, size_of(replies))
        if not meter._is_closing:  # A run that finishes makes no closing call.
            meter.needed.add_finished(quote, seen, will_close=meter._will_close)
        if not counts and (longest := quote.ceiling or quote.request.output_limit):
            meter.needed.add_unreported(quote.with_reply(longest) - used)
        meter.budget.settle(call.reservation, used)
        meter._note_reply(quote, seen)

    def fail(
        self,
        key: Hashable,
        *,
        maybe_billed: bool,
        hung_up: bool = False,
        counts_as_call: bool = True,
    ) -> None:
        """End a call that gave no reply. If it may have been billed, it keeps its reservation.

        If it was we who `hung_up`, that may have stopped the provider's billing.
        """
        if not (call := self._open.pop(key, None)):
            return
        meter, used = call.meter, _MODEL_CALL
        if call.is_queued or not counts_as_call:
            used = NO_USAGE
        elif maybe_billed:
            used = call.after_hanging_up() if hung_up else call.without_usage()
            meter._lost_a_call |= bool(call.quote.ceiling)
        meter._model_failed |= call.quote.request.model == meter.model and not hung_up
        meter.budget.settle(call.reservation, used)

    def charge_tool_call(self) -> None:
        is_capped = not self.budget.caps.isdisjoint(("max_calls", "max_tool_calls"))
        self.budget.settle(self.budget.reserve(_TOOL_CALL) if is_capped else None, _TOOL_CALL)

    def note_charged(self, key: Hashable) -> None:
        self._open[key] = None

    def open_tool_call(self, key: Hashable) -> None:
        """Charge for a tool call, once until `close_tool_call`."""
        if key not in self._open:
            with self._reporting_refusal():
                self.charge_tool_call()
            self.note_charged(key)

    @contextmanager
    def _reporting_refusal(self, request: Request | None = None) -> Iterator[None]:
        try:
            yield
        except Halt as halt:
            is_for_size = halt.stop.reason in (StopReason.COST, StopReason.TOKENS)
            if request and request.is_unlimited and is_for_size:
                halt.stop.details.setdefault(
                    "hint",
                    f"The call had to reserve for a reply of {request.output_limit} tokens. "
                    f"To need less, set max_tokens on the model {request.model!r}.",
                )
            self.on_refusal(halt)
            raise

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
                self.fail(key, maybe_billed=True, hung_up=True)
        return self.budget.committed()

    def _note_reply(self, quote: Quote, used: Usage) -> None:
        model = quote.request.model
        if model == self.model or self._model_failed:
            self.fallback = None if model == self.model else model
        self._model_failed = False
        if not quote.ceiling:
            return
        self._lost_a_call = False
        # The closing call's room allowed for the longest reply. Tools may now use the difference.
        with self._lock, suppress(Halt):
            if self._will_close and (kept := self.budget.closing) and kept.usage.total_tokens:
                prompt, answer = closing_after(used, quote.ceiling, quote.request.reserved_output)
                prompt = min(prompt, kept.usage.input_tokens)
                enough = quote.at_most(prompt, min(answer, kept.usage.output_tokens))
                if enough.known_cost <= kept.usage.known_cost:
                    self._keep(enough, kept.loop, calls_under_way=True)

    def _claim_longest(self, request: Request, ceiling: int) -> Claim[int]:
        quote = self.pricer.quote(request, ceiling)
        # The attempt after a lost call, such as a fallback's, may use the closing call's room.
        keeps_room = self._will_close and not self._lost_a_call

        def closing(reply: int) -> Usage:
            if keeps_room:
                return quote.at_most(*self.needed.for_closing(quote, reply, ceiling))
            return _MODEL_CALL if self._will_close else NO_USAGE

        def room_for(reply: int) -> Usage:
            spare = NO_USAGE if keeps_room else second_attempt(quote, reply)
            return quote.with_reply(reply) + closing(reply) + spare

        def take(grant: Grant) -> int:
            with self._lock:
                if self._will_close:
                    self._keep(closing(grant.limit), grant.loop, calls_under_way=True)
                held = self._reserve_call(quote.with_reply(grant.limit), grant)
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
            room_for,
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
        if ceiling:
            self._own_key = key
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
            is_saved = any(budget.on_change for budget in self.budget.lineage)
            open_with(self.budget.reserve(quote.estimate([]) if is_saved else worst))
            return None
        if self.limits_replies:
            worst = quote.with_reply(self.pricer.longest_reply(quote))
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

    def _keep(
        self,
        usage: Usage,
        loop: asyncio.AbstractEventLoop | None = None,
        *,
        calls_under_way: bool = False,
    ) -> None:
        halt_if_abandoned()
        closing = self.budget.reserve(usage, in_flight=False, replacing=self.budget.closing)
        closing.run, closing.loop = self.budget, loop
        self.budget.closing = closing
        self.note_activity(calls_under_way=calls_under_way)

    def _release_grant(self) -> None:
        granted, self._granted = self._granted, None
        if granted:
            self.budget.settle(granted.call.reservation)


current_meter: ContextVar[Meter | None] = ContextVar("react_agent_meter", default=None)
"""The meter of the innermost scope around this code."""
