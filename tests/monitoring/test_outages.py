"""A database that is locked, frozen or full delays no run, and loses no record silently."""

import asyncio
import os
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, contextmanager

import pytest
import sqlalchemy as sa

from react_agent import RunRecord, SetupError, TerminationMonitor, files
from react_agent.monitoring import buffered
from react_agent.storage import postgres as postgres_waits
from react_agent.storage import writer
from react_agent.testing import ScriptedModel, action, answer
from tests.agents import enter, own
from tests.forks import Fork
from tests.stalls import assert_takes_under


@pytest.fixture
def file(tmp_path):
    TerminationMonitor(tmp_path / "runs.db").close()
    return tmp_path / "runs.db"


@contextmanager
def locked(file):
    with closing(sqlite3.connect(file)) as other:
        other.execute("BEGIN EXCLUSIVE")
        yield


def frozen(monitor):
    """Stop the PostgreSQL process that serves the monitor's one connection."""
    with monitor._store.database.reading() as connection:
        pid = connection.scalar(sa.func.pg_backend_pid())
    return stopped(pid)


@contextmanager
def stopped(pid):
    os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(pid, signal.SIGCONT)


def on_disk(file):
    with closing(sqlite3.connect(file)) as connection:
        rows = connection.execute("SELECT id FROM react_agent_runs ORDER BY number")
        return [run_id for (run_id,) in rows]


def agent(monitor, text="yes", **options):
    return own(ScriptedModel([answer(text)]), [], monitor=monitor, **options)


@pytest.mark.parametrize("limit", [None, 1])
def test_an_outage_delays_no_run_and_the_record_is_written_afterwards(db, limit):
    records = []

    def run():
        with TerminationMonitor(db) as monitor:
            executor = agent(monitor, max_execution_time=limit)
            with frozen(monitor) if "://" in str(db) else locked(db):
                started = time.monotonic()
                records.append(enter(executor).record)
                seconds = time.monotonic() - started
                assert list(monitor.runs()) == records
        assert not monitor._store._writer.pending()
        return seconds

    assert_takes_under(limit or 1.5, run)
    with TerminationMonitor(db) as reopened:
        assert list(reopened.runs()) == records


def test_a_nested_run_waits_only_as_long_as_its_parents_deadline_allows(file, monkeypatch):
    monkeypatch.setattr(writer, "MAX_WAIT", 60)
    with TerminationMonitor(file) as monitor, locked(file):

        def delegate(text: str) -> str:
            """Ask another agent."""
            return enter(agent(monitor))["output"]

        model = ScriptedModel([action("delegate", "x"), answer("done")])
        assert enter(own(model, [delegate], max_execution_time=1.5))["output"] == "done"


async def test_waiting_for_a_locked_file_does_not_block_the_loop(file, monkeypatch):
    monkeypatch.setattr(writer, "MAX_WAIT", 60)
    with TerminationMonitor(file) as monitor:
        with locked(file):
            waiting = asyncio.create_task(agent(monitor).ainvoke("Why?"))
            await asyncio.sleep(0.2)
            assert not waiting.done()
        record = (await waiting).record
        assert on_disk(file) == [record.id]


def test_queued_runs_are_read_like_stored_ones(file, caplog):
    def views(monitor):
        return (
            list(monitor.runs()),
            monitor.get(second.id),
            monitor.get_termination_summary(group_by="tag"),
            monitor.get_termination_summary(reason="timeout"),
            monitor.calibration(),
            monitor._store.timeline(monitor._analysis({}).selection),
        )

    first = RunRecord(reason="final_answer", confidence=0.9, correct=True)
    second = RunRecord(reason="timeout", tags=("a",), confidence=0.9, correct=False)
    with TerminationMonitor(file) as monitor, TerminationMonitor(file) as other:
        monitor.add(first)
        with locked(file):
            monitor.add(second)
            during = views(monitor)
            assert views(other) == during
        other.mark(second.id, False)
        assert views(monitor) == during
    assert during[0] == [first, second]
    assert "was not stored yet" in caplog.text
    assert "locked" in caplog.text


def test_a_full_file_gets_the_record_once_it_has_room(file, caplog):
    with TerminationMonitor(file) as monitor:
        pages, engine = [1], monitor._store.database.engine

        def limit(raw, *_):
            raw.execute(f"PRAGMA max_page_count = {pages[0]}")

        sa.event.listen(engine, "checkout", limit)
        result = enter(agent(monitor, "y" * 100_000))
        assert len(result["output"]) == 100_000
        assert "full" in caplog.text
        pages[0] = 10_000
    assert on_disk(file) == [result.record.id]


