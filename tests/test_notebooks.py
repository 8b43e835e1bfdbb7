"""Runs each notebook in a real kernel, the first on a small model and the others on a server."""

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
NOTEBOOKS = sorted(FOLDER.glob("*.ipynb"))
FIRST, TOOLS, ENDINGS, ANALYSIS, LOOPS, DATA = NOTEBOOKS
each_notebook = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)


def run(path):
    notebook = nbformat.read(path, 4)
    return NotebookClient(notebook, resources={"metadata": {"path": FOLDER}}).execute()


def complaints(notebook):
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    return [one for one in outputs if one.output_type == "error" or one.get("name") == "stderr"]


def shown(notebook):
    return json.dumps([cell.get("outputs") for cell in notebook.cells])


@pytest.fixture
def server(server, monkeypatch):
    monkeypatch.setenv("REACT_AGENT_MODEL", "openai:gpt-4o")
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    return server


@pytest.mark.real_model
def test_the_first_notebook_runs_on_the_embedded_model(monkeypatch):
    monkeypatch.setenv("REACT_AGENT_MODEL", "local:135M")
    assert "input tokens" in shown(run(FIRST))


def test_the_tools_notebook_calls_a_tool_of_each_kind(server):
    calls = {
        "opening_hours": {"day": "Saturday"},
        "sql_db_query": {"query": "SELECT SUM(amount) FROM sales"},
        "find_room": {"person": "Ada"},
    }
    server.script = [reply for call in calls.items() for reply in (action(*call), answer("See"))]
    outputs = shown(run(TOOLS))
    assert all(result in outputs for result in ("10:00 to 14:00", "[(225,)]", "room B12"))


def test_the_endings_notebook_shows_each_reason(server):
    server.script = [action("calculator", "25 * 4 + 10"), answer("110")] * 3
    notebook = run(ENDINGS)
    reasons = re.findall(r"(\w+) \((?:forced|model)\)", shown(notebook).replace("\\n", " "))
    assert reasons == [
        *("timeout", "cost", "tokens", "max_calls", "resources", "repetition", "content"),
        *("confidence", "parse_error", "truncated", "refusal", "tool_error", "model_error"),
    ]
    assert complaints(notebook) == []


def test_the_analysis_notebook_ends_with_a_verdict(server):
    server.script = ["I do not know."] * 8 + [
        "45",
        "6",
        "Porto",
        "Tuesday",
        "3",
        "No",
        "Ines",
        "12",
    ]
    assert "Verdict: better" in shown(run(ANALYSIS))


def test_the_loops_notebook_runs_to_a_persons_edit(server):
    def script(request):
        prompt = prompt_of(request)
        if "Review an answer" in prompt:
            return "Score: 95"
        return answer("Supported." if "Is this claim true?" in prompt else "They cost 84 euros.")

    server.script = script
    assert "Seven books cost 84 euros." in json.dumps(run(LOOPS).cells[-1].outputs)


def assert_right_table_and_a_plot(notebook):
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    table, plot, *_ = [
        one.data["text/html"] for one in outputs if "text/html" in one.get("data", ())
    ]
    assert re.findall("<td>(.*?)</td>", table) == ["Lima", "270", "Oslo", "650", "Rome", "450"]
    assert 'src="data:image/png' in plot


@pytest.mark.skipif(not shutil.which("bwrap"), reason="bubblewrap is not installed.")
def test_the_data_notebook_gets_a_table_and_a_plot(server):
    table, plot = "cups = sales.groupby('city').cups.sum(); cups", "cups.plot.bar()"
    server.script = [action("python", table), answer("See"), action("python", plot), answer("See")]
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
