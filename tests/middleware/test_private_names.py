"""The private parts of LangGraph's loop that we rely on still do what we expect."""

import asyncio

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import AgentMiddleware
from langchain_core.runnables import RunnableLambda
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.config import get_config
from langgraph.errors import GraphDrained, GraphInterrupt, GraphRecursionError
from langgraph.runtime import RunControl

from react_agent import SetupError
from react_agent.middleware import private
from react_agent.runtime.effects import Do
from react_agent.testing import ScriptedModel
from tests.forks import output_of
from tests.middleware.graphs import QUESTION, THREAD, agent_with


class Probe(AgentMiddleware):
    def __init__(self, use):
        self.use = use

    def before_agent(self, state, runtime):
        self.use(private.GraphCall(private.current_loop(get_config())))

    def before_model(self, state, runtime):
        return None


def probed(use, **options):
    return create_agent(ScriptedModel("Hello"), middleware=[Probe(use)], **options)


def test_a_node_can_be_replaced_for_one_call():
    seen = []

    def replace(name, node):
        added = RunnableLambda(lambda state: {"messages": [("user", "Added")]})
        return added if name == "Probe.before_model" else node

    def use(call):
        if not seen:
            seen.extend(map(type, call.hooks.values()))
            call.wrap_nodes(replace)

    graph = probed(use)
    assert [len(graph.invoke(QUESTION)["messages"]) for _ in range(2)] == [3, 2]
    assert seen == [Probe, Probe]


@pytest.mark.parametrize("is_async", [False, True])
def test_writes_are_saved_at_an_interrupt(is_async):
    causes = []

    def use(call):
        def finish(cause):
            causes.append((type(cause), call.is_async, call.has_static_interrupts))
            yield Do(lambda: call.write_for_next_call("messages", [("user", "At exit")]))

        call.on_exit(finish)

    graph = probed(use, checkpointer=InMemorySaver(), interrupt_before=["model"])
    asyncio.run(graph.ainvoke(QUESTION, THREAD)) if is_async else graph.invoke(QUESTION, THREAD)
    texts = [message.text for message in graph.invoke(None, THREAD)["messages"]]
    assert texts == ["Why?", "At exit", "Hello"]
    assert causes == [(GraphInterrupt, is_async, True)]


def test_the_recursion_limit_can_be_raised_for_one_call():
    graph = probed(lambda call: call.allow_steps(2))
    assert graph.invoke(QUESTION, {"recursion_limit": 1})["messages"][-1].text == "Hello"


@pytest.mark.parametrize("cause", [GraphRecursionError, GraphDrained])
def test_the_errors_that_follow_the_loops_exit_are_foreseen(cause):
    causes, control = [], RunControl()

    def finish(error):
        causes.append(type(error))
        yield from ()

    def use(call):
        call.on_exit(finish)
        if cause is GraphDrained:
            control.request_drain()

    with pytest.raises(cause):
        probed(use).invoke(QUESTION, {"recursion_limit": 2}, control=control)
    assert causes == [cause]


def test_going_back_to_an_earlier_checkpoint_is_known():
    replays = []
    graph = probed(lambda call: replays.append(call.is_replay), checkpointer=InMemorySaver())
    graph.invoke(QUESTION, THREAD)
    (start,) = (s for s in graph.get_state_history(THREAD) if s.next == ("Probe.before_agent",))
    graph.invoke(None, start.config)
    assert replays == [False, True]


WITHOUT_A_NAME = """
import sys
from langgraph.pregel._loop import PregelLoop
from react_agent import ReActExecutor, SetupError, TerminationMiddleware
from react_agent.testing import ScriptedModel, answer

print("react_agent.middleware.private" in sys.modules)
del PregelLoop.put_writes
print(ReActExecutor.from_llm(ScriptedModel(answer("Hello")), []).invoke("Hi")["output"])
try:
    TerminationMiddleware()
except SetupError as error:
    print(error)
"""


def test_a_version_that_does_not_fit_stops_only_the_making_of_a_middleware():
    was_loaded, output, error = output_of("-c", WITHOUT_A_NAME).splitlines()
    assert (was_loaded, output) == ("False", "Hello")
    assert "does not fit langgraph" in error
    assert "put_writes" in error


def test_a_loop_that_does_not_fit_is_refused_before_any_call(monkeypatch):
    model = ScriptedModel("Hello")
    agent = agent_with(model)
    monkeypatch.setattr(private, "CONFIG_KEY_CALL", "renamed")
    with pytest.raises(SetupError, match=r"does not fit .*\[middleware\]"):
        agent.run()
    assert model.calls == []
