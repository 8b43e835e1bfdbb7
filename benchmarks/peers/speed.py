"""The measures of overhead: CPU a step, many runs at once, long chats and start-up."""

import subprocess
import time
from pathlib import Path
from typing import Any

from benchmarks.peers.roster import ENVIRONMENT, ROOT
from benchmarks.peers.rounds import Rounds, table
from benchmarks.peers.worker import Worker, WorkerError

STEPS_A_RUN, LATENCY = 3, 0.05
EARLY_TURN, LATE_TURN = 50, 500


def cpu(workers: list[Worker], rounds: Rounds, steps: int) -> str:
    title = f"CPU per step at {steps:,} steps"
    results = rounds.play(title, workers, lambda worker: worker.ask("cpu", steps=steps))
    baselines = ("floor", "floor-listener", "stock", "create_agent")
    return table(
        title,
        "A scripted model, native calls of a trivial tool with two arguments, and each library's"
        " nearest guards. Every run's tool calls and answer are checked.",
        ["", "µs", *(f"× {baseline}" for baseline in baselines), "Rounds"],
        (
            [
                name,
                s.figure("cpu", 1e6),
                *(s.ratio(results.get(baseline), "cpu") for baseline in baselines),
                s.rounds,
            ]
            for name, s in results.items()
        ),
    )


def concurrent(workers: list[Worker], rounds: Rounds, runs: int) -> str:
    def sample(worker: Worker) -> dict[str, Any]:
        worker.stop()  # A used process would hide growth in memory that it has already claimed.
        return worker.ask("concurrent", runs=runs, steps=STEPS_A_RUN, latency=LATENCY)

    title = f"{runs:,} concurrent async runs"
    results = rounds.play(title, workers, sample)
    floor = results.get("floor")
    return table(
        title,
        f"Each makes {STEPS_A_RUN} tool calls, and a reply takes {LATENCY} s. Memory is the peak"
        " rise in the resident set. smolagents has no async API, so it has a thread a run.",
        ["", "Wall, s", "× floor", "Memory, MB", "× floor", "Rounds"],
        (
            [
                name,
                *(s.figure("wall"), s.ratio(floor, "wall")),
                *(s.figure("memory", 1e-6), s.ratio(floor, "memory")),
                s.rounds,
            ]
            for name, s in results.items()
        ),
    )


def chat(workers: list[Worker], rounds: Rounds) -> str:
    title = f"A chat's {LATE_TURN}th turn beside its {EARLY_TURN}th"
    ours = [worker for worker in workers if worker.contender.name in ("ours", "ours-sqlite")]
    results = rounds.play(
        title, ours, lambda one: one.ask("chat", early=EARLY_TURN, late=LATE_TURN)
    )
    return table(
        title,
        "CPU for a turn with one tool call. The scripted model reads only the latest message.",
        ["", "Early, µs", "Late, µs", "Late × early", "Rounds"],
        (
            [name, s.figure("early", 1e6), s.figure("late", 1e6), s.figure("growth"), s.rounds]
            for name, s in results.items()
        ),
    )


def command_help(workers: list[Worker], rounds: Rounds) -> str:
    def seconds(*command: str | Path) -> float:
        started = time.perf_counter()
        subprocess.run(command, check=True, capture_output=True, env=ENVIRONMENT)
        return time.perf_counter() - started

    def sample(worker: Worker) -> dict[str, float]:
        python = worker.contender.python
        base = seconds(python, "-c", "import typer, rich")
        ours = seconds(python.with_name("react-agent"), "--help")
        return {"base": base, "help": ours, "ratio": ours / base}

    title = "react-agent --help"
    results = rounds.play(title, [one for one in workers if one.contender.name == "ours"], sample)
    return table(
        title,
        'Wall time, beside `python -c "import typer, rich"`.',
        ["", "The imports, ms", "Help, ms", "× the imports", "Rounds"],
        (
            [name, s.figure("base", 1e3), s.figure("help", 1e3), s.figure("ratio"), s.rounds]
            for name, s in results.items()
        ),
    )


def imports(workers: list[Worker], rounds: Rounds) -> str:
    workers = [worker for worker in workers if worker.contender.statement]
    statements = {worker.contender.name: worker.contender.statement for worker in workers}
    Rounds(1, rounds.allowance).play("Compiling bytecode", workers, _time_import)
    results = rounds.play("Import time", workers, _time_import)
    stock = results.get("stock")
    return table(
        "Import time",
        "Wall time in a fresh interpreter, with bytecode already compiled.",
        ["", "Statement", "ms", "× stock", "Rounds"],
        (
            [name, f"`{statements[name]}`", s.figure("wall", 1e3), s.ratio(stock, "wall"), s.rounds]
            for name, s in results.items()
        ),
    )


def _time_import(worker: Worker) -> dict[str, float]:
    who = worker.contender
    code = f"from time import perf_counter as now; t = now(); {who.statement}; print(now() - t)"
    try:
        printed = subprocess.check_output([who.python, "-c", code], cwd=ROOT, env=ENVIRONMENT)
    except subprocess.CalledProcessError as error:
        raise WorkerError("failed: see stderr") from error
    return {"wall": float(printed.split()[-1])}
