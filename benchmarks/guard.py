"""The CPU that `guard` adds to a graph: `python -m benchmarks.guard`."""

import asyncio
import gc
import time
from collections.abc import Callable
from typing import Any

from langchain.agents import create_agent

from benchmarks.peers.contenders.langchain_model import Scripted
from benchmarks.peers.rounds import spread
from benchmarks.peers.task import ANSWER, DOLLARS, QUESTION, SECONDS, Script
from react_agent import CostBasedTermination, guard

STEPS, ROUNDS = 100, 31
INPUT = {"messages": [("user", QUESTION)]}


def cpu_seconds(run: Callable[[Any], Any]) -> float:
    gc.collect()  # Or a full collection would fall on some runs, and cost half as much as one.
    started = time.process_time()
    result = run(INPUT)
    spent = time.process_time() - started
    if result.get("output", result)["messages"][-1].text != ANSWER:
        raise RuntimeError("The run did not reach its answer.")
    return spent


def main() -> None:
    for mode in ("sync", "async"):
        script = Script(STEPS)
        tool = script.tool() if mode == "sync" else script.async_tool()
        graph = create_agent(Scripted(script=script), [tool])
        guarded = guard(
            graph, max_execution_time=SECONDS, termination=CostBasedTermination(DOLLARS)
        )
        plain, ours = (
            one.invoke if mode == "sync" else lambda given, one=one: asyncio.run(one.ainvoke(given))
            for one in (graph, guarded)
        )
        ratios = [cpu_seconds(ours) / cpu_seconds(plain) for _ in range(ROUNDS + 1)][1:]
        print(f"{mode}: {spread(ratios)} times the CPU of the graph alone, at {STEPS} steps.")


if __name__ == "__main__":
    main()
