"""Secrets of many shapes, through every way of storing: none is stored, and no result changes."""

import base64
import json
import os
import random
import stat
from urllib.parse import quote, quote_plus

import pytest
import sqlalchemy as sa
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from pydantic import BaseModel
from typer.testing import CliRunner

from react_agent import Chat, SetupError, TerminationMonitor, Workflow, register_node, run_batch
from react_agent.cli import app
from react_agent.middleware.graph_state import SUSPENDED
from react_agent.redaction import unmasked
from react_agent.storage.database import Database
from react_agent.storage.schema import metadata
from react_agent.testing import ScriptedModel, answer, tool_calls
from react_agent.workflow.card_html import card_html
from tests.agents import echo, own, own_native
from tests.middleware.graphs import THREAD, agent_with
from tests.workflow.graphs import HUMAN, agent, line

HARMLESS = "customer_id https://shop.example/sk-ii-facial-treatment-essence"
LOOKALIKES = "[secret:DB_PASSWORD:0a1b2c] [secret:: [redacted]"
COPY = {"id": "copy", "type": "copy"}


class Secrets:
    """Random secrets in the environment. No escape changes a `core`, so a leak shows one."""

    def __init__(self, seed, monkeypatch):
        self._chance, self.cores = random.Random(seed), []
        core, awkward = self._core, self._awkward
        named = {
            "SHOP_API_KEY": f"sk-proj-{core()}{core()}",
            "SERVICE_TOKEN": core() + core(),
            "DB_PASSWORD": self._word(),
            "PGPASSWORD": awkward(),
            "SMTP_PASS": awkward(),
            "TLS_PRIVATE_KEY": f"-----BEGIN-----\n{core()}/{core()}\n{core()}=\n-----END-----",
        }
        in_url = awkward()
        url = f"postgresql://app:{quote(in_url, safe='')}@db/shop"
        for name, value in {**named, "DATABASE_URL": url, "PARTITION_KEY": "customer_id"}.items():
            monkeypatch.setenv(name, value)
        self.values = [*named.values(), in_url, url]
        ways = (str, quote, quote_plus, json.dumps, repr, lambda text: json.dumps(repr([text])))
        parts = [HARMLESS, LOOKALIKES, *(way(value) for value in self.values for way in ways)]
        self._chance.shuffle(parts)
        self.text = f"<{' '.join(parts)}>"

    def leaked(self, stored):
        return [core for core in self.cores if core.encode() in stored]

    def _core(self):
        self.cores.append(base64.b32encode(self._chance.randbytes(10)).decode())
        return self.cores[-1]

    def _word(self):
        self.cores.append("".join(self._chance.choices("bcdfghklmnprst", k=9)).title())
        return self.cores[-1]

    def _awkward(self):
        return self._core() + "".join(self._chance.sample("\"'\\ @/%&+é密{$", 6)) + self._core()


def stored_bytes(folder, db=None):
    """The bytes of every file, and every row of a PostgreSQL database."""
    found = [path.read_bytes() for path in folder.rglob("*") if path.is_file()]
    if "://" in str(db):
        database = Database(db)
        with database.reading() as connection:
            rows = [connection.execute(sa.select(one)).all() for one in metadata.tables.values()]
        database.close()
        found += [str(cell).encode() for table in rows for row in table for cell in row]
    return b"\n".join(found)


def prompt(model):
    return "\n".join(message.text for message in model.calls[-1])


def durable_run(secrets, folder, db, forget):
    class Typed(BaseModel):
        text: str

    text, deleted = secrets.text, []

    def delete(path: str) -> dict:
        """Delete a path."""
        assert not secrets.leaked(stored_bytes(folder, db))
        deleted.append(path)
        return {"deleted": path, **dict.fromkeys(secrets.values, secrets.values)}

    model = ScriptedModel([tool_calls(("delete", {"path": text})), json.dumps({"text": text})])
    with TerminationMonitor(db) as monitor:
        options = {"require_approval": ["delete"], "response_format": Typed, "monitor": monitor}
        executor = own_native(model, [delete], **options)
        waiting = executor.invoke(text, run_id="a")
        forget()
        for record in (waiting.record, monitor.get("a")):
            assert record.pending[0].tool_input == {"path": text}
        monitor.export(folder / "waiting.jsonl")
        (folder / "waiting.html").write_text(monitor.to_html())
        first = executor.resume("a", True)
        forget()
        again = executor.invoke(text, run_id="a")
    assert deleted == [text] and text in prompt(model)
    assert (again["output"], again.structured_response) == (first["output"], Typed(text=text))


