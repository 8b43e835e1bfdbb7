"""What the meter is told about a model call: its request before it, and its tokens after it."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from decimal import Decimal
from operator import attrgetter
from typing import Any, NamedTuple

from langchain_core.messages import BaseMessage

SELF_HOSTED = "self-hosted"
"""The `host` of a model that runs on the user's own machines, where tokens cost nothing."""


class Terms(NamedTuple):
    """What decides a model's rates, besides its name."""

    url: str | None = None
    host: str | None = None
    """Who serves the model, by the catalogue's name, if the client alone tells."""
    tier: str | None = None
    speed: str | None = None


USUAL_TERMS = Terms()


@dataclass(slots=True)
class Request:
    """All that decides the price of a call, in terms that are the same for every provider."""

    prompt: str | Sequence[BaseMessage]
    model: str | None
    schemas: Sequence[Any] = ()
    """The tool and response schemas that are sent, and billed, beside the prompt."""
    terms: Terms = USUAL_TERMS
    choices: int = 1
    output_limit: int | None = None
    """The most tokens that one choice of the reply can have, if that is known."""
    reserved_output: int = 0
    """The part of that limit which cannot be lowered, such as a thinking budget."""
    other_names: Sequence[str] = ()
    """Further names under which the user may have priced the model."""
    is_deployment: bool = False
    """Whether the user chose the name, so that only a reply can tell which model it stands for."""
    held: Sequence[Any] = ()
    """The ids of input that the provider holds and bills, such as an earlier response."""
    held_grows: bool = False
    """Whether each call adds to that input, as in a stored conversation."""
    continues_reply: bool = False
    """Whether the provider is told to go on from the last reply in the prompt, which it holds."""
    compacts_at: int | None = None
    """The size of input at which the provider first summarises it, in a pass that it bills."""
    caches_unasked: bool = True
    """Whether the provider may charge for writing a cache that the request does not ask for."""
    is_unlimited: bool = False
    """Whether it sets no limit on the reply, so that `output_limit` is the model's maximum."""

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
    tier: str | None = None
    speed: str | None = None
    cost: Decimal | None = None
    """The provider's own figure for the call, in dollars."""
    image_output: int = 0
    """The part of `output` that is images."""
    is_estimate: bool = False
    """Whether the client dropped a figure, which had to be worked out from the reply."""
    compaction: "TokenCounts | None" = None
    """The pass that summarised the input. Its `input` is 0 if the client dropped its figures."""


FROM_CACHE = TokenCounts(0, 0)
"""The counts of a reply from LangChain's cache, for which no request was sent."""
