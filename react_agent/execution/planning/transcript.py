"""The conversation that our own planner sends: append-only, and folded when it grows too long."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from langchain_core.messages import (
    AIMessage,
    BaseMessage,
    HumanMessage,
    ToolMessage,
    convert_to_messages,
    get_buffer_string,
)

from react_agent.execution.events import Pair
from react_agent.execution.text import as_text
from react_agent.prompts.template import HISTORY, SCRATCHPAD, Prompt, takes_messages
from react_agent.prompts.wording import brief

# Folding starts at one share of the window and goes well below it, so that it happens seldom
# and prefix caches hit in between.
_FOLD_AT, _FOLD_TO = 0.75, 0.4
_BYTES_PER_TOKEN = 3
_SHORTEST_OBSERVATION = 200
_MOST_SUMMARY_LINES = 20


@dataclass(slots=True)
class _Block:
    """What is kept or folded as one: an earlier turn of the chat, or one iteration's steps."""

    messages: list[BaseMessage]
    pairs: Sequence[Pair] = ()

    @property
    def tokens(self) -> int:
        return _tokens(self.messages)

    def summary(self) -> str:
        parts = [f"{a.tool}({_brief(a.tool_input)}) -> {_brief(seen)}" for a, seen in self.pairs]
        return " / ".join(parts or [_brief(message.text) for message in self.messages])


