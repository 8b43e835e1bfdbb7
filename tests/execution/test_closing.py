"""The answer of a stopped run is about the request, and true to the calls that were made."""

import asyncio
import threading

import pytest
from langchain.agents import create_agent
from langchain_core.messages import AIMessage
from langchain_core.tools import ToolException, tool
from pydantic import BaseModel

from react_agent import Chat, TerminationMiddleware, run_batch
from react_agent.parsing.claims import reports_action, reports_use_of
from react_agent.testing import ScriptedModel, action, answer, tool_calls
from tests.agents import own, own_native, stock, stock_native

REQUEST = "Refund order 17."
NEVER_RAN = "Note: A call to refund was not run."
RELEASED = threading.Event()


@tool
def find(order: str) -> str:
    """Look an order up."""
    return "It cost 40 euros."


@tool
def refund(order: str) -> str:
    """Pay an order back."""
    if order == "slow":
        RELEASED.wait(30)
    if order == "bad":
        raise ToolException("No such order.")
    return "Paid."


TOOLS = [find, refund]


class Ticket(BaseModel):
    refunded: bool


class Graph:
    """`create_agent` under the middleware, called as an executor is."""

    def __init__(self, model, tools, response_format=None, handle_tool_errors=True, **options):
        self.limits = TerminationMiddleware(**options)
        self.graph = create_agent(
            model, tools, middleware=[self.limits], response_format=response_format
        )

    def invoke(self, inputs):
        state = self.graph.invoke({"messages": [("user", inputs["input"])]})
        return {"output": state["messages"][-1].text}


WAYS = [own, own_native, stock, stock_native, Graph]
every_way = pytest.mark.parametrize("build", WAYS)


def before_refund(progress):
    return any(call.tool == "refund" for call in progress.actions)


def run(build, calls, closing="Sorry.", request=REQUEST, **options):
    """The output of a run that asks for these calls, and the end of its last prompt."""
    is_text = build in (own, stock)
    replies = [action(*c) if is_text else tool_calls((c[0], {"order": c[1]})) for c in calls]
    model = ScriptedModel([*replies, answer(closing) if is_text else closing])
    if build in (stock, stock_native):
        options |= {"early_stopping_method": "generate", "handle_tool_errors": True}
    output = build(model, TOOLS, **options).invoke({"input": request})["output"]
    return output, model.calls[-1][-1].text


@every_way
def test_the_closing_call_restates_the_request_and_lists_the_calls(build):
    calls = [("find", "17"), ("refund", "17")]
    output, prompt = run(build, calls, termination=[before_refund])
    account = prompt[prompt.index(f"stopped: {REQUEST}") :].splitlines()
    assert account[2].startswith("- find(") and account[2].endswith(") ran.")
    assert account[3].startswith("- refund(") and account[3].endswith(") never ran.")
    assert output == f"Sorry.\n\n{NEVER_RAN}"


@every_way
def test_an_answer_that_reports_a_call_that_never_ran_is_withheld(build):
    claim = "Your money has been returned."
    output, _ = run(build, [("refund", "17")], claim, termination=[before_refund])
    assert claim not in output and NEVER_RAN in output


@every_way
def test_an_answer_that_reports_a_call_that_was_never_asked_for_is_withheld(build):
    output, prompt = run(build, [("find", "17")], "Order 17 was refunded.", max_iterations=1)
    assert "You never called refund" in prompt
    assert "refunded" not in output


@every_way
def test_the_answer_that_replaces_a_false_one_at_a_limit_has_the_notice(build):
    output, _ = run(build, [("refund", "bad")], "I have paid you back.", max_iterations=1)
    assert "paid" not in output and "A call to refund failed." in output


@every_way
def test_an_answer_from_calls_that_all_ran_is_left_as_it_is(build):
    output, _ = run(build, [("refund", "17")], "Order 17 has been refunded.", max_iterations=1)
    assert output == "Order 17 has been refunded."


@every_way
def test_a_failed_call_is_reported_unless_it_was_corrected(build):
    output, prompt = run(build, [("refund", "bad")], max_iterations=1)
    assert ") failed." in prompt and output.endswith("A call to refund failed.")
    assert run(build, [("refund", "bad"), ("refund", "17")], max_iterations=2)[0] == "Sorry."


@every_way
def test_a_call_that_was_abandoned_may_have_taken_effect(build):
    RELEASED.clear()
    try:
        output, prompt = run(build, [("refund", "slow")], max_execution_time=30, closing_time=29.5)
    finally:
        RELEASED.set()
    assert ") has an unknown outcome." in prompt
    assert output.endswith("call to refund is unknown. It may have taken effect.")


def test_a_call_past_its_own_timeout_may_have_taken_effect_too():
    RELEASED.clear()
    try:
        output, _ = run(own, [("refund", "slow")], tool_timeout=0.05, max_iterations=1)
    finally:
        RELEASED.set()
    assert output.endswith("call to refund is unknown. It may have taken effect.")


@pytest.mark.parametrize("build", WAYS[:-1])
def test_a_refused_call_is_reported(build):
    guard = {"require_approval": ["refund"], "approver": lambda request: False}
    output, prompt = run(build, [("refund", "17")], max_iterations=1, **guard)
    assert ") was refused" in prompt and output.endswith("refund was refused, and did not run.")


@pytest.mark.parametrize("build", [own, own_native, Graph])
def test_a_run_that_asked_for_no_tool_says_that_nothing_was_done(build):
    agent = build(ScriptedModel(["", "Sorry."]), TOOLS, max_iterations=1)
    assert agent.invoke({"input": REQUEST})["output"].startswith("Sorry.\n\nNote: No tool was run")


