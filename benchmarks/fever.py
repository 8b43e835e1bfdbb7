"""The repetition guard on logged FEVER runs: `python -m benchmarks.fever fever_runs.jsonl`.

The runs are text-davinci-002's, from the ReAct paper's repository (ysymyth/ReAct, MIT). Each line
has `question`, `steps` (`thought`, `action`, `observation`), `finished`, `answer` and `right`.
"""

import json
import sys
from pathlib import Path
from typing import Any

from react_agent import ReActExecutor
from react_agent.testing import ScriptedModel, action, answer


def tool_steps(run: dict[str, Any]) -> list[dict[str, str]]:
    """Every logged step but a successful `Finish`."""
    return run["steps"][:-1] if run["finished"] else run["steps"]


def stopped_live(run: dict[str, Any]) -> bool:
    """Play a logged run through the executor, with its default guard."""
    observations = iter(step["observation"] for step in tool_steps(run))

    def wikipedia(command: str) -> str:
        """The paper's environment."""
        return next(observations)

    calls = [action("wikipedia", {"command": step["action"]}) for step in tool_steps(run)]
    agent = ReActExecutor.from_llm(ScriptedModel([*calls, answer("the end")]), [wikipedia])
    return agent.invoke(run["question"]).record.reason == "repetition"


def main() -> None:
    runs = [json.loads(line) for line in Path(sys.argv[1]).read_text("utf-8").splitlines()]
    stopped = [run for run in runs if stopped_live(run)]
    print(
        f"The guard stops {len(stopped)} of {len(runs)} runs: "
        f"{sum(run['right'] for run in stopped)} that ended right, and "
        f"{sum(not run['finished'] for run in stopped)} "
        f"of the {sum(not run['finished'] for run in runs)} that never finished."
    )


if __name__ == "__main__":
    main()
