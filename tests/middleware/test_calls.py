"""The middleware changes how calls are made only in ways that nobody else can notice."""

import asyncio
import copy
import gc
import os
import pickle
import time
import weakref
from unittest import mock

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import (
    AgentMiddleware,
    hook_config,
    wrap_model_call,
    wrap_tool_call,
)
from langchain.tools import ToolRuntime
from langchain_core.callbacks import get_usage_metadata_callback
from langchain_core.language_models import FakeListChatModel
from langchain_core.messages import AIMessage
from langchain_core.runnables import ensure_config
from langchain_core.tools import BaseTool, StructuredTool, tool
from langchain_core.tracers.run_collector import RunCollectorCallbackHandler
from langchain_openai import ChatOpenAI
from langgraph.types import Command
from pydantic import BaseModel, Field

from react_agent import CallBasedTermination, CostBasedTermination, Price, TerminationMonitor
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


class Later(AgentMiddleware):
    """Shows `use` each model, and calls the one that it returns, if any."""

    def __init__(self, use):
        self.use = use

    def wrap_model_call(self, request, handler):
        chosen = self.use(request.model)
        return handler(request.override(model=chosen) if chosen else request)

    async def awrap_model_call(self, request, handler):
        return await self.wrap_model_call(request, handler)


@entries
def test_what_later_middleware_writes_to_a_capped_model_reaches_it(server, entry):
    server.script, model, temperatures = endless_script(), server.model(), iter([0.1, 0.2, 0.3])
    later = Later(lambda given: setattr(given, "temperature", next(temperatures)))
    agent_with(model, after=[later], max_iterations=2, **LIMITS).run(entry)
    sent = [(one["temperature"], one["max_completion_tokens"]) for one in server.requests]
    assert (sent, model.temperature) == ([(0.1, 4096), (0.2, 4096), (0.3, 4096)], 0.3)


@entries
@pytest.mark.parametrize("copied", [copy.copy, lambda model: model.model_copy()])
def test_later_middleware_can_call_its_own_copy_of_a_capped_model(server, entry, copied):
    server.script, model = ["Because"], server.model()

    def warmer(given):
        own = copied(given)
        assert (given, type(own)) == (model, ChatOpenAI)
        own.temperature = 0.9
        return own

    assert ending(agent_with(model, after=[Later(warmer)], **LIMITS).run(entry))[1] == "Because"
    (sent,) = server.requests
    assert (sent["temperature"], sent["max_completion_tokens"]) == (0.9, 4096)
    assert model.temperature is None


@entries
def test_a_capped_model_keeps_its_own_state_and_can_be_stored(entry):
    model, kept = FakeListChatModel(responses=["One", "Two", "Three"]), []
    later = Later(
        lambda given: kept.extend([copy.deepcopy(given), pickle.loads(pickle.dumps(given))])
    )
    agent = agent_with(model, [], after=[later], termination=CallBasedTermination(5))
    assert [ending(agent.run(entry))[1] for _ in range(2)] == ["One", "Two"]
    assert [(type(one), one.i) for one in kept] == [(FakeListChatModel, i) for i in (0, 0, 1, 1)]


async def test_later_middleware_gets_a_real_tool_where_the_call_needs_a_thread():
    original = tool(echo)

    @wrap_tool_call
    async def shout(request, handler):
        assert (request.tool, type(copy.copy(request.tool))) == (original, StructuredTool)
        request.tool.func = lambda text: "Changed"
        return await handler(request)

    agent = agent_with(endless(), [original], after=[shout], max_iterations=1, **LIMITS)
    await agent.graph.ainvoke(QUESTION)
    assert agent.record.steps[0].observation == original.func("x") == "Changed"


@entries
def test_another_middlewares_hook_need_not_be_a_method(entry):
    class Ends(AgentMiddleware):
        before_model = staticmethod(
            hook_config(can_jump_to=["end"])(lambda state, runtime: {"jump_to": "end"})
        )

    assert ending(agent_with(endless(), after=[Ends()]).run(entry))[0] == "Ends"


def observation(entry, called, listens):
    agent = agent_with(endless(tool=called.name), [called], max_iterations=1, **LIMITS)
    agent.run(entry, config={"callbacks": [RunCollectorCallbackHandler()] if listens else []})
    return agent.record.steps[0].observation


@entries
@pytest.mark.parametrize("listens", [False, True])
class TestWhetherOrNotAnyoneListens:
    def test_a_mocked_tool_does_not_run(self, entry, listens):
        with mock.patch.object(StructuredTool, "_run", lambda self, text: "Mocked"):
            assert observation(entry, tool(echo), listens) == "Mocked"

    def test_instrumentation_sees_the_call(self, entry, listens):
        with mock.patch.object(BaseTool, "run", autospec=True, side_effect=BaseTool.run) as run:
            observation(entry, tool(echo), listens)
        assert run.call_count == 1

    def test_an_excluded_argument_has_the_value_that_langchain_gives_it(self, entry, listens):
        class Arguments(BaseModel):
            text: str = Field("unset", exclude=True)

        show = tool("show", args_schema=Arguments, description="Show.")(lambda text="default": text)
        assert observation(entry, show, listens) == show.invoke({"text": "0"})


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
    while gc.collect():  # Some garbage is let go only as other garbage is finalized.
        pass
    assert kept() is None


def test_a_lone_surrogate_in_a_result_does_not_fail_the_next_call(server):
    def read(text: str) -> str:
        """Read a badly encoded file."""
        return "a\ud800"

    server.script = endless_script(tool="read")
    assert ending(agent_with(server.model(), [read], max_iterations=1).run())[1] == "So far"


@entries
def test_the_calls_to_a_sequential_tool_run_in_order(entry):
    ended = []

    @tool
    def work(seconds: float) -> str:
        """Work."""
        time.sleep(seconds)
        ended.append(seconds)
        return "Done"

    work.metadata, asked = {"sequential": True}, [0.1, 0.05, 0.0]
    calls = tool_calls(*(("work", {"seconds": seconds}) for seconds in asked))
    agent_with(ScriptedModel([calls, "Done"]), [work]).run(entry)
    assert ended == asked
