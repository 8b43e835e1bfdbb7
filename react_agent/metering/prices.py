"""What tokens cost."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, fields
from decimal import Decimal
from functools import lru_cache
from typing import Protocol

from react_agent.termination.limits import dollars

_MILLION = 1_000_000


class Tariff(Protocol):
    def cost(self, tokens_in: int, tokens_out: int, read: int = 0, written: int = 0) -> Decimal:
        """Dollars for a call. `read` and `written` are the parts of its input that hit a cache."""


@dataclass(frozen=True)
class Price:
    """Dollars per million tokens. Reading and writing a cache cost as `input` unless given."""

    input: float | Decimal
    output: float | Decimal
    cached_input: float | Decimal | None = None
    cache_write: float | Decimal | None = None

    def __post_init__(self) -> None:
        for field in fields(self):
            rate = getattr(self, field.name)
            rate = self.input if rate is None else rate
            object.__setattr__(self, field.name, dollars(field.name, rate))

    def cost(self, tokens_in: int, tokens_out: int, read: int = 0, written: int = 0) -> Decimal:
        """Dollars for a call. `read` and `written` are the parts of its input that hit a cache."""
        counts = (tokens_in - read - written, tokens_out, read, written)
        rates = (self.input, self.output, self.cached_input, self.cache_write)
        charges = (count * Decimal(rate or 0) for count, rate in zip(counts, rates, strict=True))
        return sum(charges, Decimal(0)) / _MILLION


FREE = Price(0, 0)


@dataclass(frozen=True)
class _Listed:
    """A model in the genai-prices catalogue, whose rates may depend on size, date and tier."""

    model: str
    tier: str | None

    def cost(self, tokens_in: int, tokens_out: int, read: int = 0, written: int = 0) -> Decimal:
        return _listed_cost(self, tokens_in, tokens_out, read, written, int(time.time() // 60))


@lru_cache(maxsize=4096)
def _listed_cost(
    listed: _Listed, tokens_in: int, tokens_out: int, read: int, written: int, minute: int
) -> Decimal:
    """Look a cost up. It is cached because fitting one reply to a cap takes dozens of look-ups.

    `minute` only expires the cache, since rates can depend on the date and the time of day.
    """
    import genai_prices

    usage = genai_prices.Usage(
        input_tokens=tokens_in,
        output_tokens=tokens_out,
        cache_read_tokens=read or None,
        cache_write_tokens=written or None,
    )
    context = {"service_tier": listed.tier} if listed.tier else None
    return genai_prices.calc_price(usage, listed.model, price_context=context).total_price


def find_tariff(
    model: str | None, prices: Mapping[str, Price], tier: str | None = None
) -> Tariff | None:
    """The user's price for a model, else the catalogue's, else `None`."""
    if model is None:
        return None
    for name, price in prices.items():
        if model in (name, name.partition(":")[2]):  # As "gpt-4o", or as "openai:gpt-4o".
            return price
    return FREE if model.startswith("local:") else _listed(model, tier)


@lru_cache(maxsize=256)
def _listed(model: str, tier: str | None) -> Tariff | None:
    listed = _Listed(model, tier)
    try:
        listed.cost(1, 1)
    except LookupError:
        return None
    return listed
