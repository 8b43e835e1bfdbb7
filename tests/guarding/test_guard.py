"""`guard` round graphs, runnables and functions, sync and async."""

import asyncio
import operator
import subprocess
import sys
import threading
from decimal import Decimal
from typing import Annotated, TypedDict

import pytest
from langchain.agents import create_agent
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph
from langgraph.types import Command, Send, interrupt

from react_agent import (
    CallBasedTermination,
    CancelToken,
    CostBasedTermination,
    SetupError,
    Stop,
    TerminationMiddleware,
    TerminationMonitor,
    guard,
    remaining,
)
from react_agent.testing import ScriptedModel, tool_calls
from tests.agents import echo, own_native
from tests.middleware.graphs import QUESTION, THREAD
from tests.server import Reply

PATIENCE = 30


async def _last(chunks):
    return [chunk async for chunk in chunks][-1]


ENTRY_POINTS = {
    "invoke": lambda guarded, *args, **kw: guarded.invoke(*args, **kw),
    "ainvoke": lambda guarded, *args, **kw: asyncio.run(guarded.ainvoke(*args, **kw)),
    "stream": lambda guarded, *args, **kw: list(guarded.stream(*args, **kw))[-1],
    "astream": lambda guarded, *args, **kw: asyncio.run(_last(guarded.astream(*args, **kw))),
}
every_entry = pytest.mark.parametrize("enter", ENTRY_POINTS.values(), ids=ENTRY_POINTS)


class Notes(TypedDict):
    notes: Annotated[list[str], operator.add]


def chain(*nodes, **options):
    builder = StateGraph(Notes).add_sequence(list(nodes))
    return builder.add_edge(START, nodes[0].__name__).compile(**options)


def fan_out(node, ways=3):
    """`first`, and then a subgraph of `node` on parallel branches."""
    builder = StateGraph(Notes).add_node(first).add_node("branch", chain(node))
    builder.add_conditional_edges("first", lambda _: [Send("branch", {"notes": []})] * ways)
    return builder.add_edge(START, "first").compile()


def first(state):
    return {"notes": ["first"]}


def calls_echo(*texts):
    return ScriptedModel([*(tool_calls(("echo", {"text": text})) for text in texts), "Done."])


@every_entry
def test_the_output_is_what_the_graph_returns_and_its_calls_are_recorded(enter):
    guarded = guard(create_agent(calls_echo("a", "b"), [echo]), name="helper")
    result = enter(guarded, QUESTION, {"tags": ["test"]})
    record = result.record
    assert (list(result), list(result["output"])) == (["output"], ["messages"])
    assert (record.reason, record.input, record.output) == ("final_answer", "Why?", "Done.")
    assert [(step.observation, step.status) for step in record.steps] == [
        *[("a", "ok"), ("b", "ok"), (None, "answer")]
    ]
    assert (record.iterations, record.usage.model_calls, record.usage.tool_calls) == (3, 3, 2)
    assert (record.name, record.tags) == ("helper", ("test",))
    assert [one.id for one in guarded.monitor.runs()] == [record.id]


@pytest.mark.parametrize(
    "options", [{}, {"stream_mode": "values"}, {"stream_mode": ["updates"], "subgraphs": True}]
)
def test_a_stream_has_the_graphs_own_chunks(options):
    graph = chain(first, lambda state: {"notes": ["second"]})
    *chunks, result = guard(graph).stream({"notes": []}, **options)
    assert chunks == list(graph.stream({"notes": []}, **options))
    assert result["output"] == {"notes": ["first", "second"]}


@every_entry
def test_parallel_branches_stay_under_one_cap_and_the_last_state_is_given(server, enter):
    server.script = [Reply("word " * 200, headers={"Connection": "close"})]
    model = server.model(max_tokens=300, stream_usage=True)

    def research(state):
        while True:
            model.invoke("Go on.")

    result = enter(guard(fan_out(research), termination=CostBasedTermination(0.03)), {"notes": []})
    assert (result.record.reason, result["output"]) == ("cost", {"notes": ["first"]})
    assert Decimal("0.015") < server.bill <= result.record.usage.cost <= Decimal("0.03")


@every_entry
def test_at_the_deadline_no_branch_makes_a_further_call(enter):
    model, release, ended = ScriptedModel(["Hi"]), threading.Event(), threading.Semaphore(0)

    @tool
    def wait() -> str:
        """Wait."""
        release.wait(PATIENCE)
        return "Waited"

    def research(state):
        try:
            wait.invoke({})
            model.invoke("Too late.")
        finally:
            ended.release()

    def fallback(record):
        release.set()
        return f"Sorry: {record.reason}"

    guarded = guard(fan_out(research), max_execution_time=1.5, fallback=fallback)
    result = enter(guarded, {"notes": []})
    assert (result["output"], result.record.abandoned) == ("Sorry: timeout", ("wait",) * 3)
    assert {step.status for step in result.record.steps} == {"unfinished"}
    assert all(ended.acquire(timeout=PATIENCE) for _ in range(3))
    assert model.played == 0


