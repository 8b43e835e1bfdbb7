"""Runs each notebook in a real kernel, on a model that is small enough to be quick."""

import json
import re
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

FOLDER = Path(__file__).parents[1] / "notebooks"
each_notebook = pytest.mark.parametrize(
    "path", sorted(FOLDER.glob("*.ipynb")), ids=lambda path: path.stem
)


def complaints(notebook):
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    return [one for one in outputs if one.output_type == "error" or one.get("name") == "stderr"]


@pytest.mark.real_model
@each_notebook
def test_it_runs(path, monkeypatch):
    monkeypatch.setenv("REACT_AGENT_MODEL", "local:135M")
    NotebookClient(nbformat.read(path, 4), resources={"metadata": {"path": FOLDER}}).execute()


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
