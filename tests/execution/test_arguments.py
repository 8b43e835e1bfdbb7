"""Arguments as models really write them, and results that tools really return, on every way in."""

import json
from functools import reduce
from typing import Annotated, Literal

import pytest
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import InjectedToolArg, InjectedToolCallId, StructuredTool, Tool, tool
from langgraph.types import Command
from pydantic import BaseModel, ConfigDict, Field

from react_agent.testing import ScriptedModel, action, answer, tool_calls
from tests.agents import echo, own, own_native
from tests.execution.test_calls import run
from tests.execution.test_judge import WAYS_IN, every_way_in, sync_and_async
from tests.server import Reply

EXECUTORS = ["text", "tools", "stock text", "stock tools"]
WITH_OBJECTS = ["text", "tools", "stock tools", "middleware"]
NATIVE = ["tools", "stock tools", "middleware"]


def calling(way, name, arguments):
    return tool_calls((name, arguments)) if way.native else action(name, arguments)


def statuses(record):
    return " ".join(step.status for step in record.steps)


def lenient(way):
    return {"handle_parsing_errors": True} if way.build else {}


class Options(BaseModel):
    dry_run: bool = False


@pytest.mark.parametrize("name", WITH_OBJECTS)
@sync_and_async
def test_a_call_with_an_unknown_argument_goes_back_to_the_model(name, is_async):
    way, made = WAYS_IN[name], []

    def delete(path: str, dry_run: bool = False, each: list[Options] | None = None) -> str:
        """Delete."""
        made.append(dry_run)
        return "Done"

    tries = [{"dryRun": True}, {"each": [{"dryRun": True}]}, {"dry_run": True, "note": None}]
    replies = [calling(way, "delete", {"path": "a", **one}) for one in tries]
    record, model = run(way, [*replies, way.answers("Done")], [delete], is_async)
    assert (made, statuses(record)) == ([True], "failed failed ok answer")
    assert "dryRun: no such argument. Use path, dry_run, each." in model.calls[1][-1].text
    assert "each.0.dryRun: no such argument. Use dry_run." in model.calls[2][-1].text


@pytest.mark.parametrize("name", WITH_OBJECTS)
@pytest.mark.parametrize("wrong", [{"name": "Ada"}, {"person": "Ada", "also": "Bo"}])
def test_a_tool_of_one_string_does_not_run_on_an_object_with_a_wrong_key(name, wrong):
    way, asked = WAYS_IN[name], []

    def find_room(person: str) -> str:
        """Find a person's room. Returns JSON, as in {"room": 4}."""
        asked.append(person)
        return "4"

    replies = [calling(way, "find_room", one) for one in (wrong, {"person": "Ada"})]
    record, model = run(way, [*replies, way.answers("4")], [find_room], False)
    assert (asked, statuses(record)) == (["Ada"], "failed ok answer")
    assert "no such argument. Use person." in model.calls[1][-1].text


def post(text: str) -> str:
    """Send a request. The input should be a JSON string with the keys "url" and "data"."""
    return text


def store(row: Annotated[str, Field(description="A dict of columns")]) -> str:
    """Store a row."""
    return row


@pytest.mark.parametrize(
    ("made", "written", "received"),
    [
        (post, '{"url": "a", "data": {}}', '{"url": "a", "data": {}}'),
        (store, '{"name": "Ada"}', '{"name": "Ada"}'),
        (echo, r'{"text": "{\"a\": 1}"}', '{"a": 1}'),
        (Tool("plain", echo, "Takes JSON."), '{"name": "Ada"}', '{"name": "Ada"}'),
        (Tool("plain", echo, "Find a room."), '{"input": "Ada"}', "Ada"),
        (Tool("plain", echo, "Find a room."), '{"a": "x", "b": "y"}', '{"a": "x", "b": "y"}'),
    ],
)
def test_a_tool_that_takes_json_as_a_string_gets_it(made, written, received):
    name = getattr(made, "name", None) or made.__name__
    replies = [f"Action: {name}\nAction Input: {written}", answer("Done")]
    record, _ = run(WAYS_IN["text"], replies, [made], False)
    assert record.steps[0].observation == received