@every_entry
def test_a_cancelled_graph_starts_no_further_node(enter):
    token, ran = CancelToken(), []

    def cancel(state):
        token.cancel()

    result = enter(
        guard(chain(first, cancel, lambda s: ran.append(1))), {"notes": []}, cancel=token
    )
    assert (result.record.reason, result["output"], ran) == ("cancelled", {"notes": ["first"]}, [])


@every_entry
@pytest.mark.parametrize(
    ("limits", "reason", "calls"),
    [
        ({}, "repetition", 3),
        ({"max_iterations": 2}, "max_iterations", 2),
        ({"termination": CallBasedTermination(max_tool_calls=1)}, "max_calls", 2),
        ({"termination": lambda progress: progress.steps and Stop("mine")}, "mine", 1),
    ],
)
def test_a_looping_agent_is_stopped(enter, limits, reason, calls):
    model = calls_echo(*"aaaaaaaa")
    result = enter(guard(create_agent(model, [echo]), **limits), QUESTION)
    assert (result.record.reason, model.played) == (reason, calls)
    assert len(result["output"]["messages"]) >= 2 * calls


def test_the_same_call_on_parallel_branches_is_no_loop():
    model, settings = ScriptedModel(["Hi"]), tool(echo)

    def research(state):
        model.invoke("Plan.")
        settings.invoke("settings")

    result = guard(fan_out(research, ways=5)).invoke({"notes": []}, {"max_concurrency": 1})
    assert (result.record.reason, result.record.usage.tool_calls) == ("final_answer", 5)


def test_the_recursion_limit_is_a_stop():
    builder = StateGraph(Notes).add_node(first).add_edge(START, "first").add_edge("first", "first")
    result = guard(builder.compile().with_config(recursion_limit=3)).invoke({"notes": []})
    assert (result.record.reason, result["output"]) == ("max_iterations", {"notes": ["first"] * 3})


@every_entry
def test_an_interrupt_is_no_stop_and_the_graph_resumes(enter):
    def ask(state):
        return {"notes": [interrupt("Well?")]}

    guarded = guard(chain(first, ask, checkpointer=InMemorySaver()), fallback="Sorry.")
    paused = enter(guarded, {"notes": []}, THREAD)
    assert [one.value for one in paused["output"]["__interrupt__"]] == ["Well?"]
    assert (paused.record.reason, paused.record.finished) == ("interrupted", True)
    assert enter(guarded, Command(resume="Yes"), THREAD)["output"] == {"notes": ["first", "Yes"]}


@every_entry
@pytest.mark.parametrize("is_async", [False, True])
def test_every_call_of_a_function_is_counted_however_it_is_made(enter, is_async):
    model = ScriptedModel(["Hi"])

    def loop(task):
        while True:
            model.invoke(task, {"callbacks": []})
            model.generate([[model.invoke(task)]])

    async def aloop(task):
        while True:
            await asyncio.gather(*(model.ainvoke(task) for _ in range(2)), return_exceptions=True)
            if model.played >= 4:
                return await asyncio.gather(model.ainvoke(task), return_exceptions=True)

    guarded = guard(aloop if is_async else loop, termination=CallBasedTermination(4))
    result = enter(guarded, "Go")
    assert (result.record.reason, model.played) == ("max_calls", 4)
    assert "stopped early (max_calls)" in result["output"]


@every_entry
def test_a_runnable_gives_its_own_value(enter):
    result = enter(guard(ScriptedModel(["Two words"]) | (lambda reply: reply.text)), "Hi")
    assert (result["output"], result.record.usage.model_calls) == ("Two words", 1)


def test_a_function_that_repeats_a_tool_call_is_stopped():
    def loop(task):
        while True:
            tool(echo).invoke(task)

    assert guard(loop).invoke("again").record.reason == "repetition"


@pytest.mark.parametrize("reason", ["model_error", "tool_error", "error", "condition_error"])
def test_an_exception_is_recorded_and_raised(reason):
    def fail(text: str = "") -> str:
        """Fail."""
        raise KeyError("lost")

    def swallows(task):
        with pytest.raises(BaseException, match="condition_error"):
            ScriptedModel(["Hi"]).batch(["a", "b"], {"max_concurrency": 1})
            ScriptedModel(["Hi"]).invoke("c")

    targets = {"model_error": ScriptedModel([KeyError("lost")]), "tool_error": tool(fail)}
    target = {**targets, "error": fail, "condition_error": swallows}[reason]
    guarded = guard(target, termination=[fail] if reason == "condition_error" else [])
    with pytest.raises(KeyError) as raised:
        guarded.invoke("Go")
    assert [record.reason for record in guarded.monitor.runs()] == [reason]
    assert raised.value.record.reason == reason


