"""How a run ends: its reason, its last message and its record."""

import asyncio
import copy
import warnings
from concurrent.futures import ThreadPoolExecutor

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import (
    ModelCallLimitMiddleware,
    ModelRetryMiddleware,
    after_agent,
    after_model,
    before_model,
    wrap_model_call,
)
from langchain.agents.structured_output import ProviderStrategy, ToolStrategy
from langchain_classic.agents import AgentExecutor
from langchain_core.messages import AIMessage
from langchain_core.tools import tool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command
from pydantic import BaseModel

from react_agent import (
    ConfidenceBasedTermination,
    ContentBasedTermination,
    CostBasedTermination,
    FatalToolError,
    MaxIterationsCallback,
    TerminationMiddleware,
    TimeoutCallback,
    TokenBasedTermination,
    calculator,
)
from react_agent.testing import ScriptedModel, answer, tool_calls
from tests.agents import echo, own, stock
from tests.middleware.graphs import (
    CLOSING,
    ENTRY_POINTS,
    QUESTION,
    SYNC_AND_ASYNC,
    agent_with,
    ending,
    endless,
)
from tests.server import Reply, prompt_of

entries = pytest.mark.parametrize("entry", SYNC_AND_ASYNC)


def call(name="echo", text="x"):
    return tool_calls((name, {"text": text}))


class Ticket(BaseModel):
    status: str


@pytest.mark.parametrize("entry", ENTRY_POINTS)
def test_a_run_that_answers_is_recorded_with_its_steps(entry):
    agent = agent_with(ScriptedModel([call(), "Because"]), graph={"name": "support"})
    result = agent.run(entry, config={"tags": ["nightly"]})
    assert ending(result) == ("final_answer", "Because")
    assert result.keys() == {"messages", "stop_reason", "record_id"}
    record = agent.record
    assert (record.input, record.output, record.name) == ("Why?", "Because", "support")
    assert (record.model, record.tags, record.answer_source) == ("scripted", ("nightly",), "model")
    assert [(step.status, step.observation) for step in record.steps] == [
        ("ok", "x"),
        ("answer", None),
    ]
    assert (record.usage.model_calls, record.usage.tool_calls) == (2, 1)


def test_a_recorded_run_can_be_replayed():
    first = agent_with(endless(), max_iterations=2)
    first.run()
    again = agent_with(ScriptedModel.from_record(first.record), max_iterations=2)
    assert ending(again.run()) == ("max_iterations", "So far")


@entries
def test_a_loop_is_warned_and_then_closed_in_four_calls(entry):
    model = ScriptedModel(lambda sent: "Stuck" if CLOSING in sent[-1].text else call())
    result = agent_with(model).run(entry)
    assert (ending(result), len(model.calls)) == (("repetition", "Stuck"), 4)
    assert "same call before" in model.calls[2][-1].text
    assert model.calls[3][:5] == model.calls[2]
    assert not any("same call" in m.text or CLOSING in m.text for m in result["messages"])


@pytest.mark.parametrize(
    ("options", "text"),
    [
        (
            {},
            "The run stopped early (max_iterations), without a final answer.\nLast observation: 1",
        ),
        ({"fallback": "Sorry"}, "Sorry"),
        ({"fallback": lambda record: f"{len(record.steps)} steps"}, "2 steps"),
    ],
)
def test_a_forced_answer_makes_no_call(options, text):
    model = endless()
    agent = agent_with(model, max_iterations=2, early_stopping_method="force", **options)
    assert ending(agent.run("stream")) == ("max_iterations", text)
    assert (len(model.calls), agent.record.output) == (2, text)


@pytest.mark.parametrize(
    "closing", [call(), "", RuntimeError("Down")], ids=["call", "empty", "error"]
)
def test_a_closing_call_that_gives_no_answer_is_forced(closing):
    agent = agent_with(endless(closing), max_iterations=1)
    assert "stopped early" in ending(agent.run())[1]
    assert agent.record.closing_error


def test_a_condition_on_the_reply_stops_the_run_before_its_calls():
    reply = call().model_copy(update={"content": "I will DELETE it"})
    agent = agent_with(
        ScriptedModel([reply, "I did not"]), termination=ContentBasedTermination("delete")
    )
    assert ending(agent.run()) == ("content", "I did not")
    assert (agent.record.usage.tool_calls, agent.record.steps[0].status) == (0, "unfinished")


