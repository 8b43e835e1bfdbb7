"""What `run_id=` and a shared budget add to a run: `python -m benchmarks.durable [ROUNDS]`.

The model is scripted and the tool is instant. Runs with and without each feature alternate, and
store their records in the same database. Two lengths of run separate a step's cost from a run's.
"""

import sys
import time
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any
from uuid import uuid4

from react_agent import CostBasedTermination, Price, ReActExecutor, TerminationMonitor
from react_agent.testing import ScriptedModel, action, answer
from tests import postgres
from tests.agents import echo

SHORT, LONG = 1, 11


def seconds(monitor: TerminationMonitor, steps: int, options: dict[str, Any]) -> float:
    model = ScriptedModel([*(action("echo", f"step {n}") for n in range(steps)), answer("Done")])
    agent = ReActExecutor.from_llm(
        model, [echo], monitor=monitor, max_iterations=None, prices={"scripted": Price(1, 1)}
    )
    started = time.perf_counter()
    assert agent.invoke("Go", **options).record.finished
    return time.perf_counter() - started


def measure(label: str, db: str | Path, rounds: int) -> None:
    with TerminationMonitor(db) as monitor:
        variants: dict[str, Callable[[], dict[str, Any]]] = {
            "plain": dict,
            "run_id": lambda: {"run_id": uuid4()},
            "cost cap": lambda: {"termination": CostBasedTermination(1000)},
            "shared budget": lambda: {"termination": monitor.budget("all", 1000)},
        }
        times = defaultdict(list)
        for _ in range(rounds):
            for steps in (SHORT, LONG):
                for name, options in variants.items():
                    times[name, steps].append(1000 * seconds(monitor, steps, options()))
    for name, baseline in (("run_id", "plain"), ("shared budget", "cost cap")):
        short, long = (median(times[name, n]) - median(times[baseline, n]) for n in (SHORT, LONG))
        step = (long - short) / (LONG - SHORT)
        print(
            f"{label}: {name} adds {step:.2f} ms a step, and {short - SHORT * step:.2f} ms a run, "
            f"to a {baseline} run"
        )


def main(rounds: int = 50) -> None:
    with TemporaryDirectory() as folder:
        measure("SQLite", Path(folder, "runs.db"), rounds)
    if postgres.programs():
        with postgres.running() as server, postgres.new_database(server) as url:
            measure("PostgreSQL on loopback, without fsync", url, rounds)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
