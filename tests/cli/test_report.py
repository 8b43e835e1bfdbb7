import json
import re
import sqlite3
from contextlib import closing
from decimal import Decimal

import pytest

from react_agent import RunRecord, TerminationMonitor, Usage
from react_agent.testing import ScriptedModel, action, answer
from tests.agents import echo, enter, own

MARKUP = (
    '<img src=x onerror="document.title=1"><script>document.title=1</script></details> 你好 $a$'
)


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


def test_markup_stays_text_in_a_browser(cli, page, tmp_path):
    with TerminationMonitor(tmp_path / "runs.db") as monitor:
        model = ScriptedModel([action("echo", MARKUP, MARKUP), answer(MARKUP)], model_name=MARKUP)
        enter(own(model, [echo], monitor=monitor, tags=[MARKUP]), question=MARKUP)
        monitor.log_termination(MARKUP, {MARKUP: MARKUP})
    cli("report", "--db", "runs.db", "--html", "report.html")
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.goto((tmp_path / "report.html").as_uri())
    run = page.locator(".ra-run").last
    assert not run.locator(".ra-answer").is_visible()
    run.locator("summary").first.click()
    assert run.locator(".ra-answer").inner_text() == MARKUP
    assert run.locator(".ra-code").last.inner_text() == MARKUP
    assert page.locator("script, [onerror]").count() == 0
    assert page.evaluate("[...document.images].filter(image => image.naturalWidth).length") >= 4
    assert [url for url in requests if not url.startswith("data:")] == [page.url]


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
