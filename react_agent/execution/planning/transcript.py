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

from react_agent.execution.images import attachments_in, with_attachments
from react_agent.execution.planning.chat_history import earlier_turns
from react_agent.execution.planning.folding import BYTES_PER_TOKEN, Block, History, size_of
from react_agent.execution.planning.messages import MessageWriter, join_user_turns
from react_agent.execution.state import Pair, Summary
from react_agent.execution.text import as_text
from react_agent.prompts.template import HISTORY, SCRATCHPAD, Prompt, takes_messages
from react_agent.serialising import well_formed

# Folding starts when the prompt fills this share of the window.
_FOLD_AT = 0.75
# Of the room that the prompt's opening leaves, folding keeps these shares for whole steps and for
# summaries. The rest is left free, so that folding is rare and prefix caches hit in between.
_WHOLE_SHARE, _SUMMARY_SHARE = 0.2, 0.45
_SUMMARY_ROUNDING = 256
_SHORTEST_OBSERVATION = 200


class Transcript:
    """`window` is the model's context window in tokens, and `extra` is more system text.

    `turns` is the history that a chat keeps. It stands in for the one in `inputs`, and whatever
    this run folds or summarizes in it stays so for the next run.
    """

    def __init__(
        self,
        prompt: Prompt,
        writer: MessageWriter,
        inputs: Mapping[str, Any],
        extra: str | None,
        window: int,
        turns: History | None = None,
    ) -> None:
        self._prompt, self._writer, self._words = prompt, writer, prompt.words
        self._inputs, self._extra, self._window = inputs, extra, window
        self.turns, self.steps = History(), History()
        self.summary_room = self._summary_size = 0
        """How many bytes the summaries may have."""
        self._observation_limit: int | None = None
        self.latest_reply: AIMessage | None = None
        """The model's last message, which is reused if it says just what its step's log says."""
        self._messages: list[BaseMessage] | None = self._render()
        self._opening_size = size_of(self._messages)
        if turns is not None:
            self._take_over(turns)
            return
        history = next((inputs[name] for name in HISTORY if inputs.get(name)), ())
        for turn in earlier_turns(history, writer) if history else ():
            self.turns.append(Block(turn, size_of(turn)))
            self._messages = None
            self._fold_if_full()

    def extend(self, pairs: Sequence[Pair]) -> None:
        """Add the steps that were taken since the last call."""
        for _, group in groupby(pairs, _reply_of):
            block = self._block(list(group))
            self.steps.append(block)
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
        """Make the prompt much shorter, but keep the latest steps. False if nothing can fold."""
        before = self._size
        self._fold_within(0.6 * (before - self._opening_size))
        self.messages()
        return self._size < before

    def set_summary(self, summary: Summary) -> None:
        history: History = getattr(self, summary.of)
        history.set_summary(summary.count, summary.text)
        self.summary_room = max(self.summary_room, len(well_formed(summary.text).encode()))
        self._messages = None

    def shorten_latest(self) -> bool:
        """Halve the latest observations. False if they are short already."""
        pairs = self.steps.blocks[-1].pairs if self.steps.blocks else ()
        longest = self._observation_limit or max((len(as_text(o)) for _, o in pairs), default=0)
        if not pairs or longest // 2 < _SHORTEST_OBSERVATION:
            return False
        self._observation_limit = longest // 2
        self.steps.replace_latest(self._block(pairs, self._observation_limit))
        self._messages = None
        return True

    @property
    def _size(self) -> int:
        return self._opening_size + self._summary_size + self.turns.size + self.steps.size

    @property
    def _room(self) -> float:
        """What the window has for turns, steps and summaries."""
        return _FOLD_AT * self._window * BYTES_PER_TOKEN - self._opening_size

    def _take_over(self, turns: History) -> None:
        self.turns = turns
        if turns.blocks:
            # Rounded, so that a question of another length seldom changes the summary.
            room = int(_SUMMARY_SHARE * self._room) // _SUMMARY_ROUNDING * _SUMMARY_ROUNDING
            self.summary_room, self._messages = max(min(room, turns.summary_limit), 0), None
            self._summaries()
            self._fold_if_full()

    def _fold_if_full(self) -> None:
        if self._size - self._opening_size > self._room:
            self._fold_within(self._room)

    def _fold_within(self, room: float) -> None:
        """Earlier turns fold before this run's own steps do."""
        self.turns.fold_to(_WHOLE_SHARE * room - self.steps.size)
        self.steps.fold_to(_WHOLE_SHARE * room - self.turns.size, keep=1)
        self.summary_room = max(int(min(_SUMMARY_SHARE * room, room - self.steps.size)), 0)
        self._summary_size, self._messages = 0, None

    def _summaries(self) -> tuple[str | None, str | None]:
        """Those of the earlier turns and of the steps, which share the room."""
        room = self.summary_room // 2 if self.steps.folded else self.summary_room
        turns = self.turns.summary(self._words, "folded_turns", room)
        steps = self.steps.summary(
            self._words, "folded_steps", self.summary_room - len(turns or "")
        )
        self._summary_size = size_of([HumanMessage(text) for text in (turns, steps) if text])
        return turns, steps

    def _render(self) -> list[BaseMessage]:
        prompt, turns, steps = self._prompt, self.turns.messages(), self.steps.messages()
        values = dict(self._inputs)
        question = self._inputs.get("input")
        images: list[Any] = []
        if "input" in prompt.variables and attachments_in(question):
            values["input"], images = self._writer.split(question, from_user=True)
        for name in prompt.variables.intersection(HISTORY):
            values[name] = (
                turns if takes_messages(prompt.template, name) else get_buffer_string(turns)
            )
        if prompt.variables.intersection(HISTORY):
            turns = []
        turn_summary, step_summary = self._summaries()
        if SCRATCHPAD in prompt.variables:
            steps = [HumanMessage(step_summary), *steps] if step_summary else steps
            as_messages = takes_messages(prompt.template, SCRATCHPAD)
            values[SCRATCHPAD] = steps if as_messages else "".join(f"{m.text}\n" for m in steps)
            steps, step_summary = [], None

        extras = [self._extra, turn_summary]
        opening = prompt.opening(values, "\n\n".join(filter(None, extras)))
        if "input" not in prompt.variables:
            opening.append(self._writer.question(question))
        asked = max(n for n, message in enumerate(opening) if n == 0 or message.type == "human")
        if images:
            opening[asked] = HumanMessage(with_attachments(opening[asked].text, images))
        opening[asked : asked + 1] = turns[:-1] + join_user_turns([*turns[-1:], opening[asked]])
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
