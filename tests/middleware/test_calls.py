"""The middleware changes how calls are made only in ways that nobody else can notice."""

import asyncio
import gc
import os
import weakref

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import wrap_model_call, wrap_tool_call
from langchain.tools import ToolRuntime
from langchain_core.callbacks import get_usage_metadata_callback
from langchain_core.messages import AIMessage
from langchain_core.runnables import ensure_config
from langchain_core.tools import tool
from langchain_core.tracers.run_collector import RunCollectorCallbackHandler
from langgraph.types import Command

from react_agent import CostBasedTermination, Price, TerminationMonitor
from react_agent.testing import ScriptedModel, tool_calls
from tests.agents import echo
from tests.middleware.graphs import (
    ENTRY_POINTS,
    QUESTION,
    SYNC_AND_ASYNC,
    agent_with,
    ending,
    endless,
    endless_script,
)

entries = pytest.mark.parametrize("entry", SYNC_AND_ASYNC)
LIMITS = {
    "max_execution_time": 60,
    "termination": CostBasedTermination(100),
    "prices": {"scripted": Price(1, 1)},
}


def add(a: int, b: int = 2) -> dict:
    """Add."""
    return {"sum": a + b, "thread": ensure_config()["configurable"].get("user")}


def whoami(runtime: ToolRuntime) -> Command:
    """Answer with a command."""
    message = {"role": "tool", "content": "Me", "tool_call_id": runtime.tool_call_id}
    return Command(update={"messages": [message]})


@tool(response_format="content_and_artifact")
def chart() -> tuple:
    """Draw."""
    return "Drawn", [1, 2]


@entries
@pytest.mark.parametrize("options", [{}, LIMITS], ids=["no limits", "limits"])
def test_the_messages_are_those_of_a_plain_agent(entry, options):
    calls = tool_calls(
        ("add", {"a": "1"}), ("add", {"a": "x"}), ("whoami", {}), ("chart", {}), ("no", {})
    )
    tools, config = [add, whoami, chart], {"configurable": {"user": "Ann"}}
    plain = create_agent(ScriptedModel([calls, "Done"]), tools)
    agent = agent_with(ScriptedModel([calls, "Done"]), tools, **options)
    results = ENTRY_POINTS[entry](plain, QUESTION, config), agent.run(entry, config=config)
    expected, got = ([m.model_dump(exclude={"id"}) for m in one["messages"]] for one in results)
    assert got == expected
    assert [s.status for s in agent.record.steps] == [
        "ok",
        "failed",
        "ok",
        "ok",
        "unusable",
        "answer",
    ]


@entries
def test_a_tracer_sees_every_call_and_the_outcome(entry):
    def kinds(run):
        return [run.run_type, *(kind for child in run.child_runs for kind in kinds(child))]

    tracer = RunCollectorCallbackHandler()
    agent = agent_with(endless(), max_iterations=1, **LIMITS)
    agent.run(entry, config={"callbacks": [tracer]})
    (root,) = tracer.traced_runs
    assert [kind for kind in kinds(root) if kind != "chain"] == ["llm", "tool", "llm"]
    assert (str(root.id), root.metadata["stop_reason"]) == (agent.record.id, "max_iterations")


def test_a_handler_that_other_middleware_sets_by_context_is_told_of_the_call():
    seen = []

    @wrap_model_call
    def count_tokens(request, handler):
        with get_usage_metadata_callback() as usage:
            response = handler(request)
        seen.extend(usage.usage_metadata)
        return response

    reply = AIMessage("Hello", response_metadata={"model_name": "scripted"})
    agent_with(ScriptedModel(reply), before=[count_tokens]).run()
    assert seen == ["scripted"]


def test_later_middleware_gets_the_same_model_and_tool_objects():
    model, echo_tool, seen = endless(), tool(echo), []

    @wrap_model_call
    def see_model(request, handler):
        seen.append(request.model is model)
        return handler(request)

    @wrap_tool_call
    def see_tool(request, handler):
        seen.append(request.tool is echo_tool)
        return handler(request)

    options = {"max_iterations": 1, "early_stopping_method": "force", "max_execution_time": 60}
    agent_with(model, [echo_tool], after=[see_model, see_tool], **options).run()
    assert seen == [True, True]


@entries
def test_a_process_tool_runs_in_a_worker(entry):
    @tool
    def pid(text: str) -> str:
        """Name the process."""
        return str(os.getpid())

    pid.metadata = {"process": True}
    agent = agent_with(endless(tool="pid"), [pid], max_iterations=1)
    agent.run(entry)
    assert int(agent.record.steps[0].observation) != os.getpid()


@entries
def test_a_shared_budget_holds_over_runs(entry, tmp_path):
    monitor = TerminationMonitor(tmp_path / "runs.db")
    budget = monitor.budget("team", max_cost=1)
    agent = agent_with(
        endless(), termination=budget, prices={"scripted": Price(500, 500)}, monitor=monitor
    )
    assert [ending(agent.run(entry))[0] for _ in range(2)] == ["cost", "cost"]
    assert 0 < sum(record.usage.cost for record in agent.records) == budget.spent <= 1


@entries
def test_nothing_of_a_run_is_kept_after_it(entry):
    class Context:
        pass

    context, agent = Context(), agent_with(endless(), max_iterations=1)
    result = getattr(agent.graph, entry)(QUESTION, context=context)
    if entry == "ainvoke":
        asyncio.run(result)
    kept = weakref.ref(context)
    del context, result
    gc.collect()
    assert kept() is None


def test_a_lone_surrogate_in_a_result_does_not_fail_the_next_call(server):
    def read(text: str) -> str:
        """Read a badly encoded file."""
        return "a\ud800"

    server.script = endless_script(tool="read")
    assert ending(agent_with(server.model(), [read], max_iterations=1).run())[1] == "So far"
