"""Keeps a growing history within a size, by folding its older parts into a short summary."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from langchain_core.messages import BaseMessage

from react_agent.execution.images import attachments_in
from react_agent.execution.planning.messages import join_user_turns
from react_agent.execution.state import Pair
from react_agent.execution.text import as_text
from react_agent.known_secrets import head
from react_agent.prompts.wording import Wording
from react_agent.serialising import well_formed

BYTES_PER_TOKEN = 3
_BYTES_PER_MESSAGE = 4 * BYTES_PER_TOKEN
_BYTES_PER_IMAGE = 1500 * BYTES_PER_TOKEN
_SHORTEST_LINE, _LONGEST_LINE, _LINE_FRAMING = 48, 20_000, 7
_SHORTEST_BOILERPLATE = 20
_SENTENCE_END = re.compile(r"(?<=[.!?])\s|(?<=[。！？])|\n")


@dataclass(slots=True)
class Block:
    """What is kept or folded as one: a turn of a conversation, or one iteration's steps."""

    messages: list[BaseMessage]
    size: int
    pairs: Sequence[Pair] = ()

    def lines(self) -> list[tuple[str, str]]:
        """What was asked and what came of it, for each call or for the turn."""
        if self.pairs:
            return [(f"{a.tool}({as_text(a.tool_input)})", as_text(seen)) for a, seen in self.pairs]
        first, *others = (m.text.removeprefix("Final Answer: ") for m in self.messages)
        return [(first, " / ".join(filter(None, others)))]


class History:
    """Blocks in order, of which the first `folded` are sent only as a summary.

    The first `summarized` of those are covered by the text that a summarizer wrote. The rest get a
    line each, as long as there is room for. A chat keeps its history from one run to the next, and
    gives a `summary_limit` in bytes for what has folded before a run begins.
    """

    def __init__(self, summary_limit: int = 0) -> None:
        self.summary_limit = summary_limit
        self.blocks: list[Block] = []
        self.folded = self.summarized = 0
        self.written_summary = ""
        self.size = 0
        """The size of the blocks that are still whole."""
        self._lines: list[tuple[int, str, str]] = []
        self._sentences: set[str] = set()
        self._whole: list[BaseMessage] = []
        self._whole_end = 0
        """`_whole` holds the messages of the blocks from `folded` up to this one."""
        self._latest_summary: tuple[object, str] = None, ""

    def append(self, block: Block) -> None:
        self.blocks.append(block)
        self.size += block.size

    def replace_latest(self, block: Block) -> None:
        self.size -= self.blocks.pop().size
        self.append(block)
        self._whole, self._whole_end = [], self.folded

    def fold_to(self, size: float, *, keep: int = 0) -> bool:
        """Fold the oldest blocks, but not the last `keep`, until the rest fit. False if none."""
        before = self.folded
        while self.size > size and self.folded < len(self.blocks) - keep:
            self._fold_one()
        return self.folded > before

    def fold_first(self, count: int) -> None:
        while self.folded < min(count, len(self.blocks)):
            self._fold_one()

    def set_summary(self, count: int, text: str) -> None:
        """Let this text stand for the first `count` blocks."""
        self.fold_first(count)
        self.summarized, self.written_summary = count, text
        self._lines = [line for line in self._lines if line[0] >= count]

    def messages(self) -> list[BaseMessage]:
        """The messages of the blocks that are still whole, with no two of a user's in a row."""
        added = [message for block in self.blocks[self._whole_end :] for message in block.messages]
        self._whole[-1:] = join_user_turns([*self._whole[-1:], *added])
        self._whole_end = len(self.blocks)
        return list(self._whole)

    def summary(self, words: Wording, heading: str, room: int) -> str | None:
        """What is folded, in about `room` bytes. `None` if nothing is."""
        if not self.folded:
            return None
        key = self.folded, self.summarized, room
        if self._latest_summary[0] != key:
            self._latest_summary = key, self._write_summary(words, heading, room)
        return self._latest_summary[1]

    def _write_summary(self, words: Wording, heading: str, room: int) -> str:
        written = _start_of(self.written_summary, room)
        room -= _bytes(written)
        lines = self._lines[-max(room // _SHORTEST_LINE, 1) :]
        share = _fair_share([_bytes(asked) + _bytes(outcome) for _, asked, outcome in lines], room)
        omitted = len(self._lines) - len(lines)
        return "\n".join(
            [
                words.say(heading),
                *([written] if written else []),
                *([words.say("omitted", count=omitted)] if omitted else []),
                *(_line(asked, outcome, share) for _, asked, outcome in lines),
            ]
        )

    def _fold_one(self) -> None:
        block = self.blocks[self.folded]
        self._lines += [(self.folded, *map(self._condensed, line)) for line in block.lines()]  # type: ignore[misc]
        self.size -= block.size
        self.folded += 1
        self._whole, self._whole_end = [], self.folded

    def _condensed(self, text: str) -> str:
        """The text on one line, less long sentences that were seen before, such as boilerplate."""
        kept = []
        for sentence in _SENTENCE_END.split(head(text, _LONGEST_LINE)):
            sentence = " ".join(sentence.split())
            if len(sentence) < _SHORTEST_BOILERPLATE or sentence not in self._sentences:
                self._sentences.add(sentence)
                kept.append(sentence)
        return " ".join(filter(None, kept))


def _fair_share(sizes: list[int], room: int) -> int:
    """The most that each may have for all to fit, given that short ones leave more for the rest."""
    room -= _LINE_FRAMING * len(sizes)
    for done, size in enumerate(sorted(sizes)):
        share = room // (len(sizes) - done)
        if size > share:
            return max(share, _SHORTEST_LINE - _LINE_FRAMING)
        room -= size
    return max(sizes, default=0)


def _line(asked: str, outcome: str, room: int) -> str:
    asked = _start_of(asked, max(room // 3, room - _bytes(outcome)))
    return f"- {asked} -> {_start_of(outcome, room - _bytes(asked))}"


def _start_of(text: str, room: int) -> str:
    if _bytes(text) <= room:
        return text
    return well_formed(text).encode()[: max(room - 3, 0)].decode(errors="ignore") + "..."


def _bytes(text: str) -> int:
    return len(well_formed(text).encode())


def size_of(messages: Sequence[BaseMessage]) -> int:
    """About how many bytes these messages add to a prompt."""
    size = _BYTES_PER_MESSAGE * len(messages)
    for message in messages:
        content = message.content
        if not isinstance(content, str) and (images := attachments_in(content)):
            content, size = message.text, size + len(images) * _BYTES_PER_IMAGE
        text = f"{content}{vars(message).get('tool_calls') or ''}"
        size += _bytes(text)
    return size
