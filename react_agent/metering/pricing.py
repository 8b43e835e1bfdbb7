"""What one model call may cost before it is made, and what it did cost afterwards."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from langchain_core.outputs import Generation

from react_agent.metering.prices import FREE, Price, Tariff, find_tariff
from react_agent.metering.requests import Request, TokenCounts
from react_agent.metering.sizing import (
    FlatPrompt,
    InputBounds,
    asks_for_long_cache,
    count_characters,
    flatten,
)
from react_agent.records import Stop, StopReason, Usage
from react_agent.termination.halt import Halt

BYTES_PER_TOKEN = 4
"""For estimates only. A bound has to allow for one token a byte."""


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
    ceiling: int | None
    """The highest reply limit that it could have, if we are the ones who would set that limit."""

    def at_most(self, tokens_in: int, tokens_out: int) -> Usage:
        """The most that a call of this size to the same model can use."""
        cost = self.tariff.highest_cost(tokens_in, tokens_out) if self.tariff else None
        return Usage(tokens_in, tokens_out, cost, False, 1)

    def estimate(self, replies: Sequence[Generation], reserved: Usage | None) -> Usage:
        """Without reported usage, charge the most that `reserved` allows, or a likely figure."""
        size = sum(
            len(flatten([message] if (message := getattr(one, "message", None)) else one.text))
            for one in replies
        )
        if reserved is None:
            tokens_in = count_characters(self.request.prompt) // BYTES_PER_TOKEN + 1
            tokens_out = size // BYTES_PER_TOKEN
        else:
            tokens_in, tokens_out = reserved.input_tokens, min(size, reserved.output_tokens or size)
        return replace(self.at_most(tokens_in, tokens_out), estimated=True)


class Pricer:
    """Prices the calls of one scope, which is under the caps with these names."""

    def __init__(
        self, prices: Mapping[str, Price], caps: frozenset[str], parent: Pricer | None
    ) -> None:
        self.prices: Mapping[str, Price] = _joined(prices, parent.prices) if parent else prices
        self.bounds = InputBounds()
        """What is known of the size of earlier prompts. A chat carries it from turn to turn."""
        self._caps = caps
        self._deployments: dict[str | None, str] = parent._deployments if parent else {}

    def quote(self, request: Request, ceiling: int | None) -> Quote:
        """Raises `Unpriced` if a cost cap needs a price that is unknown."""
        tariff, sent = self._tariff(request), self.bounds.flatten(request)
        return Quote(request, tariff, sent, self.bounds.bound(request.model, sent), ceiling)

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
        """What a call used, by the provider's counts. Later bounds learn from them."""
        request, tariff, cost = quote.request, quote.tariff, None
        self.bounds.learn(request.model, quote.sent, counts.input)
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

    def _tariff(self, request: Request) -> Tariff | None:
        tariff = find_tariff(
            request.model,
            self.prices,
            request.tier,
            other_names=request.other_names,
            replied=self._deployments.get(request.model),
        )
        if tariff is None and "max_cost" in self._caps:
            raise Unpriced(request.model)
        return tariff


def _joined(own: Mapping[str, Price], inherited: Mapping[str, Price]) -> Mapping[str, Price]:
    """A scope's own prices, followed by those that it inherits. The first match is used."""
    return {**own, **{name: price for name, price in inherited.items() if name not in own}}
