"""Whatever was done to a chat history, the request is valid and keeps its facts."""

import json

import pytest
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage

from react_agent.testing import answer
from tests.agents import echo, own, own_native


def calling(*ids):
    return AIMessage(
        "", tool_calls=[{"name": "echo", "args": {"text": f"arg-{i}"}, "id": i} for i in ids]
    )


WHOLE = [
    HumanMessage("fact-question"),
    calling("a", "b"),
    ToolMessage("fact-a", tool_call_id="a"),
    ToolMessage("fact-b", tool_call_id="b"),
    AIMessage("fact-answer"),
    HumanMessage("fact-again \ud83d"),
    calling("a"),
    ToolMessage("fact-a2", tool_call_id="a"),
]
HISTORIES = [
    *(WHOLE[start:end] for start in range(5) for end in (2, 3, 5, 7, 8) if start < end),
    [WHOLE[0], WHOLE[1], HumanMessage("fact-between"), WHOLE[3], WHOLE[2]],
    [WHOLE[0], calling("a", "a"), WHOLE[2], WHOLE[7]],
]


def assert_valid(request):
    """OpenAI's rules for tool messages, and no two user messages in a row."""
    waiting, previous = [], None
    for message in request["messages"]:
        if message["role"] == "tool":
            waiting.remove(message["tool_call_id"])
        else:
            assert not waiting
            waiting = [call["id"] for call in message.get("tool_calls", ())]
            assert len(set(waiting)) == len(waiting)
            assert not waiting or "tools" in request
        assert not previous == message["role"] == "user"
        previous = message["role"]
    assert not waiting


@pytest.mark.parametrize(
    ("build", "tools"), [(own, [echo]), (own_native, [echo]), (own_native, [])]
)
def test_any_part_of_a_history_gives_a_valid_request_with_its_facts(server, build, tools):
    server.script = [answer("ok")]
    agent = build(server.model(), tools)
    for history in HISTORIES:
        assert agent.invoke({"input": "Now? \udc00", "chat_history": history}).record.finished
        assert_valid(request := server.requests[-1])
        facts = [message.text.split()[0] for message in history if message.text]
        facts += [call["args"]["text"] for m in history for call in getattr(m, "tool_calls", ())]
        assert all(fact in json.dumps(request) for fact in facts)
