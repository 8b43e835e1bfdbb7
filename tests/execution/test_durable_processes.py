"""Durable runs across real processes, which race each other and are killed."""

from contextlib import ExitStack

import pytest
from langchain_core.tools import tool

from react_agent import TerminationMonitor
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
