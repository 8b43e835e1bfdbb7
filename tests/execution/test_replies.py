"""Replies as models write them. The markup samples are model-written, after chat templates."""

import json

import pytest
from langchain_core.messages import AIMessage
from pydantic import BaseModel

from react_agent import ReActExecutor
from react_agent.testing import ScriptedModel, action, answer, tool_calls
from tests.server import Reply

both_protocols = pytest.mark.parametrize("protocol", ["text", "tools"])
DONE = answer("done")


class Stop(BaseModel):
    city: str
    tags: list[str] = []


def look(query: str, limit: int = 1) -> str:
    """Look something up."""
    return f"{query!r} {limit}"


def ship(address: dict, stops: list[Stop] | None = None, note: str | dict = "") -> str:
    """Send a parcel."""
    return repr((address, stops, note))


def run(replies, protocol="tools", tools=(look, ship), **options):
    model = ScriptedModel(replies)
    result = ReActExecutor.from_llm(model, tools, protocol=protocol, **options).invoke("Why?")
    return result, model


def observations(result):
    return [step.observation for step in result.record.steps if step.action]


def call(protocol, name, arguments):
    """A reply that calls a tool with the arguments that this JSON text decodes to."""
    if protocol == "text":
        return action(name, arguments)
    return tool_calls((name, json.loads(arguments)))


@pytest.mark.parametrize(
    "text", ["<think>Let me see.</think>\nParis", "Let me see.\n</think>\n\nParis", "Paris"]
)
def test_a_native_answer_loses_its_reasoning(text):
    assert run([text])[0]["output"] == "Paris"


@pytest.mark.parametrize(
    "text",
    [
        "Close it with </think>",
        "Qwen wraps a call in `<tool_call>` tags.",
        "The <tool_call> tag opens a call.",
        'For example:\n```\n<tool_call>{"name": "f", "arguments": {}}</tool_call>\n```',
        '{"name": "Oslo", "parameters": {"size": 1}}',
        '{"name": "look"}',
        "max(1, 2)",
        "[1, 2]",
        "look",
    ],
)
def test_a_native_answer_that_only_resembles_a_call_is_kept(text):
    assert run([text, "other"])[0]["output"] == text


TEA = '{"name": "look", "arguments": {"query": "tea", "limit": 2}}'
ARGUMENTS = '{"query": "tea", "limit": 2}'
MARKUP = [
    f"<tool_call>\n{TEA}\n</tool_call>",
    f"<think>Hm.</think>I will check. <tool_call>{TEA}</tool_call>",
    f"```xml\n<tool_call>{TEA}</tool_call>\n```",
    f"<|tool_call|>[{TEA}]",
    f"[TOOL_CALLS] [{TEA}]",
    f"[TOOL_CALLS]look[ARGS]{ARGUMENTS}",
    f'<|python_tag|>{{"name": "look", "parameters": {ARGUMENTS}}}<|eom_id|>',
    f"<function=look>{ARGUMENTS}</function>",
    TEA,
    f"```json\n[{TEA}]\n```",
    '[look(query="tea", limit=2)]',
    '<|tool_call_start|>[look("tea", limit=2)]<|tool_call_end|>',
    "<tool_call>\n<function=look>\n<parameter=query>\ntea\n</parameter>\n"
    "<parameter=limit>\n2\n</parameter>\n</function>\n</tool_call>",
    "<tool_call>look\n<arg_key>query</arg_key>\n<arg_value>tea</arg_value>\n"
    "<arg_key>limit</arg_key>\n<arg_value>2</arg_value>\n</tool_call>",
    "<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>function<｜tool▁sep｜>look\n"
    f"```json\n{ARGUMENTS}\n```<｜tool▁call▁end｜><｜tool▁calls▁end｜>",
    "<|tool_calls_section_begin|><|tool_call_begin|>functions.look:0"
    f"<|tool_call_argument_begin|>{ARGUMENTS}<|tool_call_end|><|tool_calls_section_end|>",
    f"<|channel|>commentary to=functions.look <|constrain|>json<|message|>{ARGUMENTS}<|call|>",
    f"<tool_call>{json.dumps({'name': 'look', 'arguments': ARGUMENTS})}</tool_call>",
]


