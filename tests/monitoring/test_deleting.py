"""Deleting a run leaves nothing of it, and nothing else is touched."""

import logging
import pickle
import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta

import psycopg
import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langgraph.checkpoint.memory import InMemorySaver

from react_agent import RunRecord, SetupError, TerminationMiddleware, TerminationMonitor, run_batch
from react_agent.monitoring import retention
from react_agent.storage import erasing
from react_agent.testing import ScriptedModel, action, answer, tool_calls
from tests.agents import echo
from tests.monitoring.test_live_runs import hang, stored_text, until
from tests.storage.samples import poems, shop
from tests.storage.test_earlier_releases import load

ADA = {"tags": ["user:ada"]}


def left(monitor, folder):
    """All that the tables hold, and all the bytes of any files."""
    files = (file.read_bytes().decode("latin-1") for file in folder.glob("*.db*"))
    return stored_text(monitor) + "".join(files)


def ids(monitor):
    return [run.id for run in monitor.runs()]


def aged(run_id, days):
    return RunRecord(id=run_id, reason="x", timestamp=datetime.now(UTC) - timedelta(days))


def test_the_selected_runs_go_with_those_nested_in_them(monitor):
    parents = {"a": None, "child": "a", "grandchild": "child", "b": None, "other": "b"}
    for run_id, parent in parents.items():
        monitor.add(RunRecord(id=run_id, parent_id=parent, reason="x", tags=(run_id,)))
    assert (monitor.delete(tag="a"), monitor.delete(tag="a"), monitor.delete(tag=[])) == (3, 0, 0)
    assert (ids(monitor), monitor.get_termination_summary()["total_runs"]) == (["b", "other"], 2)
    assert (monitor.delete(id="other"), ids(monitor)) == (1, ["b"])


@pytest.mark.parametrize(
    "filters", [{}, {"tag": None}, {"text": " "}, {"reason": "x", "tag": None}]
)
def test_a_missing_filter_deletes_nothing(filters):
    (monitor := TerminationMonitor()).log_termination("x")
    with pytest.raises(SetupError, match="which runs"):
        monitor.delete(**filters)
    assert len(ids(monitor)) == 1


def test_a_users_runs_approvals_and_state_are_gone_and_the_budget_stays(db, tmp_path):
    with TerminationMonitor(db) as monitor:
        budget = monitor.budget("team", 5)
        for who, config in (("Lovelace", ADA), ("Babbage", {})):
            for run_id, reply in (("done", answer(who)), ("waiting", action("refund", who))):
                agent, _ = shop(monitor, [reply], print, require_approval=["refund"])
                agent.invoke(f"I am {who}", config, run_id=run_id + who[0], termination=budget)
        spent = budget.spent
        assert "Lovelace" in left(monitor, tmp_path)
        assert monitor.delete(tag="user:ada") == 2
        assert "Lovelace" not in left(monitor, tmp_path)
        assert (ids(monitor), budget.spent) == (["doneB", "waitingB"], spent)
        with pytest.raises(SetupError, match="no durable run"):
            agent.resume("waitingL", True)
        assert agent.resume("waitingB", False).record.steps[0].status == "refused"


def test_text_that_an_earlier_release_left_in_free_pages_is_gone(tmp_path):
    with TerminationMonitor(tmp_path / "runs.db") as monitor:
        monitor.add(RunRecord(id="a", reason="x", input="Lovelace"))
        with closing(sqlite3.connect(tmp_path / "runs.db")) as old:
            old.executescript(
                "PRAGMA secure_delete = OFF; CREATE TABLE state AS "
                f"SELECT '{'Lovelace' * 5000}'; DROP TABLE state;"
            )
        assert monitor.delete(text="lovelace") == 1
        assert "Lovelace" not in left(monitor, tmp_path)


def test_a_reader_that_keeps_deleted_text_in_the_log_is_reported(tmp_path, caplog, monkeypatch):
    monkeypatch.setattr(erasing, "READER_WAIT", 0)
    with TerminationMonitor(tmp_path / "runs.db") as monitor:
        monitor.log_termination("x")
        with closing(sqlite3.connect(tmp_path / "runs.db")) as reader:
            reader.executescript("BEGIN; SELECT * FROM react_agent_runs")
            with caplog.at_level(logging.WARNING):
                assert monitor.delete(reason="x") == 1
    assert "runs.db-wal" in caplog.text


