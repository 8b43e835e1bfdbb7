"""Masks apply to what is stored, and never change what a run sees or returns."""

import json
from pathlib import Path

import pytest
from typer.testing import CliRunner

from react_agent import ReviewLoop, Workflow, known_secrets, register_node
from react_agent.cli import app
from react_agent.testing import ScriptedModel
from tests.workflow.graphs import HUMAN, agent, line, looping, vote

WORD, PASSWORD, KEY = "postgres", "x7Kq-92mZ-p4Lw", "sk-proj-4fJ9a8Qw7Lm2Zx5Vb1Nc6Rt3"
MASK = "[redacted]"
SECRETS = pytest.mark.parametrize("text", [WORD, PASSWORD, KEY])


@pytest.fixture(autouse=True)
def _secrets(monkeypatch):
    monkeypatch.setattr(known_secrets, "_by_spelling", {})
    monkeypatch.setenv("POSTGRES_PASSWORD", WORD)
    monkeypatch.setenv("SHOP_PASSWORD", PASSWORD)
    register_node("copy", lambda values: {"output": values["input"]})


COPY = {"id": "copy", "type": "copy"}


def parrot():
    return ScriptedModel([lambda messages: messages[-1].content])


@SECRETS
def test_a_live_run_and_its_status_have_real_text(text):
    voter = ScriptedModel([f"Score: 95\nFeedback: {text}"])
    graph = looping(COPY, agent(prompt="{input} {output}"), vote([{"model": voter}]))
    workflow = Workflow(graph, model=parrot())
    result = workflow.run(text)
    assert result.output == result.values["output"] == f"{text} {text}"
    assert result.rounds[0].feedback == text
    assert result.output in voter.calls[0][-1].text
    status = workflow.status(result.id)
    assert status.output == status.values["output"] == f"{text} {text}"
    assert status.rounds[0].feedback == text


@SECRETS
def test_a_resumed_run_sees_real_text(db, text):
    graph = line(COPY, HUMAN, agent(prompt="{input} {output}"))
    with Workflow(graph, model=parrot(), checkpoints=db) as first:
        same, other, edited = (first.run(text) for _ in range(3))
        assert (same.status, same.output) == ("suspended", text)
        assert first.resume(same.id, "approve").output == f"{text} {text}"
    with Workflow(graph, model=parrot(), checkpoints=db) as second:
        assert second.resume(other.id, "approve").output == f"{text} {text}"
        assert second.resume(edited.id, "edit", text).output == f"{text} {text}"


def test_a_run_that_another_object_continued_is_not_set_back(tmp_path):
    graph, db = line(COPY, HUMAN, HUMAN | {"id": "second"}), tmp_path / "runs.db"
    with Workflow(graph, checkpoints=db) as first, Workflow(graph, checkpoints=db) as second:
        run_id = first.run(KEY).id
        second.resume(run_id, "edit", "edited")
        assert first.resume(run_id, "approve", review=2).output == "edited"


@pytest.mark.parametrize("key", [PASSWORD, KEY])
def test_no_key_reaches_the_checkpoint_file_or_a_page(tmp_path, key):
    graph = looping(COPY, vote(), HUMAN | {"message": f"Is {key} right?"})
    model = ScriptedModel([f"Score: 95\nFeedback: {key}"])
    with Workflow(graph, model=model, checkpoints=tmp_path / "runs.db") as workflow:
        waiting = workflow.run(f"Use {key}")
        done = workflow.resume(waiting.id, "edit", f"Edited {key}")
    assert done.output == f"Edited {key}"
    assert key not in waiting._repr_html_() + done._repr_html_()
    written = b"".join(path.read_bytes() for path in tmp_path.glob("runs.db*"))
    assert b"Edited [secret:" in written
    assert key.encode() not in written


@SECRETS
def test_the_command_prints_the_real_output(tmp_path, monkeypatch, text):
    monkeypatch.chdir(tmp_path)
    Path("flow.json").write_text(json.dumps(line(COPY)))
    command = ["workflow", "run", "flow.json", text, "--db", "runs.db"]
    assert f"Output: {text}" in CliRunner().invoke(app, command).stdout
    assert json.loads(CliRunner().invoke(app, [*command, "--json"]).stdout)["output"] == text


@SECRETS
def test_a_review_loop_sees_real_text_and_its_record_is_masked(text):
    model = ScriptedModel([text, f"Score: 1\nFeedback: Add {text}", f"{text}!", "Score: 9"])
    result = ReviewLoop.from_llm(model).run(f"Say {text}")
    assert (result.best, result.reviews[0].feedback) == (f"{text}!", f"Add {text}")
    assert model.calls[2][-1].text.count(text) == 3
    assert result.record.output == f"{MASK}!"
