import json
import sqlite3
from contextlib import ExitStack, closing
from decimal import Decimal
from pathlib import Path

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from react_agent import RunRecord, SetupError, Step, TerminationMonitor
from react_agent.storage import schema
from tests.dumps import restored
from tests.forks import Fork, output_of

WRITER = """
import sys
from react_agent import ReActExecutor, TerminationMonitor
from react_agent.testing import ScriptedModel
import react_agent.monitoring.sql, alembic.command
agent = ReActExecutor.from_llm(ScriptedModel(["Final Answer: yes"]), [])
print(flush=True)
sys.stdin.readline()
agent.monitor = TerminationMonitor(sys.argv[1])
while True:
    print(agent.invoke("Why?").record.id, flush=True)
"""


def test_four_writers_of_a_new_database_are_killed_and_lose_nothing(db):
    with ExitStack() as stack:
        writers = [stack.enter_context(Fork("-c", WRITER, db)) for _ in range(4)]
        for writer in writers:
            writer.stdout.readline()
        for writer in writers:
            print(file=writer.stdin, flush=True)
        returned = {writer.stdout.readline().strip() for writer in writers for _ in range(25)}
        for writer in writers:
            writer.kill()
        for writer in writers:
            returned.update(line.strip() for line in writer.stdout if line.endswith("\n"))
            assert writer.stderr.read() == ""
    with TerminationMonitor(db) as monitor:
        stored = {record.id for record in monitor.runs()}
    assert len(returned) >= 100
    assert returned <= stored
    report = output_of("-m", "react_agent", "report", "--json", "--db", db)
    assert json.loads(report)["total_runs"] == len(stored)


@pytest.fixture
def file(tmp_path):
    return tmp_path / "runs.db"


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        (None, "not a database"),
        ("CREATE TABLE invoices (id)", "not a react-agent database"),
        ("CREATE TABLE react_agent_version AS SELECT '0999' AS version_num", "newer release"),
    ],
)
def test_somebody_elses_file_is_refused_untouched(file, script, cause):
    if script is None:
        file.write_text("name,amount\n" * 100)
    else:
        with closing(sqlite3.connect(file)) as connection:
            connection.executescript(script)
    before = file.read_bytes()
    with pytest.raises(SetupError, match=cause):
        TerminationMonitor(file)
    assert (file.read_bytes(), list(file.parent.iterdir())) == (before, [file])


def test_a_deleted_run_can_be_stored_again(db):
    with TerminationMonitor(db) as monitor:
        monitor.add(RunRecord(id="a", reason="timeout", steps=(Step(1), Step(2)), tags=("old",)))
        again = RunRecord(id="a", reason="final_answer", steps=(Step(1),))
        with monitor._sql_store.database.writing() as connection:
            monitor._sql_store.delete_rows(connection, ["a"])
            monitor._sql_store.insert(connection, [again])
        assert (list(monitor.runs()), list(monitor.runs(tag="old"))) == ([again], [])


def test_the_migrations_build_todays_tables(db):
    with TerminationMonitor(db) as monitor, monitor._store.database.reading() as connection:
        options = {
            "version_table": schema.VERSION_TABLE,
            "include_object": lambda thing, *_: not isinstance(thing, sa.Index),
        }
        context = MigrationContext.configure(connection, opts=options)
        assert compare_metadata(context, schema.metadata) == []


def test_a_file_of_the_second_schema_opens_whole_and_gains_journals(tmp_path):
    dump = Path(__file__).parents[1] / "batch" / "schema_0002.sql"
    with TerminationMonitor(restored(dump, dump.name, tmp_path)) as monitor:
        (record,) = monitor.runs(tag="batch:questions@9f83e37c")
        assert (record.reason, len(record.steps)) == ("final_answer", 1)
        batch = monitor._store.storage.journal("batch", "questions@9f83e37c").read()
    assert [entry["answer"]["run_id"] for entry in batch.entries] == [record.id]


def test_a_file_of_the_first_schema_opens_whole(tmp_path):
    with TerminationMonitor(restored(__file__, "schema_0001.sql", tmp_path)) as monitor:
        answered, stopped, logged = monitor.runs()
        monitor.log_termination("later")
        summary = monitor.get_termination_summary(group_by="tag")
    assert (answered.output, answered.correct, answered.tags) == ("一百一十", True, ("maths",))
    assert [step.observation for step in answered.steps] == ["110", None]
    assert answered.steps[0].action.tool_input == "25 * 4 + 10"
    assert answered.usage.cost == Decimal("0.0011825")
    assert (stopped.reason, stopped.details) == ("max_iterations", {"max_iterations": 1})
    assert logged.details == {"note": "logged"}
    assert (summary["total_runs"], summary["tool_failures"]) == (4, {"calculator": 1})
    assert summary["groups"]["maths"]["accuracy"] == 1
