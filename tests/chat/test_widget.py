"""Drives the widget in a real JupyterLab."""

import json
import os
import subprocess
import sys
import time

import nbformat
import pytest
from playwright.sync_api import expect

MARKUP = '<img src=x onerror="document.title=1">'
CELL = f'''
import threading
from react_agent import Chat, ReActExecutor
from react_agent.testing import ScriptedModel, action, answer

def send_mail(text: str) -> str:
    """Send a message."""
    return "Sent: " + text

def hang(text: str) -> str:
    """Never return."""
    threading.Event().wait()

script = [action("send_mail", "Hello", {MARKUP!r}), answer("It went.")]
model = ScriptedModel([*script, action("hang", "x"), answer("Back.")])
agent = ReActExecutor.from_llm(model, [send_mail, hang], require_approval="send_mail")
Chat(agent)
'''


@pytest.fixture
def lab(tmp_path):
    """Gives the address at which a notebook of one cell is open."""
    folders = ("JUPYTER_RUNTIME_DIR", "JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "IPYTHONDIR")
    options = [
        "--no-browser",
        "--allow-root",
        "--ip=127.0.0.1",
        "--port=0",
        "--expose-app-in-browser",
        "--LabApp.news_url=None",
        "--LabApp.extension_manager=readonly",
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    ]
    process = subprocess.Popen(
        [sys.executable, "-m", "jupyterlab", *options],
        cwd=tmp_path,
        env=os.environ | dict.fromkeys(folders, str(tmp_path / "jupyter")),
    )

    def open_notebook(cell):
        notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(cell)])
        notebook.metadata.kernelspec = {"name": "python3", "display_name": "Python 3"}
        nbformat.write(notebook, tmp_path / "chat.ipynb")
        while not list(tmp_path.glob("jupyter/jpserver-*-open.html")):
            assert process.poll() is None
            time.sleep(0.1)
        info = json.loads(next(tmp_path.glob("jupyter/jpserver-*.json")).read_text())
        return f"{info['url']}lab/tree/chat.ipynb?token={info['token']}"

    yield open_notebook
    process.terminate()
    process.wait(60)


def run_all(page, address):
    expect.set_options(timeout=90_000)
    page.goto(address)
    expect(page.locator("#jp-main-statusbar")).to_contain_text("Idle")
    page.evaluate("jupyterapp.commands.execute('notebook:run-all-cells')")
    return page.locator(".jp-OutputArea")


def test_send_approve_stop_and_continue(page, lab):
    chat = run_all(page, lab(CELL))
    box = chat.get_by_placeholder("Ask something")
    box.fill("Write to them " + MARKUP)
    box.press("Enter")
    expect(chat.locator(".ra-live")).to_contain_text(MARKUP + " Action")
    expect(chat.locator("textarea")).to_have_value("Hello")
    chat.locator("textarea").fill("Good day")
    chat.get_by_role("button", name="Allow").click()
    expect(chat.locator(".ra-answer")).to_have_text("It went.")
    chat.get_by_text("2 steps").click()
    expect(chat.get_by_text("Sent: Good day")).to_be_visible()

    box.fill("Now hang")
    chat.get_by_role("button", name="Send").click()
    expect(chat.locator(".ra-live")).to_contain_text("hang(x)")
    chat.get_by_role("button", name="Stop").click()
    expect(chat.locator(".ra-badge").last).to_contain_text("stopped: cancelled")
    chat.get_by_role("button", name="Continue").click()
    expect(chat.locator(".ra-answer").last).to_have_text("Back.")
    assert chat.locator("img").count() == 0
