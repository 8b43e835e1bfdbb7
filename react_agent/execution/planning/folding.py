"""Keeps a growing history within a size, by folding its older parts into a short summary."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from langchain_core.messages import BaseMessage

from react_agent.execution.images import images_in
from react_agent.execution.state import Pair
from react_agent.execution.text import as_text, sendable
from react_agent.prompts.wording import Wording, brief

BYTES_PER_TOKEN = 3
_BYTES_PER_MESSAGE = 4 * BYTES_PER_TOKEN
_BYTES_PER_IMAGE = 1500 * BYTES_PER_TOKEN
_MOST_SUMMARY_LINES = 20


@dataclass(slots=True)
class Block:
    """What is kept or folded as one: a turn of a conversation, or one iteration's steps."""

    messages: list[BaseMessage]
    size: int
    pairs: Sequence[Pair] = ()

    def summary(self) -> str:
        parts = [f"{a.tool}({_brief(a.tool_input)}) -> {_brief(seen)}" for a, seen in self.pairs]
        return " / ".join(parts or [_brief(message.text) for message in self.messages])


class History:
    """Blocks in order, of which the first `folded` are sent only as a summary."""

    def __init__(self) -> None:
        self.blocks: list[Block] = []
        self.folded = 0
        self.size = 0
        """The size of the blocks that are still whole."""

    def append(self, block: Block) -> None:
        self.blocks.append(block)
        self.size += block.size

    def replace_latest(self, block: Block) -> None:
        self.size -= self.blocks.pop().size
        self.append(block)

    def fold_to(self, size: float, *, keep: int = 0) -> bool:
        """Fold the oldest blocks, but not the last `keep`, until the rest fit. False if none."""
        before = self.folded
        while self.size > size and self.folded < len(self.blocks) - keep:
            self.size -= self.blocks[self.folded].size
            self.folded += 1
        return self.folded > before

    def messages(self) -> list[BaseMessage]:
        """The messages of the blocks that are still whole."""
        return [message for block in self.blocks[self.folded :] for message in block.messages]

    def summary(self, words: Wording, heading: str, lines: int = _MOST_SUMMARY_LINES) -> str | None:
        """A line for each of the latest folded blocks, or `None` if nothing is folded."""
        if not self.folded:
            return None
        folded = [block.summary() for block in self.blocks[: self.folded]]
        return words.summary(heading, folded, min(lines, _MOST_SUMMARY_LINES))


def size_of(messages: Sequence[BaseMessage]) -> int:
    """About how many bytes these messages add to a prompt."""
    size = _BYTES_PER_MESSAGE * len(messages)
    for message in messages:
        content = message.content
        if not isinstance(content, str) and (images := images_in(content)):
            content, size = message.text, size + len(images) * _BYTES_PER_IMAGE
        text = f"{content}{vars(message).get('tool_calls') or ''}"
        size += len(text) if text.isascii() else len(text.encode(errors="replace"))
    return size


def _brief(value: Any) -> str:
    return sendable(brief(as_text(value)))
