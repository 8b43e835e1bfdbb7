"""What tokens cost."""

import re
import time
from abc import ABC, abstractmethod
from bisect import bisect_left
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, fields
from decimal import Decimal
from enum import IntEnum
from functools import lru_cache
from typing import Any

from react_agent.metering.requests import SELF_HOSTED, USUAL_TERMS, Terms
from react_agent.termination.limits import dollars

_MILLION = 1_000_000
_VERSION = re.compile(r"-(\d{4}-\d\d-\d\d|\d{4})$")
_BEDROCK_ID = re.compile(r"arn:aws|[a-z-]+\.[a-z]")  # Such as "us.amazon.nova-pro-v1:0".
_CACHED_TOKEN = (
    {"cache_read_tokens": 1},
    {"cache_write_tokens": 1},
    {"cache_write_tokens": 1, "cache_write_1h_tokens": 1},
)


class CacheWrite(IntEnum):
    """The dearest way in which a call may write its input to the provider's cache."""

    NONE = 0
    SHORT = 1
    LONG = 2


@dataclass(frozen=True, slots=True)
class _Rates:
    """Dollars for one token of each kind, and for the request itself."""

    input: Decimal
    output: Decimal
    read: Decimal
    written: Decimal
    written_1h: Decimal
    request: Decimal = Decimal(0)
    image_surcharge: Decimal = Decimal(0)
    """How much more a token of output costs if it is part of an image."""


class Tariff(ABC):
    """The price of one model's calls."""

    @abstractmethod
    def _rates(self, tokens_in: int) -> _Rates:
        """The rates for a call with this much input."""

    def cost(
        self, tokens_in: int, tokens_out: int, read: int = 0, written: int = 0, written_1h: int = 0
    ) -> Decimal:
        """Dollars for a call. `read` and `written` are the parts of its input that hit a cache.

        `written_1h` is the part of `written` that the cache keeps for an hour.
        """
        rates = self._rates(tokens_in)
        cost = rates.request + (tokens_in - read - written) * rates.input
        if read or written:
            cost += read * rates.read + (written - written_1h) * rates.written
            cost += written_1h * rates.written_1h
        return cost + tokens_out * rates.output

    def image_surcharge(self, tokens_in: int, image_tokens: int) -> Decimal:
        """What is added to `cost` if this many tokens of the output are images."""
        return image_tokens * self._rates(tokens_in).image_surcharge

    def highest_cost(self, tokens_in: int, tokens_out: int, cache: CacheWrite) -> Decimal:
        """The most that a call can cost. It asks `cost`, which a subclass may have changed."""
        rates = self._rates(tokens_in)
        dearest = max((rates.input, rates.written, rates.written_1h)[: cache + 1])
        written = tokens_in if dearest > rates.input else 0
        lasting = (written,) if dearest > max(rates.input, rates.written) else ()
        cost = self.cost(tokens_in, tokens_out, 0, written, *lasting)
        return cost + tokens_out * rates.image_surcharge


@dataclass(frozen=True)
class Price(Tariff):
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

    def _rates(self, tokens_in: int) -> _Rates:
        return _per_token(self.input, self.output, self.cached_input, self.cache_write)


FREE = Price(0, 0)


@lru_cache(maxsize=256)
def _per_token(*per_million: Decimal) -> _Rates:
    tokens_in, tokens_out, read, written = (rate / _MILLION for rate in per_million)
    return _Rates(tokens_in, tokens_out, read, written, written)


@dataclass(frozen=True)
class _Listed(Tariff):
    """A model in the genai-prices catalogue, whose rates may depend on size, date and tier."""

    model: str
    terms: Terms

    def _rates(self, tokens_in: int) -> _Rates:
        starts, rates = _rates_by_size(self.model, self.terms, int(time.time() // 60))
        return rates[bisect_left(starts, tokens_in, 1) - 1]


@lru_cache(maxsize=256)
def _rates_by_size(model: str, terms: Terms, minute: int) -> tuple[list[int], list[_Rates]]:
    """The sizes of input above which a model's rates change, and the rates above each.

    The catalogue takes longer over one price than a whole step should, so it is asked what one
    more token of each kind costs. `minute` only expires the cache, since rates change with time.
    """
    import genai_prices
    from genai_prices.types import PriceCalculation, TieredPrices

    variant = {"service_tier": terms.tier, "speed": terms.speed}
    context: Any = {name: value for name, value in variant.items() if value}

    def calculate(tokens_in: int, **others: Any) -> PriceCalculation:
        usage = genai_prices.Usage(input_tokens=tokens_in, **others)
        return genai_prices.calc_price(usage, model, provider_id=terms.host, price_context=context)

    def rates_at(size: int) -> _Rates:
        base = calculate(size).total_price
        plain = calculate(size + 1).total_price - base
        output = calculate(size, output_tokens=1).total_price - base
        cached = [calculate(size + 1, **counts).total_price - base for counts in _CACHED_TOKEN]
        image = calculate(size, output_tokens=1, output_image_tokens=1).total_price - base
        request, surcharge = base - size * plain, max(image - output, Decimal(0))
        return _Rates(plain, output, cached[0], cached[1], cached[2], request, surcharge)

    prices = vars(calculate(1).model_price).values()
    tiers = [tier for price in prices if isinstance(price, TieredPrices) for tier in price.tiers]
    starts = sorted({0, *(tier.start for tier in tiers)})
    return starts, [rates_at(start + 1) for start in starts]


def find_tariff(
    model: str | None,
    prices: Mapping[str, Price],
    terms: Terms = USUAL_TERMS,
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
    if model.startswith("local:") or terms.host == SELF_HOSTED:
        return FREE
    return next(filter(None, (_listed(name, terms) for name in (*actual, model))), None)


@lru_cache(maxsize=256)
def context_window(model: str | None, terms: Terms) -> int | None:
    """The most tokens that a call to this model can hold, if the catalogue knows."""
    import genai_prices

    if not (listed := model and _listed(model, terms)):
        return None
    found = genai_prices.calc_price(genai_prices.Usage(), model, provider_id=listed.terms.host)
    return found.model.context_window


def _with_shorter_names(name: str) -> list[str]:
    """The name, and then the name without its version. Azure's client may add a second one."""
    shorter = _VERSION.sub("", name)
    return [name] if shorter == name else [name, *_with_shorter_names(shorter)]


@lru_cache(maxsize=256)
def _listed(model: str, terms: Terms) -> _Listed | None:
    for host in _hosts(model, terms):
        listed = _Listed(model, terms._replace(url=None, host=host))
        with suppress(LookupError):
            listed.cost(1, 1)
            return listed
    return None


def _hosts(model: str, terms: Terms) -> list[str | None]:
    """Whose price lists to look in. `None` is the model's maker, whom a gateway is taken to call.

    A known host that does not list the model has no price, since its maker's can be far lower.
    """
    from genai_prices.data_snapshot import get_snapshot

    host = terms.host or ("aws" if _BEDROCK_ID.match(model) else None)
    if terms.url and host is None:
        with suppress(LookupError):
            host = get_snapshot().find_provider(None, None, terms.url).id
    # Azure charges the maker's rates, and only the maker's list has those of the service tiers.
    return [None, host] if host == "azure" else [host]
