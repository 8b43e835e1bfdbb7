"""Whether many runs leave anything behind: `python -m benchmarks.soak [RUNS]`."""

import asyncio
import gc
import sys
import threading
import time
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil
from langchain_core.messages import BaseMessage

from react_agent import ReActExecutor, TerminationMonitor
from react_agent.testing import ScriptedModel, action, answer

LIMIT = 0.1


def wait(seconds: float) -> str:
    """Wait so long."""
    time.sleep(seconds)
    return "done"


def reply(messages: list[BaseMessage]) -> str:
    last = messages[-1].text
    return action("wait", last.split()[-1]) if last.startswith("Question") else answer("done")


async def soak(agent: ReActExecutor, runs: int) -> None:
    """Sync and async runs take turns, and one in 49 outlasts its limit."""
    process, reasons = psutil.Process(), Counter[str]()
    print(f"{'runs':>7}{'timeouts':>10}{'MB':>8}{'threads':>9}{'files':>7}{'objects':>9}")
    for number in range(1, runs + 1):
        question = "0" if number % 49 else str(2 * LIMIT)
        result = await agent.ainvoke(question) if number % 2 else agent.invoke(question)
        reasons[result.record.reason] += 1
        if number % (runs // 5) == 0:
            await asyncio.sleep(1.5)  # Abandoned calls end, and idle threads retire.
            gc.collect()
            print(
                f"{number:7}{reasons['timeout']:10}{process.memory_info().rss / 2**20:8.1f}"
                f"{threading.active_count():9}{process.num_fds():7}{len(gc.get_objects()):9}"
            )


def main() -> None:
    with TemporaryDirectory() as folder, TerminationMonitor(Path(folder, "runs.db")) as monitor:
        model = ScriptedModel([reply], keep_calls=False)
        agent = ReActExecutor.from_llm(model, [wait], max_execution_time=LIMIT, monitor=monitor)
        asyncio.run(soak(agent, int(sys.argv[1]) if len(sys.argv) > 1 else 10_000))


if __name__ == "__main__":
    main()
