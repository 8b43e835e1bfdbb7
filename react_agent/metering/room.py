"""How much room under a cap a call needs, with the closing call that must still fit after it."""

from __future__ import annotations

from dataclasses import replace
from decimal import Decimal

from react_agent.metering.budget import Budget
from react_agent.metering.pricing import Quote
from react_agent.records import NO_USAGE, Usage

SMALLEST_REPLY = 64
"""A call is not made unless its reply may have this many tokens."""
_CLOSING_REPLY = 256
_CLOSING_FRAMING = 88
_CLOSING_ACCOUNT = 600  # For the request and the list of calls, which a tight cap leaves out.
_SPENT_PER_CLOSING_TOKEN = 8
_REPLY_MARGIN = 8  # A reply that reaches its limit exactly counts as cut off.
_SPARE_INPUT_PER_TOKEN = 8
_NOTICE, _MOST_NOTICES = (
    200,
    3,
)  # The bytes of a notice that a cap is near, and how many a run gets.
NO_CAP_FITS = Decimal(10**9)
"""Stands for the cost of a call that has no longest reply. A record cannot store infinity."""


def closing_tokens(
    bound: int, reply: int, ceiling: int, *, thinking: int = 0, spent: int = 0
) -> tuple[int, int]:
    """The input and output tokens to keep for a closing call, while another call is made.

    That call has at most `bound` tokens of input, and a limit of `reply` that could have been as
    high as `ceiling`. Its `thinking` budget is part of both. The run has `spent` tokens so far.

    Keeping less never endangers the cap, because the closing call makes its own reservation.
    """
    answer = _CLOSING_REPLY
    is_tight = reply < min(thinking + _CLOSING_REPLY, ceiling)
    if is_tight:  # A run that has done little has little to sum up.
        earned = SMALLEST_REPLY + spent // _SPENT_PER_CLOSING_TOKEN
        answer = min(max(reply - thinking, earned), _CLOSING_REPLY)
    # The rest is for the closing instruction and the last observation, which can be shortened.
    prompt = bound + reply + _CLOSING_FRAMING + 2 * answer + (0 if is_tight else _CLOSING_ACCOUNT)
    if is_tight and not spent:
        # The first bound is the prompt's size in bytes, and text has 3 or more bytes a token. So
        # the closing call repeats a third of it, and can use the two thirds that this call frees.
        prompt = max(prompt - 4 * bound // 3, 0)
    return prompt, min(thinking + answer, ceiling)


def closing_after(used: Usage, ceiling: int, thinking: int) -> tuple[int, int]:
    """The most tokens to keep for a closing call while the tools of a finished call run."""
    prompt = used.total_tokens + _CLOSING_FRAMING + _CLOSING_ACCOUNT + 2 * _CLOSING_REPLY
    return prompt, min(thinking + _CLOSING_REPLY, ceiling)


def second_attempt(quote: Quote, reply: int) -> Usage:
    """The room that a call with this reply limit leaves free, if none is kept for closing.

    A call that is lost keeps its reservation. Had it taken all the room, no retry or fallback could
    follow it. A short reply comes first, though, so the room grows from nothing as the limit does.
    """
    thinking = quote.request.reserved_output
    if (excess := reply - thinking - _CLOSING_REPLY) <= 0:
        return NO_USAGE
    prompt = min(quote.bound, _SPARE_INPUT_PER_TOKEN * excess)
    return replace(quote.at_most(prompt, min(excess, thinking + _CLOSING_REPLY)), model_calls=0)


def notice_tokens(room: Usage, spent: Usage) -> int:
    """The input that notices of a near cap can add to a run, up to a call that needs this room.

    They come once half of a cap is spent. Each is then in every call, and in the closing call too.
    """
    is_near = room.total_tokens <= spent.total_tokens or room.known_cost < spent.known_cost
    notices = min(spent.model_calls, _MOST_NOTICES) if is_near else 0
    return _NOTICE * (2 * notices + sum(range(notices)))


def reply_limit_for(reply: int, ceiling: int, thinking: int = 0) -> int:
    """The lowest limit with which a call is made and a reply of this length is not cut off."""
    return min(max(reply + _REPLY_MARGIN, thinking + SMALLEST_REPLY), ceiling)


class RoomNeeded:
    """The lowest cost cap and token cap under which every call of a scope so far would have fit.

    It is kept whether or not there is a cap, since advice on limits is made from it.
    """

    def __init__(self, budget: Budget, parent: RoomNeeded | None) -> None:
        self.cost, self.tokens = Decimal(0), 0
        self.gets_notices = False
        """Whether the scope's model is told when a cap is near, which lengthens its prompts."""
        self._budget, self._parent = budget, parent
        self._unreported = NO_USAGE
        self._closing = NO_USAGE
        """The most that the scope keeps for closing while its tools run, with any notices."""

    @property
    def spent(self) -> Usage:
        """What the scope would have been charged so far, had it been under a cap."""
        spent = self._budget.spent
        return spent if self._unreported is NO_USAGE else spent + self._unreported

    def for_closing(self, quote: Quote, reply: int, ceiling: int) -> tuple[int, int]:
        """The input and output tokens to keep while this call is made with this reply limit."""
        thinking, spent = quote.request.reserved_output, self.spent.total_tokens
        return closing_tokens(quote.bound, reply, ceiling, thinking=thinking, spent=spent)

    def add_finished(self, quote: Quote, used: Usage, *, will_close: bool) -> None:
        """Note the least that this finished call could have reserved, and still been whole."""
        request, ceiling = quote.request, quote.ceiling
        if not ceiling:  # A tool's call, for example, whose reply we cannot limit.
            room = quote.with_reply(request.output_limit or used.output_tokens)
            if not request.output_limit and room.known_cost:
                room = replace(room, cost=NO_CAP_FITS)
            self._add(room + self._closing)
            return
        reply = reply_limit_for(used.output_tokens, ceiling, request.reserved_output)
        if will_close:
            beside = quote.at_most(*self.for_closing(quote, reply, ceiling))
            self._closing = quote.at_most(*closing_after(used, ceiling, request.reserved_output))
        else:
            beside, self._closing = second_attempt(quote, reply), NO_USAGE
        room = quote.with_reply(reply) + beside
        if self.gets_notices and (notices := notice_tokens(room, self.spent)):
            room += quote.at_most(notices, 0)
            self._closing += quote.at_most(notices, 0)
        self._add(room)

    def _add(self, room: Usage) -> None:
        """Note the room that a call needs, before it is charged."""
        total = self.spent + room
        self.cost = max(self.cost, total.known_cost)
        self.tokens = max(self.tokens, total.total_tokens)
        if self._parent:
            self._parent._add(room + self._parent._closing)

    def add_unreported(self, usage: Usage) -> None:
        """Note how much more a call that reported no usage could be charged under a cap."""
        self._unreported += usage
        if self._parent:
            self._parent.add_unreported(usage)
