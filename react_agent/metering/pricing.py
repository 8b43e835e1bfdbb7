"""What one model call may cost before it is made, and what it did cost afterwards."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from decimal import ROUND_CEILING, Context, Decimal

from langchain_core.outputs import Generation

from react_agent.metering.prices import (
    FREE,
    CacheWrite,
    Price,
    Tariff,
    context_window,
    find_tariff,
)
from react_agent.metering.requests import Request, TokenCounts
from react_agent.metering.sizing import FlatPrompt, InputBounds, count_characters, flatten
from react_agent.records import Stop, StopReason, Usage
from react_agent.termination.halt import Halt

BYTES_PER_TOKEN = 4
"""For estimates only. A bound has to allow for one token a byte."""
_RATIO = Context(prec=4, rounding=ROUND_CEILING)
_LARGEST_WINDOW = 2**20  # For a model whose own window is unknown.
_COUNT_MARGIN = 50  # A count may differ a little from the bill, so one part in this many is added.


class Unpriced(Halt):
    """A run with a cost cap met a model whose price is unknown."""

    def __init__(self, model: str | None) -> None:
        advice = (
            f"A cost cap needs the price of the model {model!r}. Give it in dollars per million "
            f"tokens: prices={{{model!r}: Price(input=..., output=...)}}, or --price INPUT,OUTPUT."
        )
        super().__init__(Stop(StopReason.COST, {"error": advice}))


@dataclass(slots=True)
class Quote:
    """A request with its price and size."""

    request: Request
    tariff: Tariff | None
    sent: FlatPrompt
    bound: int
    """The most input tokens that it can be billed for."""
    unmeasured: int
    """The part of `bound` that the provider has not counted."""
    ceiling: int | None
    """The highest reply limit that it could have, if we are the ones who would set that limit."""
    cache: CacheWrite
    markup: Decimal | None
    _by_limit: dict[int, Usage] = field(default_factory=dict, init=False)

    def at_most(self, tokens_in: int, tokens_out: int) -> Usage:
        """The most that a call of this size to the same model can use."""
        cost = self.tariff.highest_cost(tokens_in, tokens_out, self.cache) if self.tariff else None
        if cost and self.markup:
            cost *= self.markup
        return Usage(tokens_in, tokens_out, cost, False, 1)

    def with_reply(self, limit: int) -> Usage:
        """The most that this call can use, if each of its replies has this limit."""
        if usage := self._by_limit.get(limit):
            return usage
        request = self.request
        usage = self.at_most(self.bound, limit * request.choices)
        if request.compacts_at is not None and self.bound >= request.compacts_at:
            usage += replace(self.at_most(self.bound, limit), model_calls=0)
        self._by_limit[limit] = usage
        return usage

    def estimate(self, replies: Sequence[Generation]) -> Usage:
        """A likely figure for a call that reported no usage."""
        tokens_in = count_characters(self.request.prompt) // BYTES_PER_TOKEN + 1
        return replace(self.at_most(tokens_in, size_of(replies) // BYTES_PER_TOKEN), estimated=True)


def size_of(replies: Sequence[Generation]) -> int:
    """The most tokens that these replies can show."""
    return sum(
        len(flatten([message] if (message := getattr(one, "message", None)) else one.text))
        for one in replies
    )


@dataclass(slots=True)
class _Learned:
    """What a model's replies have shown of its price, for which later calls must reserve."""

    model: str | None = None
    """The model behind a deployment."""
    tier: str | None = None
    markup: Decimal | None = None
    """The highest ratio of the provider's own figure to our price, if that was above 1."""
    caches: bool = False


