"""Whether the promise holds through faults: `python -m benchmarks.faults [RUNS] [SEED]`.

Runs meet server errors, rate limits, dropped streams, silent models, hung tools and a locked store.
The seed fixes each run's settings and faults. It exits with 1 if any run broke the promise.
"""

import asyncio
import gc
import logging
import random
import re
import sqlite3
import sys
import threading
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from react_agent import CostBasedTermination, RunRecord, TerminationMonitor
from react_agent.testing import action, answer
from tests.agents import enter, own, own_native, stock, stock_native
from tests.server import Handler, Reply, Server, prompt_of

LIMIT, ALLOWED_DELAY = 1.0, 0.1
AT_ONCE = 2  # The server shares this process, so more would only measure the wait for the GIL.
CAPS = [Decimal("0.01"), Decimal("0.03"), Decimal("0.1")]
HUNG_TOOLS = 0.05
# A new event loop for each async run cannot use the connections of the one before.
HEADERS = {"Connection": "close", "Retry-After": "0.02"}
FAULTS: dict[str, tuple[float, dict[str, Any]]] = {
    "429": (0.06, {"status": 429}),
    "500": (0.03, {"status": 500}),
    "503": (0.04, {"status": 503}),
    "502, billed": (0.03, {"status": 502, "billed": True}),
    "502, not billed": (0.02, {"status": 502}),
    "dropped stream": (0.05, {"stall": "drop"}),
    "silent model": (0.02, {"stall": "hang"}),
}


class DroppingHandler(Handler):
    def stall(self, how: str) -> None:
        if how != "drop":
            return super().stall(how)
        self.close_connection = True
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        self.wfile.write(b'data: {"choices": [{"index": 0, "delta": {"content": "Final An"}}]}\n\n')
        return None


@dataclass
class Outcome:
    cap: Decimal
    delay: float


class Scenario:
    def __init__(self, server: Server, monitor: TerminationMonitor, seed: int) -> None:
        self.server, self.monitor, self.seed = server, monitor, seed
        self.faults: Counter[str] = Counter()
        self._requests: Counter[int] = Counter()
        self._models = [server.model(), server.model(streaming=True)]
        server.script, server.RequestHandlerClass = self._reply, DroppingHandler

    def run(self, number: int) -> Outcome:
        rng = self._rng("run", number)
        cap, entry = rng.choice(CAPS), rng.choice(["invoke", "ainvoke", "stream", "astream"])
        agent = rng.choice([own, own_native, stock, stock_native])(
            rng.choice(self._models),
            [self._tool(rng)],
            termination=[CostBasedTermination(cap)],
            max_execution_time=LIMIT,
            early_stopping_method=rng.choice(["force", "generate"]),
            handle_parsing_errors=True,
            handle_model_errors=True,
            monitor=self.monitor,
        )
        started = time.perf_counter()
        try:
            enter(agent, entry, f"Run {number}.")
        except Exception as error:  # A model that fails before the first step raises.
            if not hasattr(error, "record"):
                raise
        return Outcome(cap, time.perf_counter() - started - LIMIT)

    def lock_the_store(self, path: Path, done: threading.Event) -> None:
        """Hold SQLite's write lock for about a third of the time, up to 3 s at once."""
        rng = self._rng("store")
        with closing(sqlite3.connect(path, timeout=60, isolation_level=None)) as connection:
            while not done.wait(rng.uniform(0, 6)):
                connection.execute("BEGIN IMMEDIATE")
                self.faults["locked store"] += 1
                done.wait(rng.uniform(0, 3))
                connection.execute("ROLLBACK")

    def _tool(self, rng: random.Random) -> Any:
        def pause() -> float:
            hangs = rng.random() < HUNG_TOOLS
            self.faults["hung tool"] += hangs
            return 10 * LIMIT if hangs else 0

        def fetch(text: str) -> str:
            """Fetch a page."""
            time.sleep(pause())
            return "word " * rng.choice([1, 100, 2000])

        async def afetch(text: str) -> str:
            """Fetch a page."""
            await asyncio.sleep(pause())
            return "word " * rng.choice([1, 100, 2000])

        afetch.__name__ = "fetch"
        return rng.choice([fetch, afetch])

    def _reply(self, request: dict[str, Any]) -> Reply:
        number = run_of(request)
        self._requests[number] += 1
        rng, native = self._rng("reply", number, self._requests[number]), "tools" in request
        roll, page = rng.random(), str(rng.random())
        for name, (share, fault) in FAULTS.items():
            if (roll := roll - share) < 0:
                self.faults[name] += 1
                return Reply("Something went wrong", headers=HEADERS, **fault)
        if rng.random() < 0.4 or "cannot use any more tools" in prompt_of(request):
            return Reply("Done" if native else answer("Done"), headers=HEADERS)
        if native:
            return Reply(calls=[("fetch", {"text": page})], headers=HEADERS)
        return Reply(action("fetch", page), headers=HEADERS)

    def _rng(self, *purpose: object) -> random.Random:
        return random.Random(repr((self.seed, *purpose)))


