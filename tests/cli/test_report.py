import json

from react_agent import TerminationMonitor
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
