"""A real browser, and a real JupyterLab in it."""

import json
import os
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager

import nbformat
import pytest

_LAB_OPTIONS = [
    "--no-browser",
    "--allow-root",
    "--ip=127.0.0.1",
    "--port=0",
    "--expose-app-in-browser",
    "--LabApp.news_url=None",
    "--LabApp.extension_manager=readonly",
    "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    "--ServerApp.jpserver_extensions=jupyter_lsp=False",
]
_LAB_FOLDERS = ("JUPYTER_RUNTIME_DIR", "JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "IPYTHONDIR")
_PATIENCE_MS = 120_000

_RUN_IN_NEW_CELL = """source => {
    const notebook = jupyterapp.shell.currentWidget.content, at = notebook.widgets.length;
    const cell = {cell_type: "code", source, metadata: {trusted: true}};
    notebook.model.sharedModel.insertCell(at, cell);
    notebook.activeCellIndex = at;
    jupyterapp.commands.execute("notebook:run-cell");
    return at;
}"""


@contextmanager
def new_page():
    """A tab in the Chromium that is on the PATH."""
    from playwright.sync_api import sync_playwright

    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if chromium is None:
        pytest.skip("Browser tests need Chromium on the PATH.")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=["--disable-quic"])
        yield browser.new_page(viewport={"width": 1200, "height": 900})
        browser.close()


class Notebook:
    """A notebook that is open in JupyterLab, with its kernel running."""

    def __init__(self, page, path):
        self.page, self.path = page, path

    def run(self, source):
        """Start this code in a new last cell, and return the locator of the cell's output."""
        return self.output(self.page.evaluate(_RUN_IN_NEW_CELL, source))

    def output(self, index):
        return self.page.locator(f'.jp-Cell[data-windowed-list-index="{index}"] .jp-OutputArea')

    def clear(self):
        """Delete every cell. The kernel keeps its variables."""
        self.command("notebook:select-all")
        self.command("notebook:delete-cell")

    def command(self, name, **arguments):
        script = "async ([name, given]) => { await jupyterapp.commands.execute(name, given); }"
        self.page.evaluate(script, [name, arguments])


@contextmanager
def new_notebook(folder):
    """Start JupyterLab in the folder, and open an empty notebook."""
    from playwright.sync_api import expect

    path, settings = folder / "test.ipynb", folder / "jupyter"
    empty = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell("")])
    empty.metadata.kernelspec = {"name": "python3", "display_name": "Python 3"}
    nbformat.write(empty, path)
    environment = os.environ | dict.fromkeys(_LAB_FOLDERS, str(settings))
    environment["REACT_AGENT_DATA_DIR"] = str(folder / "data")
    command = [sys.executable, "-m", "jupyterlab", *_LAB_OPTIONS]
    with new_page() as page, subprocess.Popen(command, cwd=folder, env=environment) as server:
        try:
            while not list(settings.glob("jpserver-*-open.html")):
                assert server.poll() is None
                time.sleep(0.1)
            info = json.loads(next(settings.glob("jpserver-*.json")).read_text())
            expect.set_options(timeout=_PATIENCE_MS)
            page.set_default_timeout(_PATIENCE_MS)
            page.goto(f"{info['url']}lab/tree/{path.name}?token={info['token']}")
            expect(page.locator("#jp-main-statusbar")).to_contain_text("Idle")
            yield Notebook(page, path)
        finally:
            server.terminate()
