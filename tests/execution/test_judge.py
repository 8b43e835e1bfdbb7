"""One table of replies and outcomes, which holds for every way in."""

import asyncio
from dataclasses import dataclass, field

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain.agents.structured_output import ToolStrategy
from langchain_core.messages import AIMessage
from langchain_core.tools import ToolException
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command
from pydantic import BaseModel

from react_agent import (
    Approval,
    ContentBasedTermination,
    FatalToolError,
    RepetitionTermination,
    TerminationMiddleware,
    TokenBasedTermination,
)
from react_agent.testing import ScriptedModel, action, answer, tool_calls
from tests.agents import echo, own, own_native, stock, stock_native

GUARDS = {
    "handle_parsing_errors": True,
    "handle_tool_errors": True,
    "max_parse_errors": 3,
    "termination": [RepetitionTermination()],
}


def declines(text: str) -> str:
    """Fail in a way that the model may get round."""
    raise ToolException("Not today.")


def breaks(text: str) -> str:
    """Fail for good."""
    raise FatalToolError("The account is closed.")


TOOLS = [echo, declines, breaks]


class Ticket(BaseModel):
    status: str


def run_executor(build, model, is_async, **options):
    if build in (stock, stock_native):
        options = GUARDS | options
    agent, inputs = build(model, TOOLS, **options), {"input": "Why?"}
    return (asyncio.run(agent.ainvoke(inputs)) if is_async else agent.invoke(inputs)).record


def run_middleware(model, is_async, response_format=None, approver=None, **options):
    options.pop("require_approval", None)
    limits = TerminationMiddleware(**options)
    review = [HumanInTheLoopMiddleware({"echo": True})] if approver else []
    agent = create_agent(
        model,
        TOOLS,
        middleware=[limits, *review],
        response_format=response_format and ToolStrategy(response_format),
        checkpointer=InMemorySaver(),
    )
    given, config = {"messages": [("user", "Why?")]}, {"configurable": {"thread_id": "1"}}
    while True:
        result = (
            asyncio.run(agent.ainvoke(given, config)) if is_async else agent.invoke(given, config)
        )
        if "__interrupt__" not in result:
            break
        decision = {"type": "reject", "message": approver(None).reason}
        given = Command(resume={"decisions": [decision]})
    (record,) = limits.monitor.runs()
    assert result["stop_reason"] == record.reason
    assert response_format or result["messages"][-1].text == record.output
    return record


@dataclass
class WayIn:
    build: object
    native: bool

    def calls(self, tool, text="hi"):
        return tool_calls((tool, {"text": text})) if self.native else action(tool, text)

    def answers(self, text):
        return text if self.native else answer(text)

    def run(self, replies, is_async, **options):
        model = ScriptedModel(replies)
        options = {"early_stopping_method": "force", **options}
        if self.build is None:
            return run_middleware(model, is_async, **options)
        return run_executor(self.build, model, is_async, **options)


WAYS_IN = {
    "text": WayIn(own, native=False),
    "tools": WayIn(own_native, native=True),
    "stock text": WayIn(stock, native=False),
    "stock tools": WayIn(stock_native, native=True),
    "middleware": WayIn(None, native=True),
}
BROKEN_JSON = AIMessage(
    "", invalid_tool_calls=[{"name": "echo", "args": '{"text": "h', "id": "1", "error": None}]
)
THINKING = "<think>" + "Let me see. " * 2000


@dataclass
class Case:
    replies: object
    reason: str
    statuses: str
    output: str | None = None
    """`None` for a forced answer."""
    options: dict = field(default_factory=dict)


