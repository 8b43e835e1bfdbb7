"""Turns a conversation's earlier turns into the history that an agent's prompt expects."""

from collections.abc import Sequence
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, get_buffer_string
from langchain_core.prompts import BasePromptTemplate

from react_agent.chat.turns import Turn
from react_agent.execution.executor import ReActExecutor
from react_agent.execution.planning.agent import ReActAgent
from react_agent.prompts.template import HISTORY, takes_messages, variables_of
from react_agent.prompts.wording import Wording, brief
from react_agent.records import StopReason

_SUMMARY_LINES = 20


def inputs_for(
    executor: ReActExecutor, text: str, turns: Sequence[Turn], limit: int
) -> dict[str, Any]:
    agent = executor.agent
    history = _messages(turns, limit, executor._current_setup().words)
    template = _template_of(agent)
    if isinstance(agent, ReActAgent) or template is None:
        return {"input": text, HISTORY[0]: history}
    for name in variables_of(template).intersection(HISTORY):
        as_given = takes_messages(template, name)
        return {"input": text, name: history if as_given else get_buffer_string(history)}
    # The prompt has no place for a history, so that goes in front of the question.
    return {"input": get_buffer_string([*history, HumanMessage(text)]) if history else text}


def _messages(turns: Sequence[Turn], limit: int, words: Wording) -> list[BaseMessage]:
    """Folds down to half of the limit, so that it happens seldom and prefix caches hit between."""
    said = [
        (words.cut(turn.input, limit // 4), words.cut(turn.output, limit // 4))
        for turn in turns
        if turn.record.reason != StopReason.CANCELLED
    ]
    folded = size = 0
    for exchange in said:
        size += sum(map(len, exchange))
        if size > limit:
            while size > limit // 2:
                size -= sum(map(len, said[folded]))
                folded += 1
    whole = said[folded:]
    if folded:
        lines = [f"{brief(question)} / {brief(answer)}" for question, answer in said[:folded]]
        whole.insert(0, (words.summary("folded_turns", lines, _SUMMARY_LINES), "OK."))
    return [m for question, answer in whole for m in (HumanMessage(question), AIMessage(answer))]


def _template_of(agent: Any) -> BasePromptTemplate[Any] | None:
    links = getattr(getattr(agent, "runnable", None), "steps", ())
    legacy = getattr(getattr(agent, "llm_chain", None), "prompt", None)
    return next((link for link in links if isinstance(link, BasePromptTemplate)), legacy)
