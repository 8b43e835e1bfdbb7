"""The deadline holds through every stall and every entry point."""

import threading
import time
from decimal import Decimal

import pytest
from langchain.agents.middleware import ModelRetryMiddleware, before_model
from langchain_core.language_models import SimpleChatModel
from langchain_core.tools import BaseTool, tool

from react_agent import TimeoutCallback
from react_agent.testing import ScriptedModel, answer, tool_calls
from tests.agents import echo, own
from tests.middleware.graphs import ENTRY_POINTS, SYNC_AND_ASYNC, agent_with, ending, endless
from tests.server import Reply
from tests.stalls import STALLS, is_stalled, stalled, until_stalled


@pytest.mark.parametrize("entry", ENTRY_POINTS)
@pytest.mark.parametrize("stall", STALLS)
def test_every_stall_ends_in_a_timeout(server, stall, entry):
    model, tools = server.model(), stalled(server, stall, native=True)

    def run(seconds):
        agent = agent_with(model, tools, max_execution_time=seconds)
        assert ending(agent.run(entry))[0] == agent.record.reason == "timeout"
        return is_stalled(server, stall, agent.record)

    until_stalled(server, run)


@pytest.mark.parametrize("entry", SYNC_AND_ASYNC)
@pytest.mark.parametrize("stall", ["silent model", "dripping model"])
def test_an_abandoned_calls_connection_is_closed(server, stall, entry):
    model, tools = server.model(), stalled(server, stall)

    def run(seconds):
        agent = agent_with(model, tools, max_execution_time=seconds, early_stopping_method="force")
        agent.run(entry)
        return server.requests and agent.record.usage.estimated

    until_stalled(server, run)
    assert server.hung_up.wait(10)


@pytest.mark.parametrize("entry", SYNC_AND_ASYNC)
def test_a_hung_call_leaves_its_siblings_result_and_time_to_close(server, entry):
    calls = tool_calls(("sync_tool", {"text": "x"}), ("echo", {"text": "quick"}))
    model = ScriptedModel([calls, "My best guess"])
    tools = [*stalled(server, "sync tool"), echo]
    agent = agent_with(model, tools, max_execution_time=1, closing_time=0.6)
    result = agent.run(entry)
    assert ending(result) == ("timeout", "My best guess")
    assert "outcome is unknown" in result["messages"][2].text
    assert [step.status for step in agent.record.steps] == ["unfinished", "ok"]
    assert agent.record.abandoned == ("sync_tool",)


@pytest.mark.parametrize("entry", SYNC_AND_ASYNC)
@pytest.mark.parametrize("name", ["sync_tool", "async_tool"])
@pytest.mark.parametrize("own_timeout", [False, True])
def test_a_tool_timeout_is_an_observation(server, name, entry, own_timeout):
    model = ScriptedModel([tool_calls((name, {"text": "x"})), "Without it"])
    tools = [tool(function) for function in stalled(server, "sync tool")]
    for one in tools:
        one.metadata = {"timeout": 0.05} if own_timeout else None
    agent = agent_with(model, tools, tool_timeout=None if own_timeout else 0.05)
    assert ending(agent.run(entry)) == ("final_answer", "Without it")
    assert "no result within 0.05 seconds" in agent.record.steps[0].error


def test_sync_only_models_and_tool_classes_can_be_abandoned_in_async_code():
    release = threading.Event()

    class StuckModel(SimpleChatModel):
        _llm_type = property(lambda self: "stuck")

        def _call(self, *args, **kwargs):
            release.wait()

    class StuckTool(BaseTool):
        name: str = "stuck"
        description: str = "Hang."

        def _run(self, text: str):
            release.wait()

    for model, tools in [(StuckModel(), []), (endless(tool="stuck"), [StuckTool()])]:
        agent = agent_with(model, tools, max_execution_time=0.2)
        assert ending(agent.run("ainvoke"))[0] == "timeout"
    release.set()


@pytest.mark.parametrize("entry", SYNC_AND_ASYNC)
def test_another_middlewares_hung_hook_is_cut_short(server, entry):
    hook = before_model(lambda state, runtime: server.closing.wait(), name="Slow")
    model = endless()
    agent = agent_with(model, after=[hook], max_execution_time=0.2)
    assert ending(agent.run(entry))[0] == "timeout"
    assert (agent.record.abandoned, model.calls) == (("Slow.before_model",), [])


def test_a_retry_that_is_waiting_is_cut_short_and_makes_no_further_call(server):
    server.script = [Reply("Down", status=503)]
    retry = ModelRetryMiddleware(initial_delay=0.7, jitter=False, retry_on=(Exception,))
    options = {"max_execution_time": 0.4, "early_stopping_method": "force"}
    agent = agent_with(server.model(max_retries=0), after=[retry], **options)
    assert ending(agent.run())[0] == "timeout"
    time.sleep(0.8)
    assert len(server.requests) <= 1


def test_seconds_may_be_decimals():
    seconds = {
        "max_execution_time": Decimal(60),
        "closing_time": Decimal(1),
        "tool_timeout": Decimal(9),
    }
    assert ending(agent_with(endless(), max_iterations=1, **seconds).run())[1] == "So far"
    executor = own(ScriptedModel(answer("Because")), [], termination=TimeoutCallback(Decimal(90)))
    assert executor.invoke("Why?", max_execution_time=Decimal(60))["output"] == "Because"
