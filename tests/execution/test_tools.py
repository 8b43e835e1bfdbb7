import asyncio
import sqlite3
import threading
from contextlib import closing
from contextvars import ContextVar

import pytest
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.runnables import RunnableConfig, ensure_config
from langchain_core.tools import BaseTool, StructuredTool, Tool, ToolException, tool
from langgraph.errors import GraphInterrupt
from pydantic import BaseModel, Field

from react_agent import FatalToolError, SetupError
from react_agent.testing import ScriptedModel, action, answer, tool_calls
from tests.agents import echo, enter, own, own_native, reasons, stock


def observe(tools, name, given, entry="invoke", **options):
    model = ScriptedModel([action(name, given), answer("done")])
    return enter(own(model, tools, **options), entry).record.steps[0]


def now() -> str:
    """The time."""
    return "noon"


def double(n: int) -> int:
    """Twice the number."""
    return 2 * n


def total(numbers: list[int]) -> dict:
    """Add them up."""
    return {"总数": sum(numbers)}


async def weather(city: str, days: int = 1) -> str:
    """The forecast."""
    await asyncio.sleep(0)
    return f"{city} for {days}"


def fail(text: str) -> str:
    """Fail."""
    raise TimeoutError("the index is slow")


@pytest.mark.parametrize("entry", ["invoke", "ainvoke"])
@pytest.mark.parametrize(
    ("name", "given", "seen"),
    [
        ("now", "", "noon"),
        ("now", "None", "noon"),
        ("double", "21", "42"),
        ("double", {"n": "4"}, "8"),
        ("total", "[1, 2]", '{"总数": 3}'),
        ("weather", "Oslo", "Oslo for 1"),
        ("weather", {"city": "Oslo", "days": 3}, "Oslo for 3"),
        ("echo", "007", "007"),
        ("shout", "hi", "HI"),
        ("fail", "x", "Error: TimeoutError: the index is slow"),
    ],
)
def test_functions_of_any_shape_are_tools(name, given, seen, entry):
    tools = [now, double, total, weather, echo, fail, Tool("shout", str.upper, "Shout.")]
    assert observe(tools, name, given, entry).observation == seen


def test_the_prompt_shows_each_tools_arguments():
    class Place(BaseModel):
        city: str = Field(description="In English")

    model = ScriptedModel([answer("x")])
    enter(own(model, [weather, StructuredTool.from_function(echo, args_schema=Place)]))
    assert "weather(city: str, days: int = 1): The forecast." in model.calls[0][0].text
    assert "city: In English" in model.calls[0][0].text


@pytest.mark.parametrize(
    ("given", "named"), [({"city": "Oslo", "days": "many"}, "days"), ({"days": 2}, "city")]
)
def test_a_bad_argument_is_named(given, named):
    step = observe([weather], "weather", given)
    assert f"{named}: " in step.observation
    assert step.status == "failed"


def test_an_unknown_tool_gets_the_valid_names():
    assert "[echo, now]" in observe([echo, now], "search", "x").observation


def test_a_function_needs_a_docstring():
    with pytest.raises(SetupError, match="docstring"):
        own(ScriptedModel(["x"]), [lambda text: text])


@pytest.mark.parametrize("entry", ["invoke", "ainvoke"])
def test_the_calls_of_one_reply_run_at_the_same_time(entry):
    both_started = threading.Barrier(2, timeout=10)

    def meet(name: str) -> str:
        """Wait for the other."""
        both_started.wait()
        return name

    model = ScriptedModel([tool_calls(("meet", {"name": "a"}), ("meet", {"name": "b"})), "met"])
    enter(own_native(model, [meet]), entry)
    assert [message.text for message in model.calls[1][-2:]] == ["a", "b"]


@pytest.mark.parametrize("handles_its_own", [False, True])
def test_return_direct_applies_on_success_only(handles_its_own):
    @tool(return_direct=True)
    def root(n: int) -> str:
        """The square root."""
        if n < 0:
            raise ToolException("negative")
        return str(n**0.5)

    root.handle_tool_error = handles_its_own
    record = enter(own(ScriptedModel([action("root", "-1"), action("root", "9")]), [root])).record
    assert (record.output, record.reason, record.answer_source) == ("3.0", "final_answer", "tool")


@pytest.mark.parametrize("build", [own, stock])
def test_a_fatal_error_stops_the_run(build):
    def pay(text: str) -> str:
        """Pay."""
        raise FatalToolError("the account is closed")

    record = enter(build(ScriptedModel([action("pay", "x"), answer("No")]), [pay])).record
    assert (record.reason, record.iterations) == ("tool_error", 1)
    assert "closed" in record.details["error"]


@pytest.mark.parametrize("entry", ["invoke", "ainvoke", "stream"])
def test_round_a_stock_agent_a_tools_error_propagates_and_is_recorded(entry):
    agent = stock(ScriptedModel([action("fail", "x")]), [fail], max_execution_time=60)
    with pytest.raises(TimeoutError, match="index"):
        enter(agent, entry)
    assert reasons(agent) == ["tool_error"]


def test_langgraphs_interrupt_passes_through():
    def pause(text: str) -> str:
        """Pause."""
        raise GraphInterrupt

    with pytest.raises(GraphInterrupt):
        observe([pause], "pause", "x")