class Aliased(BaseModel):
    dry_run: bool = Field(False, validation_alias="dryRun")


class Open(BaseModel):
    model_config = ConfigDict(extra="allow")
    path: str = ""


@pytest.mark.parametrize(
    ("schema", "seen"),
    [
        (Aliased, {"dry_run": True}),
        (Open, {"path": "", "dryRun": True}),
        ({"type": "object", "properties": {}}, {"dryRun": True}),
        ({"properties": {"a": {}}, "additionalProperties": True}, {"dryRun": True}),
    ],
)
def test_a_name_that_the_schema_takes_is_not_unknown(schema, seen):
    show = StructuredTool(name="show", description="Show.", args_schema=schema, func=lambda **a: a)
    model = ScriptedModel([tool_calls(("show", {"dryRun": True})), "Done"])
    assert json.loads(own_native(model, [show]).invoke("?").record.steps[0].observation) == seen


def test_nobody_is_asked_to_approve_a_call_with_an_unknown_argument():
    model, asked = ScriptedModel([tool_calls(("echo", {"text": "a", "loud": True})), "Done"]), []
    agent = own_native(model, [echo], require_approval=["echo"], approver=asked.append)
    assert (statuses(agent.invoke("?").record), asked) == ("failed answer", [])


def total(numbers: list[int]) -> int:
    """Add up."""
    return sum(numbers)


@pytest.mark.parametrize("name", ["text", "tools", "middleware"])
@pytest.mark.parametrize(
    ("function", "written", "seen"),
    [
        (echo, json.dumps('{"text": "hi"}'), "hi"),
        (echo, '[{"text": "hi"}]', "hi"),
        (echo, '"hi"', "hi"),
        (total, "[1, 2]", "3"),
        (echo, '["a", "b"]', None),
        (echo, json.dumps('{"text": "h'), None),
        (echo, '[{"text": "a"}, {"text": "b"}]', None),
        (total, "3", None),
    ],
)
def test_arguments_that_are_no_object_are_read_if_they_have_one_reading(
    name, function, written, seen
):
    way = WAYS_IN[name]
    call = {"name": function.__name__, "args": written, "id": "1", "error": None}
    replies = [AIMessage("", invalid_tool_calls=[call]), way.answers("Done")]
    first = run(way, replies, [function], is_async=False)[0].steps[0]
    assert (first.status, first.observation) == ("ok", seen) if seen else first.status == "unusable"


def nested(depth):
    return reduce(lambda inner, _: {"a": inner}, range(depth), 1)


def keep(data: dict) -> str:
    """Keep."""
    return "Kept"


@pytest.mark.parametrize("name", NATIVE)
@sync_and_async
@pytest.mark.parametrize(
    ("calls", "note"),
    [
        ([("echo", '{"text": "hi"}')], "valid arguments"),
        ([("echo", ["a", "b"])], "valid arguments"),
        ([("keep", {"data": nested(900)})], "at most 50 levels"),
        ([("echo", {"text": "hi"})] * 129, "at most 128 calls"),
    ],
    ids=["a string", "a list", "too deep", "too many"],
)
def test_a_real_clients_unusable_calls_go_back_to_the_model(server, name, is_async, calls, note):
    way, server.script = WAYS_IN[name], [Reply(calls=calls), "Done"]
    record, _ = run(way, server.model(), [echo, keep], is_async, **lenient(way))
    assert (statuses(record), record.output) == ("unusable answer", "Done")
    assert note in record.steps[0].observation


def annotated(text: str, settings: Annotated[RunnableConfig, InjectedToolArg]) -> str:
    """Say who is asking."""
    return f"{settings['configurable']['user']} {settings['metadata']['desk']}"


def optional(text: str, config: Annotated[RunnableConfig | None, InjectedToolArg] = None) -> str:
    """Say who is asking."""
    return annotated(text, config)


