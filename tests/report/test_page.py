"""The report in a real browser, with 3,000 runs."""

import re
import time
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pytest

from react_agent import Approval, Price, RunRecord, Step, TerminationMonitor, Usage
from react_agent.artifacts import Picture, Table
from react_agent.monitoring import report
from react_agent.records import Action
from react_agent.testing import ScriptedModel, action, answer, tool_calls
from react_agent.views.report import listing
from tests import browser
from tests.agents import echo, enter, own, own_native
from tests.made_up_runs import START, made_up_runs
from tests.storage.samples import poems

MARKUP = '<img src=x onerror="document.title=1"></script><!--<script>"\'</details> 你好 $a$'
WIDE = {"width": 1200, "height": 900}


def monitor_of(runs, **options):
    monitor = TerminationMonitor(**options)
    for run in runs:
        monitor.add(run)
    return monitor


@pytest.fixture(scope="module")
def tab():
    with browser.new_page() as opened:
        yield opened


@pytest.fixture(scope="module")
def monitor():
    # The newest are added first, as when an older file is imported later.
    return monitor_of(reversed(list(made_up_runs(3000))))


@pytest.fixture(scope="module")
def large_report(monitor):
    return monitor.to_html(group_by="week")


@pytest.fixture
def show(tab, tmp_path):
    """Opens a report from a file. The test fails if the page logs an error or makes a request."""
    problems, file = [], tmp_path / "report.html"
    listeners = {
        "pageerror": lambda error: problems.append(error),
        "console": lambda message: problems.append(message.text),
        "request": lambda request: request.url.startswith("file:") or problems.append(request.url),
    }

    def open_report(html):
        file.write_text(html, "utf-8")
        tab.set_viewport_size(WIDE)
        tab.goto(file.as_uri())
        return tab

    for event, listener in listeners.items():
        tab.on(event, listener)
    yield open_report
    for event, listener in listeners.items():
        tab.remove_listener(event, listener)
    assert problems == []


def matching(page):
    return int(page.inner_text("#status").split()[0].replace(",", ""))


def column(page, name):
    return page.locator(f".row .{name}").all_inner_texts()


def orders(page):
    """The numbers of the made-up runs that the table shows."""
    return [int(re.search(r"A(\d{5})", text)[1]) for text in column(page, "question")]


def calls(page):
    """Each bar of the open run's timeline, as its label, left edge and right edge."""
    return page.evaluate(
        """[...document.querySelectorAll(".timeline .call")].map(row => {
            const {left, right} = row.querySelector(".span").getBoundingClientRect();
            return [row.firstChild.textContent, left, right];
        })"""
    )


def test_every_run_behind_a_count_can_be_reached(show, large_report):
    page = show(large_report)
    assert orders(page) == list(range(2999, 2979, -1))
    assert page.evaluate("document.body.scrollHeight") < 5000
    assert page.evaluate("[...document.images].filter(image => image.naturalWidth).length") == 5

    page.get_by_label("Search").fill("a filter that the click replaces")
    page.locator(".ra-reasons tr", has_text="timeout").get_by_role("button", name="150").click()
    assert page.inner_text("#status") == "150 of 3,000 runs match reason “timeout”."
    page.get_by_label("Rows").select_option("50")
    seen = orders(page)
    while (button := page.get_by_role("button", name="Next")).is_enabled():
        button.click()
        seen += orders(page)
    assert seen == list(range(2987, 0, -20))


def test_the_filters_agree_with_the_monitors(show, large_report, monitor):
    page = show(large_report)
    for filters, field, value in [
        ({"text": "a01234"}, "text", "a01234"),
        ({"text": "Z0012"}, "text", "Z0012"),
        ({"text": " e00007-2: "}, "text", " e00007-2: "),
        ({"text": ".*"}, "text", ".*"),
        ({"name": "returns"}, "name", "returns"),
        ({"model": "gpt-4o"}, "model", "gpt-4o"),
        ({"tag": "beta"}, "tag", "beta"),
        ({"tool": "find_order"}, "tool", "find_order"),
        ({"failed_tool": "find_order"}, "failedTool", "find_order"),
        ({"since": "2026-12-20T00:00Z"}, "from", "2026-12-20"),
        ({"until": "2026-12-03T00:00Z"}, "to", "2026-12-02"),
    ]:
        control = page.locator(f"[name={field}]")
        (control.fill if field in ("text", "from", "to") else control.select_option)(value)
        assert matching(page) == len(list(monitor.runs(**filters))), filters
        page.evaluate("document.getElementById('clear').click()")

    page.select_option("[name=failedTool]", "find_order")
    page.select_option("[name=reason]", "final_answer")
    assert matching(page) == len(
        list(monitor.runs(failed_tool="find_order", reason="final_answer"))
    )
    assert all("failed, and the run recovered" in text for text in column(page, "input"))


