"""A worker's side: it reads jobs as lines of JSON, and measures them on one contender."""

import asyncio
import gc
import json
import os
import sys
import threading
import time
from dataclasses import asdict
from functools import partial
from importlib import import_module
from statistics import median
from typing import Any

import psutil

from benchmarks.peers.task import ANSWER, Outcome, Script, Trial

# A short run is repeated until a sample has this many steps, so that it outlasts the clock's noise.
SAMPLE_STEPS = 100


class Jobs:
    def __init__(self, module: str, options: dict[str, Any]) -> None:
        self.library = import_module(f"benchmarks.peers.contenders.{module}")
        self.options = options
        # One loop for all jobs: asyncio.run would wait for the thread of a stalled tool.
        self.loop = asyncio.new_event_loop()

    def settings(self) -> dict[str, str]:
        return self.library.SETTINGS

    def cpu(self, steps: int) -> dict[str, float]:
        """CPU seconds a step, over all threads. Building the agent and a warm-up are left out."""
        script = Script(steps)
        run = self.library.runner(script, **self.options)
        script.steps = min(steps, 3)
        run()
        script.steps, script.tool_calls = steps, 0
        gc.collect()
        started = time.process_time()
        answers = [run() for _ in range(max(1, SAMPLE_STEPS // steps))]
        spent = time.process_time() - started
        _verify(script, answers)
        return {"cpu": spent / script.tool_calls}

    def concurrent(self, runs: int, steps: int, latency: float) -> dict[str, float]:
        """Wall seconds for all the runs, and the peak rise in resident memory, in bytes."""
        script = Script(steps, latency)
        run = self.library.async_runner(script, **self.options)

        async def measure() -> dict[str, float]:
            await run()
            script.tool_calls = 0
            gc.collect()
            with MemoryWatch() as memory:
                started = time.perf_counter()
                answers = await asyncio.gather(*(run() for _ in range(runs)))
                wall = time.perf_counter() - started
            _verify(script, answers)
            return {"wall": wall, "memory": max(memory.samples) - memory.samples[0]}

        return self.loop.run_until_complete(measure())

    def chat(self, early: int, late: int) -> dict[str, float]:
        """CPU seconds for a turn of one step, as the median of the ten up to each of these two."""
        script = Script(1)
        send, seconds = self.library.chatter(script, **self.options), []
        for _ in range(late):
            started = time.process_time()
            answer = send()
            seconds.append(time.process_time() - started)
            _verify(script, [answer])
            script.tool_calls = 0
        first, last = median(seconds[early - 10 : early]), median(seconds[-10:])
        return {"early": first, "late": last, "growth": last / first}

    def guard(self, **trial: Any) -> dict[str, Any]:
        """What a run under limits gave its caller, and after how many seconds."""
        run = self.library.guarded(Trial(**trial))

        async def outcome() -> dict[str, Any]:
            try:
                return asdict(await run())
            except Exception as error:
                return asdict(Outcome(str(error), raised=type(error).__name__))

        async def measure() -> dict[str, Any]:
            started = time.perf_counter()
            outcomes = await asyncio.gather(*(outcome() for _ in range(trial.get("runs", 1))))
            return {"outcomes": outcomes, "seconds": time.perf_counter() - started}

        return self.loop.run_until_complete(measure())


class MemoryWatch:
    """Samples the resident set while its block runs."""

    def __enter__(self) -> "MemoryWatch":
        self._process, self._over = psutil.Process(), threading.Event()
        self.samples = [self._process.memory_info().rss]
        threading.Thread(target=self._watch, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._over.set()
        self.samples.append(self._process.memory_info().rss)

    def _watch(self) -> None:
        while not self._over.wait(0.05):
            self.samples.append(self._process.memory_info().rss)


def _verify(script: Script, answers: list[str]) -> None:
    if wrong := [answer for answer in answers if ANSWER not in answer]:
        raise RuntimeError(f"{len(wrong)} runs did not answer. The first said {wrong[0]!r}")
    if script.tool_calls != (expected := script.steps * len(answers)):
        raise RuntimeError(f"The tool was called {script.tool_calls} times, not {expected}")


def main() -> None:
    # Whatever a library prints goes to stderr, clear of the replies.
    reply = partial(print, file=os.fdopen(os.dup(1), "w"), flush=True)
    os.dup2(2, 1)
    jobs = Jobs(sys.argv[1], json.loads(sys.argv[2]))
    reply("{}")
    for line in sys.stdin:
        name, arguments = json.loads(line)
        reply(json.dumps(getattr(jobs, name)(**arguments)))


if __name__ == "__main__":
    main()
