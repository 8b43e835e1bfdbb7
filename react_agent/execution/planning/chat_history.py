"""Turns a caller's `chat_history` into a valid conversation that keeps all of its facts.

A history may come from another kind of agent, or have been trimmed in the middle of a turn. So it
may hold native tool calls under the text protocol, a result with no call, or a call with no result.
"""

from collections.abc import Iterator, Sequence
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, convert_to_messages

from react_agent.execution.images import with_attachments
from react_agent.execution.planning.messages import MessageWriter, join_user_turns
from react_agent.execution.text import as_text


def earlier_turns(history: Any, writer: MessageWriter) -> Iterator[list[BaseMessage]]:
    """Each turn of the history: a user's message and all that follows it."""
    if isinstance(history, str):
        yield [HumanMessage(history)]
        return
    messages = convert_to_messages(history)
    results, answered = _match_results(messages)
    turn: list[BaseMessage] = []
    for at, message in enumerate(messages):
        if message.type == "human":
            if turn:
                yield join_user_turns(turn)
            turn = [writer.question(message)]
        elif isinstance(message, AIMessage):
            if not turn and message.tool_calls:  # Some providers want a user's turn before a call.
                turn.append(HumanMessage(writer.words.say("history_trimmed")))
            turn += _reply(message, results.get(at, {}), writer)
        elif message.type not in ("tool", "function"):
            turn.append(message)
        elif at not in answered:
            turn.append(_orphan_result(message, writer))
    if turn:
        yield join_user_turns(turn)


def _match_results(messages: Sequence[BaseMessage]) -> tuple[dict[int, dict[int, Any]], set[int]]:
    """The results of each reply's calls, by position, and the positions of the matched results."""
    open_calls: dict[str | None, list[tuple[int, int]]] = {}
    results: dict[int, dict[int, Any]] = {}
    answered = set()
    for at, message in enumerate(messages):
        if isinstance(message, AIMessage):
            ids = [call["id"] for call in message.tool_calls]
            for call_id in ids:  # A later reply may use the same id again.
                open_calls[call_id] = [(at, n) for n, other in enumerate(ids) if other == call_id]
        elif message.type == "tool" and (calls := open_calls.get(vars(message)["tool_call_id"])):
            reply, number = calls.pop(0)
            results.setdefault(reply, {})[number] = message.content
            answered.add(at)
    return results, answered


def _reply(message: AIMessage, results: dict[int, Any], writer: MessageWriter) -> list[BaseMessage]:
    text, calls = str(message.text), message.tool_calls
    if not calls:
        if not text.strip():
            return []
        is_plain = writer.native and message.content == text and not message.invalid_tool_calls
        return [
            message if is_plain else AIMessage(text if writer.native else f"Final Answer: {text}")
        ]
    values = [results.get(n, writer.words.say("no_result")) for n in range(len(calls))]
    if not (writer.native and writer.has_tools):
        written: list[BaseMessage] = []
        for call, value in zip(calls, values, strict=True):
            thought, text = f"Thought: {text}\n" if text.strip() else "", ""
            action = f"Action: {call['name']}\nAction Input: {as_text(call['args'])}"
            written += [AIMessage(thought + action), writer.observations([value])]
        return written
    ids = [call["id"] or "" for call in calls]
    if message.invalid_tool_calls or not all(ids) or len(set(ids)) < len(ids):
        ids = [f"{call_id or 'call'}_{n}" for n, call_id in enumerate(ids)]
        calls = [call | {"id": call_id} for call, call_id in zip(calls, ids, strict=True)]
        message = AIMessage(text, tool_calls=calls)
    return [message, *writer.tool_results(ids, values)]


def _orphan_result(message: BaseMessage, writer: MessageWriter) -> HumanMessage:
    text, images = writer.split(message.content)
    text = writer.words.say(
        "earlier_result", result=f"{message.name}: {text}" if message.name else text
    )
    return HumanMessage(with_attachments(text, images))
