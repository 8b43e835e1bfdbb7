"""What release 0.2 stored opens whole, and resumes without paying again.

Of each kind of work, one was finished, one was left waiting, and one was killed with SIGKILL.
"""

import json
import sqlite3
from contextlib import closing
from decimal import Decimal
from pathlib import Path

import psycopg
import pytest
import sqlalchemy as sa
from alembic import command
from alembic.config import Config

from react_agent import Chat, SetupError, TerminationMonitor, run_batch
from react_agent.testing import answer
from tests.storage.samples import QUESTIONS, poems, shop

FOLDER = Path(__file__).with_name("release_0_2")
EXPIRE = "UPDATE react_agent_leases SET expires = 0"  # Whatever this machine's clock says.


def load(connection, name):
    script = f"{(FOLDER / name).read_text('utf-8')}{EXPIRE};"
    with closing(connection), connection:
        getattr(connection, "executescript", connection.execute)(script)


def copy_to_postgresql(file, url):
    source = sa.create_engine(f"sqlite:///{file}", poolclass=sa.NullPool)
    target = sa.create_engine(url.replace(":", "+psycopg:", 1), poolclass=sa.NullPool)
    with source.connect() as reader, target.begin() as writer:
        config = Config(attributes={"connection": writer})
        config.set_main_option("script_location", "react_agent.storage:migrations")
        command.upgrade(config, "0003")
        (tables := sa.MetaData()).reflect(reader)
        for table in tables.sorted_tables:
            rows = reader.execute(table.select()).mappings().all()
            if rows and table.name != "react_agent_version":
                writer.execute(table.insert(), rows)
        writer.exec_driver_sql("SELECT setval('react_agent_runs_number_seq', 100)")


@pytest.fixture
def monitor(db, tmp_path):
    load(sqlite3.connect(tmp_path / "runs.db"), "runs.sql")
    if isinstance(db, str):
        copy_to_postgresql(tmp_path / "runs.db", db)
    with TerminationMonitor(db) as opened:
        yield opened


def test_records_and_budgets_open_whole_and_match_the_export(monitor, tmp_path):
    imported = TerminationMonitor()
    assert imported.import_jsonl(FOLDER / "runs.jsonl") == 5
    assert list(monitor.runs()) == list(imported.runs())
    monitor.export(tmp_path / "runs.jsonl")
    files = (folder / "runs.jsonl" for folder in (FOLDER, tmp_path))
    for old, new in zip(*(file.read_bytes().splitlines() for file in files), strict=True):
        old, new = json.loads(old), json.loads(new)
        for old_part, new_part in [*zip(old.pop("steps"), new["steps"], strict=True), (old, new)]:
            assert old_part.items() <= new_part.items()
    assert monitor.budget("team", 5).spent == Decimal("0.00111")


def test_an_estimated_cost_is_counted_after_migrating_and_from_an_index_alone(tmp_path):
    file = tmp_path / "runs.db"
    load(sqlite3.connect(file), "runs.sql")
    with closing(sqlite3.connect(file)) as connection:
        marked = """replace(document, '"estimated": false', '"estimated": true')"""
        connection.execute(f"UPDATE react_agent_documents SET document = {marked} WHERE run = 1")
        connection.commit()
    with TerminationMonitor(file) as monitor, closing(sqlite3.connect(file)) as connection:
        assert monitor.get_termination_summary()["estimated_runs"] == 1
        query = "SELECT sum(estimated) FROM react_agent_runs GROUP BY reason, cost"
        assert "COVERING INDEX" in str(connection.execute(f"EXPLAIN QUERY PLAN {query}").fetchall())


def test_durable_runs_go_on(monitor):
    refunds = []
    agent, model = shop(monitor, [answer("Done")], refunds.append)
    finished = agent.invoke("Refund 3.", run_id="finished")
    assert (finished["output"], finished.record.correct, model.calls) == ("Refunded 三", True, [])

    killed = agent.invoke("Refund both.", run_id="killed").record
    assert [step.status for step in killed.steps] == ["ok", "failed", "answer"]
    assert (killed.usage.model_calls, len(model.calls), refunds) == (3, 1, [])

    approved = agent.resume("waiting", True, context="ada").record
    with pytest.raises(SetupError, match="another context"):
        agent.resume("waiting", True, context="bob")
    assert (approved.usage.model_calls, len(model.calls), refunds) == (2, 2, ["17"])
    assert monitor.budget("team", 5).spent == approved.usage.cost


@pytest.mark.parametrize("context", [None, "ada"])
def test_a_half_done_batch_goes_on(monitor, context):
    agent, model = shop(monitor, [answer("Oslo"), answer("Lima")], print)
    for _ in range(2):
        result = run_batch(
            agent, QUESTIONS, concurrency=1, budget=10, progress=False, context=context
        )
        assert [row["output"] for row in result] == ["Paris", "Rome", "Oslo", "Lima"]
        assert len(model.calls) == 2
        assert 1 < result.summary["charged"] < 1.01  # The killed row's cap stays charged.


def test_workflows_go_on(db):
    if isinstance(db, str):
        load(psycopg.connect(db), "workflows_postgresql.sql")
    else:
        load(sqlite3.connect(db), "workflows.sql")
    workflow, model = poems(db, [lambda messages: messages[-1].content])
    with workflow:
        before = [workflow.status(name) for name in ("finished", "waiting", "killed")]
        assert [one.status for one in before] == ["finished", "suspended", "interrupted"]
        assert [one.output for one in before] == ["A fine poem", "A poem", "A poem"]
        with pytest.raises(SetupError, match="already"):
            workflow.run("Write", run_id="finished")
        with pytest.raises(SetupError, match="decision"):
            workflow.resume("waiting")  # This moves it into its journal, where it goes on waiting.
        assert workflow.status("waiting") == before[1]
        for name, decision in (("waiting", "approve"), ("killed", None)):
            assert workflow.resume(name, decision).output == "Polish A poem"
            assert workflow.status(name).status == "finished"
    assert len(model.calls) == 2


def test_a_workflow_in_a_read_only_file_is_shown(tmp_path, monkeypatch):
    load(sqlite3.connect(tmp_path / "runs.db"), "workflows.sql")
    monkeypatch.setattr("os.access", lambda *_: False)  # Root may write to any file.
    with poems(tmp_path / "runs.db", ["unused"])[0] as workflow:
        assert workflow.status("waiting").output == "A poem"
        with pytest.raises(SetupError, match="readonly"):
            workflow.resume("waiting", "approve")


def test_a_saved_chat_goes_on():
    refunds = []
    agent, model = shop(None, [answer("Done")], refunds.append)
    chat = Chat.load(FOLDER / "chat.json", agent)
    assert [turn.reason for turn in chat.turns] == ["final_answer", "max_iterations"]
    assert (chat.resume()["output"], len(model.calls), refunds) == ("Done", 1, [])
    prompt = "".join(message.text for message in model.calls[0])
    assert "Hello Ada" in prompt and "Refunded 4" in prompt