def test_rows_sort_and_show_their_facts(show, large_report, monitor):
    page = show(large_report)
    by_cost = sorted(monitor.runs(), key=lambda run: run.usage.cost)
    page.get_by_role("button", name="Cost", exact=True).click()
    dearest = monitor.get(f"run-{orders(page)[0]:06}")
    assert dearest.usage.cost == by_cost[-1].usage.cost
    row = page.locator(".row").first.inner_text()
    facts = (f"{dearest.timestamp:%Y-%m-%d %H:%M}", "gpt-4o", f"{dearest.elapsed:.2f}\xa0s")
    assert all(fact in row for fact in (*facts, f"${dearest.usage.cost:.4f}"))
    page.locator("th.cost").click()
    assert monitor.get(f"run-{orders(page)[0]:06}").usage.cost == by_cost[0].usage.cost


def test_groups_are_compared_and_lead_to_their_runs(show, large_report, monitor):
    page = show(large_report)
    week = list(monitor.runs(since=START + timedelta(7), until=START + timedelta(14)))
    stopped = sum(not run.finished for run in week)
    mean = sum(run.usage.cost for run in week) / len(week)
    cells = page.locator("#groups tr", has_text="2026-W50").locator("td")
    assert cells.all_inner_texts()[1:4] == ["750", f"{stopped / 750:.1%}", f"${mean:.4f}"]
    cells.nth(2).get_by_role("button").click()
    assert matching(page) == stopped
    page.get_by_label("Compare by").select_option("model")
    assert "gpt-4o-mini" in page.inner_text("#groups")
    assert "2026-W50" not in page.inner_text("#groups")


def test_a_reload_keeps_the_filters_the_order_and_the_page(show, large_report):
    page = show(large_report)
    page.get_by_label("Reason").select_option("timeout")
    page.get_by_label("Search").fill("order")
    page.get_by_role("button", name="Date (UTC)").click()
    page.get_by_role("button", name="Next").click()
    page.get_by_role("link", name="Terms").click()
    before = page.inner_text("#status"), orders(page)
    page.reload()
    assert (page.inner_text("#status"), orders(page)) == before and matching(page) == 150


def test_a_double_click_opens_a_row_and_the_keyboard_keeps_its_place(show):
    page = show(monitor_of(made_up_runs(45)).to_html())
    page.locator(".row").first.dblclick()
    assert page.locator(".detail").count() == 1
    page.locator(".question").nth(1).press("Enter")
    assert page.locator(".detail").count() == 2

    def focused():
        return page.evaluate(
            "[document.activeElement.innerText, document.activeElement.getBoundingClientRect().top]"
        )

    page.get_by_role("button", name="Next").focus()
    for _ in range(3):  # The last page is shorter, and Next has nowhere to go from it.
        page.keyboard.press("Enter")
        assert focused()[0] == "Next" and 0 < focused()[1] < WIDE["height"]
    page.keyboard.press("Tab")
    assert (focused()[0], page.inner_text("#page-number")) == ("Last", "Page 3 of 3")


def test_a_workflow_counts_once_and_names_its_nodes_and_its_reviewer(show):
    monitor = TerminationMonitor()
    with poems(None, ["A poem"], monitor=monitor)[0] as workflow:
        for decision in ("approve", "stop"):
            workflow.resume(workflow.run("Write").id, decision, by="Ada")
    page = show(monitor.to_html())
    figures = page.locator(".ra-figure").all_inner_texts()
    assert figures[:2] == ["2\nruns, with 3 nested", "50.0%\nstopped early"]
    row = page.locator(".ra-reasons tr", has_text="final_answer")
    assert row.locator("td").all_inner_texts()[1:4] == ["1", "50.0%", "3"]
    row.get_by_role("button", name="1").click()
    assert matching(page) == 1
    page.locator(".question").click()
    assert [label for label, *_ in calls(page)] == ["↳ write", "↳ polish"]
    assert "The text at 'person' was approved by Ada: A poem" in page.inner_text(".detail")


