"""Runs that share a checkpoint database, and runs whose database fails."""

import json
import os
import signal
import sqlite3
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from functools import partial

import psycopg
import pytest

from react_agent import SetupError, Workflow, register_node
from react_agent.storage import lease
from react_agent.testing import ScriptedModel
from tests.dumps import restored
from tests.forks import Fork, output_of
from tests.workflow.graphs import HUMAN, agent, line, looping, vote

SECOND = agent(id="second")


def connect(db):
    is_file = "://" not in str(db)
    return sqlite3.connect(db, check_same_thread=False) if is_file else psycopg.connect(db)


class Outage:
    """Locks a SQLite file, or freezes the PostgreSQL processes that serve the open connections."""

    def __init__(self, db):
        self._connection, self._frozen = connect(db), []

    def begin(self):
        if isinstance(self._connection, sqlite3.Connection):
            self._connection.execute("BEGIN IMMEDIATE")
            return
        others = "datname = current_database() AND pid <> pg_backend_pid()"
        query = f"SELECT pid FROM pg_stat_activity WHERE {others} AND usename IS NOT NULL"
        self._frozen = [pid for (pid,) in self._connection.execute(query)]
        assert self._frozen
        for pid in self._frozen:
            os.kill(pid, signal.SIGSTOP)

    def close(self):
        for pid in self._frozen:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGCONT)
        self._connection.close()


@pytest.fixture
def short_leases(monkeypatch):
    monkeypatch.setattr(lease, "LEASE_SECONDS", 1)


def after(action, text):
    """A model's reply that does something first."""

    def reply(_):
        action()
        return text

    return reply


@pytest.mark.parametrize("where", ["memory", "one object", "two objects"])
def test_of_simultaneous_approvals_one_runs_the_next_node(db, where):
    refused = threading.Event()
    model = ScriptedModel([after(partial(refused.wait, 20), "done")])
    build = partial(Workflow, line(HUMAN, agent()), model=model)
    first = build(checkpoints=None if where == "memory" else db)
    second = build(checkpoints=db) if where == "two objects" else first
    together = threading.Barrier(2, timeout=20)

    def approve(workflow):
        together.wait()
        try:
            return workflow.resume("a", "approve").output
        except SetupError as error:
            refused.set()
            return str(error)

    with first, second, ThreadPoolExecutor() as pool:
        first.run("Write", run_id="a")
        outcomes = sorted(pool.map(approve, [first, second]))
    assert outcomes == ["Run 'a' cannot be resumed: it is running.", "done"]
    assert len(model.calls) == 1


def test_of_simultaneous_approvals_in_two_processes_one_runs_the_next_node(db, server, tmp_path):
    server.script = ["done"]
    (file := tmp_path / "flow.json").write_text(json.dumps(line(HUMAN, agent())))
    with Workflow(file, model=ScriptedModel(["unused"]), checkpoints=db) as workflow:
        workflow.run("Write", run_id="a")
    program = """
import sys
from langchain_openai import ChatOpenAI
from react_agent import SetupError, Workflow
model = ChatOpenAI(model="gpt-4o-mini", base_url=sys.argv[3], api_key="unused")
workflow = Workflow(sys.argv[1], model=model, checkpoints=sys.argv[2])
print("ready", flush=True)
sys.stdin.readline()
try:
    print(workflow.resume("a", "approve").output, flush=True)
except SetupError as error:
    print(str(error).partition(":")[0], flush=True)
"""
    start = partial(Fork, "-c", program, file, db, server.url)
    with start() as first, start() as second:
        assert [one.stdout.readline() for one in (first, second)] == ["ready\n"] * 2
        for one in (first, second):
            one.stdin.write("go\n")
        outcomes = sorted(one.stdout.readline().strip() for one in (first, second))
    assert (outcomes, len(server.requests)) == (["Run 'a' cannot be resumed", "done"], 1)


def test_a_holder_that_was_replaced_makes_no_more_calls_and_no_more_writes(db):
    def take_the_lease():
        with closing(connect(db)) as connection:
            connection.execute("UPDATE react_agent_leases SET holder = 'somebody else'")
            connection.commit()

    model = ScriptedModel([after(take_the_lease, "first"), "second"])
    with Workflow(line(agent(), SECOND), model=model, checkpoints=db) as workflow:
        result = workflow.run("Write")
        stored = workflow.status(result.id)
    assert (result.status, result.record, len(model.calls)) == ("interrupted", None, 1)
    assert (stored.status, stored.nodes["write"], stored.output) == ("running", "running", None)


def test_an_outage_neither_delays_a_run_nor_loses_its_progress(db):
    graph = line(agent(), SECOND, HUMAN) | {"limits": {"max_execution_time": 3}}
    model = ScriptedModel([after(lambda: outage.begin(), "first"), "second"])
    workflow = Workflow(graph, model=model, checkpoints=db)
    with closing(outage := Outage(db)):
        started = time.monotonic()
        with workflow:
            result = workflow.run("Write")
        assert time.monotonic() - started < 3
    assert (result.status, result.output) == ("suspended", "second")
    with Workflow(graph, model=model, checkpoints=db) as workflow:
        done = workflow.resume(result.id, "approve")
    assert (done.reason, done.output, done.usage.model_calls) == ("final_answer", "second", 2)


def test_a_model_call_waits_out_a_stall_so_that_a_crash_would_count_it(tmp_path):
    db, has_ended, seen = tmp_path / "runs.db", threading.Event(), []

    def stall():
        outage = Outage(db)
        outage.begin()
        threading.Timer(1.5, lambda: (has_ended.set(), outage.close())).start()

    replies = [after(stall, "first"), after(lambda: seen.append(has_ended.is_set()), "second")]
    with Workflow(line(agent(), SECOND), model=ScriptedModel(replies), checkpoints=db) as workflow:
        assert (workflow.run("Write").output, seen) == ("second", [True])


