"""A batch's throughput, and how it grows: `python -m benchmarks.batch [throughput|growth|dask]`."""

import resource
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from react_agent import ReActExecutor, TerminationMonitor, load_model, run_batch
from react_agent.testing import ScriptedModel, answer
from tests.server import Reply, Server

LATENCY, CONCURRENCY = 0.2, 16
SPAWN = get_context("spawn")


def timed(agent: Any, rows: int, **options: Any) -> float:
    """Seconds for a whole batch, from a file to a file, with a stored monitor."""
    with TemporaryDirectory() as folder, TerminationMonitor(Path(folder, "runs.db")) as monitor:
        source = Path(folder, "questions.csv")
        source.write_text("question\n" + "".join(f"What is {n} + 1?\n" for n in range(rows)))
        options |= {"out": Path(folder, "out.jsonl"), "monitor": monitor, "progress": False}
        started = time.perf_counter()
        result = run_batch(agent, source, concurrency=CONCURRENCY, **options)
        assert result.summary["by_reason"] == {"final_answer": rows}
        return time.perf_counter() - started


def serve(address: Any) -> None:
    with Server([Reply(answer("2"), delay=LATENCY)]) as server:
        address.put(server.url)
        server.closing.wait()


@contextmanager
def served() -> Iterator[Callable[[], ReActExecutor]]:
    """Builds agents whose server is in a process of its own."""
    address = SPAWN.SimpleQueue()
    server = SPAWN.Process(target=serve, args=[address], daemon=True)
    server.start()
    yield partial(agent_at, address.get())
    server.kill()


def agent_at(url: str) -> ReActExecutor:
    return ReActExecutor.from_llm(load_model("openai:gpt-4o", base_url=url, api_key="none"))


def scripted() -> ReActExecutor:
    return ReActExecutor.from_llm(ScriptedModel([answer("2")], keep_calls=False))


def throughput(rows: int = 1600) -> None:
    with served() as build:
        seconds = timed(build(), rows)
    ideal = rows * LATENCY / CONCURRENCY
    print(f"{rows:,} rows in {seconds:.1f} s: {ideal / seconds:.0%} of the ideal throughput")


def grown(rows: int) -> None:
    seconds = timed(scripted(), rows)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(f"{rows:,} rows in {seconds:.1f} s: {1000 * seconds / rows:.2f} ms a row, {peak:.0f} MB")


def growth() -> None:
    for rows in (10_000, 100_000):
        process = SPAWN.Process(target=grown, args=[rows])
        process.start()
        process.join()


def dask(rows: int = 2000) -> None:
    from distributed import Client, LocalCluster

    options = {"n_workers": 2, "threads_per_worker": 8, "dashboard_address": None}
    with LocalCluster(host="127.0.0.1", **options) as cluster, Client(cluster) as client:
        timed(scripted, 32, scheduler=client)
        cpu = time.process_time()
        seconds = timed(scripted, rows, scheduler=client)
        cpu = 1000 * (time.process_time() - cpu) / rows
    print(f"On Dask, {rows / seconds:.0f} rows a second; client and scheduler, {cpu:.1f} ms a row")


if __name__ == "__main__":
    for part in sys.argv[1:] or ("throughput", "growth", "dask"):
        {"throughput": throughput, "growth": growth, "dask": dask}[part]()
