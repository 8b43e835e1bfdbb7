"""Secrets are masked in records and files, but a mask never changes a result."""

import json
import sqlite3
from contextlib import closing

import pytest
from distributed import Client, LocalCluster

from react_agent import Chat, TerminationMonitor, known_secrets, redaction, run_batch
from react_agent.testing import ScriptedModel, action, answer
from tests.agents import echo, own, stock

WORD, KEY, MASK = "postgres", "tok_9fK2mQ7xLp41ZzR8", "[redacted]"
SECRETS = pytest.mark.parametrize("secret", [WORD, KEY])


@pytest.fixture(autouse=True)
def _secrets(monkeypatch):
    monkeypatch.setenv("POSTGRES_PASSWORD", WORD)
    monkeypatch.setenv("SERVICE_TOKEN", KEY)


@pytest.fixture
def monitor(tmp_path):
    with TerminationMonitor(tmp_path / "runs.db") as opened:
        yield opened


def stored_text(tmp_path):
    with closing(sqlite3.connect(tmp_path / "runs.db")) as database:
        return "\n".join(database.iterdump())


def last_prompt(model):
    return "\n".join(message.text for message in model.calls[-1])


@pytest.mark.parametrize(("secret", "written"), [(WORD, WORD), (KEY, "[secret:SERVICE_TOKEN]")])
@pytest.mark.parametrize("name", ["out.jsonl", "out.csv"])
def test_a_batch_grades_the_real_answer_and_resumes_with_that_grade(
    monitor, tmp_path, secret, written, name
):
    model, out = ScriptedModel([answer(secret)]), tmp_path / name
    agent, questions = own(model, [], monitor=monitor), [{"question": "Which?", "expected": secret}]
    for _ in range(2):
        (row,) = run_batch(agent, questions, out=out)
        assert (row["output"], row["correct"]) == (secret, True)
        assert out.read_text().count(written) == 2
        assert KEY not in out.read_text() + stored_text(tmp_path)
    (record,) = monitor.runs()
    assert (record.output, record.correct, len(model.calls)) == (MASK, True, 1)


def test_a_stored_answer_is_graded_again_when_the_expected_answer_changes(monitor):
    agent = own(ScriptedModel([answer(f"Paris, {KEY}")]), [], monitor=monitor)
    grades = [
        next(iter(run_batch(agent, [{"question": "Where?", "expected": expected}])))["correct"]
        for expected in ("Rome", "Paris", "Rome", KEY)
    ]
    assert grades == [False, True, False, True]


def test_a_key_that_only_a_worker_knows_is_graded_but_not_written(monitor, tmp_path):
    key, out = "worker_5Hq83LmZx0", tmp_path / "out.jsonl"

    def build():
        def reply(messages):
            known_secrets.remember_secrets(key)
            return answer(f"{WORD} {key}")

        return own(ScriptedModel([reply]), [])

    options = {"n_workers": 1, "host": "127.0.0.1", "dashboard_address": None}
    assert redaction.redact(key) == key
    with LocalCluster(**options) as cluster, Client(cluster, set_as_default=False) as client:
        questions = [{"question": "Which?", "expected": f"{WORD} worker_5Hq83"}]
        (row,) = run_batch(build, questions, monitor=monitor, out=out, scheduler=client)
    assert (row["output"], row["correct"]) == (f"{WORD} {key}", True)
    assert json.loads(out.read_text())["output"] == f"{WORD} [secret:api_key]"
    assert key not in stored_text(tmp_path)


@SECRETS
@pytest.mark.parametrize("build", [own, stock])
def test_a_chat_remembers_the_real_text(tmp_path, build, secret):
    model, path = ScriptedModel([answer(f"Use {secret}.")]), tmp_path / "chat.json"
    chat = Chat(build(model, [echo]))
    list(chat.stream(f"Is it {secret}?"))
    chat.send("Sure?")
    chat.send("Really?")
    assert f"Is it {secret}?" in last_prompt(model)
    assert last_prompt(model).count(f"Use {secret}.") == 2

    chat.save(path)
    loaded = Chat.load(path, chat.executor)
    loaded.send("Again?")
    assert f"Is it {secret}?" in last_prompt(model)
    assert last_prompt(model).count(f"Use {secret}.") == 3
    assert secret not in path.read_text()
    for turn in (chat.turns[0], loaded.turns[0]):
        assert (turn.input, turn.output) == (f"Is it {MASK}?", f"Use {MASK}.")
    assert secret not in chat._repr_html_()


@SECRETS
def test_a_resumed_turn_asks_the_question_as_typed(secret):
    model = ScriptedModel([action("echo", "a"), answer("Yes.")])
    chat = Chat(own(model, [echo], max_iterations=1, early_stopping_method="force"))
    chat.send(f"Is it {secret}?")
    assert chat.resume()["output"] == "Yes."
    assert f"Is it {secret}?" in last_prompt(model)


def stopping_after_a_lookup(secret, **options):
    model = ScriptedModel([action("echo", f"user {secret}"), answer("Done.")])
    return model, own(model, [echo], early_stopping_method="force", **options)


@SECRETS
def test_a_loaded_chat_resumes_from_its_real_steps(tmp_path, secret):
    model, agent = stopping_after_a_lookup(secret, max_iterations=1)
    chat, path = Chat(agent), tmp_path / "chat.json"
    chat.send("Who?")
    chat.save(path)
    Chat.load(path, agent).save(path)
    assert Chat.load(path, agent).resume()["output"] == "Done."
    assert f"Observation: user {secret}" in last_prompt(model)
    assert secret not in path.read_text()


@SECRETS
def test_a_continued_row_resumes_from_its_real_steps(monitor, tmp_path, secret):
    model, agent = stopping_after_a_lookup(secret, max_iterations=1, monitor=monitor)
    run_batch(agent, ["Who?"])
    patient = agent.model_copy(update={"max_iterations": 5})
    (row,) = run_batch(patient, ["Who?"], resume="max_iterations")
    assert (row["output"], row["iterations"]) == ("Done.", 2)
    assert f"Observation: user {secret}" in last_prompt(model)
    assert KEY not in stored_text(tmp_path)
