"""The conversation that our own planner sends: append-only, and folded when it grows too long."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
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

from react_agent.execution.planning.folding import BYTES_PER_TOKEN, Block, History, size_of
from react_agent.execution.state import Pair
from react_agent.execution.text import as_text, sendable
from react_agent.prompts.template import HISTORY, SCRATCHPAD, Prompt, takes_messages

# Folding starts at one share of the window and goes well below it, so that it happens seldom
# and prefix caches hit in between.
_FOLD_AT, _FOLD_TO = 0.75, 0.4
_SHORTEST_OBSERVATION = 200


class Transcript:
    """`window` is the model's context window in tokens, and `extra` is more system text."""

    def __init__(
        self, prompt: Prompt, inputs: Mapping[str, Any], extra: str | None, window: int
    ) -> None:
        self._prompt, self._words = prompt, prompt.words
        self._inputs, self._extra, self._window = inputs, extra, window
        self._turns, self._steps = History(), History()
        self._observation_limit: int | None = None
        self.latest_reply: AIMessage | None = None
        """The model's last message, which is reused if it says just what its step's log says."""
        self._messages: list[BaseMessage] | None = self._render()
        self._opening_size = size_of(self._messages)
        for turn in self._earlier_turns():
            self._turns.append(Block(turn, size_of(turn)))
            self._messages = None
            self._fold_if_full()

    def extend(self, pairs: Sequence[Pair]) -> None:
        """Add the steps that were taken since the last call."""
        for _, group in groupby(pairs, _reply_of):
            block = self._block(list(group))
            self._steps.append(block)
            self._observation_limit = None
            if self._messages is not None and SCRATCHPAD not in self._prompt.variables:
                self._messages += block.messages
            else:
                self._messages = None
            self._fold_if_full()

    def messages(self, closing: str | None = None) -> list[BaseMessage]:
        """The prompt, followed by the `closing` instruction if there is one."""
        if self._messages is None:
            self._messages = self._render()
        return _with_text(self._messages, closing) if closing else list(self._messages)

    def fold(self) -> bool:
        """Halve the prompt by folding, but never the latest steps. False if nothing can fold."""
        return self._fold_to(self._size / 2)

    def shorten_latest(self) -> bool:
        """Halve the latest observations. False if they are short already."""
        pairs = self._steps.blocks[-1].pairs if self._steps.blocks else ()
        longest = self._observation_limit or max((len(as_text(o)) for _, o in pairs), default=0)
        if not pairs or longest // 2 < _SHORTEST_OBSERVATION:
            return False
        self._observation_limit = longest // 2
        self._steps.replace_latest(self._block(pairs, self._observation_limit))
        self._messages = None
        return True

    @property
    def _size(self) -> int:
        return self._opening_size + self._turns.size + self._steps.size

    def _fold_if_full(self) -> None:
        room = self._window * BYTES_PER_TOKEN
        if self._size > _FOLD_AT * room:
            self._fold_to(_FOLD_TO * room)

    def _fold_to(self, size: float) -> bool:
        """Earlier turns fold before this run's own steps do."""
        room = size - self._opening_size
        folded_turns = self._turns.fold_to(room - self._steps.size)
        folded_steps = self._steps.fold_to(room - self._turns.size, keep=1)
        if folded_turns or folded_steps:
            self._messages = None
        return folded_turns or folded_steps

    def _render(self) -> list[BaseMessage]:
        prompt, turns, steps = self._prompt, self._turns.messages(), self._steps.messages()
        values: dict[str, Any] = dict(self._inputs)
        for name in prompt.variables.intersection(HISTORY):
            values[name] = (
                turns if takes_messages(prompt.template, name) else get_buffer_string(turns)
            )
        if prompt.variables.intersection(HISTORY):
            turns = []
        lines = max(2, self._window // 500)
        step_summary = self._steps.summary(self._words, "folded_steps", lines)
        if SCRATCHPAD in prompt.variables:
            steps = [HumanMessage(step_summary), *steps] if step_summary else steps
            as_messages = takes_messages(prompt.template, SCRATCHPAD)
            values[SCRATCHPAD] = steps if as_messages else "".join(f"{m.text}\n" for m in steps)
            steps, step_summary = [], None

        extras = [self._extra, self._turns.summary(self._words, "folded_turns", lines)]
        opening = prompt.opening(values, "\n\n".join(filter(None, extras)))
        if "input" not in prompt.variables:
            opening.append(self._question(as_text(self._inputs["input"])))
        asked = max(n for n, message in enumerate(opening) if n == 0 or message.type == "human")
        opening[asked:asked] = turns
        return [*(_with_text(opening, step_summary) if step_summary else opening), *steps]

    def _question(self, text: str) -> HumanMessage:
        return HumanMessage(
            text if self._prompt.native else self._words.say("question", input=text)
        )

    def _earlier_turns(self) -> Iterator[list[BaseMessage]]:
        """The chat history, in the form that the model is to keep to."""
        history: Any = next((self._inputs[name] for name in HISTORY if self._inputs.get(name)), [])
        turn: list[BaseMessage] = []
        for message in convert_to_messages([history] if isinstance(history, str) else history):
            if message.type == "human" and turn:
                yield turn
                turn = []
            if self._prompt.native or isinstance(history, str):
                turn.append(message)
            elif message.type == "ai":
                turn.append(AIMessage(f"Final Answer: {message.text}"))
            else:
                turn.append(self._question(message.text) if message.type == "human" else message)
        if turn:
            yield turn

    def _block(self, pairs: Sequence[Pair], limit: int | None = None) -> Block:
        texts = [sendable(as_text(observation)) for _, observation in pairs]
        if limit:
            texts = [self._words.cut(text, limit) for text in texts]
        action = pairs[0][0]
        if not (log := vars(action).get("message_log")):
            seen = "\n".join(self._words.say("observation", observation=text) for text in texts)
            said = sendable(action.log) or "..."
            turn, self.latest_reply = self.latest_reply, None
            if turn is None or turn.content != said or turn.tool_calls or turn.invalid_tool_calls:
                turn = AIMessage(said)
            messages = [turn, HumanMessage(seen)]
            return Block(messages, size_of(messages), pairs)
        ids = [getattr(action, "tool_call_id", None) for action, _ in pairs]
        calls = [call for call in log[0].tool_calls if call["id"] in ids]
        results = [ToolMessage(text, tool_call_id=id) for text, id in zip(texts, ids, strict=True)]
        messages = [log[0].model_copy(update={"tool_calls": calls}), *results]
        return Block(messages, size_of(messages), pairs)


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
