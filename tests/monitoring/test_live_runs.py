"""Runs in progress are seen and stopped from other processes, and recorded if theirs dies."""

import asyncio
import os
import signal
import sqlite3
import threading
import time
from contextlib import closing, contextmanager, suppress
from decimal import Decimal

import pytest
import sqlalchemy as sa
from langchain.agents import create_agent
from langgraph.checkpoint.memory import InMemorySaver

from react_agent import (
    Chat,
    Price,
    ReviewLoop,
    RunRecord,
    SetupError,
    TerminationMiddleware,
    TerminationMonitor,
    guard,
    run_batch,
)
from react_agent.monitoring import monitor as monitor_module
from react_agent.monitoring import sql_live
from react_agent.storage import lease
from react_agent.testing import ScriptedModel, action, answer, tool_calls
from tests.agents import echo, own
from tests.forks import Fork
from tests.storage.samples import poems

KEY = "sk-proj-Abc123Def456Ghi789Jkl012"
PRICES = {"scripted": Price(10, 10)}
BEAT = 0.05


@pytest.fixture(autouse=True)
def _quick_beats(monkeypatch):
    monkeypatch.setattr(sql_live, "INTERVAL", BEAT)
    monkeypatch.setattr(monitor_module, "_SHOWS_WITHIN", BEAT)


def hang(text: str) -> str:
    """Hang."""
    time.sleep(120)
    return "late"


def hanging(monitor, tool=hang, **options):
    model = ScriptedModel([action("echo", KEY), action(tool.__name__, "x"), answer("Done")])
    return own(model, [echo, tool], monitor=monitor, prices=PRICES, **options)


def graph(*middleware):
    model = ScriptedModel([tool_calls(("echo", {"text": KEY})), tool_calls(("hang", {"text": ""}))])
    return create_agent(model, [echo, hang], middleware=middleware, checkpointer=InMemorySaver())


def on_a_thread(monitor):
    (thread := threading.Thread(target=hanging(monitor).invoke, args=["Why?"])).start()
    thread.join()


async def stubborn(text: str) -> str:
    """Hang, and ignore the first cancellation."""
    with suppress(asyncio.CancelledError):
        await asyncio.sleep(120)
    await asyncio.sleep(120)
    return "late"


async def nested_in_one_task(monitor):
    async def delegate(text: str) -> str:
        """Ask another agent."""
        return (await hanging(monitor, stubborn).ainvoke(text))["output"]

    await hanging(monitor, delegate).ainvoke("Why?")
    await asyncio.sleep(0)
    assert asyncio.current_task().cancelling() == 0


def nested(monitor):
    def delegate(text: str) -> str:
        """Ask another agent."""
        return hanging(monitor, name="inner").invoke(text)["output"]

    hanging(monitor, delegate, name="outer").invoke("Why?")


def waiting_for_input(monitor):
    def wait(text: str) -> str:
        """Wait for a line."""
        return input()

    hanging(monitor, wait).invoke("Why?")


ASKED, THREAD = {"messages": [("user", "Why?")]}, {"configurable": {"thread_id": "1"}}
WAYS = {
    "invoke": lambda m: hanging(m).invoke("Why?"),
    "ainvoke": lambda m: asyncio.run(hanging(m).ainvoke("Why?")),
    "async tool": lambda m: asyncio.run(nested_in_one_task(m)),
    "thread": on_a_thread,
    "durable": lambda m: hanging(m).invoke("Why?", run_id="job"),
    "chat": lambda m: Chat(hanging(m)).send("Why?"),
    "batch": lambda m: run_batch(hanging(m), ["Why?"], progress=False),
    "middleware": lambda m: graph(TerminationMiddleware(monitor=m)).invoke(ASKED, THREAD),
    "guard": lambda m: guard(graph(), monitor=m).invoke(ASKED, THREAD),
    "review loop": lambda m: ReviewLoop(hang, print, print, monitor=m).run("Why?"),
    "workflow": lambda m: poems(m._options[0], [hang], monitor=m)[0].run("Why?", run_id="job"),
    "nested": nested,
    "input": waiting_for_input,
}


def work(db, way, lost_after, store_text):
    sql_live.INTERVAL, sql_live.LOST_AFTER = BEAT, float(lost_after)
    lease.LEASE_SECONDS = max(float(lost_after), 2)
    WAYS[way](TerminationMonitor(db, store_text=store_text == "True"))
    print("returned", flush=True)


@contextmanager
def worker(db, way, lost_after=30, store_text=True):
    program = f"import sys; from {__name__} import work; work(*sys.argv[1:])"
    with (
        TerminationMonitor(db) as monitor,
        Fork("-c", program, db, way, lost_after, store_text) as process,
    ):
        yield monitor, process