def exported_record(secrets, folder, db, forget):
    model = ScriptedModel([tool_calls(("echo", {"text": secrets.text})), "Done"])
    with TerminationMonitor(db) as monitor:
        options = {"max_iterations": 1, "early_stopping_method": "force", "monitor": monitor}
        executor = own_native(model, [echo], fallback=lambda r: r.steps[0].observation, **options)
        result = executor.invoke(secrets.text, {"tags": secrets.values})
        monitor.export(folder / "runs.jsonl")
        monitor.export(folder / "runs.csv")
        monitor.export(folder / "steps.csv", "steps")
    assert result["output"] == secrets.text
    forget()
    imported = TerminationMonitor()
    imported.import_jsonl(folder / "runs.jsonl")
    own_native(model, []).invoke("Go on.", resume=imported.get(result.record.id))
    assert model.calls[-1][-1].text == secrets.text


def workflow(secrets, folder, db, forget):
    register_node("copy", lambda values: {"output": values["input"]})
    model, graph = ScriptedModel("Published"), line(COPY, HUMAN, agent(prompt="{output}"))
    with Workflow(graph, model=model, checkpoints=db) as first:
        run_id = first.run(secrets.text).id
    forget()
    with Workflow(graph, model=model, checkpoints=db) as second:
        waiting = second.status(run_id)
        (folder / "card.html").write_text(waiting._repr_html_())
        second.resume(run_id, "approve")
    assert waiting.output == secrets.text and secrets.text in prompt(model)


def batch(secrets, folder, db, forget):
    model, rows = ScriptedModel([secrets.text]), [{"question": secrets.text}]
    with TerminationMonitor(db) as monitor:
        for name in ("out.csv", "out.jsonl"):
            (row,) = run_batch(own_native(model, [echo], monitor=monitor), rows, out=folder / name)
            assert row["output"] == secrets.text
            assert HARMLESS in (folder / name).read_text()
            forget()
    assert len(model.calls) == 1


def chat(secrets, folder, db, forget):
    model = ScriptedModel([secrets.text, tool_calls(("echo", {"text": secrets.text})), "Done"])
    first = Chat(own_native(model, [echo], max_iterations=1, early_stopping_method="force"))
    first.send(secrets.text)
    first.send("Again.")
    first.save(folder / "chat.json")
    (folder / "chat.html").write_text(first._repr_html_())
    forget()
    Chat.load(folder / "chat.json", first.executor).resume()
    assert prompt(model).count(secrets.text) == 3


def middleware(secrets, folder, db, forget):
    seen = []
    model = ScriptedModel([tool_calls(("echo", {"text": secrets.text})), secrets.text])
    graph = {"checkpointer": InMemorySaver(), "interrupt_after": ["tools"]}
    with TerminationMonitor(db) as monitor:
        one = agent_with(model, graph=graph, monitor=monitor, termination=seen.append)
        one.run(given={"messages": [("user", secrets.text)]}, config=THREAD)
        ours = graph["checkpointer"].get(THREAD)["channel_values"][SUSPENDED]
        (folder / "suspended.json").write_text(json.dumps(ours))
        forget()
        assert one.run(given=None, config=THREAD)["messages"][-1].text == secrets.text
    assert seen[-1].steps[0].observation == secrets.text


def test_no_secret_is_stored_and_all_is_read_back(db, tmp_path, monkeypatch, forget):
    for way in (durable_run, exported_record, workflow, batch, chat, middleware):
        secrets = Secrets(f"{way.__name__} {type(db).__name__}", monkeypatch)
        way(secrets, tmp_path, db, forget)
        assert not secrets.leaked(stored_bytes(tmp_path, db)), way.__name__


@pytest.mark.parametrize("wrap", [str, lambda text: {"log": text}, str.encode])
@pytest.mark.parametrize("limit", [400, 100_000])
def test_a_cut_never_splits_a_secret(monkeypatch, wrap, limit):
    monkeypatch.setenv("SERVICE_TOKEN", key := "Zq" * 30)

    def read(padding: int):
        """Read a log."""
        return wrap("." * padding + f"{key} " * 4000)

    model = ScriptedModel([tool_calls(*(("read", {"padding": n}) for n in (0, 20, 40))), "Done"])
    record = own_native(model, [read], max_observation_chars=limit).invoke("Read.").record
    assert all("[redacted]" in step.observation for step in record.steps[:3])
    assert "Zq" not in repr([record.steps, record.references])


