import asyncio
import subprocess
import sys
import threading

import pytest
from langchain_core.language_models import SimpleChatModel

from react_agent import CancelToken, TimeoutCallback
from react_agent.runtime.clock import Clock
from react_agent.testing import ScriptedModel, action, answer
from tests.agents import ENTRY_POINTS, echo, enter, own, reasons, stock
from tests.stalls import STALLS, is_stalled, stalled, until_stalled


@pytest.mark.parametrize("build", [own, stock])
@pytest.mark.parametrize("entry", ENTRY_POINTS)
@pytest.mark.parametrize("stall", STALLS)
def test_every_stall_ends_in_a_timeout(server, stall, entry, build):
    model, tools = server.model(), stalled(server, stall)

    def run(seconds):
        agent = build(model, tools, max_execution_time=seconds)
        assert enter(agent, entry)["output"]
        assert reasons(agent) == ["timeout"]
        return is_stalled(server, stall, next(agent.monitor.runs()))

    until_stalled(server, run)


@pytest.mark.parametrize("build", [own, stock])
@pytest.mark.parametrize("entry", ["invoke", "ainvoke"])
@pytest.mark.parametrize("stall", ["silent model", "dripping model"])
def test_an_abandoned_calls_connection_is_closed(server, stall, entry, build):
    model, tools = server.model(), stalled(server, stall)

    def run(seconds):
        agent = build(model, tools, max_execution_time=seconds, early_stopping_method="force")
        return enter(agent, entry).record.usage.estimated and server.requests

    until_stalled(server, run)
    assert server.hung_up.wait(10)


@pytest.mark.parametrize("build", [own, stock])
def test_time_is_set_aside_for_the_closing_call(server, build):
    model = ScriptedModel([action("sync_tool", "x"), answer("My best guess")])
    tools = stalled(server, "sync tool")
    agent = build(model, tools, max_execution_time=1, early_stopping_method="generate")
    record = enter(agent).record
    assert record.reason == "timeout"
    assert record.output.startswith("My best guess\n\nNote: The outcome of a call to sync_tool")
    assert record.abandoned == ("sync_tool",)


def test_a_late_result_changes_nothing():
    release, finished = threading.Event(), threading.Event()

    def slow(text: str) -> str:
        """Be late."""
        release.wait()
        finished.set()
        return "late"

    model = ScriptedModel([action("slow", "x")])
    agent = own(
        model,
        [slow],
        max_execution_time=0.2,
        early_stopping_method="force",
        return_intermediate_steps=True,
    )
    result = enter(agent)
    before = repr((result, result.record, result.record.steps))
    release.set()
    assert finished.wait(10)
    assert repr((result, result.record, result.record.steps)) == before
    assert (reasons(agent), len(model.calls)) == (["timeout"], 1)


def test_a_sync_only_model_can_be_abandoned_in_async_code():
    release = threading.Event()

    class Stuck(SimpleChatModel):
        _llm_type = property(lambda self: "stuck")

        def _call(self, *args, **kwargs):
            release.wait()

    for build in (own, stock):
        agent = build(Stuck(), [echo], max_execution_time=0.2)
        assert enter(agent, "ainvoke").record.reason == "timeout"
    release.set()


def test_the_process_exits_with_a_tool_still_hung():
    program = '''
import asyncio, time
from react_agent import ReActExecutor
from react_agent.testing import ScriptedModel, action
def hang(text: str) -> str:
    """Hang."""
    time.sleep(1000)
model = ScriptedModel([action("hang", "x")])
agent = ReActExecutor.from_llm(model, [hang], max_execution_time=0.2)
print(agent.invoke("a").record.reason, asyncio.run(agent.ainvoke("b")).record.reason)
'''
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, timeout=60)
    assert (done.stdout.split(), done.stderr) == ([b"timeout", b"timeout"], b"")


@pytest.mark.parametrize("build", [own, stock])
@pytest.mark.parametrize("entry", ["invoke", "ainvoke"])
@pytest.mark.parametrize("name", ["sync_tool", "async_tool"])
def test_a_tool_timeout_is_an_observation(server, name, entry, build):
    model = ScriptedModel([action(name, "x"), answer("Without it")])
    record = enter(build(model, stalled(server, "sync tool"), tool_timeout=0.05), entry).record
    assert (record.reason, record.abandoned) == ("final_answer", (name,))
    assert "0.05 seconds" in record.steps[0].observation


def test_a_nested_run_ends_with_the_run_around_it(server):
    inner = own(ScriptedModel([action("sync_tool", "x")]), stalled(server, "sync tool"))
    ended = threading.Event()

    def delegate(text: str) -> str:
        """Ask another agent."""
        try:
            return inner.invoke(text)["output"]
        finally:
            ended.set()

    enter(own(ScriptedModel([action("delegate", "x")]), [delegate], max_execution_time=0.3))
    assert ended.wait(10)


def test_the_timeout_callback_sets_the_limit_and_warns(server, caplog):
    model, tools = ScriptedModel([action("sync_tool", "x")]), stalled(server, "sync tool")
    agent = stock(model, tools, max_execution_time=600, callbacks=[TimeoutCallback(0.2)])
    assert enter(agent).record.details == {"max_execution_time": 0.2}
    assert [r.message for r in caplog.records] == [
        "The run has used 80% of its time limit of 0.2 s."
    ]


@pytest.mark.parametrize("is_async", [False, True])
def test_a_cancel_token_stops_a_hung_call(server, is_async):
    token = CancelToken()

    def hang(text: str) -> str:
        """Hang."""
        token.cancel()
        server.closing.wait()

    model = ScriptedModel([action("hang", "x")])
    agent = own(model, [hang])
    call = agent.ainvoke if is_async else agent.invoke
    result = call("Why?", cancel=token)
    record = (asyncio.run(result) if is_async else result).record
    assert (record.reason, len(model.calls)) == ("cancelled", 1)


@pytest.mark.parametrize("limit", [None, 60])
def test_ctrl_c_is_recorded_and_propagates(limit):
    agent = own(ScriptedModel([KeyboardInterrupt()]), [], max_execution_time=limit)
    with pytest.raises(KeyboardInterrupt):
        enter(agent)
    assert reasons(agent) == ["cancelled"]


@pytest.mark.parametrize("limit", [None, 60])
async def test_a_cancelled_task_is_recorded_and_propagates(limit):
    model = ScriptedModel(["x"], delay=60)
    agent = own(model, [], max_execution_time=limit)
    task = asyncio.create_task(agent.ainvoke("Why?"))
    while not model.calls:
        await asyncio.sleep(0.001)
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert reasons(agent) == ["cancelled"]


async def test_an_abandoned_stream_is_recorded():
    agent = own(ScriptedModel([action("echo", "a")]), [echo])
    for _ in agent.stream("Why?"):
        break
    chunks = agent.astream("Why?")
    await anext(chunks)
    await chunks.aclose()
    assert reasons(agent) == ["cancelled", "cancelled"]


def test_a_paused_clock_stops_those_above_it():
    now = [0.0]
    outer = Clock(10, now=lambda: now[0])
    inner = Clock(20, outer, now=lambda: now[0])
    now[0] = 3
    with inner.paused():
        now[0] = 100
        assert inner.remaining() == 7
    now[0] = 101
    assert (outer.elapsed(), inner.remaining()) == (4, 6)
