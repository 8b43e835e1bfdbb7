"""`monitor.budget`: one cap for every run, thread and process that names it."""

import asyncio
import pickle
import time
from contextlib import ExitStack
from datetime import UTC, datetime
from decimal import Decimal
from types import SimpleNamespace

import pytest

from react_agent import (
    Chat,
    CostBasedTermination,
    SetupError,
    TerminationMonitor,
    Workflow,
    run_batch,
)
from react_agent.metering import account
from react_agent.storage import balances, ledger
from react_agent.testing import action, answer
from tests.agents import echo, enter, own, stock
from tests.forks import Fork
from tests.monitoring.test_outages import frozen, locked
from tests.server import Reply, prompt_of
from tests.stalls import assert_takes_under
from tests.workflow.graphs import agent as agent_node
from tests.workflow.graphs import line

CLOSE = {"Connection": "close"}  # Each async run has a new event loop, so it must connect again.
WORKER = """
import sys
from langchain_openai import ChatOpenAI
from react_agent import TerminationMonitor
from react_agent.storage import ledger
from tests.agents import echo, own

ledger._LAPSES_AFTER = float(sys.argv[3])
monitor = TerminationMonitor(sys.argv[1])
model = ChatOpenAI(model="gpt-4o", base_url=sys.argv[2], api_key="test-key-123456")
agent = own(model, [echo], monitor=monitor)
print("ready", flush=True)
input()
while agent.invoke("Go", termination=monitor.budget("team", max_cost=0.25)).record.finished:
    pass
"""


def one_step(request):
    """A run of two calls, which costs about a cent."""
    if "<seen>" in prompt_of(request) or "cannot use any more tools" in prompt_of(request):
        return Reply(answer("word " * 600), delay=0.02, headers=CLOSE)
    return Reply(action("echo", "<seen>"), delay=0.02, headers=CLOSE)


def start(stack, db, server, count, lapse=ledger._LAPSES_AFTER):
    workers = [stack.enter_context(Fork("-c", WORKER, db, server.url, lapse)) for _ in range(count)]
    for worker in workers:
        assert worker.stdout.readline() == "ready\n", worker.stderr.read()
    for worker in workers:
        worker.stdin.write("\n")
    return workers


def test_eight_processes_use_most_of_one_budget_and_never_pass_it(db, server):
    server.script = one_step
    with TerminationMonitor(db) as monitor, ExitStack() as stack:
        for worker in start(stack, db, server, 8):
            assert worker.wait() == 0, worker.stderr.read()
        assert Decimal("0.175") <= server.bill <= Decimal("0.25")
        assert monitor.budget("team", max_cost=0.25).spent == server.bill


def test_a_dead_process_s_reservation_stays_charged_and_is_not_waited_for(db, server):
    server.script = [Reply(stall="hang"), answer("Done")]
    with TerminationMonitor(db) as monitor, ExitStack() as stack:
        (worker,) = start(stack, db, server, 1, lapse=0.3)
        while not server.requests:
            time.sleep(0.01)
        worker.kill()
        reserved = monitor.budget("team", max_cost=0.25).spent
        assert reserved > server.bill
        budget = monitor.budget("team", max_cost=reserved + Decimal("0.02"))
        record = own(server.model(), [], termination=budget).invoke("Go").record
        assert record.finished
        assert budget.spent == reserved + record.usage.cost


@pytest.mark.parametrize("entry", ["invoke", "astream"])
def test_a_run_stops_when_the_budget_is_used_up(monitor, server, entry):
    server.script, budget = one_step, monitor.budget("user:7", max_cost=0.03, per="day")
    agent = own(server.model(), [echo], termination=budget)
    while (record := enter(agent, entry).record).finished:
        assert budget.spent == server.bill
    assert record.details.items() >= {"max_cost": 0.03, "budget": "user:7"}.items()
    assert budget.remaining == Decimal("0.03") - server.bill >= 0
    assert monitor.budget("user:8", max_cost=0.03, per="day").spent == 0


def test_concurrent_tasks_wait_for_each_other(monitor, server):
    server.script, budget = [Reply(answer("Done"), delay=0.02)], monitor.budget("all", 0.1)
    agent = own(server.model(), [], termination=budget)
    results = asyncio.run(agent.abatch(["Go"] * 12))
    assert all(result.record.finished for result in results)
    assert budget.spent == server.bill


