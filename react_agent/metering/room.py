"""How much room under a cap a call needs, with the closing call that must still fit after it."""

from __future__ import annotations

from decimal import Decimal

from react_agent.metering.budget import Budget
from react_agent.metering.prices import Tariff
from react_agent.metering.pricing import Quote
from react_agent.records import NO_USAGE, Usage

SMALLEST_REPLY = 64
"""A call is not made unless its reply may have this many tokens."""
_CLOSING_REPLY = 256
_CLOSING_FRAMING = 88
_SPENT_PER_CLOSING_TOKEN = 8
_REPLY_MARGIN = 8  # A reply that reaches its limit exactly counts as cut off.
_ZERO = Decimal(0)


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
    prompt = bound + reply + _CLOSING_FRAMING + 2 * answer
    if is_tight and not spent:
        # The first bound is the prompt's size in bytes, and text has 3 or more bytes a token. So
        # the closing call repeats a third of it, and can use the two thirds that this call frees.
        prompt = max(prompt - 4 * bound // 3, 0)
    return prompt, min(thinking + answer, ceiling)


def reply_limit_for(reply: int, ceiling: int, thinking: int = 0) -> int:
    """The lowest limit with which a call is made and a reply of this length is not cut off."""
    return min(max(reply + _REPLY_MARGIN, thinking + SMALLEST_REPLY), ceiling)


class RoomNeeded:
    """The lowest cost cap and token cap under which every call of a scope so far would have fit.

    It is kept whether or not there is a cap, since advice on limits is made from it.
    """

    def __init__(self, budget: Budget, parent: RoomNeeded | None) -> None:
        self.cost, self.tokens = _ZERO, 0
        self._budget, self._parent = budget, parent
        self._unreported = NO_USAGE
        self._closing: tuple[Tariff | None, int, int] = (None, 0, 0)
        self._ceiling = 0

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
        request, tariff, ceiling = quote.request, quote.tariff, quote.ceiling
        reply = request.output_limit or used.output_tokens
        if ceiling:
            reply = reply_limit_for(used.output_tokens, ceiling, request.reserved_output)
            if will_close:  # What it keeps for closing stays kept while its tools run.
                self._closing = (tariff, *self.for_closing(quote, reply, ceiling))
                self._ceiling = ceiling
        reply *= request.choices
        cost = tariff.highest_cost(quote.bound, reply) if tariff else _ZERO
        self._add_call(cost, quote.bound + reply, is_own=bool(ceiling))

    def _add_call(self, cost: Decimal, tokens: int, *, is_own: bool) -> None:
        """Note what a call reserves, before it is charged. A tool's call is not the run's own."""
        tariff, prompt, answer = self._closing
        cost += tariff.highest_cost(prompt, answer) if tariff else _ZERO
        tokens += prompt + answer
        if self._ceiling and not is_own:
            # Under a cap, the run's last call took the longest reply limit that fit, and kept as
            # many more tokens for the closing call's prompt.
            tokens += min(self._ceiling, tokens)
            cost += min(tariff.highest_cost(self._ceiling, 0), cost) if tariff else _ZERO
        spent = self.spent
        self.cost = max(self.cost, spent.known_cost + cost)
        self.tokens = max(self.tokens, spent.total_tokens + tokens)
        if self._parent:
            self._parent._add_call(cost, tokens, is_own=False)

    def add_unreported(self, usage: Usage) -> None:
        """Note how much more a call that reported no usage would have been charged under a cap."""
        self._unreported += usage
        if self._parent:
            self._parent.add_unreported(usage)
