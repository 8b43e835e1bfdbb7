"""Bounds a prompt's tokens without a tokenizer: no tokenizer makes more than one of a byte."""

import json
import re
from bisect import bisect_left
from collections.abc import Hashable, Sequence
from copy import deepcopy
from dataclasses import dataclass
from operator import attrgetter
from typing import Any, NamedTuple

from langchain_core.messages import BaseMessage

from react_agent.metering.prices import CacheWrite
from react_agent.metering.requests import Request
from react_agent.serialising import well_formed

_MESSAGE_FRAMING = "." * 24
_REQUEST_FRAMING = 64
_IMAGE_TYPES = ("image", "image_url", "input_image")
_IMAGE_TOKENS = 5_000
"""Providers scale an image down, so its tokens have a bound that its bytes say nothing about."""
_MINI_IMAGE_TOKENS = 48_200  # gpt-4o-mini counts 33 times as many, at a lower price for each.
_FILE_TYPES = ("file", "input_file", "document", "media", "audio", "input_audio", "video")
_INLINE_DATA = re.compile(r"'(base64|data|file_data|bytes|content|text)':|'data:")
_TOKENS_PER_FILE_BYTE = 3  # A PDF is compressed, and each of its pages is also billed as an image.
_REASONING_TYPES = ("reasoning", "thinking", "redacted_thinking", "reasoning_content")
_UNBOUNDED = 10**9
"""The size of input that is sent only by its id. The model's window is all that limits it."""

_to_json = json.JSONEncoder(default=str).encode
_content_of = attrgetter("content")


def is_image(block: Any) -> bool:
    """Whether this part of a message's content is an image, in LangChain's or a provider's form."""
    if not isinstance(block, dict):
        return False
    return block["type"] in _IMAGE_TYPES if "type" in block else "image" in block


def _is_file(block: Any) -> bool:
    if not isinstance(block, dict):
        return False
    return block.get("type", next(iter(block), None)) in _FILE_TYPES


def reasoning_tokens(message: BaseMessage) -> int:
    """The most that the reasoning behind an earlier reply can add when that reply is sent back."""
    blocks = () if isinstance(message.content, str) else message.content
    items = [b for b in blocks if isinstance(b, dict) and b.get("type") in _REASONING_TYPES]
    extras = message.additional_kwargs
    items += [extras[key] for key in extras if "reasoning" in key or "thought" in key]
    if not items:
        return 0
    details = (vars(message).get("usage_metadata") or {}).get("output_token_details") or {}
    if reported := sum(n for kind, n in details.items() if kind.endswith("reasoning")):
        return int(reported)
    for item in items:
        is_stored = isinstance(item, dict) and str(item.get("id")).startswith("rs_")
        if is_stored and "encrypted_content" not in (item.get("extras") or item):
            return _UNBOUNDED
    return len(_to_json(items))


def count_characters(prompt: str | Sequence[BaseMessage]) -> int:
    """The length of a prompt's contents, without the data of its images and files."""
    if isinstance(prompt, str):
        return len(prompt)
    return sum([len(_content(message)) for message in prompt])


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
    # With the hash, another image or file in the same place counts as new.
    return "".join(
        str(hash(repr(block))) if is_image(block) or _is_file(block) else _to_json(block)
        for block in message.content
    )


def _image_tokens(message: BaseMessage, model: str | None) -> int:
    images = 0 if isinstance(message.content, str) else sum(map(is_image, message.content))
    return images * (_MINI_IMAGE_TOKENS if "gpt-4o-mini" in (model or "") else _IMAGE_TOKENS)


def _opaque_tokens(message: BaseMessage, request: Request, before: int) -> int:
    """The most that a message's files, and whatever the provider holds for it, can add."""
    tokens = reasoning_tokens(message) if message.type == "ai" else 0
    if not isinstance(message.content, str):
        for text in map(repr, filter(_is_file, message.content)):
            inline = _IMAGE_TOKENS + _TOKENS_PER_FILE_BYTE * len(text)
            tokens += inline if _INLINE_DATA.search(text) else _UNBOUNDED
    if request.continues_reply and str(message.response_metadata.get("id")).startswith("resp_"):
        usage = vars(message).get("usage_metadata") or {}
        tokens += max(usage.get("total_tokens", _UNBOUNDED) - before, 0)
    return tokens