def test_a_shared_budget_is_charged_and_holds(server, tmp_path):
    server.script, monitor = ["word " * 200], TerminationMonitor(tmp_path / "runs.db")
    model, budget = server.model(max_tokens=300), monitor.budget("team", max_cost=0.01)
    guarded = guard(lambda task: model.invoke(task).text, termination=budget, monitor=monitor)
    reasons = [guarded.invoke("Go").record.reason for _ in range(5)]
    assert (reasons[0], reasons[-1]) == ("final_answer", "cost")
    assert budget.spent == server.bill <= Decimal("0.01")


def test_a_model_with_no_price_is_named():
    with pytest.raises(SetupError, match="scripted"):
        guard(ScriptedModel(["Hi"]), termination=CostBasedTermination(1)).invoke("Go")


@every_entry
def test_round_our_middleware_there_is_one_record_and_a_closing_answer(enter):
    monitor, model = TerminationMonitor(), calls_echo("a", "b")
    agent = create_agent(model, [echo], middleware=[TerminationMiddleware(monitor=monitor)])
    result = enter(guard(agent, max_iterations=2, monitor=monitor), QUESTION)
    (record,) = monitor.runs()
    assert (record.reason, record.answer_source) == ("max_iterations", "generated")
    assert result["output"]["messages"][-1].text == record.output == "Done."
    assert result["output"]["record_id"] == result.record.id == record.id
    assert (record.usage.model_calls, record.usage.tool_calls, len(record.steps)) == (3, 2, 2)


def test_round_our_middleware_an_interrupted_run_stays_one_run():
    def ask(text: str) -> str:
        """Ask."""
        return interrupt(text)

    model = ScriptedModel([tool_calls(("ask", {"text": "Well?"})), "Done."])
    options = {"middleware": [TerminationMiddleware()], "checkpointer": InMemorySaver()}
    guarded = guard(create_agent(model, [ask], **options))
    paused = guarded.invoke(QUESTION, THREAD).record
    assert (paused.reason, list(guarded.monitor.runs())) == ("interrupted", [])
    ended = guarded.invoke(Command(resume="Yes"), THREAD).record
    assert (ended.id, ended.usage.model_calls) == (paused.id, 2)
    assert len(list(guarded.monitor.runs())) == 1


def test_remaining_gives_what_the_tightest_limits_leave():
    def look(task):
        ScriptedModel(["Hi"]).invoke(task)
        return remaining()

    inner = guard(look, max_execution_time=500, termination=CallBasedTermination(10))
    outer = guard(inner.invoke, max_execution_time=100, termination=CallBasedTermination(5))
    left = outer.invoke("Go")["output"]["output"]
    assert (left.calls, left.cost, left.tokens) == (4, None, None)
    assert 60 < left.seconds < 100
    assert remaining().seconds is None


@pytest.mark.parametrize(
    ("target", "limits", "says"),
    [
        (StateGraph(Notes), {}, "compile"),
        ("a graph", {}, "runnable or a function"),
        (lambda a, b: a, {}, "one argument"),
        (first, {"tool_timeout": 1}, "tool_timeout"),
        (first, {"max_cots": 1}, "max_cots"),
    ],
)
def test_what_cannot_be_guarded_gets_a_clear_error(target, limits, says):
    with pytest.raises((SetupError, TypeError), match=says):
        guard(target, **limits)


def test_a_refused_async_call_prints_no_warning():
    program = """
import asyncio
from react_agent import guard
from react_agent.testing import ScriptedModel

async def ask(question):
    return await ScriptedModel("Hello").ainvoke(question)

print(asyncio.run(guard(ask, max_iterations=0).ainvoke("Hi")).record.reason)
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("max_iterations\n", "")


@pytest.mark.parametrize("name", ["max_cost", "max_iteration", "require_approval", "preset"])
def test_a_guard_that_one_call_cannot_take_is_refused_and_not_ignored(name):
    model = calls_echo("a")
    for agent in (guard(create_agent(model, [echo])), own_native(model, [echo])):
        with pytest.raises(TypeError, match=f"does not take {name}="):
            agent.invoke(QUESTION | {"input": "Go"}, **{name: 1})
    assert model.calls == []


def test_a_graph_that_cannot_take_text_makes_no_tool():
    with pytest.raises(SetupError, match="no messages"):
        guard(chain(first)).as_tool(name="notes", description="Take notes.")


def test_a_call_that_is_refused_for_having_no_reply_limit_says_so(server):
    record = guard(server.model(), termination=CostBasedTermination(0.05)).invoke("Hi").record
    assert (record.reason, server.requests) == ("cost", [])
    assert "set max_tokens" in record.details["hint"]