def test_a_rejected_record_or_a_full_queue_loses_only_that_record(file, caplog, monkeypatch):
    monkeypatch.setattr(buffered, "MAX_PENDING", 4)
    records = [RunRecord(reason="a", iterations=n) for n in (1, 2, 2**70, 4, 5)]
    with TerminationMonitor(file) as monitor, locked(file):
        for record in records:
            monitor.add(record)
    assert on_disk(file) == [records[n].id for n in (0, 1, 3)]
    assert all(f"Run {records[n].id} was not stored: " in caplog.text for n in (2, 4))


EXITING = """
import sys
from react_agent import TerminationMonitor
from react_agent.storage import writer
writer.FLUSH_WAIT = float(sys.argv[2])
TerminationMonitor(sys.argv[1]).log_termination("mine")
print(flush=True)
"""


def test_the_interpreter_writes_queued_records_before_it_exits(file):
    command = [sys.executable, "-c", EXITING, file, "30"]
    with locked(file):
        process = subprocess.Popen(command, stdout=subprocess.PIPE)
        process.stdout.readline()
        time.sleep(0.3)
        assert process.poll() is None
    process.communicate()
    assert len(on_disk(file)) == 1


SPOOLING = """
import sys
from react_agent import RunRecord, TerminationMonitor
from react_agent.storage import writer
writer.FLUSH_WAIT = writer.MAX_WAIT = 0.05
monitor = TerminationMonitor(sys.argv[1], store_text=sys.argv[2] == "True")
print(flush=True)
input()
monitor.add(RunRecord(id="a", reason="mine", input="Hello sk-proj-Abc123Def456Ghi789Jkl012"))
"""


def exit_during_an_outage(db, store_text=True):
    with TerminationMonitor(db) as monitor, Fork("-c", SPOOLING, db, store_text) as process:
        process.stdout.readline()
        with monitor._store.database.writing() as connection:
            if isinstance(db, str):
                connection.exec_driver_sql("LOCK TABLE react_agent_runs")
            process.stdin.write("\n")
            errors = process.stderr.read()
            assert process.wait() == 0
    return errors


@pytest.mark.parametrize("store_text", [True, False])
def test_what_a_process_could_not_write_is_spooled_and_taken_in(db, tmp_path, store_text):
    errors = exit_during_an_outage(db, store_text)
    (spooled,) = tmp_path.rglob("*.jsonl")
    assert str(spooled) in errors and spooled.stat().st_mode & 0o077 == 0
    assert "sk-" not in spooled.read_text() and ("Hello" in spooled.read_text()) == store_text
    with TerminationMonitor(db) as monitor:
        assert monitor.get("a").input == ("Hello [redacted]" if store_text else None)
    assert not spooled.exists()


def test_what_cannot_be_spooled_either_is_logged(file):
    file.with_name("runs.db-spool").touch()
    assert "Run a was not stored" in exit_during_an_outage(file)


def test_a_read_from_a_frozen_server_gives_up(postgres, monkeypatch):
    monkeypatch.setattr(postgres_waits, "PING_WAIT", 0.1)
    monkeypatch.setattr(postgres_waits, "STATEMENT_WAIT", 1)
    with TerminationMonitor(postgres) as monitor:
        with frozen(monitor):  # A new connection takes the place of the one that does not answer.
            assert list(monitor.runs()) == []
        with (
            pytest.raises(SetupError, match="no answer within 1 s"),
            monitor._store.database.reading() as connection,
            stopped(connection.scalar(sa.func.pg_backend_pid())),
        ):
            connection.scalar(sa.select(1))
        assert list(monitor.runs()) == []


def test_a_large_import_is_streamed_and_a_bad_line_still_adds_nothing(file, monkeypatch):
    monkeypatch.setattr(files, "STREAMED_ABOVE", 1000)
    monkeypatch.setattr(files, "MAX_TEXT_BYTES", 1000)
    lines = "".join(f'{{"reason": "é", "id": "{number}"}}\r\n' for number in range(250))
    with TerminationMonitor(file) as monitor:
        (source := file.with_name("runs.jsonl")).write_text(lines + "{", "utf-8-sig")
        with pytest.raises(SetupError, match="line 251"):
            monitor.import_jsonl(source)
        assert on_disk(file) == []
        source.write_text(lines, "utf-8-sig")
        assert (monitor.import_jsonl(source), monitor.get("249").reason) == (250, "é")