def test_a_run_says_who_approved_rejected_or_edited_each_call(show):
    decisions = iter([True, Approval(False, reason="Too dear", by="Ada"), Approval(True, "less")])

    def on_call(request):
        return next(decisions)

    model = ScriptedModel([*(action("echo", text) for text in "abc"), answer("Done")])
    agent = own(model, [echo], require_approval=["echo"], approver=on_call)
    enter(agent)
    page = show(agent.monitor.to_html())
    page.locator(".question").click()
    assert (
        "echo(a) was approved by the approver on_call.\n"
        "echo(b) was rejected by Ada: Too dear\n"
        "echo(c) was edited by the approver on_call: echo("
    ) in page.inner_text(".detail")


def test_many_tags_are_compared_with_their_shares_and_what_was_marked(show):
    runs = (
        RunRecord(reason=reason, tags=(f"user:{number}",), correct=reason == "final_answer")
        for number in range(60)
        for reason in ("final_answer", "timeout")[: 1 + (number == 59)]
    )
    page = show(monitor_of(runs).to_html())
    assert "the 50 groups with the most runs, of 60" in page.inner_text("#groups")
    row = page.locator("#groups tr", has_text="user:59").inner_text()
    assert all(text in row for text in ("50.0% of 2", "timeout 50.0%"))


def test_it_fits_a_phone_with_a_run_open(show, large_report):
    page = show(large_report)
    page.set_viewport_size({"width": 390, "height": 800})
    page.locator(".question").first.click()
    assert page.locator(".timeline").is_visible()
    assert page.evaluate("document.documentElement.scrollWidth") == 390


def test_a_run_shows_its_tree_and_its_calls_against_its_limits(show):
    monitor = TerminationMonitor()

    def delegate(text: str) -> str:
        """Ask another agent, which may ask a third."""
        script = [action("delegate", "deepest")] * (text == "inner") + [answer(f"{text} is done")]
        agent = own(ScriptedModel(script), [delegate], monitor=monitor, name=text)
        return enter(agent, question=f"Do the {text} part")["output"]

    def nap(text: str) -> str:
        """Sleep."""
        time.sleep(0.2)
        return text

    first = tool_calls(("nap", {"text": "a"}), ("echo", {"text": "b"}))
    model = ScriptedModel([first, tool_calls(("delegate", {"text": "inner"})), "So far"], delay=0.1)
    options = {"name": "outer", "max_iterations": 2, "max_execution_time": 60}
    record = enter(own_native(model, [nap, echo, delegate], monitor=monitor, **options)).record
    monitor.add(replace(record, id="tight", limits={"max_execution_time": 2 * record.elapsed}))

    page = show(monitor.to_html(name="outer"))
    assert matching(page) == 2
    page.locator(".question").first.click()
    track, line = (
        page.locator(f".timeline .{x}").first.bounding_box() for x in ("track", "deadline")
    )
    assert line["x"] == pytest.approx(track["x"] + track["width"], abs=2)
    assert calls(page)[-1][2] == pytest.approx(track["x"] + track["width"] / 2, abs=3)
    page.locator(".question").first.click()

    page.locator(".question").last.click()
    assert re.search(r"Time: .* of 60.00\xa0s\s+Iterations: 2 of 2", page.inner_text(".meters"))
    bars = {label: (left, right) for label, left, right in calls(page)}
    assert [*bars] == ["Model 1", "nap", "echo", "Model 2", "delegate", "↳ inner", "Closing call"]
    assert bars["nap"][0] == bars["echo"][0] < bars["echo"][1] < bars["nap"][1]
    page.locator(".tree ul ul").get_by_role("button", name="Do the deepest part").click()
    assert "deepest is done" in page.inner_text(".detail")


def test_odd_and_older_records_open(show):
    old_steps = (Step(1, action=Action("search", "x"), elapsed=1), Step(2, elapsed=4))
    odd = Step(1, confidence=float("nan"), elapsed=float("inf"))
    runs = [
        RunRecord(reason="a", id="x", parent_id="y", steps=(odd,), usage=Usage(cost=None)),
        RunRecord(reason="a", id="y", parent_id="x", has_text=False),
        RunRecord(reason="a", input="Old", steps=old_steps, elapsed=4, iterations=2),
    ]
    page = show(monitor_of(runs).to_html())
    for question in page.locator(".question").all():
        question.click()
    assert [label for label, *_ in calls(page)][:2] == ["Model 1 and search", "Model 2"]
    assert not re.search("NaN|undefined|null|false", page.inner_text("#runs").replace("=False", ""))
    assert "store_text=False" in page.inner_text("#runs")


