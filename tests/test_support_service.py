"""`examples/support_service`, under uvicorn with two workers."""

import json
import os
import re
import signal
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

import httpx2

from react_agent import TerminationMonitor
from react_agent.testing import action, answer
from tests.server import Reply, prompt_of

SOLVED = {"status": "solved", "reply": "Your $5 are on their way."}


@contextmanager
def service(server, folder):
    """A client of the service, whose processes are all killed at the end of the block."""
    settings = {
        "PYTHONPATH": str(Path(__file__).parents[1]),
        "REACT_AGENT_MODEL": "openai:gpt-4o",
        "OPENAI_BASE_URL": server.url,
        "SUPPORT_DB": "support.db",
    }
    options = ["--host", "127.0.0.1", "--port", "0", "--workers", "2", "--no-access-log"]
    options += ["--timeout-worker-healthcheck", "60"]  # Imports can be slow on a busy machine.
    with subprocess.Popen(
        [sys.executable, "-m", "uvicorn", "examples.support_service.app:app", *options],
        cwd=folder,
        env=os.environ | settings,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as process:
        try:
            log = ""
            while log.count("startup complete") < 2:
                log += (line := process.stderr.readline())
                assert line and "died" not in line, log
            url = re.search(r"http://127\.0\.0\.1:\d+", log)[0]
            with httpx2.Client(base_url=url, timeout=60, trust_env=False) as client:
                yield client
        finally:
            os.killpg(process.pid, signal.SIGKILL)


def signed(user):
    return {"Authorization": f"Bearer {user}", "Connection": "close"}


def send(client, user, message):
    reply = client.post("/tickets/1", json={"message": message}, headers=signed(user))
    lines = reply.raise_for_status().text.splitlines()
    return [json.loads(line.removeprefix("data: ")) for line in lines if line.startswith("data: ")]


def script(request):
    prompt = prompt_of(request)
    if "Question: Hang" in prompt:
        return Reply(stall="hang")
    if "Refunded $5.00" in prompt:
        return answer(json.dumps(SOLVED))
    if "within a week" in prompt:
        return action("refund", {"order": 17, "amount": 5, "customer_id": "bob"})
    return action("search_help", "refunds?") if "teapot" in prompt else action("list_orders", {})


def test_a_refund_is_approved_after_a_crash_and_runs_once(server, tmp_path):
    server.script = script
    with service(server, tmp_path) as client:
        *events, end = send(client, "alice", "It is chipped.")
        tools = [event["tool"] for event in events if event["type"] == "action"]
        assert tools == ["list_orders", "search_help", "refund"]
        assert end["reason"] == "awaiting_approval"
        assert json.loads(end["output"])["status"] == "waiting"

    with service(server, tmp_path) as client:
        assert client.get("/approvals", headers=signed("alice")).status_code == 403
        (waiting,) = client.get("/approvals", headers=signed("staff")).json()
        assert waiting["calls"][0]["tool_input"] == {"order": 17, "amount": 5}

        def approve(review):
            path = f"/approvals/{waiting['id']}"
            return client.post(
                path, json={"allowed": True, "review": review}, headers=signed("staff")
            )

        assert approve(waiting["review"] + 1).status_code == 409
        with ThreadPoolExecutor(4) as pool:
            replies = list(pool.map(approve, [waiting["review"]] * 4))
        assert {json.dumps(one.json()) for one in replies if one.status_code != 409} == {
            json.dumps(SOLVED)
        }
        *deltas, end = send(client, "alice", "It is chipped.")
        assert json.loads("".join(delta["text"] for delta in deltas)) == SOLVED
        assert send(client, "alice", "Something else.")[0]["type"] == "error"
        assert len(server.requests) == 4
        bill = server.bill

        with client.stream("POST", "/tickets/1", json={"message": "Hang"}, headers=signed("bob")):
            while len(server.requests) < 5:
                server.closing.wait(0.01)
        assert server.hung_up.wait(10)  # The customer went away, which cancelled the call.

    with closing(sqlite3.connect(tmp_path / "shop.db")) as shop:
        assert shop.execute("SELECT * FROM refunds").fetchall() == [(17, 5)]
    with TerminationMonitor(tmp_path / "support.db") as monitor:
        assert monitor.get("alice:1").usage.cost == bill
        assert monitor.budget("customer:alice", 0.5, "day").spent == bill
