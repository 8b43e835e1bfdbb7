"""What the meter is told about a model call: its request before it, and its tokens after it."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from operator import attrgetter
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
    reserved_output: int = 0
    """The part of that limit which cannot be lowered, such as a thinking budget."""
    other_names: Sequence[str] = ()
    """Further names under which the user may have priced the model."""
    is_deployment: bool = False
    """Whether the user chose the name, so that only a reply can tell which model it stands for."""

    def with_prompt(self, prompt: str | Sequence[BaseMessage]) -> "Request":
        return Request(prompt, *_other_fields(self))


_other_fields = attrgetter(*[field.name for field in fields(Request)][1:])


@dataclass(slots=True)
class TokenCounts:
    """What a provider reported. The cache figures are parts of `input`."""

    input: int
    output: int
    cache_read: int = 0
    cache_write: int = 0
    cache_write_1h: int | None = None
    """The part of `cache_write` that is kept for an hour, if the provider said."""
    model: str | None = None
    """The model that replied."""