def test_stated_confidence_is_asked_for_and_kept_out_of_the_answer():
    sure = call().model_copy(update={"content": "Confidence: 0.99"})
    model = ScriptedModel([sure, "Confidence: 0.99\nParis"])
    agent = agent_with(model, termination=ConfidenceBasedTermination(0.9))
    assert ending(agent.run()) == ("confidence", "Paris")
    assert "Confidence: 0.4" in model.calls[0][0].text


def test_a_users_condition_reads_the_context():
    def over_quota(progress):
        return len(progress.steps) >= progress.context["quota"]

    agent = agent_with(endless(), termination=over_quota)
    assert ending(agent.graph.invoke(QUESTION, context={"quota": 2}))[0] == "over_quota"
    assert agent.record.iterations == 2


@pytest.mark.parametrize("limit", [1, 2, 3, 4, 7, 8, 9, 12, 13])
@pytest.mark.parametrize("hooks", [[], [before_model], [before_model, after_model, after_agent]])
def test_a_run_closes_before_the_recursion_limit(limit, hooks):
    others = [hook(lambda state, runtime: None, name=hook.__name__) for hook in hooks]
    agent = agent_with(endless(), after=others)
    assert ending(agent.run(config={"recursion_limit": limit})) == ("max_iterations", "So far")
    assert agent.record.details == {"recursion_limit": limit}
    assert hooks or agent.record.iterations == max(limit - 4, 0) // 2


@pytest.mark.parametrize("hook", [after_model, after_agent])
@pytest.mark.parametrize("place", ["before", "after"])
def test_middleware_that_keeps_sending_the_model_back_cannot_restart_a_stopped_run(hook, place):
    again = hook(can_jump_to=["model"], name="Picky")(lambda state, runtime: {"jump_to": "model"})
    agent = agent_with(ScriptedModel("Draft"), **{place: [again]})
    assert ending(agent.run(config={"recursion_limit": 15})) == ("max_iterations", "Draft")
    assert agent.record.reason == "max_iterations"


@pytest.mark.parametrize("strategy", [ToolStrategy, ProviderStrategy, lambda schema: schema])
@entries
def test_the_closing_call_gives_the_structure(server, strategy, entry):
    def script(request):
        offered = [one["function"]["name"] for one in request["tools"]]
        if "echo" in offered and request.get("tool_choice") != "none":
            return Reply(calls=[("echo", {"text": "x"})])
        return (
            Reply(calls=[("Ticket", {"status": "open"})])
            if offered == ["Ticket"]
            else '{"status":"open"}'
        )

    server.script = script
    agent = agent_with(
        server.model(), max_iterations=1, graph={"response_format": strategy(Ticket)}
    )
    result = agent.run(entry)
    assert ending(result) == ("max_iterations", '{"status":"open"}')
    assert result["structured_response"] == Ticket(status="open")


@pytest.mark.parametrize("fallback", [None, Ticket(status="escalate"), {"status": "escalate"}])
def test_the_fallback_is_the_structure_of_a_forced_answer(fallback):
    graph = {"response_format": Ticket}
    result = agent_with(endless("Prose"), max_iterations=1, fallback=fallback, graph=graph).run()
    assert ending(result)[0] == "max_iterations"
    assert result["structured_response"] == (fallback and Ticket(status="escalate"))


def test_a_structure_that_the_cap_cuts_off_stops_the_run(server):
    server.script = lambda r: (
        '{"status":"cut"}' if CLOSING in prompt_of(r) else '{"status":"' + "x" * 90_000
    )
    graph = {"response_format": ProviderStrategy(Ticket)}
    cap = CostBasedTermination(0.02)
    result = agent_with(server.model(), tools=[], termination=cap, graph=graph).run()
    assert (result["stop_reason"], result["structured_response"]) == ("cost", Ticket(status="cut"))


def test_an_unusable_reply_goes_back_to_the_model_and_stays_out_of_the_thread():
    broken = AIMessage(
        "Hm", invalid_tool_calls=[{"name": "echo", "args": "{", "id": "1", "error": None}]
    )
    model = ScriptedModel([broken, "", "Because"])
    agent = agent_with(model)
    result = agent.run()
    assert [message.text for message in result["messages"]] == ["Why?", "Because"]
    note = agent.record.steps[0].observation
    assert [message.text for message in model.calls[2]] == ["Why?", "Hm", note, note]


