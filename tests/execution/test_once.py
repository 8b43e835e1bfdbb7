"""An action happens once, whatever times out, fails or is killed."""

import asyncio
import os
import signal
import threading
import time
from contextlib import suppress
from pathlib import Path

import pytest
from langchain_core.tools import StructuredTool

from react_agent import SetupError, TerminationMonitor, TimeoutCallback
from react_agent.storage import lease
from react_agent.storage.schema import journal_entries, leases
from react_agent.testing import ScriptedModel, tool_calls
from tests.agents import enter, own_native, reasons, stock_native
from tests.forks import Fork
from tests.middleware.graphs import agent_with
from tests.resumable import WAYS, records_of

PAY = tool_calls(("pay", {"amount": 5}))
ways = pytest.mark.parametrize("way", WAYS)


@pytest.mark.parametrize("entry", ["invoke", "ainvoke"])
@pytest.mark.parametrize("build", [own_native, stock_native, agent_with])
@pytest.mark.parametrize("idempotent", [False, True])
def test_a_call_that_timed_out_is_not_started_again_while_it_runs(build, entry, idempotent):
    started, release = [], threading.Event()

    def pay(amount: float) -> str:
        """Pay."""
        started.append(amount)
        return str(len(started) > 1 or release.wait(20))

    tool = StructuredTool.from_function(pay, metadata={"idempotent": idempotent})
    calls = [tool_calls(("pay", {"amount": amount})) for amount in (5, "5", 6)]
    model = ScriptedModel([*calls, "Done"])
    agent = build(model, [tool], tool_timeout=0.3)
    try:
        agent.run(entry) if build is agent_with else enter(agent, entry)
    finally:
        release.set()
    assert started == ([5, 5, 6] if idempotent else [5, 6])
    assert "outcome is unknown" in model.calls[1][-1].text
    assert ("still running" in model.calls[2][-1].text) != idempotent


def die(*_):
    os.kill(os.getpid(), signal.SIGKILL)


def enter_shop(way, db, folder, replies, *, is_fatal=False, **limits):
    def pay(amount: int) -> str:
        """Pay."""
        with Path(folder, "paid").open("a") as file:
            print(amount, file=file)
        if amount == 13 and is_fatal:
            time.sleep(0.5)
            die()
        return f"Receipt {amount}"

    model = ScriptedModel(replies, model_name="gpt-4o")
    with TerminationMonitor(db) as monitor:
        WAYS[way](model, [pay], monitor, folder, "r", lambda event: None, **limits)
        return model, records_of(monitor, "r")


def crash(way, db, folder, where, lease_seconds):
    lease.LEASE_SECONDS = float(lease_seconds)
    both = tool_calls(("pay", {"amount": 5}), ("pay", {"amount": 13}))
    enter_shop(way, db, folder, [both] if where == "tool" else [PAY, die], is_fatal=True)


def killed(way, db, folder, where, lease_seconds=None):
    """Leave a run that died there. Unless its length is given, its lease has expired."""
    program = "import sys; from tests.execution.test_once import crash; crash(*sys.argv[1:])"
    with Fork("-c", program, way, db, folder, where, lease_seconds or 8) as fork:
        assert fork.wait() == -signal.SIGKILL, fork.stderr.read()
    if lease_seconds is None:
        with TerminationMonitor(db) as monitor, monitor._sql_store.database.writing() as connection:
            connection.execute(leases.update().values(expires=0))


def paid(folder):
    return sorted(map(int, Path(folder, "paid").read_text().split()))


@ways
def test_a_kill_in_one_call_repeats_neither_and_keeps_the_others_result(way, db, tmp_path):
    killed(way, db, tmp_path, "tool")
    model, (record,) = enter_shop(way, db, tmp_path, ["Done"])
    (prompt,) = model.calls
    assert (paid(tmp_path), prompt[-2].text) == ([5, 13], "Receipt 5")
    assert "outcome is unknown" in prompt[-1].text
    assert (record.output, record.usage.model_calls, record.usage.tool_calls) == ("Done", 2, 2)
    with TerminationMonitor(db) as monitor, monitor._sql_store.database.reading() as connection:
        assert "Receipt" not in str(connection.execute(journal_entries.select()).all())


@ways
def test_a_model_call_in_flight_at_a_kill_is_in_the_record_with_no_cap(way, db, tmp_path):
    killed(way, db, tmp_path, "model")
    model, (record,) = enter_shop(way, db, tmp_path, ["Done"])
    assert (paid(tmp_path), model.calls[0][-1].text) == ([5], "Receipt 5")
    assert (record.usage.model_calls, record.usage.estimated) == (3, True)


def test_the_middlewares_run_is_recorded_before_its_thread_is_finished(tmp_path):
    seen, model = [], ScriptedModel("Done")
    with TerminationMonitor(tmp_path / "runs.db") as monitor:
        WAYS["middleware"](
            model, [], monitor, tmp_path, "r", lambda _: seen.append([*monitor.runs()])
        )
        assert [record.output for record in seen[-1]] == ["Done"]
        assert seen[-1] == [*monitor.runs()]


def test_the_middlewares_limits_go_on_after_a_kill(tmp_path):
    killed("middleware", db := tmp_path / "runs.db", tmp_path, "model")
    _, (record,) = enter_shop("middleware", db, tmp_path, ["So far"], max_iterations=1)
    assert (record.reason, record.steps[0].observation) == ("max_iterations", "Receipt 5")


@ways
def test_the_wait_for_a_dead_holder_is_within_the_time_limit_and_counts(way, tmp_path):
    killed(way, db := tmp_path / "runs.db", tmp_path, "model", lease_seconds=8)
    limit = {"termination": TimeoutCallback(1)}
    for _ in range(2):
        with pytest.raises(SetupError, match="is running"):
            enter_shop(way, db, tmp_path, ["Late"], **limit)
    with TerminationMonitor(db) as monitor, monitor._sql_store.database.writing() as connection:
        connection.execute(leases.update().values(expires=time.time() + 1.5))
    began = time.monotonic()
    _, (record,) = enter_shop(way, db, tmp_path, ["Done"])
    assert record.output == "Done"
    assert record.elapsed > (time.monotonic() - began) / 2


async def test_a_client_that_keeps_timing_out_gets_the_run_once_its_lease_has_lapsed(tmp_path):
    killed("durable", db := tmp_path / "runs.db", tmp_path, "model", lease_seconds=2)
    with TerminationMonitor(db) as monitor:
        agent = own_native(ScriptedModel("Done"), [], monitor=monitor)
        for _ in range(40):
            with suppress(TimeoutError):
                result = await asyncio.wait_for(agent.ainvoke("Run r.", run_id="r"), 0.75)
                break
    assert (result["output"], paid(tmp_path)) == ("Done", [5])


@pytest.mark.parametrize("fallback", [None, "Sorry"])
def test_a_durable_run_goes_on_after_a_model_error(db, fallback):
    amounts = []
    pay = StructuredTool.from_function(lambda amount: amounts.append(amount), None, "pay", "Pay.")
    model = ScriptedModel([PAY, OSError("Down"), OSError("Down"), "Done"])
    with TerminationMonitor(db) as monitor:
        agent = own_native(model, [pay], monitor=monitor, fallback=fallback)
        records = [agent.invoke("Pay.", run_id="t").record for _ in range(4)]
        assert [one.reason for one in records] == ["model_error"] * 2 + ["final_answer"] * 2
        assert (amounts, len(model.calls), reasons(agent)) == ([5], 4, ["final_answer"])
