"""Sub-agents get a share, tools get a number of calls, and chats and batches take graphs."""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import pytest
from deepagents import create_deep_agent
from langchain.agents import create_agent
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver

from react_agent import (
    CallBasedTermination,
    Chat,
    CostBasedTermination,
    Price,
    SetupError,
    TerminationMiddleware,
    TerminationMonitor,
    guard,
    run_batch,
)
from react_agent.providers.retry_after import account_of, held_for
from react_agent.testing import ScriptedModel, action, answer, tool_calls
from tests.agents import echo, own, own_native
from tests.middleware.graphs import CLOSING, QUESTION, agent_with
from tests.server import Reply, prompt_of


def by_executor(model, tools, is_async=False, **options):
    agent = own_native(model, tools, **options)
    return (asyncio.run(agent.ainvoke("Why?")) if is_async else agent.invoke("Why?")).record


def by_middleware(model, tools, is_async=False, **options):
    agent = agent_with(model, tools, **options)
    agent.run("ainvoke" if is_async else "invoke")
    return agent.record


both_ways = pytest.mark.parametrize("run", [by_executor, by_middleware])
sync_and_async = pytest.mark.parametrize("is_async", [False, True])


@both_ways
@sync_and_async
def test_each_sub_agent_gets_its_share_and_the_caller_is_told_of_the_cut(server, run, is_async):
    numbers, monitor = count(), TerminationMonitor()

    def script(request):
        calls = [] if CLOSING in prompt_of(request) else [("echo", {"text": str(next(numbers))})]
        return Reply("word " * 100, calls=calls, headers={"Connection": "close"})

    server.script = script
    options = {"max_iterations": None, "monitor": monitor, "warn_near_limit": False}
    researcher = own_native(server.model(max_tokens=200), [echo], **options)
    tools = [researcher.as_tool(name=name, description="Research.", share=0.4) for name in "ab"]
    boss = ScriptedModel([*(tool_calls((name, {"input": "Go"})) for name in "ab"), "Done."])
    cap = {"termination": CostBasedTermination(0.05), "prices": {"scripted": Price(0, 0)}}
    record = run(boss, tools, is_async, **cap)
    assert record.reason == "final_answer"
    assert [0.01 < one.usage.cost <= 0.02 for one in monitor.runs()] == [True, True]
    assert all("stopped early (cost)" in step.observation for step in record.steps[:2])


def test_a_share_is_of_the_callers_whole_time_and_a_whole_answer_has_no_note():
    sub = guard(create_agent(ScriptedModel(["Found it."]), []))
    tools = [sub.as_tool(name="finder", description="Find.", share=0.25)]
    boss = ScriptedModel([tool_calls(("finder", {"input": "Find it."})), "Done."])
    assert by_executor(boss, tools, max_execution_time=100).steps[0].observation == "Found it."
    (record,) = sub.monitor.runs()
    assert (record.input, record.limits) == ("Find it.", {"max_execution_time": 25})


@pytest.mark.parametrize("language", ["en", "zh"])
@pytest.mark.parametrize(
    ("written", "task"),
    [
        ('{"item": "lamp"}', '{"item": "lamp"}'),
        ('{"input": "Lamps?"}', "Lamps?"),
        ("Lamps?", "Lamps?"),
    ],
)
def test_arguments_that_a_caller_makes_up_become_the_sub_agents_task(language, written, task):
    sub = own(ScriptedModel([answer("12")]), [], language=language)
    tools = [sub.as_tool(name="warehouse", description="Ask about stock.")]
    boss = own(ScriptedModel([action("warehouse", written), answer("Done.")]), tools)
    assert boss.invoke("Why?").record.steps[0].observation == "12"
    assert [run.input for run in sub.monitor.runs()] == [task]


@pytest.mark.parametrize("share", [0, 40, "half"])
def test_a_share_is_a_fraction(share):
    with pytest.raises(SetupError, match="share"):
        own_native(ScriptedModel(["Hi"]), []).as_tool(name="a", description="A.", share=share)


@both_ways
def test_a_tool_with_max_calls_is_refused_after_them_and_the_run_goes_on(run):
    limited = tool(echo)
    limited.metadata = {"max_calls": 2}
    calls = [("echo", {"text": text}) for text in "abcd"]
    model = ScriptedModel([tool_calls(calls[0]), tool_calls(*calls[1:]), "Done."])
    record = run(model, [limited])
    assert (record.reason, record.usage.tool_calls) == ("final_answer", 2)
    assert sorted(step.status for step in record.steps[:4]) == ["ok", "ok", "refused", "refused"]
    assert any("only 2 times" in message.text for message in model.calls[-1])


@both_ways
@sync_and_async
def test_the_loop_guard_sees_a_sub_agents_calls(run, is_async):
    looping = ScriptedModel([lambda prompt: tool_calls(("echo", {"text": "again"}))])

    def research(task: str) -> str:
        """Research."""
        return create_agent(looping, [echo]).invoke(QUESTION)["messages"][-1].text

    boss = ScriptedModel([tool_calls(("research", {"task": "Go"})), "I could not find out."])
    record = run(boss, [research], is_async)
    assert (record.reason, record.answer_source, looping.played) == ("repetition", "generated", 3)