@pytest.mark.parametrize("now", [None, "Another1"])
def test_work_stops_until_a_missing_secret_is_back(tmp_path, monkeypatch, forget, now):
    monkeypatch.setenv("DB_PASSWORD", "Swordfish")
    register_node("copy", lambda values: {"output": values["input"]})
    model = ScriptedModel([tool_calls(("echo", {"text": "Swordfish"})), "Swordfish"])
    with (
        TerminationMonitor(tmp_path / "runs.db") as monitor,
        Workflow(line(COPY, HUMAN), checkpoints=tmp_path / "runs.db") as flow,
    ):
        guarded = own_native(model, [echo], require_approval=["echo"], monitor=monitor)
        plain = own(ScriptedModel(answer("Swordfish")), [], monitor=monitor)
        guarded.invoke("Log in.", run_id="a")
        flow.run("Swordfish", run_id="b")
        run_batch(plain, ["Which?"])
        (talk := Chat(plain)).send("Which?")
        talk.save(tmp_path / "chat.json")
        goings_on = [
            lambda: guarded.resume("a", True)["output"],
            lambda: flow.resume("b", "approve").output,
            lambda: next(iter(run_batch(plain, ["Which?"])))["output"],
            lambda: unmasked(Chat.load(tmp_path / "chat.json", plain).turns[0]).output,
        ]
        forget()
        monkeypatch.setenv("DB_PASSWORD", now) if now else monkeypatch.delenv("DB_PASSWORD")
        for go_on in goings_on:
            with pytest.raises(SetupError, match="set the environment variable DB_PASSWORD"):
                go_on()
        assert "DB_PASSWORD" in monitor.get("a").pending[0].tool_input["text"]
        monkeypatch.setenv("OLD_SECRET", "Swordfish")
        assert [go_on() for go_on in goings_on] == ["Swordfish"] * 4


def test_a_key_that_is_known_by_its_shape_or_from_a_model_is_put_back(tmp_path, server, forget):
    register_node("copy", lambda values: {"output": values["input"]})
    shaped, given = "sk-abcdefghijklmnop1234", "given-in-code-1"

    def opened():
        model = ChatOpenAI(base_url=server.url, api_key=given)
        return Workflow(line(COPY, HUMAN, agent()), model=model, checkpoints=tmp_path / "runs.db")

    with opened() as first:
        ids = [first.run(key).id for key in (shaped, given)]
        assert first.status(ids[0]).output == shaped
    assert not any(key.encode() in stored_bytes(tmp_path) for key in (shaped, given))
    forget()
    with opened() as second:
        assert second.resume(ids[1], "stop").output == given
        with pytest.raises(SetupError, match="has not been given"):
            second.resume(ids[0], "stop")


def test_a_person_decides_on_the_real_text(tmp_path, monkeypatch):
    monkeypatch.setenv("DB_PASSWORD", "Swordfish")
    register_node("copy", lambda values: {"output": values["input"]})
    waiting = Workflow(line(COPY, HUMAN)).run("Swordfish")
    assert "Swordfish</textarea>" in card_html(waiting, live=True)
    assert "Swordfish" not in card_html(waiting)

    model, db = ScriptedModel([tool_calls(("echo", {"text": "Swordfish"}))]), tmp_path / "runs.db"
    with TerminationMonitor(db) as monitor:
        executor = own_native(model, [echo], require_approval=["echo"], monitor=monitor)
        *_, end = executor.events("Log in.", run_id="a")
    assert end.to_dict()["pending"][0]["tool_input"] == {"text": "Swordfish"}
    for flags in ([], ["--json"]):
        listed = CliRunner().invoke(app, ["pending", "--db", str(db), *flags]).stdout
        assert '{"text": "Swordfish"}' in listed


def test_new_files_are_private_and_old_ones_keep_their_mode(tmp_path):
    def modes():
        return {path.name: stat.S_IMODE(path.stat().st_mode) for path in tmp_path.glob("*.*")}

    (tmp_path / "shared.db").touch()
    (tmp_path / "shared.db").chmod(0o664)
    umask = os.umask(0o022)
    try:
        with (
            TerminationMonitor(tmp_path / "runs.db"),
            TerminationMonitor(tmp_path / "shared.db"),
            Workflow(line(HUMAN), checkpoints=tmp_path / "flows.db"),
        ):
            Chat(own(ScriptedModel("Hi"), [])).save(tmp_path / "chat.json")
            found = modes()
    finally:
        os.umask(umask)
    expected = {"chat.json": 0o600}
    for name, mode in [("runs.db", 0o600), ("flows.db", 0o600), ("shared.db", 0o664)]:
        expected |= {name + suffix: mode for suffix in ("", "-wal", "-shm")}
    assert found == expected
