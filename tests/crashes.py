"""Kills runs with SIGKILL at seeded points, resumes them, and counts what was repeated or lost.

A run can die before any SQL statement or commit of ours, when a reply has been billed but not read,
before or after a tool has its effect, and at each event. Each reply makes two calls side by side.
"""

import os
import random
import re
import signal
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from pathlib import Path

import httpx2
import sqlalchemy as sa
from langchain_openai import ChatOpenAI

from react_agent import CostBasedTermination, TerminationMonitor
from react_agent.storage import lease
from tests.forks import Fork
from tests.resumable import WAYS, records_of
from tests.server import Reply, prompt_of

STEPS = 2
SETTLED = 0.25
"""A result counts as finished this many seconds after its tool returned, or once it is sent on."""
_PROGRAM = "import sys; from tests.crashes import work; work(*sys.argv[1:])"


def work(way, db, url, folder, run, lease_seconds, last_point=None):
    """Run once, and die at the point with this number. Without one, print how many there were."""
    points = count()

    def point(*_):
        if str(next(points)) == last_point:
            os.kill(os.getpid(), signal.SIGKILL)

    lease.LEASE_SECONDS = float(lease_seconds)
    monitor = TerminationMonitor(db)
    for event in ("before_cursor_execute", "commit"):
        sa.event.listen(sa.Engine, event, point)
    client = httpx2.Client(verify=False, event_hooks={"response": [point]})
    model = ChatOpenAI(model="gpt-4o", base_url=url, api_key="test-key-123456", http_client=client)
    _enter(way, model, monitor, folder, run, point)
    print(next(points))


def kill_and_resume(way, db, server, folder, runs, seed, lease_seconds):
    """Returns counts of the broken promises, and counts of what became of the runs."""
    server.script, rng = _reply, random.Random(seed)

    def start(run, *last_point):
        arguments = way, db, server.url, folder, run, lease_seconds, *last_point
        with Fork("-c", _PROGRAM, *arguments) as fork:
            output, errors = fork.stdout.read(), fork.stderr.read()
            assert fork.wait() in (0, -signal.SIGKILL), errors
            return output

    names = [f"r{number}" for number in range(runs)]
    points = int(start("whole"))  # The lease's renewals add a few, so a run may outlive its point.
    with ThreadPoolExecutor(4) as pool:
        outputs = list(pool.map(start, names, [rng.randrange(points) for _ in names]))
        acted_on = {call.rpartition("-")[0] for call in _notes(folder, "made")}
        sent = {one for request in server.requests for one in _receipts(request)}
        finished = sent | set(_notes(folder, "finished"))
        with TerminationMonitor(db) as monitor:
            model = server.model()
            list(pool.map(lambda run: _enter(way, model, monitor, folder, run), names))
            records = {name: records_of(monitor, name) for name in names}

    paid = Counter(_step_of(request) for request in server.requests)
    repeated = {step for step, times in paid.items() if times > 1}
    bills, last_requests = Counter(), {}
    for request, dollars in server.charges:
        run = _step_of(request).partition("-")[0]
        bills[run] += dollars
        last_requests[run] = request
    kept = {one for request in last_requests.values() for one in _receipts(request)}
    made = Counter(_notes(folder, "made"))
    broken = {
        "tool calls made twice": sum(times > 1 for times in made.values()),
        "finished results lost": len(finished - kept),
        "model calls repeated after they were acted on": len(repeated & acted_on),
        "runs not recorded once": sum(len(found) != 1 for found in records.values()),
        "runs that cost more than recorded": sum(
            bills[run] > one.usage.cost for run, found in records.items() for one in found
        ),
    }
    return broken, {
        "runs killed": outputs.count(""),
        "tool calls with an unknown outcome": 2 * STEPS * len(last_requests) - len(kept),
        "model calls repeated since their reply was not saved yet": len(repeated - acted_on),
    }


def _enter(way, model, monitor, folder, run, point=None):
    def pay(text: str) -> str:
        """Pay an invoice."""
        if point and text.endswith("-slow"):
            quick = text.replace("-slow", "-quick")
            while quick not in _notes(folder, "returning"):
                time.sleep(0.01)
            time.sleep(SETTLED)
            _note(folder, "finished", quick)
        on_event()
        _note(folder, "made", text)
        on_event()
        _note(folder, "returning", text)
        return f"Receipt {text}"

    on_event = point or (lambda *_: None)
    WAYS[way](model, [pay], monitor, folder, run, on_event, termination=CostBasedTermination(1))


def _receipts(request):
    return re.findall(r"Receipt (\S+)", prompt_of(request))


def _step_of(request):
    run = re.search(r"Run (\w+)\.", prompt_of(request))[1]
    return f"{run}-{sum(bool(message.get('tool_calls')) for message in request['messages'])}"


def _reply(request):
    step = _step_of(request)
    calls = [("pay", {"text": f"{step}-{speed}"}) for speed in ("quick", "slow")]
    return "Done" if step.endswith(f"-{STEPS}") else Reply(calls=calls)


def _note(folder, name, text):
    with Path(folder, name).open("a") as file:
        print(text, file=file)


def _notes(folder, name):
    file = Path(folder, name)
    return file.read_text().split() if file.exists() else []
