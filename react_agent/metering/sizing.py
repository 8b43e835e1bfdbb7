"""Bounds a prompt's tokens without a tokenizer: no tokenizer makes more than one of a byte."""

import json
from bisect import bisect_left
from collections.abc import Sequence
from typing import Any

from langchain_core.messages import BaseMessage

_MESSAGE_FRAMING = "." * 24
_REQUEST_FRAMING = 64
_IMAGE_TYPES = ("image", "image_url", "input_image")
_IMAGE_MARK = "\0image\0"
_IMAGE_TOKENS = 5_000
"""Providers scale an image down, so its tokens have a bound that its bytes say nothing about."""
_MINI_IMAGE_TOKENS = 48_200  # gpt-4o-mini counts 33 times as many, at a lower price for each.


def is_image(block: Any) -> bool:
    """Whether this part of a message's content is an image, in LangChain's or a provider's form."""
    if not isinstance(block, dict):
        return False
    return block["type"] in _IMAGE_TYPES if "type" in block else "image" in block


def count_characters(prompt: str | Sequence[BaseMessage]) -> int:
    """The length of a prompt's contents, without the data of its images."""
    if isinstance(prompt, str):
        return len(prompt)
    return sum([len(_content(message)) for message in prompt])


def asks_for_long_cache(prompt: str | Sequence[BaseMessage], schemas: Any) -> bool:
    """Whether a call has a cache point that lasts an hour, which costs more to write."""
    return b'"ttl": "1h"' in flatten(prompt, schemas)


def flatten(prompt: str | Sequence[BaseMessage], tools: Any = None) -> bytes:
    """All that a call sends, as bytes that only grow at the end while the prompt does."""
    parts = [json.dumps(tools, default=str)] if tools else []
    if isinstance(prompt, str):
        parts += [_MESSAGE_FRAMING, prompt]
    else:
        for message in prompt:
            parts += [_MESSAGE_FRAMING, *_contents(message)]
    return "".join(parts).encode(errors="replace")


def _contents(message: BaseMessage) -> list[str]:
    parts = [message.name or "", getattr(message, "tool_call_id", "")]
    for call in (*getattr(message, "tool_calls", ()), *getattr(message, "invalid_tool_calls", ())):
        parts += [_MESSAGE_FRAMING, json.dumps(call, default=str)]
    return [*parts, _content(message)]


def _content(message: BaseMessage) -> str:
    if isinstance(message.content, str):
        return message.content
    # The hash comes before the mark, so that another image in the same place counts as new.
    return "".join(
        f"{hash(repr(block))}{_IMAGE_MARK}" if is_image(block) else json.dumps(block, default=str)
        for block in message.content
    )


class InputBounds:
    """Remembers each model's last prompt and its reported size, so only new text is guessed at."""

    def __init__(self) -> None:
        self._last: dict[str | None, tuple[bytes, int]] = {}

    def bound(self, model: str | None, prompt: bytes) -> int:
        last, reported = self._last.get(model, (b"", 0))
        shared = len(last)
        if not prompt.startswith(last):
            shared = bisect_left(
                range(shared), True, key=lambda n: last[: n + 1] != prompt[: n + 1]
            )
        per_image = _MINI_IMAGE_TOKENS if "gpt-4o-mini" in (model or "") else _IMAGE_TOKENS

        def most_from(start: int) -> int:
            return len(prompt) - start + per_image * prompt.count(_IMAGE_MARK.encode(), start)

        return min(most_from(0), reported + most_from(shared)) + _REQUEST_FRAMING

    def learn(self, model: str | None, prompt: bytes, reported: int) -> None:
        self._last[model] = (prompt, reported)
