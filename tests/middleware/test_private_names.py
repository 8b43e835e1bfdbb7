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

from react_agent.execution.compat import graph_call
from react_agent.runtime.effects import Do
from react_agent.testing import ScriptedModel
from tests.middleware.graphs import QUESTION, THREAD


class Probe(AgentMiddleware):
    def __init__(self, use):
        self.use = use

    def before_agent(self, state, runtime):
        self.use(graph_call.GraphCall(graph_call.current_loop(get_config())))

    def before_model(self, state, runtime):
        return None


def probed(use, **options):
    return create_agent(ScriptedModel("Hello"), middleware=[Probe(use)], **options)


def test_the_steps_that_are_left_are_counted_exactly():
    left = []
    graph = probed(lambda call: left.append(call.steps_left))
    graph.invoke(QUESTION, {"recursion_limit": 4})
    with pytest.raises(GraphRecursionError):
        graph.invoke(QUESTION, {"recursion_limit": 3})
    assert left == [2, 1]


def test_a_node_can_be_replaced_for_one_call():
    seen = []

    def replace(node):
        seen.append((type(graph_call.middleware_of(node)), graph_call.has_async_method(node)))
        return RunnableLambda(lambda state: {"messages": [("user", "Added")]})

    graph = probed(lambda call: seen or call.wrap_nodes({"Probe.before_model": replace}))
    assert [len(graph.invoke(QUESTION)["messages"]) for _ in range(2)] == [3, 2]
    assert seen == [(Probe, False)]


@pytest.mark.parametrize("is_async", [False, True])
def test_writes_are_saved_with_a_step_and_at_an_interrupt(is_async):
    causes = []

    def use(call):
        def finish(cause):
            causes.append((type(cause), call.is_async, call.has_static_interrupts))
            yield Do(lambda: call.write_for_next_call("messages", [("user", "At exit")]))

        call.on_exit(finish)
        graph_call.write_with_step(get_config(), "messages", [("user", "With step")])

    graph = probed(use, checkpointer=InMemorySaver(), interrupt_before=["model"])
    asyncio.run(graph.ainvoke(QUESTION, THREAD)) if is_async else graph.invoke(QUESTION, THREAD)
    texts = [message.text for message in graph.invoke(None, THREAD)["messages"]]
    assert texts == ["Why?", "With step", "At exit", "Hello"]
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
