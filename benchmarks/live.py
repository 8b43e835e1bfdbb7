"""Lists 1,000 live runs, and deletes runs beside live ones.

`python -m benchmarks.live list [URL]` or `python -m benchmarks.live delete [RUNS]`.
"""

import asyncio
import gc
import logging
import multiprocessing
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

import sqlalchemy as sa

from benchmarks.store import made_up
from react_agent import Price, ReActExecutor, TerminationMonitor
from react_agent.monitoring.live import LiveRuns
from react_agent.monitoring.sql import SqlStore
from react_agent.monitoring.sql_live import SqlLiveRuns
from react_agent.storage import schema
from react_agent.testing import ScriptedModel, action, answer

PROCESSES, RUNS_EACH, STEPS, SECONDS_A_CALL, ROUNDS = 4, 250, 5, 3.0, 2
_SAMPLE = 10_000
_SPAWN = multiprocessing.get_context("spawn")


async def look_up(text: str) -> str:
    """Look something up."""
    return f"What is known of {text}. " * 10


def reply(messages: list[Any]) -> str:
    steps = sum(message.text.count("What is known") for message in messages) // 10
    return action("look_up", f"topic {steps}") if steps < STEPS else answer("Done")


def agent_on(monitor: TerminationMonitor, delay: float, **options: Any) -> ReActExecutor:
    model = ScriptedModel([reply], delay=delay, keep_calls=False)
    prices = {"scripted": Price(1, 2)}
    return ReActExecutor.from_llm(model, [look_up], monitor=monitor, prices=prices, **options)


def cpu_of_runs(db: str, is_visible: bool) -> tuple[float, float]:
    """The CPU seconds of this process's runs, and the part that went on its writes about them."""
    logging.getLogger("react_agent").setLevel(logging.ERROR)
    writes: list[float] = []
    with TerminationMonitor(db) as monitor:
        live: Any = monitor._live

        def timed_save() -> None:
            began = time.thread_time()
            SqlLiveRuns._save(live)
            writes.append(time.thread_time() - began)

        live._save = timed_save
        if not is_visible:
            monitor._live = LiveRuns()
        agent = agent_on(monitor, SECONDS_A_CALL)

        async def one(number: int) -> None:
            await asyncio.sleep(number / RUNS_EACH * SECONDS_A_CALL)
            assert (await agent.ainvoke(f"Question {number}")).record.finished

        async def every_run() -> None:
            await asyncio.gather(*map(one, range(RUNS_EACH)))

        gc.freeze()
        began = time.process_time()
        asyncio.run(every_run())
    return time.process_time() - began, sum(writes)


def listing(db: str) -> None:
    cpu: dict[bool, list[float]] = {False: [], True: []}
    seconds, own, writes = [], [], 0.0
    with TerminationMonitor(db) as monitor, ProcessPoolExecutor(PROCESSES, _SPAWN) as pool:
        for is_visible in (False, True) * ROUNDS:
            work = [pool.submit(cpu_of_runs, db, is_visible) for _ in range(PROCESSES)]
            while not all(one.done() for one in work):
                began, cpu_began = time.perf_counter(), time.thread_time()
                if len(monitor.running()) == PROCESSES * RUNS_EACH:
                    seconds.append(time.perf_counter() - began)
                    own.append(time.thread_time() - cpu_began)
                time.sleep(2)
            cpu[is_visible].append(sum(one.result()[0] for one in work))
            writes += sum(one.result()[1] for one in work)
    print(f"Listing: {median(seconds):.2f} s, at worst {max(seconds):.2f} s, of {len(seconds)}")
    print(f"A listing takes {median(own):.2f} s of CPU.")
    for is_visible, totals in cpu.items():
        print("Visible:" if is_visible else "Hidden: ", *(f"{one:.2f} s" for one in totals))
    print(f"Keeping them visible adds {sum(cpu[True]) / sum(cpu[False]) - 1:.1%} in all.")
    print(f"Its writes, timed on their own thread, add {writes / (sum(cpu[True]) - writes):.1%}.")


def lateness(db: str, ready: Any, done: Any) -> list[tuple[float, float]]:
    """Make durable runs that reach a limit of one second. Returns when each ended, and how late."""
    late: list[tuple[float, float]] = []
    with TerminationMonitor(db) as monitor:
        agent = agent_on(monitor, 0.3, max_execution_time=1)
        gc.freeze()

        async def keep_running(name: int) -> None:
            await asyncio.sleep(name / 10)
            while not done.is_set():
                began = time.perf_counter()
                await agent.ainvoke("Why?", run_id=f"{name}-{began}")
                late.append((time.time(), time.perf_counter() - began - 1))
                ready.set()

        async def every_run() -> None:
            await asyncio.gather(*map(keep_running, range(10)))

        asyncio.run(every_run())
    return late


def fill(db: str, runs: int) -> None:
    """Store a sample of runs, of which every tenth is to be deleted, and then copies of it."""
    store = SqlStore(db)
    store.add(
        replace(run, tags=("leaving",), input="Forget me") if number % 10 == 0 else run
        for number, run in enumerate(made_up(_SAMPLE))
    )
    with store.database.writing() as connection:
        connection.exec_driver_sql("PRAGMA cache_size = -500000")
        for shift in range(_SAMPLE, runs, _SAMPLE):
            for table in (schema.runs, schema.documents, schema.steps, schema.tags):
                number, *_ = columns = table.c
                changed: dict[str, Any] = {number.name: number + shift}
                if table is schema.runs:
                    changed["id"] = columns.id + f"-{shift}"
                    changed["microseconds"] = columns.microseconds + 1000 * shift
                copy = sa.select(*(changed.get(column.name, column) for column in columns))
                copy = copy.where(number <= _SAMPLE)
                connection.execute(table.insert().from_select(columns.keys(), copy))
    store.close()


def deleting(db: str, runs: int) -> None:
    fill(db, runs)
    with _SPAWN.Manager() as manager, ProcessPoolExecutor(1, _SPAWN) as pool:
        ready, done = manager.Event(), manager.Event()
        work = pool.submit(lateness, db, ready, done)
        ready.wait(120)
        time.sleep(30)
        with TerminationMonitor(db) as monitor:
            began = time.time()
            deleted = monitor.delete(tag="leaving")
            print(f"Deleted {deleted:,} of {runs:,} runs in {time.time() - began:.0f} s")
        done.set()
        ended = work.result()
    for when, is_during in (("Before", False), ("During", True)):
        late = [1000 * seconds for at, seconds in ended if (at > began) == is_during]
        print(f"{when}: {len(late)} runs, {median(late):.0f} ms late, at worst {max(late):.0f} ms")
    copies = sum(file.read_bytes().count(b"Forget me") for file in Path(db).parent.iterdir())
    print(f"Copies of the deleted text that are left in the files: {copies}")


def main() -> None:
    task, *rest = sys.argv[1:]
    with TemporaryDirectory() as folder:
        db = str(Path(folder, "runs.db"))
        if task == "list":
            listing(rest[0] if rest else db)
        else:
            deleting(db, int(rest[0]) if rest else 1_000_000)


if __name__ == "__main__":
    main()