def test_a_looping_deepagents_sub_agent_is_stopped():
    looping = ScriptedModel([lambda prompt: tool_calls(("echo", {"text": "again"}))])
    helper = {"name": "helper", "description": "Helps.", "system_prompt": "Help."}
    task = tool_calls(("task", {"description": "Go", "subagent_type": "helper"}))
    agent = create_deep_agent(
        ScriptedModel([task, "I could not find out."]),
        subagents=[helper | {"model": looping, "tools": [tool(echo)]}],
        middleware=[TerminationMiddleware()],
    )
    assert (agent.invoke(QUESTION)["stop_reason"], looping.played) == ("repetition", 3)


@both_ways
def test_a_tool_that_polls_another_is_no_loop(run):
    def wait(job: str) -> str:
        """Wait for a job."""
        return [tool(echo).invoke(job) for _ in range(5)][-1]

    boss = ScriptedModel([tool_calls(("wait", {"job": "1"})), "Done."])
    assert run(boss, [wait]).reason == "final_answer"


@both_ways
def test_a_refusal_inside_a_tool_is_given_to_the_model_and_the_record(run):
    def translate(text: str) -> str:
        """Translate."""
        return ScriptedModel(["Hallo"], model_name="gpt-4o").invoke(text).text

    boss = ScriptedModel([tool_calls(("translate", {"text": "Hello"})), "I could not."])
    cap = {"termination": CostBasedTermination(0.01), "prices": {"scripted": Price(0, 0)}}
    record = run(boss, [translate], **cap)
    assert (record.reason, "cost limit" in record.steps[0].error) == ("cost", True)
    assert any("cost limit" in message.text for message in boss.calls[-1])


@both_ways
@pytest.mark.parametrize("cap", [[], [CostBasedTermination(1)]], ids=["free", "capped"])
def test_runs_share_a_providers_retry_after(server, run, cap):
    times = []

    def script(request):
        times.append(time.monotonic())
        return Reply(status=429, headers={"Retry-After": "1"}) if len(times) == 1 else "Done."

    server.script, models = script, [server.model(), server.model()]
    with ThreadPoolExecutor() as pool:
        earlier = pool.submit(run, models[0], [], termination=cap)
        while not (held_for(account_of(models[1])) or earlier.done()):
            time.sleep(0.01)
        later = run(models[1], [], termination=cap)
    assert earlier.result().output == later.output == "Done."
    assert min(times[1:]) - times[0] >= 1


GRAPHS = {
    "plain": lambda model: create_agent(model, [echo]),
    "guarded": lambda model: guard(create_agent(model, [echo]), max_iterations=5),
    "middleware": lambda model: create_agent(
        model, [echo], middleware=[TerminationMiddleware()], checkpointer=InMemorySaver()
    ),
    "deepagents": lambda model: create_deep_agent(model, [echo]),
}
every_graph = pytest.mark.parametrize("build", GRAPHS.values(), ids=GRAPHS)


@every_graph
def test_a_chat_takes_a_graph(build, tmp_path):
    model = ScriptedModel([tool_calls(("echo", {"text": "a"})), "One.", "Two.", "Three."])
    chat = Chat(build(model), tags=["mine"])
    events = list(chat._events("First?", {}))
    assert [event.type for event in events] == ["action", "observation", "end"]
    assert asyncio.run(chat.asend("Second?"))["output"] == "Two."
    assert [one.text for one in model.calls[-1][-3:]] == ["First?", "One.", "Second?"]
    assert [(turn.input, len(turn.steps)) for turn in chat.turns] == [("First?", 2), ("Second?", 1)]
    assert (chat.usage.model_calls, "mine" in chat.turns[0].tags) == (3, True)
    chat.save(tmp_path / "chat.json")
    assert list(Chat.load(tmp_path / "chat.json", build(model)).stream("Third?"))[-1]["output"]


@every_graph
def test_a_chats_stopped_turn_on_a_graph_goes_on_from_its_steps(build):
    model = ScriptedModel([tool_calls(("echo", {"text": text})) for text in "ab"] + ["Done."])
    chat = Chat(build(model))
    stopped = chat.send("Why?", termination=CallBasedTermination(max_tool_calls=1))
    assert stopped.record.reason == "max_calls"
    assert chat.resume()["output"] == "Done."
    assert [one.text for one in model.calls[-1] if one.type == "tool"] == ["a"]


@every_graph
def test_a_batch_takes_a_graph_and_pays_once(build, tmp_path):
    model = ScriptedModel([lambda prompt: prompt[-1].text.upper()])
    options = {"monitor": TerminationMonitor(tmp_path / "runs.db"), "progress": False}
    for _ in range(2):
        result = run_batch(build(model), ["a", "b"], **options)
        assert [row["output"] for row in result] == ["A", "B"]
    assert model.played == len(list(options["monitor"].runs())) == 2


def test_a_batch_on_a_graph_starts_again_with_another_prompt_or_model(tmp_path):
    options = {"monitor": TerminationMonitor(tmp_path / "runs.db"), "progress": False}
    for prompt, name in [("Be brief.", "a"), ("Be kind.", "a"), ("Be kind.", "gpt-4o")]:
        model = ScriptedModel(["Hi"], model_name=name)
        run_batch(create_agent(model, [echo], system_prompt=prompt), ["Hello"], **options)
        assert model.played == 1
