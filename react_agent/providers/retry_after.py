"""A provider's `Retry-After`, shared by every run in the process that calls that provider."""

import time
from collections.abc import Hashable
from typing import Any

from pydantic import SecretStr

_ADDRESSES = (
    *("openai_api_base", "azure_endpoint", "anthropic_api_url", "base_url", "api_base"),
    *("endpoint", "endpoint_url", "region_name"),
)
_LONGEST_HOLD = 60.0

_held_until: dict[Hashable, float] = {}


def account_of(model: Any) -> Hashable:
    """Equal for models with one address and one key. `None` for a model that has neither."""
    fields = vars(model)
    keys = [hash(value) for value in fields.values() if isinstance(value, SecretStr)]
    addresses = [str(fields[name]) for name in _ADDRESSES if fields.get(name)]
    return (*addresses, *keys) or None


def hold(account: Hashable, seconds: float) -> None:
    if account is not None:
        until = time.monotonic() + min(seconds, _LONGEST_HOLD)
        _held_until[account] = max(until, _held_until.get(account, 0))


def held_for(account: Hashable) -> float:
    """The seconds until the provider wants to be called again."""
    return max(_held_until.get(account, 0) - time.monotonic(), 0)
