"""Reads and rewrites the graph's list of messages."""

from collections.abc import Mapping, Sequence
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage

from react_agent.execution.images import with_text
from react_agent.execution.state import with_note
from react_agent.execution.text import as_text
from react_agent.prompts.wording import Wording

_SHORTEST_RESULT = 200


def question_in(messages: Sequence[BaseMessage]) -> str | None:
    """The text of the user's latest message."""
    return next((as_text(one) for one in reversed(messages) if one.type == "human"), None)


def latest_reply(messages: Sequence[BaseMessage]) -> AIMessage | None:
    return next((one for one in reversed(messages) if isinstance(one, AIMessage)), None)


def latest_results(messages: Sequence[BaseMessage]) -> dict[str, ToolMessage]:
    """The tool messages after the model's latest reply, by the id of their call."""
    results = {}
    for message in reversed(messages):
        if isinstance(message, AIMessage):
            break
        if isinstance(message, ToolMessage):
            results[message.tool_call_id] = message
    return results


def error_result(call: Mapping[str, Any], text: str) -> ToolMessage:
    return ToolMessage(text, tool_call_id=call["id"], name=call["name"], status="error")


def missing_results(messages: Sequence[BaseMessage], text: str) -> list[ToolMessage]:
    """A result with this text for each call of the latest reply that has none."""
    reply, answered = latest_reply(messages), latest_results(messages)
    calls = reply.tool_calls if reply else ()
    return [error_result(call, text) for call in calls if call["id"] not in answered]


def call_key(reply: BaseMessage | None, call: Mapping[str, Any]) -> str:
    """Some providers number the calls of each reply afresh, so a call's id is not enough."""
    return f"{reply and reply.id} {call['id']}"


def with_every_result(
    messages: Sequence[BaseMessage], text: str, saved: Mapping[str, BaseMessage | None]
) -> list[BaseMessage]:
    """The history, with a result for each call that a failed or cancelled run left without one.

    That is the one `saved` under its `call_key`, or else an error with this text.
    """
    answered = {one.tool_call_id for one in messages if isinstance(one, ToolMessage)}
    repaired: list[BaseMessage] = []
    for message in messages:
        repaired.append(message)
        if isinstance(message, AIMessage) and message is not messages[-1]:
            calls = [call for call in message.tool_calls if call["id"] not in answered]
            repaired += [saved.get(call_key(message, c)) or error_result(c, text) for c in calls]
    return repaired


def with_notes(messages: Sequence[BaseMessage], notes: Mapping[str, str]) -> list[Any]:
    """The messages, with our notes added to the results of the calls that have these ids."""
    return [
        one.model_copy(update={"content": with_note(one.content, notes[one.tool_call_id])})
        if isinstance(one, ToolMessage) and one.tool_call_id in notes
        else one
        for one in messages
    ]


def with_shorter_results(messages: Sequence[BaseMessage], words: Wording) -> list[Any] | None:
    """The messages, with the longest tool results cut by half. `None` if all of them are short."""
    texts = {at: as_text(one) for at, one in enumerate(messages) if isinstance(one, ToolMessage)}
    limit = max(map(len, texts.values()), default=0) // 2
    if limit < _SHORTEST_RESULT:
        return None
    shorter = list(messages)
    for at, text in texts.items():
        if len(text) > limit:
            content = with_text(messages[at].content, words.cut(text, limit))
            shorter[at] = messages[at].model_copy(update={"content": content})
    return shorter