def test_long_text_unfolds_and_is_searched_to_its_end(show):
    long = "x" * 60_000 + " Hauptstraße"
    monitor = monitor_of([RunRecord(reason="a", steps=(Step(1, observation=long),))])
    page = show(monitor.to_html())
    page.locator(".question").click()
    assert "Hauptstraße" not in page.inner_text(".step")
    page.get_by_role("button", name="Show all 60,012 characters").click()
    assert long in page.inner_text(".step")
    page.get_by_label("Search").fill("HAUPTSTRASSE")
    assert matching(page) == 1
    page.get_by_label("Search").fill("haupt")
    page.locator(".question").click()
    assert page.locator(".step mark").inner_text() == "Haupt"

    page = show(f"<meta charset=utf-8>{monitor._repr_html_()}")
    page.locator(".ra-run summary").first.click()
    page.get_by_text("more characters").click()
    assert "Hauptstraße" in page.inner_text(".ra-step")


def test_the_page_says_what_it_left_out_and_how_to_get_it(show, monkeypatch):
    for module in (listing, report):
        monkeypatch.setattr(module, "MAX_RUNS", 30)
    monkeypatch.setattr(listing, "MAX_CHARACTERS", 40_000)
    monitor = monitor_of(reversed(list(made_up_runs(50))))
    page = show(monitor.to_html())
    assert "the latest 30 of 50 runs" in page.inner_text("#left-out")
    assert re.search(r"steps of the oldest \d+ runs are left out", page.inner_text("#shortened"))
    page.get_by_role("button", name="Last").click()
    assert orders(page) == list(range(29, 19, -1))
    page.locator(".question").last.click()
    assert "react-agent report run-000020" in page.inner_text(".detail")

    until = re.search(r"--until (\S+),", page.inner_text("#left-out"))[1]
    page = show(monitor.to_html(until=until))
    assert (matching(page), orders(page)[0], page.locator("#left-out").count()) == (21, 20, 0)

    page = show(monitor_of(made_up_runs(9), max_runs=2).to_html())
    assert "max_runs" in page.inner_text("#left-out")


def test_it_gives_its_date_its_filters_its_terms_and_the_budgets(show):
    monitor = monitor_of(made_up_runs(40))
    budget = monitor.budget("user:7", max_cost=Decimal(5))
    prices = {"scripted": Price(1, 2)}
    enter(own(ScriptedModel(answer("a")), [], monitor=monitor, termination=budget, prices=prices))
    page = show(monitor.to_html(since=START, reason=["timeout", "cost"], text="order"))
    made, filters = re.fullmatch(r"Made on (.*) UTC\. (.*)", page.inner_text("#scope")).groups()
    age = datetime.now(UTC) - datetime.strptime(f"{made}Z", "%Y-%m-%d at %H:%M%z")
    assert age < timedelta(minutes=10)
    assert filters == (
        "Only runs where the run ended at or after 2026-11-30 00:00 UTC, and the reason is “cost” "
        "or “timeout”, and the question, the answer or an observation contains “order”."
    )
    assert "timeout The run reached its time limit" in page.inner_text("#terms")
    assert re.search(r"user:7\s+-\s+\$5.00", page.inner_text("#budgets"))


def test_markup_stays_text(show):
    monitor = TerminationMonitor()
    model = ScriptedModel([action("echo", MARKUP, MARKUP), answer(MARKUP)], model_name=MARKUP)
    monitor.log_termination(MARKUP, {MARKUP: MARKUP})
    enter(own(model, [echo], monitor=monitor, tags=[MARKUP], name=MARKUP), question=MARKUP)
    page = show(monitor.to_html(group_by="tag"))
    page.locator("#groups td.ra-text:has-text('onerror') + td button").first.click()
    assert matching(page) == 1
    page.get_by_label("Search").fill(MARKUP)
    page.locator(".question").click()
    assert page.locator(".detail dd").all_inner_texts().count(MARKUP) == 4
    page.set_viewport_size({"width": 390, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    assert (page.locator("script").count(), page.locator("[onerror]").count()) == (2, 0)
    assert page.title() == "Why runs stop"


def test_a_run_shows_its_tables_and_pictures(show):
    dot = Picture("image/gif", "R0lGODlhAQABAAAAACH5BAEKAAEALAAAAAABAAEAAAICTAEAOw==")
    step = Step(1, previews=(Table(("a", "b"), (("", MARKUP),), more_rows=2), dot))
    page = show(monitor_of([RunRecord(reason="final_answer", input="?", steps=(step,))]).to_html())
    page.click(".row .question")
    assert page.locator(".ra-grid td").all_inner_texts() == ["", MARKUP]
    assert page.get_by_text("Not shown: 2 more rows.").is_visible()
    page.wait_for_selector("img.ra-artifact")