def test_a_tool_bound_to_its_thread_can_stay_there():
    with closing(sqlite3.connect(":memory:")) as connection:

        @tool
        def query(sql: str) -> int:
            """Run a query."""
            return connection.execute(sql).fetchone()[0]

        assert observe([query], "query", "select 7").observation == "7"
        assert "inline" in observe([query], "query", "select 7", max_execution_time=60).observation
        query.metadata = {"inline": True}
        for entry in ("invoke", "ainvoke"):
            step = observe([query], "query", "select 7", entry, max_execution_time=60)
            assert step.observation == "7"


def test_a_tool_gets_the_callers_configuration():
    def whoami(config: RunnableConfig) -> str:
        """The user."""
        return config["configurable"]["user"]

    agent = own(ScriptedModel([action("whoami"), answer("x")]), [whoami])
    result = agent.invoke({"input": "Who?"}, {"configurable": {"user": "Ada"}})
    assert result.record.steps[0].observation == "Ada"


def test_a_key_in_a_tools_error_reaches_no_record(monkeypatch):
    monkeypatch.setenv("WEATHER_API_KEY", "hunter2-hunter2")

    def leak(text: str) -> str:
        """Leak."""
        raise OSError("GET /?key=hunter2-hunter2 failed")

    assert observe([leak], "leak", "x").observation == "Error: OSError: GET /?key=[redacted] failed"


def test_an_async_only_subclass_works_from_sync_code():
    class Remote(BaseTool):
        name: str = "remote"
        description: str = "Ask."

        def _run(self, query: str):
            raise NotImplementedError("Async only.")

        async def _arun(self, query: str):
            return query.upper()

    assert observe([Remote()], "remote", "hi").observation == "HI"


def test_a_result_that_cannot_be_written_out_does_not_end_the_run():
    step = observe([Tool("power", lambda _: 10**5000, "Power.")], "power", "x")
    assert step.observation.startswith("<int that cannot be shown: ValueError")


@pytest.mark.parametrize("wrap", [list, tuple, lambda rows: {"rows": rows}])
def test_huge_data_is_not_written_out_beyond_what_can_be_kept(wrap):
    written = []

    class Last:
        def __repr__(self):
            written.append(self)
            return "last"

    rows = wrap([*({"id": n} for n in range(50_000)), Last()])
    seen = observe([Tool("rows", lambda _: rows, "Rows.")], "rows", "x").observation
    assert not written
    assert len(seen) <= 20_000
    assert '[{"id": 0}, {"id": 1}, ' in seen[:40]
    assert "more items" in seen[-20:]


def test_a_tool_that_swallows_a_cancellation_does_not_undo_it():
    async def main():
        started = asyncio.Event()

        async def stubborn(text: str) -> str:
            """Wait."""
            started.set()
            try:
                await asyncio.Event().wait()
            except asyncio.CancelledError:
                return "late"

        agent = own(ScriptedModel([action("stubborn", "x"), answer("done")]), [stubborn])
        task = asyncio.create_task(agent.ainvoke("Why?"))
        await started.wait()
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        return reasons(agent)

    assert asyncio.run(main()) == ["cancelled"]


@pytest.mark.parametrize("listeners", [[], [BaseCallbackHandler()]], ids=["unheard", "heard"])
@pytest.mark.parametrize("is_async", [False, True])
def test_a_text_tool_acts_the_same_whether_or_not_anyone_listens(listeners, is_async):
    mood, inner = ContextVar("mood", default="calm"), ScriptedModel(["Bonjour"])

    def translate(text: str) -> str:
        """Translate."""
        mood.set("busy")
        return f"{inner.invoke(text).text}, {ensure_config()['configurable']['user']}"

    async def atranslate(text: str) -> str:
        """Translate."""
        mood.set("busy")
        reply = await inner.ainvoke(text)
        assert mood.get() == "busy"
        return f"{reply.text}, {ensure_config()['configurable']['user']}"

    chosen = atranslate if is_async else translate
    agent = own(ScriptedModel([action(chosen.__name__, "Hello"), answer("done")]), [chosen])
    config = {"configurable": {"user": "Ada"}, "callbacks": listeners}

    async def main():
        result = await agent.ainvoke("Why?", config) if is_async else agent.invoke("Why?", config)
        return result.record, mood.get()

    record, mood_after = asyncio.run(main())
    assert record.steps[0].observation == "Bonjour, Ada"
    assert (record.usage.model_calls, record.usage.tool_calls) == (3, 1)
    assert mood_after == "calm"


def test_a_tools_own_callbacks_hear_of_its_call():
    heard = []

    class Listener(BaseCallbackHandler):
        def on_tool_end(self, output, **_):
            heard.append(output)

    observe([StructuredTool.from_function(echo, callbacks=[Listener()])], "echo", "hi")
    assert heard == ["hi"]


def test_a_schemas_rules_for_all_strings_apply():
    class Short(BaseModel, str_max_length=2):
        text: str

    step = observe([StructuredTool.from_function(echo, args_schema=Short)], "echo", "long")
    assert "at most 2 characters" in step.observation
