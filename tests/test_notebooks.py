"""Runs each notebook in a real kernel, on a model that is small enough to be quick."""

import json
import re
import shutil
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

from react_agent.testing import action, answer
from tests.server import prompt_of

FOLDER = Path(__file__).parents[1] / "notebooks"
NOTEBOOKS, LOOPS = sorted(FOLDER.glob("*.ipynb")), FOLDER / "05_loops.ipynb"
DATA = FOLDER / "06_your_data.ipynb"
ON_A_REAL_MODEL = [path for path in NOTEBOOKS if path not in (LOOPS, DATA)]
each_notebook = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)


def run(path):
    notebook = nbformat.read(path, 4)
    return NotebookClient(notebook, resources={"metadata": {"path": FOLDER}}).execute()


def complaints(notebook):
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    return [one for one in outputs if one.output_type == "error" or one.get("name") == "stderr"]


@pytest.mark.real_model
@pytest.mark.parametrize("path", ON_A_REAL_MODEL, ids=lambda path: path.stem)
def test_it_runs(path, monkeypatch):
    monkeypatch.setenv("REACT_AGENT_MODEL", "local:135M")
    run(path)


def test_the_loops_notebook_runs_to_a_persons_edit(server, monkeypatch):
    """The small model cannot give a score, so its workflow would end before the review."""

    def script(request):
        prompt = prompt_of(request)
        if "Review an answer" in prompt:
            return "Score: 95"
        return answer("Supported." if "Is this claim true?" in prompt else "They cost 84 euros.")

    server.script = script
    monkeypatch.setenv("REACT_AGENT_MODEL", "openai:gpt-4o")
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    assert "Seven books cost 84 euros." in json.dumps(run(LOOPS).cells[-1].outputs)


def assert_right_table_and_a_plot(notebook):
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    table, plot, *_ = [
        one.data["text/html"] for one in outputs if "text/html" in one.get("data", ())
    ]
    assert re.findall("<td>(.*?)</td>", table) == ["Lima", "270", "Oslo", "650", "Rome", "450"]
    assert 'src="data:image/png' in plot


@pytest.mark.skipif(not shutil.which("bwrap"), reason="bubblewrap is not installed.")
def test_the_data_notebook_gets_a_table_and_a_plot(server, monkeypatch):
    """The small model cannot write code."""
    table, plot = "cups = sales.groupby('city').cups.sum(); cups", "cups.plot.bar()"
    server.script = [action("python", table), answer("See"), action("python", plot), answer("See")]
    monkeypatch.setenv("REACT_AGENT_MODEL", "openai:gpt-4o")
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    assert_right_table_and_a_plot(run(DATA))


@each_notebook
def test_it_is_saved_with_no_warnings_paths_or_widgets(path):
    notebook = nbformat.read(path, 4)
    assert complaints(notebook) == []
    assert not re.findall(
        r'[\s"\'(]/(?:home|Users|root|tmp)/|jupyter\.widget', json.dumps(notebook)
    )


@each_notebook
def test_its_links_lead_somewhere(path):
    prose = [cell.source for cell in nbformat.read(path, 4).cells if cell.cell_type == "markdown"]
    targets = re.findall(r"\]\(([^)#]+)", "\n".join(prose))
    assert [target for target in targets if not (FOLDER / target).exists()] == []