@dataclass(frozen=True, slots=True)
class FlatPrompt:
    """A request as bytes, in one part for its schemas and one for each message."""

    parts: list[bytes]
    ends: list[int]
    """The most tokens that the request can have up to the end of each part."""
    opaque: list[int]
    """The part of each of `ends` that is for files and for input that the provider holds."""
    head: Sequence[Any]
    """The schemas, and the ids of the input that the provider holds."""
    messages: list[Any]
    contents: list[Any]
    """Copies of the messages' contents, which show whether one was since changed in place."""

    def asked_cache(self) -> CacheWrite:
        """The dearest cache point in the request, in Anthropic's form or Bedrock's."""
        sent = b"".join(self.parts)
        if b'"ttl": "1h"' in sent:
            return CacheWrite.LONG
        is_asked = any(word in sent for word in (b"ephemeral", b"cachePoint", b"cache_point"))
        return CacheWrite.SHORT if is_asked else CacheWrite.NONE


class InputBound(NamedTuple):
    tokens: int
    """The most input tokens that a prompt can be billed for."""
    unmeasured: int
    """The part of it that the provider has not counted, and that may be far too high."""


_NOTHING = FlatPrompt([b""], [0], [0], [], [], [])


class InputBounds:
    """Remembers the last prompt of each series of calls, and its reported size.

    So only the text that is new since then has to be counted by the byte.
    """

    def __init__(self) -> None:
        self._latest: dict[str | None, FlatPrompt] = {}
        self._reported: dict[Hashable, tuple[FlatPrompt, int]] = {}

    def flatten(self, request: Request) -> FlatPrompt:
        """The request as bytes. What it shares with the one before is not flattened again."""
        model, prompt, head = request.model, request.prompt, [*request.schemas, *request.held]
        last = self._latest.get(model, _NOTHING)
        if last.head != head:
            part, held = _flat_schemas(head), _UNBOUNDED if request.held else 0
            last = FlatPrompt([part], [len(part) + held], [held], head, [], [])
        messages: list[Any] = [prompt] if isinstance(prompt, str) else list(prompt)
        contents: list[Any] = messages if isinstance(prompt, str) else [*map(_content_of, prompt)]
        kept = _shared_length(last.contents, contents)
        kept = _shared_length(last.messages[:kept], messages)
        parts, ends, copies = last.parts[: kept + 1], last.ends[: kept + 1], last.contents[:kept]
        opaque = last.opaque[: kept + 1]
        for message, content in zip(messages[kept:], contents[kept:], strict=True):
            parts.append(_flat_message(message))
            end, unseen = ends[-1] + len(parts[-1]), 0
            if not isinstance(message, str):
                end += _image_tokens(message, model)
                unseen = _opaque_tokens(message, request, end)
            ends.append(end + unseen)
            opaque.append(opaque[-1] + unseen)
            copies.append(content if isinstance(content, str) else deepcopy(content))
        flat = self._latest[model] = FlatPrompt(parts, ends, opaque, head, messages, copies)
        return flat

    def bound(self, series: Hashable, prompt: FlatPrompt, window: int) -> InputBound:
        """`window` limits what files and held input can add, since more would be rejected."""
        last, reported = self._reported.get(series, (_NOTHING, 0))
        whole = _shared_length(last.parts, prompt.parts)
        known = prompt.ends[whole - 1] if whole else 0
        if whole < min(len(last.parts), len(prompt.parts)):
            known += _shared_length(last.parts[whole], prompt.parts[whole])
        measured = reported if whole == len(last.parts) else min(reported, known)
        at_window = prompt.ends[-1] - prompt.opaque[-1] + window
        tokens = max(min(measured + prompt.ends[-1] - known, at_window), measured)
        return InputBound(tokens + _REQUEST_FRAMING, tokens - measured)

    def learn(self, series: Hashable, prompt: FlatPrompt, reported: int) -> None:
        self._reported[series] = (prompt, reported)

    def forget(self, series: Hashable) -> None:
        self._reported.pop(series, None)


def _shared_length(old: Sequence[Any], new: Sequence[Any]) -> int:
    """The length of the longest common prefix. Slices are compared, since that runs in C."""
    if new[: len(old)] == old:
        return len(old)
    return bisect_left(range(len(old)), True, key=lambda n: old[: n + 1] != new[: n + 1])