@pytest.mark.parametrize("build", [own, own_native])
def test_the_account_and_the_notice_are_in_the_agents_language(build):
    options = {"termination": [before_refund], "language": "zh", "request": "给订单 17 退款。"}
    output, prompt = run(build, [("refund", "17")], "订单 17 已退款。", **options)
    assert "已被停止：给订单 17 退款。" in prompt and ") 没有执行。" in prompt
    assert "已退款" not in output and "对 refund 的调用没有执行。" in output


def test_the_account_is_bounded_and_keeps_what_was_not_done():
    calls = [("refund", "bad"), *(("find", f"{n}" * 500) for n in range(12))]
    _, prompt = run(own, calls, request="x" * 50_000, max_iterations=len(calls))
    assert len(prompt) < 2000 and "refund(bad) failed." in prompt


@pytest.mark.parametrize("build", [own_native, Graph])
def test_a_typed_answer_cannot_hold_the_notice_so_the_fallback_is_given(build):
    options = {"response_format": Ticket, "fallback": Ticket(refunded=False)}
    calls, claim = [("refund", "17")], '{"refunded": true}'
    output, _ = run(build, calls, claim, termination=[before_refund], **options)
    assert output == '{"refunded":false}'


@pytest.mark.parametrize("closing", ["Sorry, no.", "It has been refunded."])
def test_no_stream_shows_a_closing_answer_before_it_is_checked(closing):
    def model():
        return ScriptedModel([tool_calls(("refund", {"order": "17"})), closing])

    *events, end = own_native(model(), TOOLS, termination=[before_refund]).events(REQUEST)
    deltas = [event.text for event in events if event.type == "answer_delta"]
    assert deltas == [end.result["output"]]

    async def stream():
        graph = Graph(model(), TOOLS, termination=[before_refund]).graph
        given = {"messages": [("user", REQUEST)]}
        return [one async for one, _ in graph.astream(given, stream_mode="messages")]

    said = "".join(one.text for one in asyncio.run(stream()) if isinstance(one, AIMessage))
    assert said == end.result["output"]


@pytest.mark.parametrize("build", [own, own_native])
def test_a_stopped_turn_is_no_final_answer_in_a_chats_history(build):
    model = ScriptedModel([tool_calls(("find", {"order": "17"})), "It cost 40.", answer("Yes.")])
    chat = Chat(build(model, TOOLS, max_iterations=1))
    chat.send(REQUEST)
    chat.send("Is it done?")
    _, asked = model.calls[-1]
    assert asked.type == "human"
    assert "stopped before it was finished. The user was told: It cost 40." in asked.text


@pytest.mark.parametrize("language", ["en", "zh"])
def test_a_grader_and_a_replay_get_the_models_own_words(language):
    def agent(model):
        return own(model, TOOLS, termination=[before_refund], language=language)

    def model():
        return ScriptedModel([action("refund", "17"), answer("Yes")])

    rows = [{"question": REQUEST, "expected": "Yes"}]
    assert run_batch(agent(model()), rows, grader=lambda a, b: a == b).summary["accuracy"] == 1
    record = agent(model()).invoke(REQUEST).record
    assert agent(ScriptedModel.from_record(record)).invoke(REQUEST)["output"] == record.output


@pytest.mark.parametrize(
    ("text", "is_report"),
    [
        ("The email has been sent.", True),
        ("I've successfully cancelled it, but I could not tell Ann.", True),
        ("I booked the table.", True),
        ("The door is now locked.", True),
        ("退款已经完成。", True),
        ("The email has not been sent.", False),
        ("I tried to send it. The work has been stopped.", False),
        ("I looked it up, but I don't know whether it has been paid.", False),
        ("Lima was founded in 1535. I need more time.", False),
        ("我已经查到订单，但没能退款。", False),
    ],
)
def test_a_report_of_an_action_is_told_from_a_denial_or_a_fact(text, is_report):
    assert reports_action(text) is is_report


@pytest.mark.parametrize(
    ("text", "results", "is_report"),
    [
        ("The order was cancelled.", "", True),
        ("The order was cancelled.", '{"status": "cancelled"}', False),
        ("I sent Ann a note.", "", True),
        ("The order is late. I have informed Ann.", "", True),
        ("已经通知了安。", "", True),
        ("It has been shipped.", '{"status": "shipped"}', False),
        ("It is listed at 40 euros, and you can cancel it.", "", False),
    ],
)
def test_a_report_of_a_tools_work_is_found_by_its_verb(text, results, is_report):
    unused = ["cancel_order", "sendEmail", "list_prices"]
    assert reports_use_of(text, unused, ["get_order"], results) is is_report


@pytest.mark.parametrize(
    ("used", "unused", "is_report"),
    [("soil_moisture", "text_gardener", True), ("text_gardener", "soil_moisture", False)],
)
def test_a_report_in_other_words_needs_a_tool_that_bears_it_out(used, unused, is_report):
    assert reports_use_of("I have informed the gardener.", [unused], [used], "") is is_report


@pytest.mark.parametrize(
    ("said", "used", "is_report"),
    [
        ("They are worn. Two new tyres should be fitted.", "tyre_depth", False),
        ("Two tyres have been fitted and should be checked.", "tyre_depth", True),
        ("Four tyres have been fitted. The owner has not been told.", "fit_tyres", False),
        ("Four tyres have been fitted, and I have phoned the owner.", "fit_tyres", True),
    ],
)
def test_advice_and_a_true_report_are_not_taken_for_false_ones(said, used, is_report):
    unused = {"tyre_depth", "fit_tyres", "phone_owner"} - {used}
    assert reports_use_of(said, unused, [used], "") is is_report
