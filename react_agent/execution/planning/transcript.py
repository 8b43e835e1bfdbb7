"""The conversation that our own planner sends: append-only, and folded when it grows too long."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Any

from langchain_core.messages import (
    AIMessage,
    BaseMessage,
    HumanMessage,
    get_buffer_string,
)

from react_agent.execution.images import images_in, with_images
from react_agent.execution.planning.chat_history import earlier_turns
from react_agent.execution.planning.folding import BYTES_PER_TOKEN, Block, History, size_of
from react_agent.execution.planning.messages import MessageWriter, join_user_turns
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
        self,
        prompt: Prompt,
        writer: MessageWriter,
        inputs: Mapping[str, Any],
        extra: str | None,
        window: int,
    ) -> None:
        self._prompt, self._writer, self._words = prompt, writer, prompt.words
        self._inputs, self._extra, self._window = inputs, extra, window
        self._turns, self._steps = History(), History()
        self._observation_limit: int | None = None
        self.latest_reply: AIMessage | None = None
        """The model's last message, which is reused if it says just what its step's log says."""
        self._messages: list[BaseMessage] | None = self._render()
        self._opening_size = size_of(self._messages)
        history = next((inputs[name] for name in HISTORY if inputs.get(name)), ())
        for turn in earlier_turns(history, writer) if history else ():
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
        values = {k: sendable(v) if isinstance(v, str) else v for k, v in self._inputs.items()}
        question, images = self._inputs.get("input"), []
        if "input" in prompt.variables and images_in(question):
            values["input"], images = self._writer.split(question)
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
            opening.append(self._writer.question(question))
        asked = max(n for n, message in enumerate(opening) if n == 0 or message.type == "human")
        if images:
            opening[asked] = HumanMessage(with_images(opening[asked].text, images))
        opening[asked : asked + 1] = join_user_turns([*turns, opening[asked]])
        return [*(_with_text(opening, step_summary) if step_summary else opening), *steps]

    def _block(self, pairs: Sequence[Pair], limit: int | None = None) -> Block:
        reply, self.latest_reply = self.latest_reply, None
        messages = self._writer.steps(pairs, limit, reply)
        return Block(messages, size_of(messages), pairs)


def _reply_of(pair: Pair) -> int:
    """Equal for the calls of one native reply."""
    log = vars(pair[0]).get("message_log")
    return id(log[0] if log else pair)


def _with_text(messages: list[BaseMessage], text: str) -> list[BaseMessage]:
    return [*messages[:-1], *join_user_turns([messages[-1], HumanMessage(text)])]
