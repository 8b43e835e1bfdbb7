"""Turns the result of an MCP call into what a LangChain tool returns."""

import json
from contextlib import suppress
from typing import Any

from mcp.types import CallToolResult

Content = str | list[dict[str, Any]]

_IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")  # Those that models accept.


def content_of(result: CallToolResult) -> Content:
    """The result as text or, if it has images, as LangChain's standard content blocks."""
    blocks = _blocks(result)
    return text_of(result) if all(block["type"] == "text" for block in blocks) else blocks


def text_of(result: CallToolResult) -> str:
    return "\n".join(block["text"] for block in _blocks(result) if block["type"] == "text")


def _blocks(result: CallToolResult) -> list[dict[str, Any]]:
    blocks = [_standard_block(block) for block in result.content]
    texts = [block["text"] for block in blocks if block["type"] == "text"]
    data = result.structured_content
    if data and not _repeats(data, texts):
        blocks.append({"type": "text", "text": json.dumps(data, ensure_ascii=False)})
    return blocks


def _standard_block(block: Any) -> dict[str, Any]:
    part = getattr(block, "resource", block)
    if hasattr(part, "text"):
        return {"type": "text", "text": str(part.text)}
    data = getattr(part, "data", None) or getattr(part, "blob", None)
    if data and part.mime_type in _IMAGE_TYPES:
        return {"type": "image", "base64": data, "mime_type": part.mime_type}
    return {"type": "text", "text": f"[{getattr(part, 'uri', block.type)}: not text, so not shown]"}


def _repeats(data: Any, texts: list[str]) -> bool:
    """Whether the structured content says only what the text says, as it does on most servers."""
    decoded = [_decoded(text) for text in texts]
    forms = [*texts, *decoded, texts, decoded] if texts else []
    # The Python SDKs wrap a value that is not an object as {"result": value}.
    return any(data in (form, {"result": form}) for form in forms)


def _decoded(text: str) -> Any:
    with suppress(ValueError, RecursionError):
        return json.loads(text)
    return text