def test_a_run_can_start_in_an_outage_but_cannot_be_resumed_in_one(db):
    graph = line(agent(), HUMAN) | {"limits": {"max_execution_time": 2}}
    with Workflow(graph, model=ScriptedModel(["text"]), checkpoints=db) as workflow:
        workflow.run("Write", run_id="a")
        with closing(outage := Outage(db)):
            outage.begin()
            with pytest.raises(SetupError, match="checkpoints are unavailable"):
                workflow.resume("a", "approve")
            if not isinstance(db, str):  # On PostgreSQL a new connection is not frozen.
                started = workflow.run("Write")
                assert (started.status, started.output) == ("suspended", "text")
        assert workflow.resume("a", "approve").reason == "final_answer"


@pytest.mark.usefixtures("short_leases")
def test_an_outage_that_outlasts_the_lease_interrupts_the_run_and_it_resumes(tmp_path):
    db, calls = tmp_path / "runs.db", []

    def slow(values):
        calls.append(values)
        outage.begin()
        time.sleep(1)
        return {"output": "paid for"}

    register_node("slow", slow)
    model = ScriptedModel([lambda messages: messages[-1].content])
    graph = line({"id": "slow", "type": "slow"}, agent(prompt="{output}!"))
    with Workflow(graph, model=model, checkpoints=db) as workflow:
        with closing(outage := Outage(db)):
            result = workflow.run("Write")
        assert (result.status, result.output, model.calls) == ("interrupted", "paid for", [])
        assert (workflow.resume(result.id).output, len(calls)) == ("paid for!", 1)


def test_a_run_reconnects_after_postgresql_drops_its_connections(postgres):
    def drop_connections():
        with closing(connect(postgres)) as connection:
            connection.execute(
                "SELECT pg_terminate_backend(pid) FROM pg_stat_activity "
                "WHERE datname = current_database() AND pid <> pg_backend_pid()"
            )

    model = ScriptedModel([after(drop_connections, "first"), "second"])
    with Workflow(line(agent(), HUMAN, SECOND), model=model, checkpoints=postgres) as workflow:
        run_id = workflow.run("Write").id
        drop_connections()
        assert workflow.status(run_id).output == "first"
        assert (workflow.resume(run_id, "approve").output, len(model.calls)) == ("second", 2)


def test_values_that_a_database_rejects_do_not_strand_a_run(db):
    values = {"output": "a\0b\ud800c", "key\udc00": 10**30}
    register_node("odd", lambda _: values)
    graph = line({"id": "odd", "type": "odd"}, HUMAN | {"message": "Look\0"})
    with Workflow(graph, checkpoints=db) as workflow:
        waiting = workflow.run("\0")
        assert waiting.values == {"input": "\0", **values}
        assert workflow.status(waiting.id).output == values["output"]
        with pytest.raises(SetupError, match="cannot be stored"):
            workflow.run("Write", run_id="a\0")
    with Workflow(graph, checkpoints=db) as workflow:
        assert workflow.resume(waiting.id, "approve").output == values["output"]


def test_a_run_that_the_first_format_left_running_resumes(tmp_path):
    file = restored(__file__, "checkpoints_1.sql", tmp_path)
    with closing(connect(file)) as connection, connection:
        (value,) = connection.execute("SELECT value FROM store").fetchone()
        running = json.dumps(json.loads(value) | {"status": "running"}).encode()
        connection.execute("UPDATE store SET value = ?", [running])
    graph, model = looping(agent(), vote(), HUMAN), ScriptedModel(["unused"])
    with Workflow(graph, model=model, checkpoints=file) as workflow:
        assert workflow.status("kept").status == "interrupted"
        assert (workflow.resume("kept", "approve").output, model.calls) == ("A poem", [])


def test_forked_children_use_connections_of_their_own(db):
    program = f"""
import multiprocessing, sys
from react_agent import Workflow
workflow = Workflow({line(HUMAN)!r}, checkpoints=sys.argv[1])
workflow.run("parent", run_id="parent")

def work(name):
    for number in range(3):
        workflow.run({{"output": name}}, run_id=f"{{name}}{{number}}")
        assert workflow.resume(f"{{name}}{{number}}", "approve").output == name

children = [multiprocessing.get_context("fork").Process(target=work, args=[n]) for n in "abc"]
for child in children:
    child.start()
workflow.resume("parent", "approve")
for child in children:
    child.join()
print(*(workflow.status(f"{{name}}2").output for name in "abc"), *(c.exitcode for c in children))
"""
    assert output_of("-c", program, db).split() == [*"abc000"]


def test_writes_that_are_still_queued_at_exit_are_stored(tmp_path):
    db, graph = tmp_path / "runs.db", line(HUMAN) | {"limits": {"max_execution_time": 2}}
    program = f"""
import sys
from react_agent import Workflow
workflow = Workflow({graph!r}, checkpoints=sys.argv[1])
print("ready", flush=True)
sys.stdin.readline()
print(workflow.run({{"output": "kept"}}).id, flush=True)
"""
    with Fork("-c", program, db) as process:
        assert process.stdout.readline() == "ready\n"
        with closing(outage := Outage(db)):
            outage.begin()
            process.stdin.write("go\n")
            run_id = process.stdout.readline().strip()
            time.sleep(0.3)  # Long enough to exit, if it were not waiting.
        assert process.wait() == 0
    with Workflow(graph, checkpoints=db) as workflow:
        assert workflow.resume(run_id, "approve").output == "kept"
