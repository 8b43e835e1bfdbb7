"""How long the Python tool's calls take: `python -m benchmarks.python_calls`."""

from statistics import median

import pandas as pd

from benchmarks.peers.rounds import spread
from react_agent import ReActExecutor, python_tool
from react_agent.testing import ScriptedModel, action, answer

ROUNDS, WARM_CALLS = 5, 30
SALES = pd.DataFrame({"city": ["Lima", "Oslo", "Rome", "Riga"] * 2500, "cups": range(10_000)})
CASES = {
    "Arithmetic, with no variables": ({}, "{} + 1"),
    "A table from 10,000 rows": ({"sales": SALES}, "sales.groupby('city').cups.sum() + {}"),
}


def milliseconds(variables: dict[str, object], code: str) -> list[float]:
    """The time of each call in one run, from the model's reply to the finished step."""
    calls = [action("python", {"code": code.format(n)}) for n in range(WARM_CALLS + 1)]
    model = ScriptedModel([*calls, answer("Done")])
    tool = python_tool(variables)
    steps = ReActExecutor.from_llm(model, [tool], max_iterations=100).invoke("Go").record.steps
    if [step.status for step in steps[:-1]] != ["ok"] * len(calls):
        raise RuntimeError(f"A call did not run: {steps[0].observation}")
    return [1000 * (step.elapsed - step.replied_at) for step in steps[:-1]]


def main() -> None:
    for name, case in CASES.items():
        runs = [milliseconds(*case) for _ in range(ROUNDS)]
        first, warm = [run[0] for run in runs], [median(run[1:]) for run in runs]
        print(f"{name}: the first call takes {spread(first)} ms, and a warm one {spread(warm)} ms.")


if __name__ == "__main__":
    main()
