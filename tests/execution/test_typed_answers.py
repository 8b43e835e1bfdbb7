"""`response_format=` and `fallback=`, on every way that a run can end."""

import json
from dataclasses import dataclass
from typing import Literal, NotRequired, TypedDict

import pytest
from langchain_core.tools import tool
from pydantic import BaseModel

from react_agent import CancelToken, SetupError
from react_agent.testing import ScriptedModel, action, answer, tool_calls
from tests.agents import echo, enter, own, own_native, reasons, stock
from tests.server import Reply, prompt_of


class Ticket(BaseModel):
    status: Literal["solved", "escalate"]
    amount: float = 0


@dataclass
class Plain:
    status: str
    amount: float


class Line(TypedDict):
    status: str


class Typed(TypedDict):
    status: str
    amount: float
    lines: NotRequired[list[Line] | None]


SOLVED = {"status": "solved", "amount": 5.0}
ESCALATE = Ticket(status="escalate")
BOTH = pytest.mark.parametrize("build", [own, own_native])


def says(build, value):
    text = value if isinstance(value, str) else json.dumps(value)
    return answer(text) if build is own else text


def step(build):
    return action("echo", "a") if build is own else tool_calls(("echo", {"text": "a"}))


@BOTH
@pytest.mark.parametrize(
    ("schema", "expected"),
    [
        (Ticket, Ticket(**SOLVED)),
        (Plain, Plain(**SOLVED)),
        (Typed, SOLVED),
        (Ticket.model_json_schema(), SOLVED),
    ],
)
def test_a_wrong_answer_goes_back_with_its_errors_and_a_right_one_is_typed(build, schema, expected):
    replies = ["It is solved.", {"amount": "much"}, f"```json\n{json.dumps(SOLVED)}\n```"]
    model = ScriptedModel([says(build, reply) for reply in replies])
    result = enter(build(model, [echo], response_format=schema))
    assert (result.structured_response, json.loads(result["output"])) == (expected, SOLVED)
    assert set(result) == {"input", "output"}
    assert '"amount"' in model.calls[0][0].text
    assert "status" in model.calls[2][-1].text and "amount: " in model.calls[2][-1].text


def test_bare_json_is_an_answer_in_the_text_protocol():
    result = enter(
        own(ScriptedModel([json.dumps(SOLVED)]), [echo], response_format=Ticket), "stream"
    )
    assert (result.structured_response, result.record.iterations) == (Ticket(**SOLVED), 1)


@pytest.mark.parametrize(("build", "shaped"), [(own, [False, True]), (own_native, [True, True])])
def test_the_closing_call_asks_for_the_schema_by_the_providers_own_means(server, build, shaped):
    first = action("echo", "a") if build is own else Reply(calls=[("echo", {"text": "a"})])
    server.script = [first, json.dumps(SOLVED)]
    result = enter(build(server.model(), [echo], response_format=Ticket, max_iterations=1))
    assert (result.structured_response, result.record.answer_source) == (
        Ticket(**SOLVED),
        "generated",
    )
    assert ["response_format" in request for request in server.requests] == shaped
    assert prompt_of(server.requests[-1]).count("JSON schema") == 2


@BOTH
@pytest.mark.parametrize("fallback", [None, ESCALATE, {"status": "escalate"}, lambda r: ESCALATE])
@pytest.mark.parametrize("reason", ["max_iterations", "parse_error", "model_error", "cancelled"])
def test_the_fallback_covers_every_forced_ending(build, reason, fallback):
    second = OSError("down") if reason == "model_error" else says(build, "Not JSON")
    model, token = ScriptedModel([step(build), second]), CancelToken()
    if reason == "cancelled":
        token.cancel()
    limit = 1 if reason == "max_iterations" else 10
    agent = build(model, [echo], response_format=Ticket, fallback=fallback, max_iterations=limit)
    result = agent.invoke("Why?", cancel=token)
    assert (result.record.reason, result.record.answer_source) == (reason, "forced")
    assert result.structured_response == (fallback and ESCALATE)
    if fallback:
        assert result["output"] == ESCALATE.model_dump_json() == next(agent.monitor.runs()).output


async def sorry(record):
    return f"Sorry ({record.reason})"


@pytest.mark.parametrize("build", [own, stock])
@pytest.mark.parametrize("entry", ["invoke", "astream"])
@pytest.mark.parametrize("fallback", ["Sorry (max_iterations)", sorry])
def test_without_a_schema_the_fallback_is_the_output(build, entry, fallback):
    model = ScriptedModel([action("echo", "raw"), answer("Fine")])
    agent = build(model, [echo], fallback=fallback, max_iterations=1, early_stopping_method="force")
    assert enter(agent, entry)["output"] == "Sorry (max_iterations)"
    assert enter(agent, entry)["output"] == "Fine"


def test_a_fallback_that_raises_still_leaves_one_record():
    agent = own(ScriptedModel([step(own)]), [echo], fallback=lambda record: 1 / 0, max_iterations=1)
    with pytest.raises(ZeroDivisionError):
        enter(agent)
    assert reasons(agent) == ["max_iterations"]


@pytest.mark.parametrize(("given", "source"), [(SOLVED, "tool"), ({"status": "?"}, "model")])
def test_a_direct_result_is_the_answer_only_if_it_fits(given, source):
    @tool(return_direct=True)
    def close(text: str):
        """Close the ticket."""
        return given

    model = ScriptedModel([action("close", "x"), says(own, SOLVED)])
    result = enter(own(model, [close], response_format=Ticket))
    assert (result.structured_response, result.record.answer_source) == (Ticket(**SOLVED), source)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"response_format": "json"}, "Pydantic model"),
        ({"response_format": {"type": "thing"}}, "JSON schema"),
        ({"response_format": Ticket, "fallback": "Sorry"}, "fallback does not match"),
    ],
)
def test_a_wrong_format_or_fallback_is_refused_when_built(options, cause):
    with pytest.raises((SetupError, ValueError), match=cause):
        own(ScriptedModel(["x"]), [], **options)


def test_a_fallback_answers_even_if_the_first_model_call_fails():
    result = own(ScriptedModel([OSError("down")]), [], fallback="Sorry.").invoke("Why?")
    assert (result["output"], result.record.reason) == ("Sorry.", "model_error")
