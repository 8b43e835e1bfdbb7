import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

import psycopg
import pytest

from react_agent import SetupError, TerminationMonitor
from tests.dumps import restored
from tests.forks import output_of

# Root may write anywhere, so it gives up its rights. It first runs the command on a copy, to
# import the modules that another user might not be allowed to read.
REPORT = """
import os, sys
from typer.testing import CliRunner
from react_agent.cli import app
def report(db):
    return CliRunner().invoke(app, ["report", "--json", "--db", db], catch_exceptions=False)
report(sys.argv[2])
if os.geteuid() == 0:
    os.setuid(65534)
print(report(sys.argv[1]).output)
"""


@pytest.mark.parametrize(
    ("file_mode", "folder_mode", "is_old"),
    [(0o444, 0o777, False), (0o444, 0o555, True), (0o666, 0o555, False)],
)
def test_a_read_only_file_is_reported_on_and_left_alone(tmp_path, file_mode, folder_mode, is_old):
    source = restored(__file__, "schema_0001.sql", tmp_path)
    with closing(sqlite3.connect(source)) as connection:
        connection.execute("PRAGMA journal_mode = WAL")
    if not is_old:
        TerminationMonitor(source).close()
    with TemporaryDirectory() as folder:
        file = Path(shutil.copy(source, Path(folder, "my #1 runs.db")))
        before = file.read_bytes()
        file.chmod(file_mode)
        file.parent.chmod(folder_mode)
        assert json.loads(output_of("-c", REPORT, file, source))["total_runs"] == 3
        assert (file.read_bytes(), list(file.parent.iterdir())) == (before, [file])


def test_a_read_only_postgresql_database_of_an_older_schema_is_read(postgres):
    with TerminationMonitor(postgres) as monitor:
        monitor.log_termination("mine")
    with psycopg.connect(postgres) as connection:
        connection.execute("UPDATE react_agent_version SET version_num = '0002'")
        connection.execute("ALTER TABLE react_agent_runs DROP COLUMN name")
    with TerminationMonitor(f"{postgres}?options=-cdefault_transaction_read_only%3Don") as monitor:
        (record,) = monitor.runs()
        assert not list(monitor.runs(name="support"))
        assert list(monitor.get_termination_summary(group_by="name")["groups"]) == ["(none)"]
        assert record.id in monitor.to_html(reason="mine", group_by="week")
        with pytest.raises(SetupError, match="read-only"):
            monitor.mark(record.id)
