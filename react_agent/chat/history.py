"""Turns a conversation's earlier turns into the history that an agent's prompt expects."""

from bisect import bisect_left
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, get_buffer_string
from langchain_core.prompts import BasePromptTemplate

from react_agent.chat.turns import Message, Turn
from react_agent.errors import SetupError
from react_agent.execution.executor import ReActExecutor
from react_agent.execution.images import attachments_in
from react_agent.execution.planning.agent import ReActAgent
from react_agent.execution.planning.chat_history import earlier_turns
from react_agent.execution.planning.folding import Block, History, size_of
from react_agent.execution.text import as_text
from react_agent.metering.sizing import InputBounds
from react_agent.prompts.template import HISTORY, takes_messages, variables_of
from react_agent.providers.messages import well_formed_messages
from react_agent.records import StopReason
from react_agent.serialising import well_formed


class ChatHistory:
    """The earlier turns as messages, within `limit` characters.

    It is kept from one turn to the next, so each turn is converted, measured and folded only once.
    It folds down to half of the limit, so that folding is rare and prefix caches hit in between.
    """

    def __init__(self, executor: ReActExecutor, limit: int) -> None:
        self.agent, self._limit = executor.agent, limit
        self._words = executor.words
        self._writer = self.agent.writer if isinstance(self.agent, ReActAgent) else None
        self.blocks = History(summary_limit=limit // 2)
        """A block for each turn that the model is shown, as the agent's protocol writes it."""
        self.bounds = InputBounds()
        self.count = 0
        """How many turns have been added."""
        self._messages: list[BaseMessage] = []
        self._starts, self._offsets = [0], [0]
        """The number of messages, and of characters, before each block and after the last."""

    def add(self, turn: Turn) -> None:
        self.count += 1
        if not (messages := self._messages_for(turn)):
            return
        self._messages += messages
        self._starts.append(len(self._messages))
        self._offsets.append(self._offsets[-1] + sum(len(one.content) for one in messages))
        written = next(earlier_turns(messages, self._writer)) if self._writer else messages
        self.blocks.append(Block(written, size_of(written)))
        total = self._offsets[-1]
        if total - self._offsets[self.blocks.folded] > self._limit:
            self.blocks.fold_first(bisect_left(self._offsets, total - self._limit // 2))

    def messages(self) -> list[BaseMessage]:
        """The history for the run's inputs. Our own planner reads `blocks` instead."""
        whole = self._messages[self._starts[self.blocks.folded] :]
        if self._writer or not self.blocks.folded:
            return whole
        summary = self.blocks.summary(self._words, "folded_turns", self.blocks.summary_limit)
        return [HumanMessage(summary), AIMessage("OK."), *whole]

    def _messages_for(self, turn: Turn) -> list[BaseMessage]:
        """Our notes on a stopped turn go in the user's message, so they are never the model's."""
        words, calls, room = self._words, turn.facts.calls, self._limit // 4
        gave_up = turn.record.reason == StopReason.CANCELLED or not turn.facts.ever_returned
        if gave_up and not calls:
            return []
        parts = [words.cut(turn.input, room)]
        if not turn.is_answered:
            parts.append(words.say("turn_unanswered"))
        elif turn.is_cut_short:
            parts.append(words.say("turn_stopped", answer=words.cut(turn.output, room)))
        if calls:
            parts.append(words.say("turn_calls", calls=words.cut("\n".join(calls), room)))
        messages: list[BaseMessage] = [HumanMessage("\n\n".join(parts))]
        if turn.is_answered and not turn.is_cut_short:
            messages.append(AIMessage(words.cut(turn.output, room)))
        return well_formed_messages(messages)  # The agent may hide its model from us.


def inputs_for(
    executor: ReActExecutor, message: Message, history: list[BaseMessage]
) -> dict[str, Any]:
    """The message and the history, under the names and in the form that the agent takes them."""
    agent, text = executor.agent, well_formed(as_text(message))
    if isinstance(agent, ReActAgent) or (template := _template_of(agent)) is None:
        return {"input": message if attachments_in(message) else text, HISTORY[0]: history}
    if attachments_in(message):
        raise SetupError(
            "This agent's prompt takes only text. To send images or files, use from_llm."
        )
    for name in variables_of(template).intersection(HISTORY):
        as_given = takes_messages(template, name)
        return {"input": text, name: history if as_given else get_buffer_string(history)}
    # The prompt has no place for a history, so that goes in front of the question.
    return {"input": get_buffer_string([*history, HumanMessage(text)]) if history else text}


def _template_of(agent: Any) -> BasePromptTemplate[Any] | None:
    links = getattr(getattr(agent, "runnable", None), "steps", ())
    legacy = getattr(getattr(agent, "llm_chain", None), "prompt", None)
    return next((link for link in links if isinstance(link, BasePromptTemplate)), legacy)