class Pricer:
    """Prices the calls of one scope, which is under the caps with these names."""

    def __init__(
        self, prices: Mapping[str, Price], caps: frozenset[str], parent: Pricer | None
    ) -> None:
        self.prices: Mapping[str, Price] = _joined(prices, parent.prices) if parent else prices
        self.bounds = InputBounds()
        """What is known of the size of earlier prompts. A chat carries it from turn to turn."""
        self._caps = caps
        self._learned: dict[str | None, _Learned] = (
            parent._learned if parent else defaultdict(_Learned)
        )

    def tariff(self, request: Request, counts: TokenCounts | None = None) -> Tariff | None:
        """The price of a request: as it was served, if its reply's `counts` are given."""
        terms, learned = request.terms, self._learned[request.model]
        if learned.tier and terms.tier in (None, "auto"):
            terms = terms._replace(tier=learned.tier)
        if counts and (counts.tier or counts.speed):
            terms = terms._replace(
                tier=counts.tier or terms.tier, speed=counts.speed or terms.speed
            )
        others = request.other_names
        return find_tariff(
            request.model, self.prices, terms, other_names=others, replied=learned.model
        )

    def quote(self, request: Request, ceiling: int | None) -> Quote:
        """Raises `Unpriced` if a cost cap needs a price that is unknown."""
        tariff, sent = self.tariff(request), self.bounds.flatten(request)
        if tariff is None and "max_cost" in self._caps:
            raise Unpriced(request.model)
        learned = self._learned[request.model]
        window = context_window(request.model, request.terms) if sent.opaque[-1] else None
        bound = self.bounds.bound(_series(request, ceiling), sent, window or _LARGEST_WINDOW)
        cache = CacheWrite.LONG if request.caches_unasked or learned.caches else sent.asked_cache()
        return Quote(request, tariff, sent, *bound, ceiling, cache, learned.markup)

    def note_count(self, request: Request, ceiling: int, tokens: int) -> None:
        """Bound this request by the provider's count of its input."""
        sent = self.bounds.flatten(request)
        self.bounds.learn(_series(request, ceiling), sent, tokens + tokens // _COUNT_MARGIN)

    def longest_reply(self, quote: Quote) -> int:
        """The reply's own limit. Raises `Halt` if it has none, and a cap needs one."""
        request = quote.request
        if request.output_limit:
            return request.output_limit
        if "max_tokens" in self._caps:
            reason = StopReason.TOKENS
        elif quote.tariff != FREE:
            reason = StopReason.COST
        else:
            return 0
        advice = f"Under a cap, set max_tokens on the model {request.model!r}."
        raise Halt(Stop(reason, {"error": advice}))

    def charge(self, quote: Quote, counts: TokenCounts) -> Usage:
        """What a call used, by the provider's counts. Later quotes learn from them."""
        request, compaction = quote.request, counts.compaction
        series = _series(request, quote.ceiling)
        if compaction or request.held_grows:
            self.bounds.forget(series)
        else:
            self.bounds.learn(series, quote.sent, counts.input)
        learned = self._learned[request.model]
        if request.is_deployment:
            learned.model = counts.model or learned.model
        if counts.tier == "priority":  # An account can make it the default.
            learned.tier = counts.tier
        learned.caches |= bool(counts.cache_write) and quote.cache is CacheWrite.NONE
        tariff = self.tariff(request, counts) or quote.tariff
        used = _priced(counts, tariff, quote)
        if compaction:
            summarising = replace(compaction, input=compaction.input or quote.bound)
            used += replace(_priced(summarising, tariff, quote), model_calls=0)
        # A gateway that does not know a model's price says 0, which the user's own price overrides.
        if counts.cost is None or (not counts.cost and isinstance(tariff, Price)):
            return used
        if used.cost and counts.cost > used.cost * (learned.markup or 1):
            learned.markup = _RATIO.divide(counts.cost, used.cost)
        return replace(used, cost=counts.cost)


def _series(request: Request, ceiling: int | None) -> tuple[str | None, bool]:
    """A run's own calls, which have a ceiling, are sized apart from its tools' calls to that model.

    The room that is kept for the closing call counts on what is known of the run's own prompt.
    """
    return request.model, ceiling is not None


def _priced(counts: TokenCounts, tariff: Tariff | None, quote: Quote) -> Usage:
    cost = None
    if tariff:
        written, written_1h = counts.cache_write, counts.cache_write_1h or 0
        unsplit = written and counts.cache_write_1h is None  # As in Anthropic's streams.
        if unsplit and quote.sent.asked_cache() is CacheWrite.LONG:
            written_1h = written
        cost = tariff.cost(counts.input, counts.output, counts.cache_read, written, written_1h)
        if counts.image_output:
            cost += tariff.image_surcharge(counts.input, counts.image_output)
    return Usage(counts.input, counts.output, cost, counts.is_estimate, 1)


def _joined(own: Mapping[str, Price], inherited: Mapping[str, Price]) -> Mapping[str, Price]:
    """A scope's own prices, followed by those that it inherits. The first match is used."""
    return {**own, **{name: price for name, price in inherited.items() if name not in own}}