CASES = {
    "an answer": Case(lambda way: [way.answers("42")], "final_answer", "answer", "42"),
    "a call, then an answer": Case(
        lambda way: [way.calls("echo"), way.answers("42")], "final_answer", "ok answer", "42"
    ),
    "an empty reply": Case(
        lambda way: ["", way.answers("42")], "final_answer", "unusable answer", "42"
    ),
    "only empty replies": Case(lambda way: [" \n"], "parse_error", "unusable " * 3),
    "only reasoning": Case(
        lambda way: ["<think>Hm.</think>", way.answers("42")],
        "final_answer",
        "unusable answer",
        "42",
    ),
    "reasoning cut off by the model's limit": Case(
        lambda way: [AIMessage("", response_metadata={"finish_reason": "length"})],
        "truncated",
        "unusable",
    ),
    "reasoning cut off by our cap": Case(
        lambda way: [THINKING],
        "tokens",
        "unusable",
        options={"termination": TokenBasedTermination(3000)},
    ),
    "broken JSON": Case(
        lambda way: [BROKEN_JSON, way.answers("42")], "final_answer", "unusable answer", "42"
    ),
    "only broken JSON": Case(lambda way: [BROKEN_JSON], "parse_error", "unusable " * 3),
    "too many calls": Case(
        lambda way: [tool_calls(*[("echo", {"text": "hi"})] * 129), way.answers("42")],
        "final_answer",
        "unusable answer",
        "42",
    ),
    "an unknown tool": Case(
        lambda way: [way.calls("nope"), way.answers("42")], "final_answer", "unusable answer", "42"
    ),
    "only unknown tools": Case(
        lambda way: [way.calls(f"nope{n}") for n in range(8)], "parse_error", "unusable " * 3
    ),
    "a tool that declines": Case(
        lambda way: [way.calls("declines"), way.answers("42")],
        "final_answer",
        "failed answer",
        "42",
    ),
    "a tool that breaks": Case(lambda way: [way.calls("breaks")], "tool_error", "failed"),
    "the same call again and again": Case(
        lambda way: [way.calls("echo") for _ in range(8)], "repetition", "ok ok ok"
    ),
    "a refusal": Case(
        lambda way: [AIMessage("", response_metadata={"finish_reason": "content_filter"})],
        "refusal",
        "",
    ),
    "an empty closing reply": Case(
        lambda way: [way.calls("echo"), "<think>Hm.</think>"],
        "max_iterations",
        "ok",
        options={"max_iterations": 1, "early_stopping_method": "generate"},
    ),
    "a closing reply in prose": Case(
        lambda way: [way.calls("echo"), "Probably 42."],
        "max_iterations",
        "ok",
        "Probably 42.",
        options={"max_iterations": 1, "early_stopping_method": "generate"},
    ),
}

every_way_in = pytest.mark.parametrize("way", WAYS_IN.values(), ids=WAYS_IN)
sync_and_async = pytest.mark.parametrize("is_async", [False, True], ids=["sync", "async"])


@every_way_in
@sync_and_async
@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_a_reply_means_the_same_on_every_way_in(way, is_async, case):
    record = way.run(case.replies(way), is_async, **case.options)
    assert record.reason == case.reason
    assert [step.status for step in record.steps] == case.statuses.split()
    if case.output is None:
        assert record.answer_source == "forced"
        assert record.output.strip()
    else:
        assert record.output == case.output


@every_way_in
@sync_and_async
def test_a_person_is_not_asked_for_ever_about_a_call_that_they_refuse(way, is_async):
    asked = []

    def refuse(call):
        asked.append(call)
        return Approval(False, reason=f"No, for time {len(asked)}.")

    replies = [way.calls("echo") for _ in range(15)] + [way.answers("42")]
    record = way.run(replies, is_async, require_approval=["echo"], approver=refuse)
    assert (record.reason, len(asked)) == ("repetition", 3)
    assert {step.status for step in record.steps} == {"refused"}


@pytest.mark.parametrize("name", ["text", "tools", "middleware"])
@sync_and_async
def test_prose_is_no_answer_where_a_structure_is_wanted(name, is_async):
    way, fallback = WAYS_IN[name], Ticket(status="escalate")
    replies = [way.answers("It is closed.")]
    record = way.run(replies, is_async, response_format=Ticket, fallback=fallback)
    assert (record.reason, record.output) == ("parse_error", '{"status":"escalate"}')


@pytest.mark.parametrize("name", ["text", "tools", "middleware"])
@pytest.mark.parametrize(
    "written",
    [
        "```json\n{}",
        "Here it is:\n```\n{}",
        "{}\n```",
        "```json\n{}\n```\nDone.",
        "~~~json\n{}\n~~~",
    ],
)
@pytest.mark.parametrize("status", ["open", "a ```b``` c"])
def test_a_typed_answer_is_read_from_a_fence_or_half_of_one(name, written, status):
    way, wanted = WAYS_IN[name], Ticket(status=status).model_dump_json()
    record = way.run([way.answers(written.format(wanted))], False, response_format=Ticket)
    assert (record.reason, record.output) == ("final_answer", wanted)


def test_an_empty_answer_does_not_raise_where_agent_executor_would_return_it():
    record = stock_native(ScriptedModel([""]), TOOLS).invoke({"input": "Why?"}).record
    assert (record.reason, record.answer_source) == ("parse_error", "forced")


@every_way_in
@pytest.mark.parametrize("closes", [False, True])
@pytest.mark.parametrize(
    ("keywords", "fallback", "output"),
    [("code", "Sorry.", "Sorry."), (None, "Sorry.", "Sorry."), ("code", None, "stopped")],
)
def test_an_answer_that_its_content_stops_is_withheld(way, closes, keywords, fallback, output):
    flagged = way.answers("I don't know, but the code is 1234.")
    record = way.run(
        [way.calls("echo"), flagged],
        is_async=False,
        termination=[ContentBasedTermination(keywords)],
        fallback=fallback,
        early_stopping_method="generate",
        max_iterations=1 if closes else 5,
    )
    assert (record.reason, record.answer_source) == (
        "max_iterations" if closes else "content",
        "forced",
    )
    assert output in record.output and "1234" not in record.output
