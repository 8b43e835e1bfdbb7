"""`ask --id`, and the commands that list and decide its pending calls."""

import json
from pathlib import Path

import pytest

from react_agent.testing import action, answer
from tests.server import Reply, prompt_of

TOOLS = '''
def refund(order: int, amount: float) -> str:
    """Refund an order."""
    with open("refunds", "a") as file:
        print(order, amount, file=file)
    return "Refunded"
'''
ASK = ("ask", "Refund 17", "--id", "t-17", "--tools", "shop.py", "--approve", "refund")
RUN = ("t-17", "--tools", "shop.py")
FIVE = action("refund", {"order": 17, "amount": 5})


@pytest.fixture
def refunds(cli):
    Path("shop.py").write_text(TOOLS)
    Path("refunds").touch()
    return lambda: Path("refunds").read_text().splitlines()


def test_a_call_waits_is_listed_and_runs_once(cli, server, refunds):
    server.script = [FIVE, answer("Done")]
    assert cli("pending").stdout == "No calls await approval.\n"
    asked = cli(*ASK)
    assert asked.exit_code == 4
    assert "react-agent approve t-17 --tools shop.py" in asked.stdout
    assert 'Pending 1: refund({"order": 17, "amount": 5.0})' in cli("pending").stdout
    (listed,) = json.loads(cli("pending", "--json").stdout)
    assert listed["pending"] == json.loads(cli(*ASK, "--json").stdout)["pending"]

    approved = cli("approve", *RUN)
    assert (approved.exit_code, "Answer: Done" in approved.stdout) == (0, True)
    assert "no pending calls: it ended with final_answer" in cli("approve", *RUN).stderr
    assert json.loads(cli(*ASK, "--json").stdout)["output"] == "Done"
    assert (refunds(), len(server.requests)) == (["17 5.0"], 2)
    assert json.loads(cli("pending", "--json").stdout) == []


def test_the_flags_of_ask_go_on_applying(cli, server, refunds):
    server.script = [FIVE, action("refund", {"order": 17, "amount": 500}), answer("Stopped")]
    cli(*ASK, "--max-iterations", 2, "--instructions", "Be kind.", "--model", "openai:gpt-4.1")
    assert "--tools" in cli("approve", "t-17").stderr
    second = cli("approve", *RUN)
    assert (second.exit_code, "--review 2" in second.stdout) == (4, True)
    assert "Review: 2" in cli("pending").stdout
    for stale in ((), ("--review", 1)):
        assert "waiting for review 2" in cli("approve", *RUN, *stale).stderr
    denied = json.loads(cli("deny", *RUN, "--review", 2, "--reason", "Too much.", "--json").stdout)
    assert (denied["reason"], refunds()) == ("max_iterations", ["17 5.0"])
    last = server.requests[-1]
    assert last["model"] == "gpt-4.1"
    assert "Be kind." in prompt_of(last) and "Too much." in prompt_of(last)


def test_one_of_several_calls_is_chosen_and_edited(cli, server, refunds):
    server.script = [Reply(calls=[("refund", {"order": n, "amount": 500}) for n in (1, 2)]), "Done"]
    cli(*ASK, "--protocol", "tools")
    edit = ("--edit", '{"order": 2, "amount": 7}')
    for wrong, cause in [
        ((*RUN, *edit), "--only"),
        ((*RUN, "--only", 3), "2 calls"),
        ((*RUN, "--only", 2, "--edit", '{"order": "two"}'), "edited input"),
        (("t-1",), "No run has the id"),
    ]:
        refused = cli("approve", *wrong)
        assert (refused.exit_code, cause in refused.stderr) == (1, True)
    assert cli("approve", *RUN, "--only", 2, *edit).exit_code == 0
    assert refunds() == ["2 7.0"]


def test_the_files_that_ask_was_given_are_found_again(cli, server, refunds):
    server.script = [FIVE, answer("Done")]
    Path("prompt.txt").write_text("Be kind. Use {tools}.")
    cli(*ASK, "--prompt", "prompt.txt")
    assert "Path(" not in cli("approve", "t-17").stderr
    assert cli("approve", *RUN).exit_code == 0
    assert "Be kind." in prompt_of(server.requests[1])
