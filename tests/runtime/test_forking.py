"""An agent that has already run can be used in forked children."""

import json
from pathlib import Path

import pytest

from react_agent import TerminationMonitor
from tests.forks import output_of
from tests.providers.apis import APIS
from tests.providers.service import Service, ServiceHandler, Turn
from tests.server import Reply, parrot

IN_CHILDREN = """
import gc, json, os, sys

def in_children(work):
    children = []
    for number in range(3):
        if not (pid := os.fork()):
            gc.collect()  # Collecting what it inherited must not disturb the parent.
            os.write(1, json.dumps(work(number)).encode() + b"\\n")
            os._exit(0)
        children.append(pid)
    assert not any(os.waitpid(pid, 0)[1] for pid in children)
"""


@pytest.mark.parametrize("limit", [None, 60])
def test_children_get_their_own_answers_and_lose_no_records(server, tmp_path, limit):
    ports, finish = [], server.finish_request
    server.finish_request = lambda request, address: (
        ports.append(address),
        finish(request, address),
    )
    server.script = lambda request: Reply(parrot(request), delay=0.01)
    program = f"""{IN_CHILDREN}
from langchain_openai import ChatOpenAI
from react_agent import ReActExecutor, TerminationMonitor

model = ChatOpenAI(model="gpt-4o", base_url=sys.argv[1], api_key="test-key-123456", timeout=20)
monitor = TerminationMonitor(sys.argv[2])
agent = ReActExecutor.from_llm(model, monitor=monitor, max_execution_time={limit})
agent.invoke("Before")

def work(child):
    answers = [agent.invoke(f"{{child}}-{{n}}")["output"] for n in range(4)]
    monitor.close()
    return answers

in_children(work)
assert agent.invoke("After")["output"] == "After"
monitor.close()
"""
    lines = output_of("-c", program, server.url, tmp_path / "runs.db").splitlines()
    assert sorted(map(json.loads, lines)) == [[f"{c}-{n}" for n in range(4)] for c in range(3)]
    assert len(ports) >= 4  # One connection for each process.
    with TerminationMonitor(tmp_path / "runs.db") as monitor:
        assert monitor.get_termination_summary()["by_reason"] == {"final_answer": 14}


class KeepingAlive(ServiceHandler):
    def answer(self, status, body, headers=()):
        self.server.peers.add(self.client_address)
        super().answer(status, body, {"Connection": "keep-alive"})


@pytest.mark.parametrize("name", ["openai", "bedrock"])  # On httpx, and on boto3.
def test_children_open_connections_of_their_own(name, monkeypatch):
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    program = f"""{IN_CHILDREN}
from react_agent import ReActExecutor
from tests.providers.apis import APIS

api = APIS[sys.argv[1]]
agent = ReActExecutor.from_llm(api.client(sys.argv[2], model=api.default), max_execution_time=20)
agent.invoke("Before")
in_children(lambda child: agent.invoke("Go")["output"])
agent.invoke("After")
"""
    with Service(APIS[name]) as service:
        service.RequestHandlerClass, service.peers = KeepingAlive, set()
        service.script = [Turn("Final Answer: Done")]
        assert output_of("-c", program, name, service.url).split() == ['"Done"'] * 3
    assert len(service.peers) == 4


def test_children_run_async_tools_on_loops_of_their_own():
    program = f"""{IN_CHILDREN}
from react_agent.runtime import loops
from tests.runtime.test_threads import calling, quick

loops._LONGEST_STALL = 1000  # A child must not have to wait to find that its loop is dead.
agent = calling(quick, max_execution_time=20)
agent.invoke("Before")
in_children(lambda child: agent.invoke("Go").record.reason)
print(json.dumps(agent.invoke("After").record.reason))
"""
    assert output_of("-c", program).split() == ['"final_answer"'] * 4


@pytest.mark.parametrize(
    "lock",
    [
        "connections._lock",
        "loops._lock",
        "processes._lock",
        "middleware._lock",
        "model.root_client._client._transport._pool._optional_thread_lock",
        "embedded_server._servers_lock",
    ],
)
def test_a_child_does_not_inherit_a_lock_that_another_thread_holds(server, lock):
    server.script = parrot
    program = f"""{IN_CHILDREN}
import signal, threading, time
from langchain_openai import ChatOpenAI
from react_agent import ReActExecutor
from react_agent.middleware import middleware
from react_agent.models import server as embedded_server
from react_agent.providers import connections
from react_agent.runtime import loops, processes
from tests.runtime.test_threads import calling, quick

model = ChatOpenAI(model="gpt-4o", base_url=sys.argv[1], api_key="test-key-123456")
agent, held = ReActExecutor.from_llm(model), threading.Event()
agent.invoke("Before")

def hold():
    with {lock}:
        held.set()
        time.sleep(0.2)

def work(child):
    signal.alarm(20)
    with {lock}:
        pass
    return agent.invoke(calling(quick).invoke("Go")["output"])["output"]

threading.Thread(target=hold).start()
held.wait()
in_children(work)
"""
    assert output_of("-c", program, server.url).split() == ['"Done"'] * 3


def test_children_run_process_tools_in_workers_of_their_own():
    program = f"""{IN_CHILDREN}
from react_agent.runtime.processes import in_process

before = in_process(os.getpid, 100)
in_children(lambda child: in_process(os.getpid, 100) != before)
print(json.dumps(in_process(os.getpid, 100) == before))
"""
    assert output_of("-c", program).split() == ["true"] * 4


def test_a_child_starts_its_own_mcp_server_and_leaves_the_parents_alone():
    program = """
import os, sys
from react_agent import MCPTools

with MCPTools({"mcpServers": {"test": {"command": "python", "args": [sys.argv[1]]}}}) as toolkit:
    pid = next(tool for tool in toolkit.get_tools() if tool.name == "pid")
    print(pid.invoke({}), flush=True)
    if not os.fork():
        print(pid.invoke({}), flush=True)
        toolkit.close()
        os._exit(0)
    os.wait()
    print(pid.invoke({}))
"""
    script = Path(__file__).parents[1] / "tools/mcp_server.py"
    before, in_child, after = output_of("-c", program, script).split()
    assert before == after != in_child
    assert in_child.isdigit()