class Transcript:
    def __init__(
        self, prompt: Prompt, inputs: Mapping[str, Any], extra: str | None, window: int
    ) -> None:
        self._prompt, self._words = prompt, prompt.words
        self._inputs, self._extra, self._window = inputs, extra, window
        self._blocks: list[_Block] = []
        self._folded = 0
        self._observation_limit: int | None = None
        self._seen = 0
        self.latest_reply: AIMessage | None = None
        """Spares making a message of the same words."""
        self._messages: list[BaseMessage] | None = self._render()
        self._size = _tokens(self._messages)
        for turn in self._earlier_turns():
            self._append(turn)

    def messages(self, pairs: Sequence[Pair], closing: str | None = None) -> list[BaseMessage]:
        """The prompt after these steps, which must extend those of the call before."""
        for _, group in groupby(pairs[self._seen :], _reply_of):
            self._append(self._round(list(group)))
        self._seen = len(pairs)
        if self._messages is None:
            self._messages = self._render()
        return _with_text(self._messages, closing) if closing else list(self._messages)

    def fold(self) -> bool:
        """Fold half of what is still whole, but never the latest steps. False if nothing is."""
        before, target = self._folded, self._size / 2
        self._fold_to(target)
        return self._folded > before

    def shorten_latest(self) -> bool:
        """Halve the latest observations. False if they are short already."""
        pairs = self._blocks[-1].pairs if self._blocks else ()
        longest = self._observation_limit or max((len(as_text(o)) for _, o in pairs), default=0)
        if not pairs or longest // 2 < _SHORTEST_OBSERVATION:
            return False
        self._observation_limit = longest // 2
        shorter = self._round(pairs, self._observation_limit)
        self._size += shorter.tokens - self._blocks[-1].tokens
        self._blocks[-1], self._messages = shorter, None
        return True

    def _append(self, block: _Block) -> None:
        self._blocks.append(block)
        self._size += block.tokens
        self._observation_limit = None
        if self._messages is not None and block.pairs and SCRATCHPAD not in self._prompt.variables:
            self._messages += block.messages
        else:
            self._messages = None
        if self._size > _FOLD_AT * self._window:
            self._fold_to(_FOLD_TO * self._window)

    def _fold_to(self, tokens: float) -> None:
        has_steps = bool(self._blocks and self._blocks[-1].pairs)
        while self._size > tokens and self._folded < len(self._blocks) - has_steps:
            self._size -= self._blocks[self._folded].tokens
            self._folded += 1
            self._messages = None

    def _render(self) -> list[BaseMessage]:
        prompt, whole = self._prompt, self._blocks[self._folded :]
        turns = [message for block in whole if not block.pairs for message in block.messages]
        steps = [message for block in whole if block.pairs for message in block.messages]
        values: dict[str, Any] = dict(self._inputs)
        for name in prompt.variables.intersection(HISTORY):
            values[name] = (
                turns if takes_messages(prompt.template, name) else get_buffer_string(turns)
            )
        if prompt.variables.intersection(HISTORY):
            turns = []
        step_summary = self._summary("folded_steps", of_steps=True)
        if SCRATCHPAD in prompt.variables:
            steps = [HumanMessage(step_summary), *steps] if step_summary else steps
            as_messages = takes_messages(prompt.template, SCRATCHPAD)
            values[SCRATCHPAD] = steps if as_messages else "".join(f"{m.text}\n" for m in steps)
            steps, step_summary = [], None

        extras = [self._extra, self._summary("folded_turns", of_steps=False)]
        opening = prompt.opening(values, "\n\n".join(filter(None, extras)))
        if "input" not in prompt.variables:
            opening.append(self._question(as_text(self._inputs["input"])))
        asked = max(n for n, message in enumerate(opening) if n == 0 or message.type == "human")
        opening[asked:asked] = turns
        return [*(_with_text(opening, step_summary) if step_summary else opening), *steps]

    def _summary(self, heading: str, *, of_steps: bool) -> str | None:
        folded = [block for block in self._blocks[: self._folded] if bool(block.pairs) == of_steps]
        if not folded:
            return None
        room = max(2, min(_MOST_SUMMARY_LINES, self._window // 500))
        return self._words.summary(heading, [block.summary() for block in folded], room)

    def _question(self, text: str) -> HumanMessage:
        return HumanMessage(
            text if self._prompt.native else self._words.say("question", input=text)
        )

    def _earlier_turns(self) -> Iterator[_Block]:
        """The chat history, in the form that the model is to keep to."""
        history: Any = next((self._inputs[name] for name in HISTORY if self._inputs.get(name)), [])
        turn: list[BaseMessage] = []
        for message in convert_to_messages([history] if isinstance(history, str) else history):
            if message.type == "human" and turn:
                yield _Block(turn)
                turn = []
            if self._prompt.native or isinstance(history, str):
                turn.append(message)
            elif message.type == "ai":
                turn.append(AIMessage(f"Final Answer: {message.text}"))
            else:
                turn.append(self._question(message.text) if message.type == "human" else message)
        if turn:
            yield _Block(turn)

    def _round(self, pairs: Sequence[Pair], limit: int | None = None) -> _Block:
        texts = [_sendable(as_text(observation)) for _, observation in pairs]
        if limit:
            texts = [self._words.cut(text, limit) for text in texts]
        action = pairs[0][0]
        if not (log := vars(action).get("message_log")):
            seen = "\n".join(self._words.say("observation", observation=text) for text in texts)
            said = _sendable(action.log) or "..."
            turn, self.latest_reply = self.latest_reply, None
            if turn is None or turn.content != said or turn.tool_calls or turn.invalid_tool_calls:
                turn = AIMessage(said)
            return _Block([turn, HumanMessage(seen)], pairs)
        ids = [getattr(action, "tool_call_id", None) for action, _ in pairs]
        calls = [call for call in log[0].tool_calls if call["id"] in ids]
        results = [ToolMessage(text, tool_call_id=id) for text, id in zip(texts, ids, strict=True)]
        return _Block([log[0].model_copy(update={"tool_calls": calls}), *results], pairs)


def _reply_of(pair: Pair) -> int:
    """Equal for the calls of one native reply."""
    log = vars(pair[0]).get("message_log")
    return id(log[0] if log else pair)


def _with_text(messages: list[BaseMessage], text: str) -> list[BaseMessage]:
    """Add to the last user turn, since some chat templates refuse two of them in a row."""
    *before, last = messages
    if last.type == "human" and isinstance(last.content, str):
        return [*before, HumanMessage(f"{last.content}\n\n{text}")]
    return [*messages, HumanMessage(text)]


def _tokens(messages: list[BaseMessage]) -> int:
    size = 0
    for message in messages:
        text = f"{message.content}{vars(message).get('tool_calls') or ''}"
        size += len(text) if text.isascii() else len(text.encode(errors="replace"))
    return size // _BYTES_PER_TOKEN + 4 * len(messages)


def _sendable(text: str) -> str:
    """Without lone surrogates, which no HTTP client will encode."""
    return text if text.isascii() else text.encode(errors="replace").decode()


def _brief(value: Any) -> str:
    return _sendable(brief(as_text(value)))