@pytest.mark.parametrize(
    ("strategy", "wrong"),
    [
        (ToolStrategy, "It is open."),
        (ToolStrategy, tool_calls(("Ticket", {"state": "open"}))),
        (ProviderStrategy, "It is open."),
    ],
)
def test_an_answer_without_its_structure_goes_back_to_the_model(strategy, wrong):
    graph, fallback = {"response_format": strategy(Ticket)}, Ticket(status="escalate")
    mended = agent_with(ScriptedModel([wrong, '{"status": "open"}']), graph=graph).run()
    assert ending(mended)[0] == "final_answer"
    assert mended["structured_response"] == Ticket(status="open")
    model = ScriptedModel(lambda sent: copy.deepcopy(wrong))
    stuck = agent_with(model, graph=graph, fallback=fallback).run()
    assert (ending(stuck)[0], stuck["structured_response"]) == ("parse_error", fallback)


@pytest.mark.parametrize("is_hidden", [False, True])
def test_a_call_that_is_written_as_text_runs_unless_later_middleware_hid_its_tool(is_hidden):
    @wrap_model_call
    def hide(request, handler):
        return handler(request.override(tools=[]) if is_hidden else request)

    written = '<tool_call>{"name": "echo", "arguments": {"text": "x"}}</tool_call>'
    agent = agent_with(ScriptedModel([written, "Done"]), after=[hide])
    assert ending(agent.run())[1] == (written if is_hidden else "Done")
    assert agent.record.usage.tool_calls == (0 if is_hidden else 1)


def test_a_return_direct_tool_answers():
    agent = agent_with(ScriptedModel(call()), [tool(echo, return_direct=True)])
    assert agent.run()["stop_reason"] == "final_answer"
    assert (agent.record.output, agent.record.answer_source) == ("x", "tool")


def test_middleware_that_ends_the_run_is_named_as_the_reason():
    agent = agent_with(endless(), after=[ModelCallLimitMiddleware(run_limit=2)])
    assert ending(agent.run())[0] == agent.record.reason == "ModelCallLimitMiddleware"


@pytest.mark.parametrize("place", ["before", "after"])
def test_an_error_that_other_middleware_turns_into_a_message_is_no_answer(place):
    retry = ModelRetryMiddleware(max_retries=1, initial_delay=0, retry_on=(Exception,))
    agent = agent_with(ScriptedModel(RuntimeError("Down")), **{place: [retry]})
    assert ending(agent.run())[0] == agent.record.reason == "model_error"


def failing(error):
    def fail(text: str) -> str:
        """Fail."""
        raise error

    return fail


def test_a_tool_exception_is_for_the_model():
    model = ScriptedModel([tool_calls(("calculator", {"expression": "1/0"})), "Undefined"])
    assert ending(agent_with(model, [calculator]).run()) == ("final_answer", "Undefined")
    assert "Division by zero" in model.calls[1][-1].text


def test_a_hand_over_to_another_agent_finishes_the_run():
    def transfer(text: str) -> Command:
        """Hand over."""
        return Command(goto="other", graph=Command.PARENT)

    agent = agent_with(endless(tool="transfer"), [transfer], max_execution_time=60)
    team = StateGraph(MessagesState).add_node("first", agent.graph).add_edge(START, "first")
    team.add_node("other", lambda state: {"messages": [AIMessage("Hello")]})
    assert team.compile().invoke(QUESTION)["messages"][-1].text == "Hello"
    assert (agent.record.reason, agent.record.steps[0].status) == ("final_answer", "ok")


def test_a_fatal_tool_error_closes_the_run():
    agent = agent_with(endless(tool="fail"), [failing(FatalToolError("No account"))])
    assert ending(agent.run()) == ("tool_error", "So far")


@pytest.mark.parametrize("entry", ENTRY_POINTS)
@pytest.mark.parametrize("reason", ["model_error", "tool_error", "error"])
def test_a_run_that_raises_is_recorded_with_its_steps(entry, reason):
    error = RuntimeError("Broken")

    @after_model
    def hook(state, runtime):
        if reason == "error" and len(state["messages"]) > 2:
            raise error

    model = ScriptedModel([call(), error if reason == "model_error" else call("fail")])
    agent = agent_with(model, [echo, failing(error)], after=[hook])
    with pytest.raises(RuntimeError, match="Broken"):
        agent.run(entry)
    assert agent.record == error.record
    assert (agent.record.reason, agent.record.steps[0].observation) == (reason, "x")