@both_protocols
@pytest.mark.parametrize("text", MARKUP)
def test_a_call_in_a_chat_templates_markup_is_run(text, protocol):
    assert observations(run([text, DONE], protocol)[0]) == ["'tea' 2"]


@pytest.mark.parametrize(
    "text",
    [
        '<invoke name="look"><parameter name="query">tea</parameter></invoke>',
        'One moment.\n<function_calls>\n<invoke name="browse">\n</invoke>\n</function_calls>',
        "<look><query>tea</query></look>",
        "<|tool_call|>[]",
        '<tool_call>{"name": "look", "arguments": {"query": "te',
        f'<tool_call>{TEA}</tool_call>\n<tool_call>{{"name": "look", "argu',
        "<tool_call>\n<function=look>\n<parameter=query>\nte",
        '[look(query="tea"',
        "<think>Let me see.",
        f"<tool_call>{TEA}</tool_call>" * 129,
        f"You can check it like this:\n\n{TEA}\n\nThat gives the price.",
    ],
    ids=lambda text: text[:40],
)
def test_markup_that_cannot_be_read_goes_back(text):
    result, model = run([text, "done"])
    assert (result["output"], observations(result)) == ("done", [])
    assert "could not be used" in model.calls[1][-1].text


def test_unread_markup_is_no_closing_answer():
    result, _ = run([MARKUP[0], '<invoke name="look"></invoke>'], max_iterations=1)
    assert result.record.answer_source == "forced"


def test_calls_read_from_text_make_a_valid_next_request(server):
    server.script = ["Both.\n" + MARKUP[0] + MARKUP[0].replace("tea", "rum"), "done"]
    ReActExecutor.from_llm(server.model(), [look], protocol="tools").invoke("Why?")
    *_, turn, first, second = server.requests[1]["messages"]
    assert turn["content"] == "Both."
    assert [c["id"] for c in turn["tool_calls"]] == [m["tool_call_id"] for m in (first, second)]
    assert (first["content"], second["content"]) == ("'tea' 2", "'rum' 2")


@both_protocols
@pytest.mark.parametrize("name", ["functions.look", "default_api:look", "mcp__docs__look"])
def test_a_namespace_before_a_name_is_dropped(name, protocol):
    result, model = run([call(protocol, name, ARGUMENTS), DONE], protocol)
    assert observations(result) == ["'tea' 2"]
    assert all(made["name"] == "look" for made in model.calls[1][-2].tool_calls)


def test_a_namespace_that_is_part_of_a_tools_name_is_kept():
    def docs_look(query: str) -> str:
        """Look in the docs."""
        return "docs"

    result, _ = run([action("api.docs.look", "tea"), DONE], "text", [look, docs_look])
    assert observations(result) == ["docs"]


def test_native_calls_under_the_text_protocol_run_and_are_sent_back_as_text(server):
    server.script = [Reply(calls=[("look", {"query": "tea"}), ("look", {"query": "rum"})]), DONE]
    result = ReActExecutor.from_llm(server.model(), [look]).invoke("Why?")
    assert observations(result) == ["'tea' 1", "'rum' 1"]
    messages = server.requests[1]["messages"]
    assert messages[-2]["content"] == 'Action: look\nAction Input: {"query": "rum"}'
    assert not any(m["role"] == "tool" or m.get("tool_calls") for m in messages)


def test_a_truncated_native_call_does_not_run_under_the_text_protocol():
    reply = tool_calls(("look", {"query": "te"}))
    reply.response_metadata = {"finish_reason": "length"}
    result, _ = run([reply, DONE], "text")
    assert (result.record.reason, any(observations(result))) == ("truncated", False)