@pytest.mark.parametrize("way", ["chat", "batch", "workflow", "stock", "nested"])
def test_every_way_in_obeys_it_and_is_charged_once(server, way):
    server.script, monitor, model = [answer("Done")], TerminationMonitor(), server.model()

    def finishes(budget):
        agent = own(model, [], termination=budget)
        if way == "chat":
            return Chat(agent).send("Go").record.finished
        if way == "batch":
            return run_batch(agent, ["Go"], progress=False).stopped != "budget"
        if way == "workflow":
            flow = Workflow(line(agent_node()), model=model, termination=budget)
            return flow.run("Go").record.finished
        if way == "stock":
            return enter(stock(model, [], termination=budget)).record.finished
        inner = []

        def ask(text: str) -> str:
            """Ask another agent."""
            inner.append(agent.invoke(text).record)
            return "asked"

        server.requests.clear()
        server.script = [action("ask", "Why?"), answer("Done")]
        own(model, [ask], termination=monitor.budget("team", 5)).invoke("Go")
        return inner[0].finished

    assert finishes(monitor.budget("team", 1))
    assert monitor.budget("team", 1).spent == server.bill > 0
    assert not finishes(monitor.budget("team", server.bill))


@pytest.mark.parametrize(("per", "again"), [("hour", 1), ("day", 2), ("month", 3), (None, 4)])
def test_it_starts_again_in_each_period(monitor, server, monkeypatch, per, again):
    times = [datetime(2026, 1, 30, 22, 59, tzinfo=UTC)]
    monkeypatch.setattr(balances, "datetime", SimpleNamespace(now=lambda zone: times[-1]))
    server.script, budget = [answer("Done")], monitor.budget("team", 1, per)
    agent = own(server.model(), [], termination=budget)
    agent.invoke("Go")
    later = [(1, 30, 22, 59, 59), (1, 30, 23), (1, 31), (2, 1)]
    for number, moment in enumerate(later):
        times.append(datetime(2026, *moment, tzinfo=UTC))
        assert budget.spent == (0 if number >= again else server.bill)
    cost = agent.invoke("Go").record.usage.cost
    assert budget.spent == (cost if per else server.bill)


@pytest.mark.parametrize("entry", ["invoke", "ainvoke"])
def test_no_call_is_made_and_no_run_is_late_while_the_store_is_down(db, server, entry):
    server.script = [answer("Done")]

    def run():
        server.requests.clear()
        with TerminationMonitor(db) as monitor:
            budget = monitor.budget("team", 1)
            agent = own(server.model(), [], termination=budget, max_execution_time=0.5)
            with frozen(monitor) if "://" in str(db) else locked(db):
                started = time.monotonic()
                assert enter(agent, entry).record.reason == "timeout"
                seconds = time.monotonic() - started
                assert not server.requests
            assert agent.model_copy(update={"max_execution_time": 20}).invoke("Go").record.finished
            assert budget.spent == server.bill
        return seconds

    assert_takes_under(0.8, run)


def test_a_run_with_no_deadline_says_that_the_store_is_down(tmp_path, server, monkeypatch):
    monkeypatch.setattr(account, "STORE_WAIT", 0.2)
    with TerminationMonitor(tmp_path / "runs.db") as monitor, locked(tmp_path / "runs.db"):
        budget = monitor.budget("team", 1)
        agent = own(server.model(), [], termination=budget, max_execution_time=None)
        record = agent.invoke("Go").record
    assert (record.reason, server.requests) == ("cost", [])
    assert "budget 'team' cannot be reached" in record.details["error"]


def test_only_a_stored_budget_can_be_sent_to_another_process(tmp_path):
    with TerminationMonitor(tmp_path / "runs.db") as monitor:
        budget = monitor.budget("team", 2, "day")
        assert repr(pickle.loads(pickle.dumps(budget))) == repr(budget)
    with pytest.raises(TypeError, match="in memory"):
        pickle.dumps(TerminationMonitor().budget("team", 2))


@pytest.mark.parametrize(
    "given",
    [("", 1), (7, 1), ("a\0", 1), ("a" * 501, 1), ("a", -1), ("a", None), ("a", 1, "week")],
)
def test_bad_arguments_are_named(given):
    with pytest.raises(ValueError, match=r"name|max_cost|per"):
        TerminationMonitor().budget(*given)


def test_it_cannot_be_made_conditional_or_replayed():
    monitor = TerminationMonitor()
    with pytest.raises(ValueError, match="always applies"):
        CostBasedTermination(1) & monitor.budget("team", 1)
    with pytest.raises(SetupError, match="cannot be replayed"):
        monitor.replay(monitor.budget("team", 1))
