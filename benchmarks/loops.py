"""The loop guard on the shapes of logged runs: `python -m benchmarks.loops PATTERNS.jsonl`.

Each line has `right`, `finished` and `steps`. A step is `[tool, call, result, failed]`, in which
equal numbers stand for the same tool, call or result.
"""

import json
import sys
from pathlib import Path
from typing import Any

from react_agent import Progress, RepetitionTermination, Step
from react_agent.records import Action, StepStatus


def is_stopped(run: dict[str, Any]) -> bool:
    steps = tuple(
        Step(
            iteration,
            action=Action(f"tool {tool}", f"call {call}"),
            observation=f"result {result}",
            status=StepStatus.FAILED if failed else StepStatus.OK,
        )
        for iteration, (tool, call, result, failed) in enumerate(run["steps"], start=1)
    )
    guard = RepetitionTermination()
    return any(guard.check(Progress(n, steps=steps[:n])) for n in range(1, len(steps) + 1))


def main() -> None:
    runs = [json.loads(line) for line in Path(sys.argv[1]).read_text("utf-8").splitlines()]
    groups = {
        "that ended right": [run for run in runs if run["right"]],
        "that never finished": [run for run in runs if not run["finished"]],
        "in all": runs,
    }
    for name, group in groups.items():
        print(f"It stops {sum(map(is_stopped, group))} of the {len(group)} runs {name}.")


if __name__ == "__main__":
    main()
