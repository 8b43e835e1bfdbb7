"""With a checkpointer: each turn is a run, and a run goes on across an interrupt."""

import asyncio
import json
import sqlite3
import time
from contextlib import closing
from decimal import Decimal
from itertools import count
from pathlib import Path

import pytest
from langchain.agents.middleware import AgentMiddleware, HumanInTheLoopMiddleware, after_model
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command, interrupt

from react_agent import Price, SetupError, TerminationMonitor
from react_agent.testing import ScriptedModel, tool_calls
from tests.agents import echo
from tests.forks import output_of
from tests.middleware.graphs import (
    QUESTION,
    SYNC_AND_ASYNC,
    THREAD,
    agent_with,
    ending,
    endless,
    endless_script,
)
from tests.middleware.suspended import payer

entries = pytest.mark.parametrize("entry", SYNC_AND_ASYNC)
APPROVE = Command(resume={"decisions": [{"type": "approve"}]})


class SlowSaver(BaseCheckpointSaver):
    """A checkpointer that stands for a remote one, and lags behind the graph."""

    def __init__(self):
        super().__init__()
        self.kept = kept = InMemorySaver()
        for name in ("get_tuple", "aget_tuple", "put_writes", "aput_writes", "get_next_version"):
            setattr(self, name, getattr(kept, name))

    def put(self, *arguments):
        time.sleep(0.01)
        return self.kept.put(*arguments)

    async def aput(self, *arguments):
        return await asyncio.to_thread(self.put, *arguments)


class LosesResults(AgentMiddleware):
    def wrap_tool_call(self, request, handler):
        raise OSError("Lost", handler(request))

    async def awrap_tool_call(self, request, handler):
        raise OSError("Lost", await handler(request))


def saved(**more):
    return {"checkpointer": InMemorySaver(), **more}


def reviewed(model, place="after", mode="batched", kind=HumanInTheLoopMiddleware, **options):
    review = kind({"echo": True}, interrupt_mode=mode)
    return agent_with(model, **{place: [review]}, graph=saved(), **options)


@entries
def test_limits_start_afresh_on_each_turn(entry):
    agent = agent_with(endless(), max_iterations=2, graph=saved())
    for turn in ("One", "Two"):
        result = agent.run(entry, {"messages": [("user", turn)]}, THREAD)
        assert ending(result) == ("max_iterations", "So far")
    assert [(r.input, r.usage.model_calls) for r in agent.records] == [("One", 3), ("Two", 3)]


@entries
@pytest.mark.parametrize("place", ["before", "after"])
@pytest.mark.parametrize("mode", ["batched", "per_call"])
def test_limits_go_on_across_approvals(entry, place, mode):
    agent = reviewed(endless(), place, mode, max_iterations=3)
    approve = APPROVE if mode == "batched" else Command(resume={"type": "approve"})
    result = agent.run(entry, config=THREAD)
    for _ in range(3):
        assert (result.get("stop_reason"), agent.records) == (None, [])
        result = agent.run(entry, approve, THREAD)
    assert ending(result) == ("max_iterations", "So far")
    record = agent.record
    assert [step.observation for step in record.steps] == ["0", "1", "2"]
    assert (record.input, record.usage.model_calls, record.usage.tool_calls) == ("Why?", 4, 3)


def test_the_wait_is_free_and_the_time_before_it_is_not():
    agent = reviewed(
        ScriptedModel([tool_calls(("echo", {"text": "x"})), "Done"], delay=0.1),
        max_execution_time=1,
    )
    agent.run(config=THREAD)
    time.sleep(1)
    assert ending(agent.run(given=APPROVE, config=THREAD)) == ("final_answer", "Done")
    assert 0.2 <= agent.record.elapsed < 1


@pytest.mark.parametrize(
    "kind", [HumanInTheLoopMiddleware, type("Own", (HumanInTheLoopMiddleware,), {})]
)
def test_a_reviewer_may_edit_the_state_before_approving(kind):
    agent = reviewed(endless(), kind=kind, max_iterations=1)
    last = agent.run(config=THREAD)["messages"][-1]
    last.tool_calls[0]["args"] = {"text": "edited"}
    agent.graph.update_state(THREAD, {"messages": [last]})
    agent.run(given=None, config=THREAD)
    assert ending(agent.run(given=APPROVE, config=THREAD)) == ("max_iterations", "So far")
    assert (agent.record.usage.model_calls, agent.record.steps[0].observation) == (2, "edited")


