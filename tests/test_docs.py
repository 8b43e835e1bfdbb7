"""Runs each page's Python examples in order, with a loopback server as the model."""

import re
from pathlib import Path

import pytest

from react_agent.testing import action, answer
from tests.server import prompt_of

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.MULTILINE | re.DOTALL)


def obliging(request):
    latest = prompt_of(request).rpartition("Question: ")[2]
    if "25 * 4 + 10" in latest and "Observation" not in latest:
        return action("calculator", "25 * 4 + 10")
    return answer("110")


@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=lambda page: page.name)
def test_the_examples_run(page, server, tmp_path, monkeypatch):
    server.script = obliging
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("REACT_AGENT_MODEL", "openai:gpt-4o")
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    names = {"__name__": "example"}
    for example in examples(page):
        exec(compile(example, page.name, "exec"), names)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
