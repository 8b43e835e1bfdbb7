"""A row that is cut off goes on from its last step."""

import os
import signal
from pathlib import Path

import pytest
import sqlalchemy as sa

from react_agent import Price, ReActExecutor, TerminationMonitor, run_batch
from react_agent.storage.schema import journal_entries, leases
from react_agent.testing import ScriptedModel, action, answer
from tests.forks import Fork


def pay(amount: int) -> str:
    """Pay an amount."""
    with Path("paid").open("a") as file:
        print(amount, file=file)
    if os.environ.get("KILL_IN") == f"pay {amount}":
        os.kill(os.getpid(), signal.SIGKILL)
    return f"Paid {amount}."


def reply(messages):
    steps = sum(message.type == "ai" for message in messages)
    if os.environ.get("KILL_IN") == f"reply {steps}":
        os.kill(os.getpid(), signal.SIGKILL)
    if os.environ.get("FAIL_IN") == f"reply {steps}":
        raise ValueError("The model is down.")
    return action("pay", {"amount": steps + 1}) if steps < 2 else answer("Done.")


def batch(db, options=(), **settings):
    prices = {"scripted": Price(2.5, 10)}
    with TerminationMonitor(db) as monitor:
        model = ScriptedModel(reply)
        agent = ReActExecutor.from_llm(model, [pay], monitor=monitor, prices=prices, **settings)
        (row,) = run_batch(agent, ["Pay twice."], progress=False, **dict(options))
        return row, monitor.get(row["run_id"])


def kill_a_batch(db, monkeypatch, point):
    with monkeypatch.context() as patch:
        patch.setenv("KILL_IN", point)
        code = f"import sys; from {__name__} import batch; batch(sys.argv[1])"
        with Fork("-c", code, db) as process:
            assert process.wait() == -signal.SIGKILL, process.stderr.read()
    query(db, leases.update().values(expires=0))


def query(db, statement):
    with TerminationMonitor(db) as monitor, monitor._sql_store.database.writing() as connection:
        result = connection.execute(statement)
        return result.all() if result.returns_rows else None


def saved_steps(db):
    return query(db, sa.select(journal_entries).where(journal_entries.c.journal.like("scratch%")))


def paid():
    return Path("paid").read_text().split()


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("point", ["pay 1", "reply 1", "pay 2", "reply 2"])
def test_a_killed_row_repeats_no_payment(db, monkeypatch, point):
    kill_a_batch(db, monkeypatch, point)
    row, record = batch(db)
    assert paid() == ["1", "2"]
    assert (row["output"], row["iterations"]) == ("Done.", 3)
    assert ("unknown" in str(record.steps)) == point.startswith("pay")
    assert saved_steps(db) == []


def test_a_killed_rows_cost_is_that_of_both_attempts(tmp_path, monkeypatch):
    kill_a_batch(tmp_path / "killed.db", monkeypatch, "reply 2")
    (resumed, _), (whole, _) = batch(tmp_path / "killed.db"), batch(tmp_path / "whole.db")
    assert resumed["cost"] == pytest.approx(whole["cost"])


def test_max_iterations_counts_both_attempts(tmp_path, monkeypatch):
    kill_a_batch(tmp_path / "runs.db", monkeypatch, "reply 1")
    row, _ = batch(tmp_path / "runs.db", max_iterations=2)
    assert (row["reason"], paid()) == ("max_iterations", ["1", "2"])


@pytest.mark.parametrize("option", ["rerun", "resume"])
def test_a_row_whose_model_failed_repeats_no_payment(tmp_path, monkeypatch, option):
    with monkeypatch.context() as patch:
        patch.setenv("FAIL_IN", "reply 1")
        failed, first = batch(tmp_path / "runs.db")
    assert failed["reason"] == "model_error"
    row, second = batch(tmp_path / "runs.db", {option: "model_error"})
    assert (row["output"], paid()) == ("Done.", ["1", "2"])
    kept = first.usage if option == "resume" else first.steps[0].usage
    assert row["cost"] == pytest.approx(float(kept.cost + second.usage.cost))
    assert saved_steps(tmp_path / "runs.db") == []


def test_deleting_a_run_deletes_its_saved_steps(db, monkeypatch):
    monkeypatch.setenv("FAIL_IN", "reply 1")
    batch(db)
    assert saved_steps(db)
    with TerminationMonitor(db) as monitor:
        monitor.delete(reason="model_error")
    assert saved_steps(db) == []


def test_a_call_that_nobody_can_approve_is_refused(tmp_path):
    row, record = batch(tmp_path / "runs.db", require_approval=[pay])
    assert (row["reason"], record.steps[0].status) == ("final_answer", "refused")