def test_a_batch_loses_that_rows_answer_and_keeps_its_charge(db, tmp_path):
    with TerminationMonitor(db) as monitor:
        agent, model = shop(monitor, [answer("Lovelace"), answer("Babbage"), answer("New")], print)
        options = {"concurrency": 1, "progress": False, "budget": 10}
        charged = run_batch(agent, ["One?", "Two?"], **options).summary["charged"]
        assert monitor.delete(text="Lovelace") == 1
        assert "Lovelace" not in left(monitor, tmp_path)
        again = run_batch(agent, ["One?", "Two?"], **options)
        assert ([row["output"] for row in again], len(model.calls)) == (["New", "Babbage"], 3)
        assert again.summary["charged"] > 1.4 * charged


@pytest.mark.parametrize("is_apart", [False, True])
def test_finished_and_suspended_workflows_go_with_their_checkpoints(db, tmp_path, is_apart):
    checkpoints = tmp_path / "apart.db" if is_apart else db
    monitor = TerminationMonitor(db)
    with monitor, poems(checkpoints, [lambda sent: sent[-1].text], monitor=monitor)[0] as workflow:
        for run_id in ("done", "waiting", "other"):
            workflow.run("Babbage" if run_id == "other" else "Lovelace", run_id=run_id)
        workflow.resume("done", "approve")
        with TerminationMonitor(db) as operator:  # It has never seen the workflow.
            assert operator.delete(text="Lovelace") == 5  # Two, with three runs of their agents.
        assert "Lovelace" not in left(monitor, tmp_path)
        with pytest.raises(SetupError, match="no workflow run"):
            workflow.status("waiting")
        assert workflow.resume("other", "approve").status == "finished"


def test_an_interrupted_graphs_saved_turn_goes(tmp_path):
    with TerminationMonitor(tmp_path / "runs.db") as monitor:
        model = ScriptedModel(
            [tool_calls((name, {"text": "Lovelace"})) for name in ("echo", "hang")]
        )
        middleware = [
            TerminationMiddleware(monitor=monitor),
            HumanInTheLoopMiddleware({"hang": True}),
        ]
        graph = create_agent(
            model, [echo, hang], middleware=middleware, checkpointer=InMemorySaver()
        )
        graph.invoke({"messages": [("user", "Hi")]}, ADA | {"configurable": {"thread_id": "1"}})
        until(lambda: "Lovelace" in stored_text(monitor))
        assert monitor.delete(tag="user:ada") == 1
        assert "Lovelace" not in left(monitor, tmp_path)


def test_workflows_of_an_earlier_release_go_from_langgraphs_tables(db, tmp_path):
    checkpoints = db if isinstance(db, str) else tmp_path / "runs.workflows.db"
    if isinstance(db, str):
        load(psycopg.connect(db), "workflows_postgresql.sql")
    else:
        load(sqlite3.connect(checkpoints), "workflows.sql")
    with TerminationMonitor(db) as monitor:
        monitor.add(RunRecord(id="finished", kind="workflow", reason="final_answer"))
        assert (monitor.delete(kind="workflow"), monitor.delete(id="killed")) == (1, 1)
    with TerminationMonitor(checkpoints) as tables:
        text = stored_text(tables)
    assert ("'finished'" in text, "'killed'" in text, "'waiting'" in text) == (False, False, True)
    with poems(checkpoints, ["Done"])[0] as workflow:
        assert workflow.resume("waiting", "approve").output == "Done"


def test_retention_deletes_older_runs_as_time_passes(target, monkeypatch):
    monkeypatch.setattr(retention, "_INTERVALS", (0.05, 0.05))
    with TerminationMonitor(target, retention="30d") as monitor:
        for record in (aged("old", 31), aged("almost", 30 - 0.5 / 86400), aged("new", 29)):
            monitor.add(record)
        until(lambda: len(monitor._store.find("")) == 1)  # A read of the monitor would sweep too.
        assert ids(monitor) == ["new"]
        with pickle.loads(pickle.dumps(monitor)) as copy:
            copy.add(aged("older", 40))
            until(lambda: "older" not in ids(copy))


@pytest.mark.parametrize("given", ["30", "0d", "a month", 30, timedelta(-1)])
def test_a_retention_that_is_no_age_is_refused(given):
    with pytest.raises(SetupError, match="such as '30d'"):
        TerminationMonitor(retention=given)


def test_max_runs_with_a_database_points_to_retention(tmp_path):
    with pytest.raises(SetupError, match="retention"):
        TerminationMonitor(tmp_path / "runs.db", max_runs=5)