def test_an_interrupted_run_refuses_another_context_but_a_new_turn_may_have_one():
    agent = reviewed(endless(), max_iterations=2)
    agent.graph.invoke(QUESTION, THREAD, context={"customer": "ada"})
    with pytest.raises(SetupError, match="another context"):
        agent.graph.invoke(APPROVE, THREAD, context={"customer": "bob"})
    assert agent.graph.get_state(THREAD).values["messages"][-1].type == "ai"
    result = agent.graph.invoke(None, THREAD, context={"customer": "ada"})
    assert [one.text for one in result["messages"] if one.type == "tool"] == ["0"]
    assert "__interrupt__" in agent.graph.invoke(QUESTION, THREAD, context={"customer": "bob"})


def test_a_rejected_call_is_a_refused_step():
    agent = reviewed(ScriptedModel([tool_calls(("echo", {"text": "x"})), "Fine"]))
    agent.run(config=THREAD)
    agent.run(given=Command(resume={"decisions": [{"type": "reject"}]}), config=THREAD)
    assert [step.status for step in agent.record.steps] == ["refused", "answer"]


@pytest.mark.parametrize("place", ["before", "after"])
@pytest.mark.parametrize("mode", ["batched", "per_call"])
def test_a_call_that_is_rejected_three_times_is_not_put_to_a_person_again(place, mode):
    model = ScriptedModel(lambda sent: tool_calls(("echo", {"text": "x"})))
    agent = reviewed(model, place, mode, early_stopping_method="force")
    result = agent.run(config=THREAD)
    for reason in ("No", "Still no", "Never"):
        decision = {"type": "reject", "message": reason}
        given = Command(resume={"decisions": [decision]} if mode == "batched" else decision)
        result = agent.run(given=given, config=THREAD)
    assert ending(result)[0] == "repetition"
    assert [step.status for step in agent.record.steps] == ["refused"] * 3


@entries
@pytest.mark.parametrize("durability", ["async", "exit"])
def test_what_a_tool_spent_before_it_interrupted_still_counts(entry, durability):
    def ask(text: str) -> str:
        """Ask a model, and then a person twice."""
        ScriptedModel("Draft").invoke(text)
        return interrupt("Sure?") + interrupt("Really?")

    calls = tool_calls(("ask", {"text": "x"}), ("echo", {"text": "y"}))
    agent = agent_with(ScriptedModel([calls, "Done"]), [ask, echo], graph=saved())
    for given in (QUESTION, Command(resume="Yes"), Command(resume="!")):
        result = getattr(agent.graph, entry)(given, THREAD, durability=durability)
        result = asyncio.run(result) if entry == "ainvoke" else result
    assert ending(result) == ("final_answer", "Done")
    assert [step.observation for step in agent.record.steps] == ["Yes!", "y", None]
    assert agent.record.usage.model_calls == 2 + 3


@pytest.mark.parametrize("where", ["interrupt_before", "interrupt_after"])
@pytest.mark.parametrize("edits_state", [False, True])
def test_limits_go_on_across_a_static_interrupt(where, edits_state):
    agent = agent_with(endless(), max_iterations=2, graph=saved(**{where: ["tools"]}))
    agent.run(config=THREAD)
    for _ in range(2):
        if edits_state:
            last = agent.graph.get_state(THREAD).values["messages"][-1]
            agent.graph.update_state(THREAD, {"messages": [last]})
        result = agent.run(given=None, config=THREAD)
    assert ending(result) == ("max_iterations", "So far")
    assert agent.record.usage.model_calls == 3


