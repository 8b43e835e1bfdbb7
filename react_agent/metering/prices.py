"""What tokens cost."""

import re
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from decimal import Decimal
from functools import lru_cache
from typing import Protocol

from react_agent.termination.limits import dollars

_MILLION = 1_000_000
_VERSION = re.compile(r"-(\d{4}-\d\d-\d\d|\d{4})$")
_BEDROCK_ID = re.compile(r"arn:aws|[a-z-]+\.[a-z]")  # Such as "us.amazon.nova-pro-v1:0".


class Tariff(Protocol):
    def cost(
        self, tokens_in: int, tokens_out: int, read: int = 0, written: int = 0, written_1h: int = 0
    ) -> Decimal:
        """Dollars for a call. `read` and `written` are the parts of its input that hit a cache.

        `written_1h` is the part of `written` that the cache keeps for an hour.
        """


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

    def cost(
        self, tokens_in: int, tokens_out: int, read: int = 0, written: int = 0, written_1h: int = 0
    ) -> Decimal:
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

    def cost(
        self, tokens_in: int, tokens_out: int, read: int = 0, written: int = 0, written_1h: int = 0
    ) -> Decimal:
        counts = (tokens_in, tokens_out, read, written, written_1h)
        return _listed_cost(self, counts, int(time.time() // 60))


@lru_cache(maxsize=4096)
def _listed_cost(listed: _Listed, counts: tuple[int, ...], minute: int) -> Decimal:
    """Look a cost up. It is cached because fitting one reply to a cap takes dozens of look-ups.

    `minute` only expires the cache, since rates can depend on the date and the time of day.
    """
    import genai_prices

    tokens_in, tokens_out, read, written, written_1h = counts
    usage = genai_prices.Usage(
        input_tokens=tokens_in,
        output_tokens=tokens_out,
        cache_read_tokens=read or None,
        cache_write_tokens=written or None,
        cache_write_1h_tokens=written_1h or None,
    )
    context = {"service_tier": listed.tier} if listed.tier else None
    provider = "aws" if _BEDROCK_ID.match(listed.model) else None
    price = genai_prices.calc_price(
        usage, listed.model, provider_id=provider, price_context=context
    )
    return price.total_price


def find_tariff(
    model: str | None,
    prices: Mapping[str, Price],
    tier: str | None = None,
    *,
    other_names: Sequence[str] = (),
    replied: str | None = None,
) -> Tariff | None:
    """The user's price for a model under any of its names, else the catalogue's, else `None`.

    `replied` is the model that answers for a deployment. The catalogue is asked for that first.
    """
    if model is None:
        return None
    actual = _with_shorter_names(replied) if replied else []
    for wanted in (model, *other_names, *actual):
        for name, price in prices.items():
            if wanted in (name, name.partition(":")[2]):  # As "gpt-4o", or as "openai:gpt-4o".
                return price
    if model.startswith("local:"):
        return FREE
    return next(filter(None, (_listed(name, tier) for name in (*actual, model))), None)


def _with_shorter_names(name: str) -> list[str]:
    """The name, and then the name without its version. Azure's client may add a second one."""
    shorter = _VERSION.sub("", name)
    return [name] if shorter == name else [name, *_with_shorter_names(shorter)]


@lru_cache(maxsize=256)
def _listed(model: str, tier: str | None) -> Tariff | None:
    listed = _Listed(model, tier)
    try:
        listed.cost(1, 1)
    except LookupError:
        return None
    return listed
