import random

import genai_prices
import pytest

from react_agent.metering.prices import find_tariff
from react_agent.metering.requests import Terms


@pytest.mark.parametrize(
    ("model", "tier"),
    [
        ("gpt-4o", None),
        ("gpt-5", "priority"),
        ("claude-sonnet-4-5", None),
        ("gemini-2.5-pro", None),
        ("deepseek-chat", None),
    ],
)
def test_the_cached_rates_give_the_catalogues_own_price(model, tier):
    rng, tariff = random.Random(0), find_tariff(model, {}, Terms(tier=tier))
    for size in (1, 900, 199_999, 200_000, 200_001, 200_002, 272_001, 600_000):
        read, written, output = (rng.randint(0, size // 2) for _ in range(3))
        long = rng.randint(0, written)
        usage = genai_prices.Usage(
            input_tokens=size,
            output_tokens=output,
            cache_read_tokens=read,
            cache_write_tokens=written,
            cache_write_1h_tokens=long,
        )
        context = {"service_tier": tier} if tier else None
        expected = genai_prices.calc_price(usage, model, price_context=context).total_price
        assert tariff.cost(size, output, read, written, long) == expected
