"""Kills durable runs with SIGKILL at seeded points, resumes them, and counts what was repeated.

A run can die before any SQL statement or commit, when a reply has been billed but not read, before
or after a tool has its effect, and at each event.
"""

import os
import random
import re
import signal
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from pathlib import Path

import httpx2
import sqlalchemy as sa
from langchain_openai import ChatOpenAI

from react_agent import CostBasedTermination, TerminationMonitor
from react_agent.storage import lease
from react_agent.testing import action, answer
from tests.agents import own
from tests.forks import Fork
from tests.server import prompt_of

STEPS = 3
_PROGRAM = "import sys; from tests.crashes import work; work(*sys.argv[1:])"


def work(db, url, folder, run, lease_seconds, last_point=None):
    """Run once, and die at the point with this number. Without one, print how many there were."""
    points = count()

    def point(*_):
        if str(next(points)) == last_point:
            os.kill(os.getpid(), signal.SIGKILL)

    lease.LEASE_SECONDS = float(lease_seconds)
    monitor = TerminationMonitor(db)
    store = monitor._sql_store
    for event in ("before_cursor_execute", "commit"):
        sa.event.listen(store.database.engine, event, point)
    client = httpx2.Client(verify=False, event_hooks={"response": [point]})
    model = ChatOpenAI(model="gpt-4o", base_url=url, api_key="test-key-123456", http_client=client)
    agent = _agent(model, monitor, folder, point)
    for event in agent.events(f"Run {run}.", run_id=run, answer_deltas=False):
        if event.type in ("action", "end"):
            _note(folder, "shown", event.tool_input if event.type == "action" else f"{run}-{STEPS}")
        point()
    print(next(points))


def kill_and_resume(db, server, folder, runs, seed, lease_seconds):
    """Returns counts of the broken promises, and counts of what became of the runs."""
    server.script, rng = _reply, random.Random(seed)

    def start(run, *last_point):
        with Fork("-c", _PROGRAM, db, server.url, folder, run, lease_seconds, *last_point) as fork:
            output, errors = fork.stdout.read(), fork.stderr.read()
            assert fork.wait() == (-signal.SIGKILL if last_point else 0), errors
            return output

    names = [f"r{number}" for number in range(runs)]
    points = int(start("whole")) - 5  # The lease's renewals add a few to some runs.
    for name in names:
        start(name, rng.randrange(points))
    shown = set(_notes(folder, "shown"))
    with TerminationMonitor(db) as monitor, ThreadPoolExecutor(4) as pool:
        agent = _agent(server.model(), monitor, folder, lambda: None)
        list(pool.map(lambda name: agent.invoke(f"Run {name}.", run_id=name), names))
        records = [record for record in monitor.runs() if record.id != "whole"]

    paid = Counter(_step_of(request) for request in server.requests)
    repeated = {step for step, times in paid.items() if times > 1}
    bills = Counter()
    for request, dollars in server.charges:
        bills[_step_of(request).partition("-")[0]] += dollars
    stored = Counter(record.id for record in records if record.finished)
    broken = {
        "tool calls made twice": sum(
            times > 1 for times in Counter(_notes(folder, "made")).values()
        ),
        "finished model calls paid twice": len(repeated & shown),
        "runs not recorded once": sum(stored[name] != 1 for name in names) + len(records) - runs,
        "runs that cost more than recorded": sum(bills[r.id] > r.usage.cost for r in records),
    }
    steps = [step for record in records for step in record.steps]
    return broken, {
        "tool calls with an unknown outcome": sum(step.status == "failed" for step in steps),
        "model calls repeated since their reply was not saved yet": len(repeated - shown),
    }


def _agent(model, monitor, folder, point):
    def pay(text: str) -> str:
        """Pay an invoice."""
        point()
        _note(folder, "made", text)
        point()
        return "Paid"

    return own(model, [pay], monitor=monitor, termination=CostBasedTermination(1))


def _step_of(request):
    prompt = prompt_of(request)
    run = re.search(r"Run (\w+)\.", prompt)[1]
    return f"{run}-{prompt.count(f'Action Input: {run}-')}"


def _reply(request):
    step = _step_of(request)
    return answer("Done") if step.endswith(f"-{STEPS}") else action("pay", step)


def _note(folder, name, text):
    with Path(folder, name).open("a") as file:
        print(text, file=file)


def _notes(folder, name):
    return Path(folder, name).read_text().split()