def run_of(request: dict[str, Any]) -> int:
    return int(re.findall(r"Run (-?\d+)\.", prompt_of(request))[0])


def run_all(scenario: Scenario, path: Path, runs: int) -> list[Outcome]:
    for number in range(-12, 0):  # These are not counted. They load what is imported on first use.
        scenario.run(number)
    scenario.faults.clear()
    gc.freeze()  # A full collection over all imported modules stops every thread for 0.2 s.
    done = threading.Event()
    with ThreadPoolExecutor(1) as pool, ThreadPoolExecutor(AT_ONCE) as runners:
        locking = pool.submit(scenario.lock_the_store, path, done)
        try:
            return list(runners.map(scenario.run, range(runs)))
        finally:
            done.set()
            locking.result()


def main(runs: int = 2000, seed: int = 0) -> bool:
    logging.disable(logging.ERROR)  # The faults would fill the screen with warnings.
    with TemporaryDirectory() as folder, Server() as server:
        path = Path(folder, "runs.db")
        with TerminationMonitor(path) as monitor:
            scenario = Scenario(server, monitor, seed)
            outcomes = run_all(scenario, path, runs)
        with TerminationMonitor(path) as reopened:
            records = [run for run in reopened.runs() if "-" not in (run.input or "")]
    bills: dict[int, Decimal] = defaultdict(Decimal)
    for request, dollars in server.charges:
        bills[run_of(request)] += dollars
    stored = Counter(record.input for record in records)
    broken = {
        f"late by over {ALLOWED_DELAY} s": sum(one.delay > ALLOWED_DELAY for one in outcomes),
        "billed past their cap": sum(bills[n] > one.cap for n, one in enumerate(outcomes)),
        "not recorded exactly once": sum(stored[f"Run {n}."] != 1 for n in range(runs)),
        "recorded below their bill": sum(gap_of(record, bills) < 0 for record in records),
        "recorded above their bill, and not marked as an estimate": sum(
            gap_of(record, bills) > 0 and not record.usage.estimated for record in records
        ),
    }
    print(f"{runs} runs with seed {seed}, {AT_ONCE} at once, each with a limit of {LIMIT} s")
    print("faults: ", listed(scenario.faults))
    print("reasons:", listed(Counter(str(record.reason) for record in records)))
    print(f"latest:  {1000 * max(one.delay for one in outcomes):.0f} ms past the limit")
    print_gaps(records, bills)
    for promise, count in broken.items():
        print(f"{count:7}  {promise}")
    return not any(broken.values())


def gap_of(record: RunRecord, bills: dict[int, Decimal]) -> Decimal:
    """By how much the recorded cost is above the server's bill."""
    return record.usage.known_cost - bills[run_of({"prompt": record.input})]


def print_gaps(records: list[RunRecord], bills: dict[int, Decimal]) -> None:
    gaps = [gap_of(record, bills) for record in records]
    recorded = sum(record.usage.known_cost for record in records)
    print(f"cost:    ${recorded:.4f} recorded, ${recorded - sum(gaps):.4f} billed")
    print(f"exact:   {gaps.count(Decimal(0))} runs")
    for name, sign in (("under", -1), ("over", 1)):
        sizes = [gap * sign for gap in gaps if gap * sign > 0]
        total, most = sum(sizes), max(sizes, default=0)
        print(f"{name + ':':8} {len(sizes)} runs, by ${total:.4f} in all and ${most:.4f} at most")


def listed(counts: Counter[str]) -> str:
    return "; ".join(f"{name}: {count}" for name, count in counts.most_common())


if __name__ == "__main__":
    sys.exit(0 if main(*map(int, sys.argv[1:])) else 1)
