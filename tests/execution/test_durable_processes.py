"""Durable runs across real processes, which race each other and are killed."""

import sqlite3
import time
from contextlib import ExitStack, closing

import pytest
import sqlalchemy as sa
from langchain_core.tools import tool

from react_agent import TerminationMonitor, calculator
from react_agent.testing import ScriptedModel, action
from tests.agents import own, reasons
from tests.crashes import kill_and_resume
from tests.forks import Fork
from tests.resumable import WAYS

APPROVER = """
import sys
from react_agent import ReActExecutor, SetupError, TerminationMonitor
from react_agent.testing import ScriptedModel, answer

def refund(order: str) -> str:
    "Refund an order."
    with open(sys.argv[2], "a") as file:
        print(order, file=file)
    return "Refunded"

model, monitor = ScriptedModel(answer("Done")), TerminationMonitor(sys.argv[1])
agent = ReActExecutor.from_llm(model, [refund], monitor=monitor)
print("ready", flush=True)
input()
try:
    print(agent.resume("t", True)["output"])
except SetupError as error:
    print(error)
"""


def test_of_eight_processes_that_approve_at_once_one_runs_the_call(db, tmp_path):
    refund = tool("refund", description="Refund an order.")(lambda order: "Not this one")
    with TerminationMonitor(db) as monitor, ExitStack() as stack:
        model = ScriptedModel(action("refund", "17"))
        agent = own(model, [refund], require_approval=["refund"], monitor=monitor)
        assert agent.invoke("Refund.", run_id="t").record.pending
        forks = [stack.enter_context(Fork("-c", APPROVER, db, tmp_path / "made")) for _ in range(8)]
        assert [fork.stdout.readline() for fork in forks] == ["ready\n"] * 8
        for fork in forks:
            fork.stdin.write("\n")
        replies = [fork.stdout.read() or fork.stderr.read() for fork in forks]
        assert reasons(agent) == ["final_answer"]
    assert (tmp_path / "made").read_text() == "17\n"
    assert "Done\n" in replies
    assert all(one == "Done\n" or "is running the run 't' already" in one for one in replies)


@pytest.mark.parametrize("way", WAYS)
def test_runs_that_are_killed_anywhere_repeat_nothing_and_lose_nothing(way, tmp_path, server):
    broken, seen = kill_and_resume(way, tmp_path / "runs.db", server, tmp_path, 4, 0, 2)
    assert seen["runs killed"] and not any(broken.values()), broken


@pytest.mark.parametrize("way", WAYS)
def test_a_run_that_can_resume_is_not_over_until_its_record_is_stored(way, tmp_path, server):
    """Nothing resumes a finished run, so a crash would lose a record that was still queued."""
    file, refusals = tmp_path / "runs.db", []

    def refuse_records_for_a_second(connection, cursor, statement, *_):
        if statement.startswith("INSERT INTO react_agent_runs "):
            refusals.append(time.monotonic())
            if refusals[-1] < refusals[0] + 1:
                with closing(sqlite3.connect(file, timeout=0)) as other:
                    other.execute("BEGIN IMMEDIATE")  # This raises "database is locked".

    server.script = lambda request: "Done"
    with TerminationMonitor(file) as monitor, closing(sqlite3.connect(file)) as reader:
        engine = monitor._store.database.engine
        sa.event.listen(engine, "before_cursor_execute", refuse_records_for_a_second)
        WAYS[way](server.model(), [calculator], monitor, tmp_path, "r", lambda event: None)
        stored = reader.execute("SELECT reason FROM react_agent_runs WHERE parent_id IS NULL")
        assert stored.fetchall() == [("final_answer",)]
    assert len(refusals) > 2