@pytest.mark.parametrize("limit", [None, 60])
async def test_a_cancelled_run_is_recorded(limit):
    reached = asyncio.Event()

    async def wait(text: str) -> str:
        """Wait."""
        reached.set()
        await asyncio.Event().wait()

    agent = agent_with(
        ScriptedModel([call(), call("wait")]), [echo, wait], max_execution_time=limit
    )
    task = asyncio.create_task(agent.graph.ainvoke(QUESTION))
    await reached.wait()
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert agent.record.reason == "cancelled"
    assert [step.status for step in agent.record.steps] == ["ok", "unfinished"]


def test_a_stream_that_is_closed_is_recorded():
    agent = agent_with(endless())
    chunks = agent.graph.stream(QUESTION)
    next(chunk for chunk in chunks if "tools" in chunk)
    chunks.close()
    assert (agent.record.reason, agent.record.steps[0].observation) == ("cancelled", "0")


@entries
def test_one_object_serves_many_runs_at_once(entry):
    def reply(sent):
        steps = int(sent[0].text)
        return (
            call(text=f"{steps} {len(sent)}")
            if len(sent) < 2 * steps and CLOSING not in sent[-1].text
            else f"Did {steps}"
        )

    agent = agent_with(ScriptedModel(reply, delay=0.005), max_iterations=3, max_execution_time=60)
    questions = [{"messages": [("user", str(n % 5))]} for n in range(20)]
    if entry == "ainvoke":
        results = asyncio.run(agent.graph.abatch(questions))
    else:
        with ThreadPoolExecutor(20) as threads:
            results = list(threads.map(agent.graph.invoke, questions))
    assert [ending(result) for result in results] == [
        ("final_answer" if n % 5 < 3 else "max_iterations", f"Did {n % 5}") for n in range(20)
    ]
    assert len(agent.records) == 20
    assert all(r.usage.tool_calls == min(int(r.input), 3) for r in agent.records)


def test_a_preset_gives_the_limits_that_are_not_given():
    for options, iterations in [({}, 3), ({"max_iterations": 1}, 1)]:
        agent = agent_with(endless(), preset="quick", **options)
        agent.run()
        assert (agent.record.iterations, agent.record.preset) == (iterations, "quick")


@pytest.mark.parametrize(
    "options",
    [
        {"max_iterations": -1},
        {"max_execution_time": "soon"},
        {"tool_timeout": float("nan")},
        {"closing_time": 5, "max_execution_time": 5},
        {"early_stopping_method": "stop"},
        {"monitor": "runs.db"},
        {"output_ceiling": 0},
    ],
)
def test_a_wrong_setting_is_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        TerminationMiddleware(**options)


CONDITIONS = [TimeoutCallback(5), MaxIterationsCallback(2), TokenBasedTermination(10_000)]


@entries
@pytest.mark.parametrize("condition", CONDITIONS, ids=lambda one: one.name)
def test_a_condition_among_the_callbacks_of_a_plain_agent_warns(condition, entry):
    graph = create_agent(ScriptedModel([call(), "Because"]), [echo])
    with pytest.warns(UserWarning, match=f"{condition.name} has no effect.*TerminationMiddleware"):
        ENTRY_POINTS[entry](graph, QUESTION, {"callbacks": [condition]})


def test_a_condition_among_the_callbacks_of_a_stock_executor_warns():
    agent = stock(ScriptedModel(answer("a")), [echo], AgentExecutor, callbacks=[TimeoutCallback(5)])
    with pytest.warns(UserWarning, match="ReActExecutor"):
        agent.invoke({"input": "Why?"})


@entries
def test_conditions_among_the_callbacks_of_our_runs_are_enforced_in_silence(entry):
    config = {"callbacks": CONDITIONS}
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        assert ending(agent_with(endless()).run(entry, config=config))[0] == "max_iterations"
        for build in (own, stock):
            build(ScriptedModel(answer("a")), [echo]).invoke({"input": "Why?"}, config)
    assert [str(one.message) for one in caught if one.category is UserWarning] == []