@sync_and_async
@pytest.mark.parametrize(
    ("name", "function"),
    [
        *((name, annotated) for name in WAYS_IN),
        ("tools", tool(annotated)),
        ("text", optional),
        ("stock tools", tool(optional)),
    ],
)
def test_a_function_that_asks_for_the_config_gets_the_runs(name, function, is_async):
    way, called = WAYS_IN[name], getattr(function, "name", None) or function.__name__
    config = {"configurable": {"user": "Ann"}, "metadata": {"desk": 7}}
    record, _ = run(way, [way.calls(called), way.answers("Done")], [function], is_async, config)
    assert record.steps[0].observation == "Ann 7"


@pytest.mark.parametrize("name", EXECUTORS)
@sync_and_async
def test_a_command_gives_its_message_or_is_refused(name, is_async):
    way = WAYS_IN[name]

    def hand_over(text: str) -> Command:
        """Pass the question on."""
        update = {"messages": [{"role": "tool", "content": "Noted", "tool_call_id": "1"}]}
        return (
            Command(update=update | {"user": 1}, goto="b")
            if text == "b"
            else Command(update=update)
        )

    replies = [way.calls("hand_over"), way.calls("hand_over", "b"), way.answers("Done")]
    record, model = run(way, replies, [hand_over], is_async)
    assert (statuses(record), record.steps[0].observation) == ("ok failed answer", "Noted")
    assert "not done: update user, goto.\nNoted" in record.steps[1].observation
    assert "Command(" not in str(model.calls)


def test_a_command_may_name_its_call_and_carry_an_artifact():
    def note(call_id: Annotated[str, InjectedToolCallId]) -> list:
        """Take a note."""
        return [Command(update={"messages": [ToolMessage("Ok", tool_call_id=call_id, artifact=1)]})]

    result = own_native(ScriptedModel([tool_calls(("note", {})), "Done"]), [note]).invoke("?")
    assert (result.record.steps[0].observation, result.artifacts) == ("Ok", [1])


@every_way_in
@pytest.mark.parametrize(
    ("value", "seen"),
    [
        ("Café\n".encode() + b"menu", "Café\nmenu"),
        (b"\x89PNG\r\n" + bytes(2000), "[2,006 bytes of a PNG image]"),
        (b"\x00\x01", "[2 bytes of binary data, or of text that is not UTF-8]"),
    ],
)
def test_bytes_are_shown_as_their_text_or_as_a_note(way, value, seen):
    def read(text: str) -> bytes:
        """Read."""
        return value

    record, model = run(way, [way.calls("read"), way.answers("Done")], [read], is_async=False)
    assert record.steps[0].observation == seen
    assert seen in model.calls[1][-1].text


def test_bytes_inside_data_are_shown_as_text_too():
    def read(text: str) -> dict:
        """Read."""
        return {"body": "é".encode()}

    agent = own(ScriptedModel([action("read", "a"), answer("Done")]), [read])
    assert agent.invoke("?").record.steps[0].observation == '{"body": "é"}'


class Cat(BaseModel):
    kind: Literal["cat"]
    weight: int = Field(gt=0, description="in grams")


class Dog(BaseModel):
    kind: Literal["dog"]
    walks: dict[str, tuple[int, int]]


def test_the_text_prompt_shows_nested_descriptions_and_a_unions_tags():
    def admit(pets: list[Annotated[Cat | Dog, Field(discriminator="kind")]]) -> str:
        """Admit."""

    model = ScriptedModel([answer("Done")])
    own(model, [admit]).invoke("?")
    assert (
        'admit(pets: list[{kind: "cat", weight: int} | {kind: "dog", '
        "walks: dict[str, [int, int]]}]): Admit.\n  pets[].weight: in grams (exclusiveMinimum 0)\n"
    ) in model.calls[0][0].text


def test_a_plain_functions_metadata_applies():
    def once(text: str) -> str:
        """Give the text back."""
        return text

    once.metadata = {"max_calls": 1}
    replies = [action("once", "a"), action("once", "b"), answer("Done")]
    record, _ = run(WAYS_IN["text"], replies, [once], False)
    assert "may be called only 1" in record.steps[1].observation
