import json
import time
from pathlib import Path

import pytest

from tests.forks import Fork
from tests.server import Reply, prompt_of
from tests.workflow.graphs import HUMAN, agent, looping, vote


def obliging(request):
    return "Score: 95" if "Review" in prompt_of(request) else "A poem"


def test_a_suspended_run_outlives_its_process(cli, server):
    server.script = obliging
    Path("flow.json").write_text(json.dumps(looping(agent(), vote(), HUMAN)))
    program = """
import time
from react_agent import Workflow
workflow = Workflow("flow.json", checkpoints="runs.workflows.db")
print(workflow.run("Write", run_id="a").status, flush=True)
time.sleep(600)
"""
    with Fork("-c", program) as process:
        assert process.stdout.readline().strip() == "suspended"
    assert "person suspended" in cli("workflow", "status", "a", "--db", "runs.db").stdout
    for elsewhere in (["--node", "legal"], ["--review", "2"]):
        refused = cli("workflow", "resume", "a", "approve", *elsewhere, "--db", "runs.db")
        assert "Nothing was changed" in refused.stderr
    done = cli("workflow", "resume", "a", "edit", "My poem", "--db", "runs.db", "--json")
    result = json.loads(done.stdout)
    assert (result["reason"], result["output"], done.exit_code) == ("quality_met", "My poem", 0)
    assert (len(server.requests), result["usage"]["cost"]) == (2, float(server.bill))
    assert "it is finished" in cli("workflow", "resume", "a", "--db", "runs.db").stderr


def test_a_run_killed_inside_a_node_resumes_with_its_spending(cli, server):
    server.script = ["A poem", Reply("Score: 1", stall="hang"), "Score: 95"]
    graph = looping(agent(), vote()) | {"limits": {"max_cost": 1}}
    Path("flow.json").write_text(json.dumps(graph))
    with Fork("-m", "react_agent", "workflow", "run", "flow.json", "Write", "--id", "a") as run:
        while len(server.requests) < 2:
            assert run.poll() is None
            time.sleep(0.05)
        assert "it is running" in cli("workflow", "resume", "a").stderr
    deadline = time.monotonic() + 10  # The dead process's lease has to expire.
    while json.loads(cli("workflow", "status", "a", "--json").stdout)["status"] != "interrupted":
        assert time.monotonic() < deadline
        time.sleep(0.25)
    result = json.loads(cli("workflow", "resume", "a", "--json").stdout)
    assert (result["reason"], result["output"], len(server.requests)) == (
        "quality_met",
        "A poem",
        3,
    )
    assert (result["usage"]["model_calls"], result["usage"]["estimated"]) == (3, True)
    assert result["usage"]["cost"] >= server.bill
    total = json.loads(cli("report", "--json").stdout)["total_cost"]
    assert total == pytest.approx(result["usage"]["cost"])


def test_validate_draw_and_the_status_of_a_run_that_waits(cli, server):
    server.script = obliging
    Path("flow.json").write_text(json.dumps(looping(agent(), vote(), HUMAN)))
    assert cli("workflow", "validate", "flow.json").exit_code == 0
    assert cli("workflow", "draw", "flow.json").stdout.startswith("flowchart")
    assert cli("workflow", "run", "flow.json", "Write").exit_code == 4
    Path("flow.json").write_text(json.dumps(looping(agent(type="x"))))
    assert "'write'" in cli("workflow", "validate", "flow.json").stderr