@pytest.mark.parametrize(
    ("options", "outcome"),
    [
        ({}, ("final_answer", "Draft")),
        ({"max_iterations": 0}, ("max_iterations", "Draft")),
        (
            {"max_iterations": 0, "early_stopping_method": "force", "fallback": "No"},
            ("max_iterations", "No"),
        ),
    ],
)
def test_a_review_of_the_answer_does_not_change_how_the_run_ended(options, outcome):
    review = after_model(lambda state, runtime: interrupt("Good?") and None, name="Review")
    agent = agent_with(ScriptedModel("Draft"), after=[review], graph=saved(), **options)
    agent.run(config=THREAD)
    assert ending(agent.run(given=Command(resume="Yes"), config=THREAD)) == outcome
    assert (agent.record.reason, agent.record.output.splitlines()[0]) == outcome


def test_resuming_twice_from_one_checkpoint_records_both_runs(tmp_path):
    agent = reviewed(endless(), max_iterations=1, monitor=TerminationMonitor(tmp_path / "runs.db"))
    agent.run(config=THREAD)
    interrupted = agent.graph.get_state(THREAD).config
    for _ in range(2):
        assert ending(agent.run(given=APPROVE, config=interrupted))[0] == "max_iterations"
    first, second = agent.records
    assert second.resumed_id == first.id


async def test_a_reader_may_leave_the_stream_at_the_interrupt():
    agent = reviewed(endless(), max_iterations=1)
    async for chunk in agent.graph.astream(QUESTION, THREAD):
        if "__interrupt__" in chunk:
            break
    assert ending(await agent.graph.ainvoke(APPROVE, THREAD)) == ("max_iterations", "So far")
    assert agent.record.usage.model_calls == 2


def test_a_new_turn_in_place_of_an_answer_records_the_interrupted_run():
    agent = reviewed(ScriptedModel([tool_calls(("echo", {"text": "x"})), "Hello"]))
    agent.run(config=THREAD)
    assert ending(agent.run(config=THREAD)) == ("final_answer", "Hello")
    assert [(r.reason, r.usage.model_calls) for r in agent.records] == [
        ("cancelled", 1),
        ("final_answer", 1),
    ]


@pytest.mark.parametrize(
    ("given", "records"),
    [(None, [("final_answer", 2)]), (QUESTION, [("tool_error", 1), ("final_answer", 1)])],
    ids=["retry", "new turn"],
)
def test_after_an_exception_a_retry_is_the_same_run_and_a_new_turn_is_another(given, records):
    failures = [RuntimeError("Down")]

    def flaky(text: str) -> str:
        """Ask, and then fail once."""
        interrupt("Sure?")
        if failures:
            raise failures.pop()
        return text

    model = ScriptedModel([tool_calls(("flaky", {"text": "x"})), "Done"])
    agent = agent_with(model, [flaky], graph=saved())
    agent.run(config=THREAD)
    with pytest.raises(RuntimeError):
        agent.run(given=Command(resume="Yes"), config=THREAD)
    assert ending(agent.run(given=given, config=THREAD)) == ("final_answer", "Done")
    assert [(r.reason, r.usage.model_calls) for r in agent.records] == records


@entries
@pytest.mark.parametrize("is_stored", [False, True])
def test_limits_go_on_however_often_a_thread_is_resumed_after_an_exception(
    entry, is_stored, tmp_path
):
    tries = count()

    def flaky(text: str) -> str:
        """Fail every other time."""
        return str(1 / (next(tries) % 2)) + text

    model, monitor = (
        endless(tool="flaky"),
        TerminationMonitor(tmp_path / "db" if is_stored else None),
    )
    graph = {"checkpointer": SlowSaver() if is_stored else InMemorySaver()}
    agent = agent_with(model, [flaky], graph=graph, max_iterations=3, monitor=monitor)
    for given in (QUESTION, None, None):
        with pytest.raises(ZeroDivisionError):
            agent.run(entry, given, THREAD)
    assert ending(agent.run(entry, None, THREAD)) == ("max_iterations", "So far")
    assert [step.observation for step in agent.record.steps] == ["1.00", "1.01", "1.02"]
    assert agent.record.usage.model_calls == len(model.calls) == 4


