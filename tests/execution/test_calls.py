"""How a reply's calls are made, and what they leave behind, on every way in."""

import asyncio
import threading
import time

import pytest
from langchain.agents import create_agent
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.tools import tool

from react_agent import TerminationMiddleware, TerminationMonitor
from react_agent.testing import ScriptedModel, action, answer, tool_calls
from tests.agents import echo, own, own_native, stock_native
from tests.execution.test_judge import WAYS_IN, sync_and_async


def run(way, replies, tools, is_async, config=None, **options):
    """The run's record, and its model. `replies` is a script, or a model."""
    model = ScriptedModel(replies) if isinstance(replies, list) else replies
    if way.build is None:
        limits = TerminationMiddleware(**options)
        agent, given = create_agent(model, tools, middleware=[limits]), {"messages": "Why?"}
    else:
        agent, given = way.build(model, tools, **options), {"input": "Why?"}
    result = asyncio.run(agent.ainvoke(given, config)) if is_async else agent.invoke(given, config)
    return (result.record if way.build else next(limits.monitor.runs())), model


@pytest.mark.parametrize("name", ["text", "tools", "stock tools", "middleware"])
@sync_and_async
def test_calls_run_in_order_with_a_concurrency_of_one(name, is_async):
    way, page = WAYS_IN[name], [""]

    def edit(text: str) -> str:
        """Add to the page."""
        before = page[0]
        time.sleep(0.03 if text == "a" else 0)
        page[0] = before + text
        return "Saved"

    replies = [tool_calls(*[("edit", {"text": text}) for text in "abc"]), way.answers("Done")]
    run(way, replies, [edit], is_async, {"max_concurrency": 1})
    assert page == ["abc"]


class Endings(BaseCallbackHandler):
    def __init__(self):
        self.heard = []

    def on_tool_start(self, *args, run_id, **kwargs):
        self.heard.append(("start", run_id))

    def on_tool_end(self, output, *, run_id, **kwargs):
        self.heard.append(("end", run_id))

    def on_tool_error(self, error, *, run_id, **kwargs):
        self.heard.append((type(error).__name__, run_id))


@sync_and_async
@pytest.mark.parametrize(
    ("name", "limit"),
    [
        *((name, "max_execution_time") for name in ("tools", "middleware")),
        *((name, "tool_timeout") for name in ("text", "stock tools", "middleware")),
    ],
)
def test_callbacks_hear_once_of_the_end_of_an_abandoned_sync_tool(name, limit, is_async):
    way = WAYS_IN[name]
    release, left = threading.Event(), threading.Event()
    of_run, of_tool = Endings(), Endings()

    class Hang(type(tool(echo))):
        def run(self, *args, **kwargs):
            try:
                return super().run(*args, **kwargs)
            finally:
                left.set()

    hang = Hang.from_function(lambda text: release.wait(30), name="hang", description="Hang.")
    hang.callbacks = [of_tool]
    options = {limit: 0.2 if limit == "tool_timeout" else 1, "early_stopping_method": "force"}
    replies = [way.calls("hang"), way.answers("Done")]
    run(way, replies, [hang], is_async, {"callbacks": [of_run]}, **options)
    call_id = of_run.heard[0][1]
    expected = [("start", call_id), ("TimeoutError", call_id)]
    assert of_run.heard == expected
    release.set()
    assert left.wait(30)
    assert of_run.heard == of_tool.heard == expected


@tool(response_format="content_and_artifact")
def chart(text: str) -> tuple:
    """Draw."""
    return "Drawn", {"points": text}


@pytest.mark.parametrize("name", ["text", "tools", "stock text", "stock tools"])
@sync_and_async
def test_artifacts_reach_the_caller_but_not_the_model_or_the_monitor(name, is_async):
    way = WAYS_IN[name]
    calls = [way.calls("chart", "1"), way.calls("echo"), way.calls("chart", "2")]
    model = ScriptedModel([*calls, way.answers("Done")])
    agent, given = way.build(model, [chart, echo], return_intermediate_steps=True), {"input": "?"}
    result = asyncio.run(agent.ainvoke(given)) if is_async else agent.invoke(given)
    first, second = {"points": "1"}, {"points": "2"}
    assert result.artifacts == [first, second]
    assert [step.artifacts for step in result.record.steps] == [[first], [], [second], []]
    assert [seen for _, seen in result["intermediate_steps"]] == ["Drawn", "hi", "Drawn"]
    assert "points" not in str(model.calls)
    assert not any(step.artifacts for step in next(agent.monitor.runs()).steps)


@pytest.mark.parametrize("build", [own_native, stock_native])
def test_a_resumed_run_keeps_its_earlier_artifacts(build):
    agent = build(ScriptedModel([tool_calls(("chart", {"text": "1"})), "Done"]), [chart])
    stopped = agent.invoke({"input": "?"}, max_iterations=1)
    assert agent.invoke({"input": "?"}, resume=stopped.record).artifacts == [{"points": "1"}]


def test_a_durable_run_keeps_its_artifacts_while_it_waits(tmp_path):
    model = ScriptedModel([action("chart", "1"), action("echo", "hi"), answer("Done")])
    with TerminationMonitor(tmp_path / "runs.db") as monitor:
        agent = own(model, [chart, echo], monitor=monitor, require_approval=["echo"])
        assert agent.invoke("?", run_id="one").artifacts == [{"points": "1"}]
        assert agent.resume("one", True).artifacts == [{"points": "1"}]
