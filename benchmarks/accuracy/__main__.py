"""Scores an agent on the tasks: python -m benchmarks.accuracy [--split tuning] [--agent tools]"""

import argparse
import json
import re
import sys
import time
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from statistics import mean
from typing import Any

import psutil

from benchmarks.accuracy.agents import AGENTS
from benchmarks.accuracy.tasks import Task, load_tasks
from benchmarks.accuracy.toolsets import TOOLSETS
from react_agent import load_model

MAX_TOKENS = 200
"""Work is bounded by tokens and steps, so that a busy machine does not change the scores."""


def attempt(task: Task, agent: str, llm: Any) -> dict[str, Any]:
    """Run one task, and return its result. An agent that raises has given a wrong answer."""
    calls: list[str] = []

    def logged(function: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(function)
        def call(*args: Any, **kwargs: Any) -> Any:
            calls.append(f"{function.__name__}{args or ''}{kwargs or ''}")
            return function(*args, **kwargs)

        return call

    started, cpu_before, error = time.monotonic(), _cpu_seconds(), None
    try:
        output = AGENTS[agent](llm, [logged(f) for f in TOOLSETS[task.toolset]], task)
    except ImportError:
        raise
    except Exception as raised:
        output, error = "", repr(raised)
    return {
        "id": task.id,
        "right": task.accepts(output, len(calls)),
        "seconds": round(time.monotonic() - started, 1),
        "cpu_seconds": round(_cpu_seconds() - cpu_before, 1),
        "calls": calls,
        "output": output,
        "error": error,
    }


def _cpu_seconds() -> float:
    """The CPU time of this process and of the embedded model's server."""
    process = psutil.Process()
    return sum(sum(one.cpu_times()[:2]) for one in (process, *process.children()))


def summarise(tasks: list[Task], results: dict[str, dict[str, Any]]) -> None:
    """Print the score for each kind of task, and the time that a task took."""
    groups = {task.kind: [t for t in tasks if t.kind == task.kind] for task in tasks}
    groups |= {"two or more results": [t for t in tasks if t.results > 1], "all": tasks}
    for name, group in groups.items():
        print(f"{name}: {sum(results[task.id]['right'] for task in group)} of {len(group)}")
    for unit in ("seconds", "cpu_seconds"):
        print(f"{unit} a task: {mean(results[task.id][unit] for task in tasks):.1f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--split", choices=("tuning", "held-out", "conversation"), default="tuning")
    parser.add_argument("--agent", choices=AGENTS, default="text")
    parser.add_argument("--model", default="local")
    parser.add_argument("--only", default="", help="a pattern for task ids, such as 'shop-[0-4]'")
    parser.add_argument("--out", type=Path, help="a JSON Lines file to append to and resume from")
    options = parser.parse_args()

    if options.split == "conversation" and options.agent not in ("text", "tools"):
        parser.error("Only the agents text and tools can be given a history or be stopped.")
    tasks = [task for task in load_tasks(options.split) if re.search(options.only, task.id)]
    if not tasks:
        parser.error(f"No task of the {options.split} split matches {options.only!r}.")
    saved = options.out.read_text("utf-8") if options.out and options.out.exists() else ""
    results = {result["id"]: result for result in map(json.loads, saved.splitlines())}
    llm = load_model(options.model, max_tokens=MAX_TOKENS)
    for task in tasks:
        if task.id not in results:
            results[task.id] = attempt(task, options.agent, llm)
            line = json.dumps(results[task.id], ensure_ascii=False)
            print(line, file=sys.stderr)
            if options.out:
                with options.out.open("a", encoding="utf-8") as file:
                    print(line, file=file)
    summarise(tasks, results)


if __name__ == "__main__":
    main()
