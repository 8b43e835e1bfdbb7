"""Bounds a prompt's tokens without a tokenizer: no tokenizer makes more than one of a byte."""

import json
from bisect import bisect_left
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass
from operator import attrgetter
from typing import Any

from langchain_core.messages import BaseMessage

from react_agent.metering.requests import Request
from react_agent.serialising import well_formed

_MESSAGE_FRAMING = "." * 24
_REQUEST_FRAMING = 64
_IMAGE_TYPES = ("image", "image_url", "input_image")
_IMAGE_MARK = "\0image\0"
_IMAGE_TOKENS = 5_000
"""Providers scale an image down, so its tokens have a bound that its bytes say nothing about."""
_MINI_IMAGE_TOKENS = 48_200  # gpt-4o-mini counts 33 times as many, at a lower price for each.

_to_json = json.JSONEncoder(default=str).encode
_content_of = attrgetter("content")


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


def flatten(prompt: str | Sequence[BaseMessage], schemas: Any = None) -> bytes:
    """All that a call sends, as bytes that only grow at the end while the prompt does."""
    items = [prompt] if isinstance(prompt, str) else prompt
    return b"".join([_flat_schemas(schemas), *map(_flat_message, items)])


def _flat_schemas(schemas: Any) -> bytes:
    return _to_json(schemas).encode() if schemas else b""


def _flat_message(message: BaseMessage | str) -> bytes:
    if isinstance(message, str):
        return well_formed(_MESSAGE_FRAMING + message).encode()
    fields = vars(message)  # Asking a pydantic model for an attribute that it lacks is slow.
    parts = [_MESSAGE_FRAMING, message.name or "", fields.get("tool_call_id", "")]
    for call in (*fields.get("tool_calls", ()), *fields.get("invalid_tool_calls", ())):
        parts += [_MESSAGE_FRAMING, _to_json(call)]
    return well_formed("".join([*parts, _content(message)])).encode()


def _content(message: BaseMessage) -> str:
    if isinstance(message.content, str):
        return message.content
    # The hash comes before the mark, so that another image in the same place counts as new.
    return "".join(
        f"{hash(repr(block))}{_IMAGE_MARK}" if is_image(block) else _to_json(block)
        for block in message.content
    )


@dataclass(frozen=True, slots=True)
class FlatPrompt:
    """A request as bytes, in one part for its schemas and one for each message."""

    parts: list[bytes]
    ends: list[int]
    """The most tokens that the request can have up to the end of each part."""
    schemas: Sequence[Any]
    messages: list[Any]
    contents: list[Any]
    """Copies of the messages' contents, which show whether one was since changed in place."""


_NOTHING = FlatPrompt([b""], [0], (), [], [])


class InputBounds:
    """Remembers each model's last prompt and its reported size, so only new text is looked at."""

    def __init__(self) -> None:
        self._latest: dict[str | None, FlatPrompt] = {}
        self._reported: dict[str | None, tuple[FlatPrompt, int]] = {}

    def flatten(self, request: Request) -> FlatPrompt:
        """The request as bytes. What it shares with the one before is not flattened again."""
        model, prompt, schemas = request.model, request.prompt, request.schemas
        last = self._latest.get(model, _NOTHING)
        if last.schemas != schemas:
            part = _flat_schemas(schemas)
            last = FlatPrompt([part], [len(part)], schemas, [], [])
        messages: list[Any] = [prompt] if isinstance(prompt, str) else list(prompt)
        contents: list[Any] = messages if isinstance(prompt, str) else [*map(_content_of, prompt)]
        kept = _shared_length(last.contents, contents)
        kept = _shared_length(last.messages[:kept], messages)
        parts, ends, copies = last.parts[: kept + 1], last.ends[: kept + 1], last.contents[:kept]
        for message, content in zip(messages[kept:], contents[kept:], strict=True):
            parts.append(_flat_message(message))
            ends.append(ends[-1] + _most_tokens(parts[-1], model))
            copies.append(content if isinstance(content, str) else deepcopy(content))
        flat = self._latest[model] = FlatPrompt(parts, ends, schemas, messages, copies)
        return flat

    def bound(self, model: str | None, prompt: FlatPrompt) -> int:
        """The most input tokens that this prompt can be billed for."""
        last, reported = self._reported.get(model, (_NOTHING, 0))
        whole = _shared_length(last.parts, prompt.parts)
        known = prompt.ends[whole - 1] if whole else 0
        if whole < min(len(last.parts), len(prompt.parts)):
            part = prompt.parts[whole]
            known += _most_tokens(part[: _shared_length(last.parts[whole], part)], model)
        return prompt.ends[-1] - max(known - reported, 0) + _REQUEST_FRAMING

    def learn(self, model: str | None, prompt: FlatPrompt, reported: int) -> None:
        self._reported[model] = (prompt, reported)


def _most_tokens(part: bytes, model: str | None) -> int:
    if images := part.count(_IMAGE_MARK.encode()):
        images *= _MINI_IMAGE_TOKENS if "gpt-4o-mini" in (model or "") else _IMAGE_TOKENS
    return len(part) + images


def _shared_length(old: Sequence[Any], new: Sequence[Any]) -> int:
    """The length of the longest common prefix. Slices are compared, since that runs in C."""
    if new[: len(old)] == old:
        return len(old)
    return bisect_left(range(len(old)), True, key=lambda n: old[: n + 1] != new[: n + 1])
