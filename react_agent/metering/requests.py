"""What the meter is told about a model call: its request before it, and its tokens after it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from langchain_core.messages import BaseMessage


@dataclass(slots=True)
class Request:
    """All that decides the price of a call, in terms that are the same for every provider."""

    prompt: str | Sequence[BaseMessage]
    model: str | None
    schemas: Sequence[Any] = ()
    """The tool and response schemas that are sent, and billed, beside the prompt."""
    tier: str | None = None
    choices: int = 1
    output_limit: int | None = None
    """The most tokens that one choice of the reply can have, if that is known."""


@dataclass(frozen=True, slots=True)
class TokenCounts:
    """What a provider reported. The two cache figures are parts of `input`."""

    input: int
    output: int
    cache_read: int = 0
    cache_write: int = 0
