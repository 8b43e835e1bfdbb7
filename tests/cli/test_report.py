import json
import re
import runpy
import sqlite3
from contextlib import closing
from decimal import Decimal

import pytest

from react_agent import RunRecord, Step, TerminationMonitor, Usage
from react_agent.testing import action, answer
from tests.agents import own
from tests.made_up_runs import made_up_runs


def test_ask_records_to_the_data_folder_and_report_reads_it(cli, server, tmp_path):
    server.script = [action("calculator", "1/0"), answer("None")]
    run = json.loads(cli("ask", "Why?", "--json", "--tag", "mine").stdout)["id"]
    assert (tmp_path / "data" / "runs.db").exists()
    assert "Observation: Error" in cli("report", run[:20], "--wrong").stdout
    summary = json.loads(cli("report", "--json", "--since", "1h", "--tag", "mine").stdout)
    assert (summary["by_reason"], summary["accuracy"]) == ({"final_answer": 1}, 0)
    table = cli("report", "--group-by", "model").stdout
    assert all(word in table for word in ("final_answer", "calculator", "gpt-4o", "max_cost"))
    cli("report", "--export", "runs.jsonl")
    copied = cli("report", "--db", "copy.db", "--import", "runs.jsonl", "--json")
    assert json.loads(copied.stdout) == summary


def test_a_missing_file_is_named_and_not_made(cli, tmp_path):
    result = cli("report", "--db", "typo.db")
    assert (result.exit_code, result.stderr) == (1, "Error: There is no file typo.db.\n")
    assert not (tmp_path / "typo.db").exists()


def test_the_filters_and_the_grouping_reach_every_output(cli, tmp_path):
    with TerminationMonitor(tmp_path / "runs.db") as monitor:
        for run in made_up_runs(40):
            monitor.add(run)
        failed = [run.id for run in monitor.runs(failed_tool="find_order")]

    def report(*options):
        return cli("report", "--db", "runs.db", *options)

    assert json.loads(report("--json", "--text", "e00012-3").stdout)["total_runs"] == 1
    assert json.loads(report("--json", "--tool", "nothing").stdout)["total_runs"] == 0
    report("--export", "runs.jsonl", "--failed-tool", "find_order")
    exported = (tmp_path / "runs.jsonl").read_text().splitlines()
    assert [json.loads(line)["id"] for line in exported] == failed != []
    assert re.search(
        r"Stopped early.*Mean cost.*2026-W49", report("--group-by", "week").stdout, re.S
    )
    report("--html", "report.html", "--group-by", "day")
    assert ">2026-11-30<" in (tmp_path / "report.html").read_text()

    refused = report("--html", "other.html", "--group-by", "colour")
    assert (refused.exit_code, "Cannot group by 'colour'" in refused.stderr) == (1, True)
    assert not (tmp_path / "other.html").exists()


def test_an_empty_report_names_the_filter_that_emptied_it(cli, tmp_path):
    TerminationMonitor(tmp_path / "runs.db").close()
    assert cli("report", "--db", "runs.db").stdout == "No runs.\n"
    assert (
        "the reason is “[b]timout”"
        in cli("report", "--db", "runs.db", "--reason", "[b]timout").stdout
    )


def test_a_stored_run_is_printed_whole(cli, tmp_path):
    with TerminationMonitor(tmp_path / "runs.db") as monitor:
        step = Step(1, observation="x" * 5000 + "the end")
        monitor.add(RunRecord(id="long", reason="a", steps=(step,)))
    assert "the end" in cli("report", "long", "--db", "runs.db").stdout


@pytest.mark.parametrize("damage", ["pages", "cut off", "table", "document"])
def test_a_damaged_database_is_named_in_one_line(cli, tmp_path, damage):
    file = tmp_path / "runs.db"
    with TerminationMonitor(file) as monitor:
        monitor.log_termination("mine")
    whole = file.read_bytes()
    if damage in ("pages", "cut off"):
        kept = whole[: 3 * 4096]
        file.write_bytes(kept.ljust(len(whole), b"\xff") if damage == "pages" else kept)
    else:
        statements = {
            "table": "DROP TABLE react_agent_steps",
            "document": "UPDATE react_agent_documents SET document = '{\"reas'",
        }
        with closing(sqlite3.connect(file)) as connection:
            connection.executescript(statements[damage])
    result = cli("report", "--db", "runs.db", "--export", "runs.jsonl")
    assert result.exit_code == 1
    assert re.fullmatch(r"Error: Cannot (open|read) .*runs\.db: .+\n", result.stderr)


def test_an_unknown_cost_is_never_shown_as_free(cli, tmp_path):
    with TerminationMonitor(tmp_path / "runs.db") as monitor:
        monitor.add(RunRecord(reason="a", model="local", usage=Usage(5, 5, None)))
        monitor.add(RunRecord(reason="a", model="hosted", usage=Usage(5, 5, Decimal(2))))
        page = monitor.to_html(model="local")
    assert ("cost unknown" in page, "$0.00" in page) == (True, False)
    shown = cli("report", "--db", "runs.db", "--group-by", "model").stdout
    assert "at least $2.00 (1 run unpriced)" in shown
    assert re.search(r"local .* cost unknown", shown)
    assert "$0.00" not in shown


def test_shared_budgets_are_listed(cli, server, db):
    server.script = [answer("Done")]
    with TerminationMonitor(db) as monitor:
        budgets = [monitor.budget("[red]team", 5), monitor.budget("user:7", 1, per="month")]
        own(server.model(), [], termination=budgets).invoke("Go")
    assert re.search(r"\[red\]team +- +\$5\.00 +\$0\.00", cli("report", "--db", db).stdout)
    listed = json.loads(cli("report", "--db", db, "--json").stdout)["budgets"]
    assert [(one["name"], one["per"], one["spent"]) for one in listed] == [
        ("[red]team", None, float(server.bill)),
        ("user:7", "month", float(server.bill)),
    ]


def test_a_run_becomes_a_test_that_passes(cli, server):
    server.script = [action("calculator", "1/0"), answer("None")]
    run = json.loads(cli("ask", "Why?", "--json").stdout)["id"]
    assert cli("report", "--as-test", "test_run.py").exit_code == 1
    assert cli("report", run, "--as-test", "test_run.py").exit_code == 0
    runpy.run_path("test_run.py")["test_the_run_goes_as_it_was_recorded"]()
    assert len(server.requests) == 2
