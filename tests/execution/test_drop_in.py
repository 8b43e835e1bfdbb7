"""The same program, under the stock class and under ours."""

import asyncio

import pytest
from langchain_classic.agents import AgentExecutor
from langchain_classic.memory import ConversationBufferMemory
from langchain_core.callbacks import AsyncCallbackHandler, BaseCallbackHandler
from langchain_core.language_models import FakeListLLM
from langchain_core.messages import AIMessage
from langchain_core.tools import Tool

from react_agent import ReActExecutor
from react_agent.testing import ScriptedModel, action, answer, tool_calls
from tests.agents import echo, enter, own, stock, stock_native

TEXT = [action("echo", "a"), "nonsense", action("nope", "b"), answer("done")]
NATIVE = [tool_calls(("echo", {"text": "a"}), ("echo", {"text": "b"})), AIMessage("done")]
PROGRAMS = {
    "react": lambda **options: stock(ScriptedModel(TEXT), [echo], **options),
    "plain llm": lambda **options: stock(FakeListLLM(responses=TEXT), [echo], **options),
    "tool calling": lambda **options: stock_native(ScriptedModel(NATIVE), [echo], **options),
}
EVENTS = [name for name in dir(BaseCallbackHandler) if name.startswith("on_")]


class Listener(BaseCallbackHandler):
    def __init__(self):
        self.heard = []
        for event in EVENTS:
            setattr(self, event, self._hearing(event))

    def _hearing(self, event):
        def hear(*args, **kwargs):
            self.heard.append((event, kwargs.get("name") or "", tuple(kwargs.get("tags") or ())))

        return hear


def both(program, **options):
    options = {"handle_parsing_errors": True, "name": "agent", **options}
    return [PROGRAMS[program](executor=cls, **options) for cls in (AgentExecutor, ReActExecutor)]


@pytest.mark.parametrize("limit", [None, 60])
@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize("program", PROGRAMS)
def test_callbacks_hear_the_same(program, is_async, limit):
    heard = []
    for agent in both(program, max_execution_time=limit):
        config = {"callbacks": [listener := Listener()], "tags": ["mine"]}
        if is_async:
            asyncio.run(agent.ainvoke({"input": "Why?"}, config))
        else:
            agent.invoke({"input": "Why?"}, config)
        heard.append(sorted(listener.heard) if is_async else listener.heard)
    assert heard[0] == heard[1]
    assert len(heard[0]) > 20


@pytest.mark.parametrize("entry", ["stream", "iter"])
@pytest.mark.parametrize("program", PROGRAMS)
def test_chunks_are_the_same(program, entry):
    theirs, ours = (
        [sorted(chunk) for chunk in getattr(agent, entry)({"input": "Why?"})]
        for agent in both(program, return_intermediate_steps=True)
    )
    assert theirs == ours


@pytest.mark.parametrize("limit", [None, 60])
async def test_streamed_events_are_the_same(limit):
    theirs, ours = [
        sorted([(e["event"], e["name"]) async for e in agent.astream_events({"input": "Why?"})])
        for agent in both("react", max_execution_time=limit, name=None)
    ]
    renamed = [(event, name.replace("AgentExecutor", "ReActExecutor")) for event, name in theirs]
    assert sorted(renamed) == ours


def test_intermediate_steps_and_trimming_are_the_same():
    models = [ScriptedModel(TEXT), ScriptedModel(TEXT)]
    options = {"return_intermediate_steps": True, "trim_intermediate_steps": 1}
    theirs, ours = (
        enter(stock(model, [echo], cls, handle_parsing_errors="Try again.", **options))
        for model, cls in zip(models, (AgentExecutor, ReActExecutor), strict=True)
    )
    assert theirs == ours
    assert models[0].calls == models[1].calls


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("entry", ["invoke", "astream"])
@pytest.mark.parametrize("build", [own, stock_native])
def test_memory_carries_a_turn_over(build, entry):
    model = ScriptedModel([answer("Hello, Ada") if build is own else "Hello, Ada"])
    memory = ConversationBufferMemory(memory_key="chat_history", return_messages=True)
    agent = build(model, [echo], memory=memory)
    enter(agent, entry, "I am Ada")
    enter(agent, entry, "Who am I?")
    last = [message.text for message in model.calls[-1][-3:]]
    assert all(map(str.endswith, last, ["I am Ada", "Hello, Ada", "Who am I?"]))


def test_two_tools_of_one_name_warn_in_the_constructor_and_are_refused_by_from_llm():
    with pytest.warns(UserWarning, match="'echo'"):
        stock(ScriptedModel(TEXT), [echo, echo])
    with pytest.raises(ValueError, match="'echo'"):
        own(ScriptedModel(TEXT), [echo, echo])


def test_tools_can_be_swapped_afterwards():
    agent = stock(ScriptedModel([action("echo", "a"), answer("b")]), [echo])
    agent.tools = [Tool("echo", str.upper, "Shout.")]
    assert enter(agent).record.steps[0].observation == "A"


async def test_an_async_handler_stays_on_its_loop_when_a_tool_runs_on_a_thread():
    loops = []

    class Handler(AsyncCallbackHandler):
        async def on_tool_end(self, *args, **kwargs):
            loops.append(asyncio.get_running_loop())

    agent = own(ScriptedModel([action("echo", "a"), answer("b")]), [echo], max_execution_time=60)
    await agent.ainvoke({"input": "Why?"}, {"callbacks": [Handler()]})
    assert loops == [asyncio.get_running_loop()]


async def test_from_llms_agent_also_plans_for_the_stock_class():
    ours = own(ScriptedModel([action("echo", "a"), answer("b")] * 2), [echo])
    theirs = AgentExecutor(agent=ours.agent, tools=ours.tools)
    assert theirs.invoke({"input": "Why?"})["output"] == "b"
    assert (await theirs.ainvoke({"input": "Why?"}))["output"] == "b"


def test_a_bare_question_is_the_input_of_an_agent_that_names_no_keys():
    assert stock(ScriptedModel([answer("Because.")]), [echo]).invoke("Why?")["output"] == "Because."
