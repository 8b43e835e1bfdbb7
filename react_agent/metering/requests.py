"""What is known of a model call before it is made."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from langchain_core.messages import BaseMessage

LIMIT_NAMES = (
    "max_tokens",
    "max_completion_tokens",
    "max_output_tokens",
    "max_new_tokens",
    "num_predict",
)
"""What providers call the limit on a reply's length."""


@dataclass(slots=True)
class Request:
    """A call as LangChain describes it to callbacks."""

    prompt: str | Sequence[BaseMessage]
    model: str | None
    parameters: Mapping[str, Any]
    traced_limit: int | None

    @classmethod
    def of(
        cls,
        prompt: str | Sequence[BaseMessage],
        parameters: Mapping[str, Any] | None,
        metadata: Mapping[str, Any] | None,
    ) -> Request:
        parameters, metadata = parameters or {}, metadata or {}
        model = metadata.get("ls_model_name") or parameters.get("model") or parameters.get("_type")
        return cls(prompt, model, parameters, metadata.get("ls_max_tokens"))

    @property
    def tools(self) -> Any:
        """The schemas that are sent, and billed, beside the prompt."""
        names = ("tools", "functions", "response_format")
        return [self.parameters[name] for name in names if self.parameters.get(name)]

    @property
    def tier(self) -> str | None:
        return self.parameters.get("service_tier")

    @property
    def choices(self) -> int:
        return int(self.parameters.get("n") or 1)

    @property
    def output_limit(self) -> int | None:
        places = (self.parameters, self.parameters.get("extra_body") or {})
        limits = [self.traced_limit, *(place.get(name) for place in places for name in LIMIT_NAMES)]
        return max((n for n in limits if isinstance(n, int) and n > 0), default=None)


@lru_cache(maxsize=256)
def largest_output(model: str | None) -> int | None:
    """The longest reply that a model of OpenAI's can give. Callbacks are not told its profile."""
    from langchain_openai.chat_models.base import _get_default_model_profile

    return _get_default_model_profile(model or "").get("max_output_tokens")
