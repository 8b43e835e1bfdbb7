"""What storing a run adds, and the summary of a million: `python -m benchmarks.store [RUNS]`."""

import random
import subprocess
import sys
import time
from collections.abc import Iterator
from decimal import Decimal
from pathlib import Path
from statistics import median, quantiles
from tempfile import TemporaryDirectory

from react_agent import ReActExecutor, RunRecord, Step, TerminationMonitor, Usage, calculator
from react_agent.monitoring.sql import SqlStore
from react_agent.records import Action, AnswerSource, StepStatus
from react_agent.testing import ScriptedModel, action, answer

_MEASURE_SUMMARY = """
import sys, time
from react_agent import TerminationMonitor
monitor = TerminationMonitor(sys.argv[1])
# The first may have to read the file from the disk, and the second has it in memory.
for filters in ({}, {}, {"model": "small"}, {"group_by": "model"}):
    started = time.perf_counter()
    runs = monitor.get_termination_summary(**filters)["total_runs"]
    print(f"Summary of {runs:,} runs {filters or ''}: {time.perf_counter() - started:.2f} s")
peak = next(line for line in open("/proc/self/status") if line.startswith("VmHWM"))
print(f"Peak memory of that process: {int(peak.split()[1]) / 1024:.0f} MB")
"""


def added_time(db: Path, runs: int = 500) -> None:
    script = [action("calculator", "1 + 1"), action("calculator", "2 + 2"), answer("4")] * runs
    agents = [
        ReActExecutor.from_llm(ScriptedModel(script), [calculator], monitor=TerminationMonitor(at))
        for at in (None, db)
    ]
    added = []
    for _ in range(runs):
        times = []
        for agent in agents:
            started = time.perf_counter()
            agent.invoke("What is 2 + 2?")
            times.append(time.perf_counter() - started)
        added.append(1000 * (times[1] - times[0]))
    print(
        f"Storing a run of three steps adds {median(added):.2f} ms "
        f"(95th percentile {quantiles(added, n=20)[-1]:.2f} ms)"
    )


def made_up(runs: int) -> Iterator[RunRecord]:
    rng = random.Random(0)
    failure = Step(1, action=Action("search", "x"), observation="down", status=StepStatus.FAILED)
    for number in range(runs):
        reason = rng.choices(["final_answer", "max_iterations", "timeout", "cost"], [17, 1, 1, 1])[
            0
        ]
        tokens = rng.randint(200, 20_000)
        yield RunRecord(
            id=f"{number:012}",
            reason=reason,
            answer_source=rng.choice(list(AnswerSource)),
            iterations=rng.randint(1, 10),
            elapsed=rng.lognormvariate(1, 1),
            usage=Usage(tokens, tokens // 10, Decimal(tokens) / 400_000),
            steps=(failure,) * (rng.random() < 0.1),
            model=rng.choice(["small", "large"]),
            correct=rng.choice([True, False, None]),
        )


def main() -> None:
    with TemporaryDirectory() as folder:
        db = Path(folder, "runs.db")
        store = SqlStore(db)
        store.add(made_up(int(sys.argv[1]) if len(sys.argv) > 1 else 1_000_000))
        store.close()
        subprocess.run([sys.executable, "-c", _MEASURE_SUMMARY, db], check=True)
        added_time(db)


if __name__ == "__main__":
    main()