@both_protocols
def test_json_in_a_string_is_decoded_only_where_no_string_is_allowed(protocol):
    stops = json.dumps([json.dumps({"city": "[1]", "tags": '["a"]'})])
    given = json.dumps({"address": '{"city": "Oslo"}', "stops": stops, "note": '{"a": 1}'})
    result, _ = run([call(protocol, "ship", given), DONE], protocol)
    expected = ({"city": "Oslo"}, [Stop(city="[1]", tags=["a"])], '{"a": 1}')
    assert observations(result) == [repr(expected)]


def test_text_arguments_that_were_encoded_twice_are_decoded():
    result, _ = run([action("look", json.dumps(ARGUMENTS)), DONE], "text")
    assert observations(result) == ["'tea' 2"]


def test_native_arguments_that_were_encoded_twice_are_decoded(server):
    server.script = [Reply(calls=[("look", ARGUMENTS)]), "done"]
    agent = ReActExecutor.from_llm(server.model(streaming=True), [look], protocol="tools")
    assert observations(agent.invoke("Why?")) == ["'tea' 2"]
    (made,) = server.requests[1]["messages"][-2]["tool_calls"]
    assert made["function"]["arguments"] == ARGUMENTS


@both_protocols
@pytest.mark.parametrize(
    "path",
    [r"C:\temp\new.txt", r"D:\new", r"open C:\notes\todo.md now", r".\tests", r"docs\readme.md"],
)
def test_a_path_whose_backslashes_read_as_escapes_goes_back(path, protocol):
    result, model = run([call(protocol, "look", f'{{"query": "{path}"}}'), DONE], protocol)
    assert observations(result) == []
    assert "backslash twice" in model.calls[1][-1].text


@pytest.mark.parametrize(
    "path", [r"C:\Users\tom\new.txt", r"C:\Program Files\temp", r"src\app\t.py"]
)
def test_a_path_that_is_not_valid_json_arrives_as_written(path):
    result, _ = run([action("look", f'{{"query": "{path}"}}'), DONE], "text")
    assert observations(result) == [f"{path!r} 1"]


@both_protocols
@pytest.mark.parametrize(
    "text",
    [
        "C:\\temp\\new.txt",
        "one\ntwo\tthree",
        "Q:\nwhy?\nA:\nbecause",
        "Option C:\nleave now",
        "for c in d:\n\tprint(c)",
        "cd C:\\work\ndir",
        "a.txt\nb.txt",
    ],
)
def test_real_escapes_still_work(text, protocol):
    result, _ = run([call(protocol, "look", json.dumps({"query": text})), DONE], protocol)
    assert observations(result) == [f"{text!r} 1"]


def test_two_calls_with_one_id_both_run_and_get_their_own():
    calls = [{"name": "look", "args": {"query": query}, "id": "a"} for query in ("tea", "rum")]
    blocks = [{"type": "tool_use", "id": "a", "name": "look", "input": c["args"]} for c in calls]
    _, model = run([AIMessage(blocks, tool_calls=calls), "done"])
    *_, turn, first, second = model.calls[1]
    assert [made["id"] for made in turn.tool_calls] == [first.tool_call_id, second.tool_call_id]
    assert first.tool_call_id != second.tool_call_id
    assert (turn.content, first.text, second.text) == ([], "'tea' 1", "'rum' 1")


def find(query: str) -> str:
    """Find nothing."""
    return "No results."


@pytest.mark.parametrize("write", [action, lambda name, text: action(name, {"query": text})])
@pytest.mark.parametrize(
    ("queries", "reason"),
    [
        (["green tea", "Green tea", "green  tea."], "repetition"),
        (["C", "C++", "C#"], "final_answer"),
        (["1.5", "15", "-15"], "final_answer"),
    ],
)
def test_inputs_that_differ_only_in_form_are_repeats(write, queries, reason):
    result, _ = run([*(write("find", query) for query in queries), DONE], "text", [find])
    assert result.record.reason == reason
