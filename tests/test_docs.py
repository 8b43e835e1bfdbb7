"""Runs each page's Python examples in order, with a loopback server as the model."""

import re
from pathlib import Path

import pytest

import react_agent
from react_agent.testing import action, answer
from tests.server import prompt_of

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def examples(doc):
    return re.findall(r"^```python\n(.*?)^```", doc.read_text("utf-8"), re.MULTILINE | re.DOTALL)


def obliging(request):
    latest = prompt_of(request).rpartition("Question: ")[2]
    if "25 * 4 + 10" in latest and "Observation" not in latest:
        return action("calculator", "25 * 4 + 10")
    return answer("110")


@pytest.mark.parametrize("doc", list(filter(examples, PAGES)), ids=lambda doc: doc.name)
def test_the_examples_run(doc, server, tmp_path, monkeypatch):
    server.script = obliging
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("REACT_AGENT_MODEL", "openai:gpt-4o")
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    names = {"__name__": "example"}
    for example in examples(doc):
        exec(compile(example, doc.name, "exec"), names)


@pytest.mark.parametrize("doc", PAGES, ids=lambda doc: doc.name)
def test_the_links_lead_somewhere(doc):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", doc.read_text("utf-8"))
    assert [target for target in targets if not (doc.parent / target).exists()] == []


def test_the_reference_lists_every_public_name_and_each_has_a_docstring():
    reference = (ROOT / "docs" / "api.md").read_text("utf-8")
    assert set(react_agent.__all__) <= set(re.findall(r"^::: react_agent\.(\w+)$", reference, re.M))
    assert [name for name in react_agent.__all__ if not getattr(react_agent, name).__doc__] == []
