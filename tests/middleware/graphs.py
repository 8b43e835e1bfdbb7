"""Ways to build a `create_agent` graph with the middleware, and to enter it."""

import asyncio
from dataclasses import dataclass
from itertools import count

from langchain.agents import create_agent
from langchain_core.messages import AIMessage, ToolMessage

from react_agent import TerminationMiddleware
from react_agent.execution.closing import without_notice
from react_agent.testing import ScriptedModel, tool_calls
from tests.agents import echo
from tests.server import Reply, prompt_of

QUESTION = {"messages": [("user", "Why?")]}
THREAD = {"configurable": {"thread_id": "1"}}
CLOSING = "cannot use any more tools"


async def _last(chunks):
    return [chunk async for chunk in chunks][-1]


def _stream(graph, given, config):
    return list(graph.stream(given, config, stream_mode=["messages", "values"]))[-1][1]


def _astream(graph, given, config):
    return asyncio.run(_last(graph.astream(given, config, stream_mode=["messages", "values"])))[1]


def _events(graph, given, config):
    return asyncio.run(_last(graph.astream_events(given, config)))["data"]["output"]


ENTRY_POINTS = {
    "invoke": lambda graph, given, config: graph.invoke(given, config),
    "ainvoke": lambda graph, given, config: asyncio.run(graph.ainvoke(given, config)),
    "stream": _stream,
    "astream": _astream,
    "astream_events": _events,
}
SYNC_AND_ASYNC = ["invoke", "ainvoke"]


@dataclass
class Agent:
    graph: object
    middleware: TerminationMiddleware

    def run(self, entry="invoke", given=QUESTION, config=None):
        return ENTRY_POINTS[entry](self.graph, given, config)

    @property
    def records(self):
        return list(self.middleware.monitor.runs())

    @property
    def record(self):
        (only,) = self.records
        return only


def agent_with(model, tools=(echo,), *, before=(), after=(), graph=(), **options):
    """`before` and `after` are other middleware, and `graph` has `create_agent`'s arguments."""
    ours = TerminationMiddleware(**options)
    middleware = [*before, ours, *after]
    return Agent(create_agent(model, list(tools), middleware=middleware, **dict(graph)), ours)


def endless(closing="So far", tool="echo", **fields):
    """A model that makes a new call each time, until it is told to close."""
    numbers = count()

    def reply(messages):
        if CLOSING in messages[-1].text:
            return closing
        return tool_calls((tool, {"text": str(next(numbers))}))

    return ScriptedModel(reply, **fields)


def endless_script(tool="echo", padding="", parallel=1):
    """The same for the loopback server."""
    numbers = count()

    def reply(request):
        if CLOSING in prompt_of(request):
            return "So far"
        calls = [(tool, {"text": str(next(numbers))}) for _ in range(parallel)]
        return Reply(padding, calls=calls)

    return reply


def assert_valid(messages):
    """Every call is followed by its result, and the last message is an answer."""
    waiting = set()
    for message in messages:
        if isinstance(message, ToolMessage):
            waiting.remove(message.tool_call_id)
        else:
            assert not waiting
            waiting = {call["id"] for call in getattr(message, "tool_calls", ())}
    assert not waiting
    assert isinstance(messages[-1], AIMessage)
    assert messages[-1].text


def ending(result):
    """The reason, and the answer without the note on undone calls, which `test_closing` covers."""
    assert_valid(result["messages"])
    return result["stop_reason"], without_notice(result["messages"][-1].text)
