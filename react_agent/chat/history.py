"""Turns a conversation's earlier turns into the history that an agent's prompt expects."""

from collections.abc import Iterable
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, get_buffer_string
from langchain_core.prompts import BasePromptTemplate

from react_agent.chat.turns import Turn
from react_agent.execution.executor import ReActExecutor
from react_agent.execution.planning.agent import ReActAgent
from react_agent.execution.planning.folding import Block, History
from react_agent.execution.text import sendable
from react_agent.prompts.template import HISTORY, takes_messages, variables_of
from react_agent.prompts.wording import Wording
from react_agent.records import StopReason


def inputs_for(
    executor: ReActExecutor, text: str, turns: Iterable[Turn], limit: int
) -> dict[str, Any]:
    agent, text = executor.agent, sendable(text)
    history = _messages(turns, limit, executor._current_setup().words)
    template = _template_of(agent)
    if isinstance(agent, ReActAgent) or template is None:
        return {"input": text, HISTORY[0]: history}
    for name in variables_of(template).intersection(HISTORY):
        as_given = takes_messages(template, name)
        return {"input": text, name: history if as_given else get_buffer_string(history)}
    # The prompt has no place for a history, so that goes in front of the question.
    return {"input": get_buffer_string([*history, HumanMessage(text)]) if history else text}


def _messages(turns: Iterable[Turn], limit: int, words: Wording) -> list[BaseMessage]:
    """Folds down to half of the limit, so that it happens seldom and prefix caches hit between."""
    history = History()
    for turn in turns:
        if turn.record.reason != StopReason.CANCELLED:
            question = sendable(words.cut(turn.input, limit // 4))
            answer = sendable(words.cut(turn.output, limit // 4))
            messages = [HumanMessage(question), AIMessage(answer)]
            history.append(Block(messages, len(question) + len(answer)))
            if history.size > limit:
                history.fold_to(limit // 2)
    summary = history.summary(words, "folded_turns", limit // 4)
    return [*([HumanMessage(summary), AIMessage("OK.")] if summary else []), *history.messages()]


def _template_of(agent: Any) -> BasePromptTemplate[Any] | None:
    links = getattr(getattr(agent, "runnable", None), "steps", ())
    legacy = getattr(getattr(agent, "llm_chain", None), "prompt", None)
    return next((link for link in links if isinstance(link, BasePromptTemplate)), legacy)