@entries
def test_a_tool_waits_for_its_checkpoint_and_a_new_turn_gets_its_saved_result(entry, tmp_path):
    saver, stored = SlowSaver(), []

    def pay(text: str) -> str:
        """Pay."""
        stored.append(saver.get(THREAD)["channel_values"]["messages"][-1].type)
        return "Receipt"

    model = ScriptedModel([tool_calls(("pay", {"text": "x"})), "Hello"])
    monitor, graph = TerminationMonitor(tmp_path / "db"), {"checkpointer": saver}
    agent = agent_with(model, [pay], before=[LosesResults()], graph=graph, monitor=monitor)
    with pytest.raises(OSError, match="Lost"):
        agent.run(entry, QUESTION, THREAD)
    messages = agent.run(entry, QUESTION, THREAD)["messages"]
    assert (stored, messages[2].text) == (["ai"], "Receipt")


def test_a_sub_agent_that_interrupts_is_counted_once():
    monitor, prices = TerminationMonitor(), {"scripted": Price(1000, 1000)}
    review = HumanInTheLoopMiddleware({"echo": True})
    inner = agent_with(endless(), after=[review], max_iterations=2, monitor=monitor)

    def delegate(text: str) -> str:
        """Ask the other agent."""
        return inner.graph.invoke(QUESTION)["messages"][-1].text

    model = ScriptedModel([tool_calls(("delegate", {"text": "x"})), "Done"])
    outer = agent_with(model, [delegate], monitor=monitor, prices=prices, graph=saved())
    for given in (QUESTION, APPROVE, APPROVE):
        result = outer.run(given=given, config=THREAD)
    assert ending(result) == ("final_answer", "Done")
    child, parent = sorted(outer.records, key=lambda record: record.parent_id is None)
    assert (child.parent_id, child.usage.model_calls, parent.usage.model_calls) == (parent.id, 3, 5)
    total = monitor.get_termination_summary()["total_cost"]
    assert total == pytest.approx(float(parent.usage.cost))


@pytest.mark.parametrize(
    ("thread", "given"), [("review", APPROVE), ("tool", Command(resume="Yes"))]
)
def test_a_thread_that_an_earlier_release_suspended_goes_on(tmp_path, thread, given):
    paid = []
    with closing(sqlite3.connect(tmp_path / "threads.db", check_same_thread=False)) as database:
        database.executescript(Path(__file__).with_name("threads_a88a088.sql").read_text())
        graph, model, monitor = payer(database, thread, paid)
        result = graph.invoke(given, {"configurable": {"thread_id": thread}})
    assert ending(result) == ("max_iterations", "So far")
    assert (paid, len(model.calls)) == ([5], 2)
    (record,) = monitor.runs()
    assert [step.observation for step in record.steps] == ["Paid 1", "Yes", "Paid 5"]
    assert (record.input, record.usage.model_calls) == ("Pay up", 4)
    assert record.usage.cost == Decimal(record.usage.total_tokens) / 1000
    assert record.steps[0].usage.cost > 0


PROGRAM = """
import json, sys
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.types import Command
from react_agent import CostBasedTermination, TerminationMonitor
from tests.middleware.graphs import QUESTION, THREAD, agent_with

url, folder = sys.argv[1:]
with SqliteSaver.from_conn_string(f"{folder}/threads.db") as saver:
    agent = agent_with(
        ChatOpenAI(model="gpt-4o", base_url=url, api_key="test-key-123456"),
        after=[HumanInTheLoopMiddleware({"echo": True})],
        graph={"checkpointer": saver},
        termination=CostBasedTermination(0.05),
        monitor=TerminationMonitor(f"{folder}/runs.db"),
    )
    approve = Command(resume={"decisions": [{"type": "approve"}]})
    result = agent.run(given=approve if saver.get(THREAD) else QUESTION, config=THREAD)
    agent.middleware.monitor.close()
    print(json.dumps(result.get("stop_reason")))
"""


def test_a_cap_goes_on_in_another_process(server, tmp_path):
    server.script = endless_script(padding="Let me think. " * 250)
    reasons = (json.loads(output_of("-c", PROGRAM, server.url, tmp_path)) for _ in range(10))
    assert next(filter(None, reasons)) == "cost"
    (record,) = TerminationMonitor(tmp_path / "runs.db").runs()
    assert record.iterations >= 2
    assert server.bill == record.usage.cost <= Decimal("0.05")
