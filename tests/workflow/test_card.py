"""Drives a run's card in a real JupyterLab. The tests share one notebook and one kernel."""

import pickle
import re

import pytest
from playwright.sync_api import expect

from react_agent import Workflow
from tests.workflow.graphs import HUMAN, agent, drafts, line

SETUP = """
from react_agent import Workflow
from react_agent.testing import ScriptedModel

def start(*replies, reviews=("editor", "legal")):
    global workflow, model
    ids = ["start", "write", *reviews, "loop"]
    types = ["start", "agent", *["human_review"] * len(reviews), "loop"]
    nodes = [{"id": id, "type": type} for id, type in zip([*ids, "end"], [*types, "end"])]
    edges = [{"from": a, "to": b} for a, b in zip(ids, ids[1:])] + [
        {"from": "loop", "to": "write", "name": "continue"},
        {"from": "loop", "to": "end", "name": "exit"},
    ]
    model = ScriptedModel(replies)
    workflow = Workflow({"nodes": nodes, "edges": edges}, model=model)
    return workflow.run("Write", run_id="a")

"ready"
"""


@pytest.fixture(scope="module")
def lab(notebook):
    expect(notebook.run(SETUP)).to_contain_text("ready")
    return notebook


@pytest.fixture
def show(lab):
    lab.clear()
    return lambda code: lab.run(code).locator(".ra-workflow:has([data-notice])")


def button(card, name):
    return card.get_by_role("button", name=name, exact=True)


def test_a_double_click_decides_one_review(show):
    card = show("start('A **poem** <img src=x onerror=\"document.title=1\">')")
    expect(card).to_contain_text("waiting at editor · review 1")
    expect(card.locator("strong")).to_have_text("poem")
    expect(card.locator("img")).to_have_count(0)
    expect(button(card, "Send back")).to_be_disabled()
    approve = button(card, "Approve")
    approve.click()
    expect(card).to_contain_text("waiting at legal · review 2")
    expect(card.locator(".ra-node")).to_contain_text(["editor completed", "legal suspended"])
    approve.dispatch_event("click", {"detail": 2})  # The second click, after a quick redraw.
    button(card, "Stop").click()
    expect(card).to_contain_text("stopped: human_stop")


def test_sending_back_and_editing_deliver_the_whole_text_while_a_cell_runs(show, lab):
    card = show("start('First', 'Second', reviews=['editor'])")
    button(card, "Send back").click()
    lab.page.keyboard.type("Add a date")
    button(card, "Send back").click()
    expect(card).to_contain_text("review 2")
    button(card, "Edit").click()
    expect(card.get_by_label("Your version")).to_have_value("Second")
    busy = "import os, time\nprint('busy')\nwhile not os.path.exists('go'): time.sleep(0.05)"
    expect(lab.run(busy)).to_contain_text("busy")
    card.get_by_label("Your version").fill("Mine,\nin two lines")
    button(card, "Use this text").click()
    lab.path.with_name("go").touch()
    expect(card).to_contain_text("✓ quality_met")
    expect(card.locator(".ra-stopped, button")).to_have_count(0)
    checked = lab.run("workflow.status('a').output, 'Add a date' in model.calls[1][-1].text")
    expect(checked).to_contain_text(r"('Mine,\nin two lines', True)")


def test_a_card_that_is_out_of_date_decides_nothing(show, lab):
    card = show("start('A poem')")
    expect(card).to_contain_text("review 1")
    # The card of a hidden page does not refresh itself.
    lab.page.evaluate(
        "void Object.defineProperty(document, 'hidden', {value: true, configurable: true})"
    )
    expect(lab.run("workflow.resume('a', 'approve').waiting_at")).to_contain_text("legal")
    button(card, "Approve").click()
    lab.page.evaluate("delete document.hidden")
    expect(card.get_by_role("alert")).to_contain_text("Nothing was changed.")
    expect(card).to_contain_text("waiting at legal")


def test_a_card_has_its_question_and_follows_a_run_that_moves_on_elsewhere(show, lab):
    card = show("start('A poem')")
    expect(card.locator(".ra-question")).to_have_text("Write")
    button(card, "Edit").click()
    card.get_by_label("Your version").fill("Half done")
    lab.run("workflow.resume('a', 'approve');")
    expect(card).to_contain_text("waiting at legal")
    expect(card.get_by_role("status")).to_contain_text("You wrote: Half done")
    lab.run("workflow.resume('a', 'stop', review=2);")
    expect(card).to_contain_text("stopped: human_stop")
    expect(lab.page.locator(".ra-saved")).to_contain_text("stopped: human_stop")


def test_a_failed_node_is_retried_and_the_card_outlives_its_kernel(show, lab):
    card = show("start(OSError('The line is down.'), 'A poem')")
    expect(card).to_contain_text(re.compile("The node write failed.*The line is down."))
    button(card, "Retry").click()
    expect(card).to_contain_text("waiting at editor")
    saved = lab.page.locator(".ra-saved")
    expect(saved).to_contain_text("waiting at editor")
    expect(saved).to_be_hidden()

    lab.command("docmanager:save")
    lab.page.evaluate("() => jupyterapp.shell.currentWidget.sessionContext.shutdown()")
    expect(card.get_by_role("status")).to_contain_text("Disconnected")
    expect(button(card, "Approve")).to_be_disabled()
    lab.page.reload()
    expect(saved).to_be_visible()
    expect(saved).to_contain_text("A poem")
    expect(lab.page.get_by_text("model not found")).to_be_attached()
    expect(lab.page.get_by_text("model not found")).to_be_hidden()


def test_a_result_can_be_pickled_and_a_stored_success_is_not_shown_as_stopped():
    workflow = Workflow(line(agent(), HUMAN), model=drafts())
    context = {"context_identity": "Ada", "lookup": lambda: "cannot be pickled"}
    waiting = workflow.run("Write", context=context)
    assert pickle.loads(pickle.dumps(waiting)) == waiting
    workflow.resume(waiting.id, "approve", context=context)
    assert '<div class="ra-card">' in workflow.status(waiting.id)._repr_html_()
