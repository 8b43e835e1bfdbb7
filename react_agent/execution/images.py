"""Finds the images and files among LangChain's content blocks, so that they are sent as such."""

import re
from typing import Any

from langchain_core.messages import BaseMessage, HumanMessage

Block = dict[str, Any]

_MEDIA = ("image", "image_url", "audio", "video", "file")
_MARK = re.compile(rf"\n\[({'|'.join(_MEDIA)})\]")
"""What stands for an attachment in a value's text."""
_SOURCES = ("base64", "url", "file_id", "data", "source", "image_url", "file")


def media_blocks(value: Any) -> list[Block] | None:
    """The value as standard content blocks, if it is text and media in any provider's form."""
    if isinstance(value, BaseMessage):
        value = value.content
    items = [value] if isinstance(value, dict) else value
    if (
        not isinstance(items, list)
        or not all(map(_is_block, items))
        or not any(map(_is_media, items))
    ):
        return None
    return [dict(block) for block in HumanMessage(items).content_blocks]


def attachments_in(value: Any) -> list[Block]:
    if isinstance(value, str):
        return []
    return [block for block in media_blocks(value) or () if block["type"] in _MEDIA]


def with_attachments(text: str, attachments: list[Block]) -> Any:
    """The content of a message: the text alone, or followed by the attachments."""
    return [{"type": "text", "text": text}, *attachments] if attachments else text


def with_text(value: Any, text: str) -> Any:
    """The value's attachments, if it has any, with this text in place of its own."""
    attachments = attachments_in(value)
    return with_attachments(_MARK.sub("", text), attachments) if attachments else text


def is_text_block(item: Any) -> bool:
    return isinstance(item, dict) and item.get("type") == "text" and "text" in item


def _is_block(item: Any) -> bool:
    return is_text_block(item) or isinstance(item, str) or _is_media(item)


def _is_media(item: Any) -> bool:
    if not isinstance(item, dict) or item.get("type") not in _MEDIA:
        return False
    # A search result such as {"type": "file", "url": ..., "title": ...} is data, not a block.
    keys = item.keys() - {"type", "mime_type", "id", "index", "source_type", "extras", "detail"}
    return bool(keys) and keys <= {*_SOURCES, "cache_control", "filename"}