def until(find):
    deadline = time.monotonic() + 45
    while not (found := find()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return found


def stuck(monitor, calling="hang"):
    """Wait until a run is in its second call, and return it."""
    is_stuck = {"calling": [calling]}.__eq__
    return until(lambda: [run for run in monitor.running() if is_stuck(run.details) is True])[0]


def stored_text(monitor):
    with monitor._store.database.reading() as connection:
        (tables := sa.MetaData()).reflect(connection)
        return str([connection.execute(one.select()).all() for one in tables.tables.values()])


def test_a_run_is_listed_with_its_masked_steps_and_its_cost_and_can_be_cancelled(db):
    with worker(db, "invoke") as (monitor, process):
        run = stuck(monitor)
        assert (run.reason, run.input, run.iterations) == ("running", "Why?", 2)
        assert [step.observation for step in run.steps] == ["[redacted]"]
        assert run.usage.cost > 0 and KEY not in stored_text(monitor)
        assert until(lambda: monitor.running(tool="echo")[0].elapsed > run.elapsed)
        assert (monitor.running(text="other"), list(monitor.runs())) == ([], [])
        assert run.id in monitor.running()._repr_html_()

        assert monitor.cancel(run.id[:13]) == run.id
        assert process.stdout.readline() == "returned\n"
        ended = monitor.get(run.id)
        assert (ended.reason, ended.abandoned, monitor.running()) == ("cancelled", ("hang",), [])
        with pytest.raises(SetupError, match="already ended, with cancelled"):
            monitor.cancel(run.id)
        with pytest.raises(SetupError, match="No run in progress"):
            monitor.cancel("nonsense")


@pytest.mark.parametrize("way", sorted(WAYS.keys() - {"invoke", "input"}))
def test_every_way_in_is_listed_and_stops_through_a_hung_call(tmp_path, way):
    with worker(tmp_path / "runs.db", way) as (monitor, process):
        if way not in ("guard", "review loop", "workflow"):
            stuck(monitor, "stubborn" if way == "async tool" else "hang")
        run = until(lambda: [r for r in monitor.running() if r.elapsed > 0.2])[0]
        assert "Why?" in run.input and run.parent_id is None
        monitor.cancel(run.id)
        assert process.stdout.readline() == "returned\n"
        assert monitor.get(run.id).reason == "cancelled"
        assert {one.reason for one in monitor.runs()} == {"cancelled"}
        assert monitor.running() == []


def test_cancelling_a_nested_run_lets_its_parent_go_on(tmp_path):
    with worker(tmp_path / "runs.db", "nested") as (monitor, process):
        monitor.cancel(stuck(monitor).id)
        assert process.stdout.readline() == "returned\n"
        reasons = {run.name: run.reason for run in monitor.runs()}
        assert reasons == {"inner": "cancelled", "outer": "final_answer"}


def test_a_tool_keeps_the_main_threads_sqlite_connection(tmp_path):
    before = signal.getsignal(signal.SIGURG)
    with (
        closing(sqlite3.connect(":memory:")) as shop,
        TerminationMonitor(tmp_path / "a") as monitor,
    ):

        def query(text: str) -> str:
            """Query the shop."""
            return str(shop.execute("SELECT 42").fetchone()[0])

        def delegate(text: str) -> str:
            """Ask another agent."""
            return hanging(monitor, query).invoke(text).record.steps[1].observation

        assert hanging(monitor, delegate).invoke("Why?").record.steps[1].observation == "42"
    assert signal.getsignal(signal.SIGURG) == before


def test_a_monitor_in_memory_lists_and_cancels_its_own_runs():
    monitor = TerminationMonitor()

    def look(text: str) -> str:
        """Cancel this run."""
        (run,) = monitor.running()
        monitor.cancel(run.id)
        return run.steps[0].observation

    record = hanging(monitor, look).invoke("Why?").record
    assert (record.reason, record.steps[1].observation) == ("cancelled", "[redacted]")
    assert monitor.running() == []


def test_killed_runs_are_recorded_as_lost_and_their_spending_counts_once(db):
    with worker(db, "nested", lost_after=0.5) as (monitor, process):
        inner, outer = stuck(monitor), stuck(monitor, "delegate")
        outer = until(lambda: [r for r in monitor.running() if r.usage.model_calls == 4])[0]
        process.kill()
        until(lambda: len(list(monitor.runs(reason="lost"))) == 2)
        lost = monitor.get(inner.id)
        assert (lost.steps, lost.usage, lost.abandoned) == (inner.steps, inner.usage, ("hang",))
        assert (lost.parent_id, lost.details, monitor.running()) == (
            outer.id,
            {"pid": process.pid},
            [],
        )
        total = monitor.get_termination_summary()["total_cost"]
        assert total == pytest.approx(float(outer.usage.cost))


def test_a_lost_durable_run_resumes_and_counts_once(db):
    with worker(db, "durable", lost_after=0.5) as (monitor, process):
        stuck(monitor)
        process.kill()
        (lost,) = until(lambda: list(monitor.runs()))
        agent = own(ScriptedModel([answer("Done")]), [echo, hang], monitor=monitor, prices=PRICES)
        with monitor._store.database.writing() as connection:
            connection.exec_driver_sql("UPDATE react_agent_leases SET expires = 0")
        record = agent.invoke("Why?", run_id="job").record
        assert (lost.reason, record.usage.model_calls) == ("lost", 3)
        assert [(run.id, run.reason) for run in monitor.runs()] == [("job", "final_answer")]
        total = monitor.get_termination_summary()["total_cost"]
        assert total == pytest.approx(float(record.usage.cost))


def test_a_paused_process_that_comes_back_is_no_longer_lost(db):
    with worker(db, "input", lost_after=0.5) as (monitor, process):
        run = stuck(monitor, "wait")
        with monitor._store.database.writing(30) as connection:  # It must stop between two writes.
            connection.exec_driver_sql("UPDATE react_agent_processes SET pid = pid")
            os.kill(process.pid, signal.SIGSTOP)
        if isinstance(db, str):
            with monitor._store.database.writing() as connection:
                ours = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE "
                connection.exec_driver_sql(
                    ours + "datname = current_database() AND pid <> pg_backend_pid()"
                )
        until(lambda: list(monitor.runs(reason="lost")))
        os.kill(process.pid, signal.SIGCONT)
        assert stuck(monitor, "wait").steps == run.steps
        until(lambda: not list(monitor.runs()))
        process.stdin.write("go on\n")
        assert process.stdout.readline() == "returned\n"
        assert [one.reason for one in monitor.runs()] == ["final_answer"]


def test_a_record_replaces_one_that_says_that_its_run_was_lost(monitor):
    ended = RunRecord(id="a", reason="final_answer")
    for record in (RunRecord(id="a", reason="lost"), ended, RunRecord(id="a", reason="lost")):
        monitor.add(record)
    assert list(monitor.runs()) == [ended]


def test_without_store_text_no_text_of_a_run_in_progress_is_stored(tmp_path):
    with worker(tmp_path / "runs.db", "invoke", store_text=False) as (monitor, _):
        (run,) = until(lambda: [one for one in monitor.running() if one.iterations == 2])
        assert (run.input, run.has_text, run.steps[0].action.tool) == (None, False, "echo")
        assert run.usage.cost > Decimal(0) and "Why" not in stored_text(monitor)


def test_a_suspended_workflow_is_neither_running_nor_lost(tmp_path):
    with TerminationMonitor(tmp_path / "runs.db") as monitor:
        workflow, model = poems(None, ["A poem"], monitor=monitor)
        model.delay = 3 * BEAT
        run = workflow.run("Write")
        monitor.close()
        with monitor._store.database.writing() as connection:
            connection.exec_driver_sql("UPDATE react_agent_processes SET expires = 0")
        assert (monitor.running(), list(monitor.runs(reason="lost"))) == ([], [])
        assert workflow.resume(run.id, "approve").record.reason == monitor.get(run.id).reason
        assert monitor._live.waiting() == []


async def test_many_runs_share_one_write_and_none_waits_for_it(tmp_path):
    gate, writes = asyncio.Event(), []

    async def wait(text: str) -> str:
        """Wait."""
        return str(await gate.wait())

    monitors = [TerminationMonitor(tmp_path / "runs.db") for _ in range(2)]
    for monitor in monitors:
        sa.event.listen(monitor._store.database.engine, "commit", writes.append)
    began = time.monotonic()
    runs = asyncio.gather(*(hanging(m, wait).ainvoke("Why?") for m in monitors * 10))
    await asyncio.to_thread(until, lambda: len(monitor._live._written) == 20)
    assert 1 <= len(writes) <= (time.monotonic() - began) / BEAT
    with closing(sqlite3.connect(tmp_path / "runs.db")) as other:
        other.execute("BEGIN EXCLUSIVE")
        gate.set()
        assert {result["output"] for result in await runs} == {"Done"}
    monitor.close()
