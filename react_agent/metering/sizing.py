"""Bounds a prompt's tokens without a tokenizer: no tokenizer makes more than one of a byte."""

import json
from bisect import bisect_left
from collections.abc import Sequence
from typing import Any

from langchain_core.messages import BaseMessage

_MESSAGE_FRAMING = "." * 24
_REQUEST_FRAMING = 64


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
    content = message.content
    parts = [message.name or "", getattr(message, "tool_call_id", "")]
    for call in (*getattr(message, "tool_calls", ()), *getattr(message, "invalid_tool_calls", ())):
        parts += [_MESSAGE_FRAMING, json.dumps(call, default=str)]
    return [*parts, content if isinstance(content, str) else json.dumps(content, default=str)]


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
        return min(len(prompt), reported + len(prompt) - shared) + _REQUEST_FRAMING

    def learn(self, model: str | None, prompt: bytes, reported: int) -> None:
        self._last[model] = (prompt, reported)
