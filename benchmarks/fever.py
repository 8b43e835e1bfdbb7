"""The guard and the advice on logged FEVER runs: `python -m benchmarks.fever RUNS.jsonl [DB]`.

The runs are text-davinci-002's, from the ReAct paper's repository (ysymyth/ReAct, MIT). Each line
has `question`, `steps` (`thought`, `action`, `observation`), `finished`, `answer` and `right`.
"""

import json
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from react_agent import ReActExecutor, RepetitionTermination, TerminationMonitor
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


def converted(run: dict[str, Any]) -> dict[str, Any]:
    """The run as a line for `import_jsonl`. The log has no tokens, prices or times."""
    steps = []
    for number, step in enumerate(run["steps"], start=1):
        is_call = number <= len(tool_steps(run))
        tool, _, rest = step["action"].partition("[")
        call = {"tool": tool, "tool_input": rest.removesuffix("]")}
        steps.append(
            {
                "iteration": number,
                "reply": f"Thought: {step['thought']}\nAction: {step['action']}",
                "usage": {"cost": None, "model_calls": 1, "tool_calls": int(is_call)},
                **({"action": call, "observation": step["observation"]} if is_call else {}),
                "status": "ok" if is_call else "answer",
            }
        )
    return {
        "id": run["id"],
        "reason": "final_answer" if run["finished"] else "max_iterations",
        "answer_source": "model" if run["finished"] else "forced",
        "input": run["question"],
        "output": run["answer"],
        "iterations": len(steps),
        "steps": steps,
        "usage": {"cost": None, "model_calls": len(steps), "tool_calls": len(tool_steps(run))},
        "model": run["model"],
        "tags": [run["task"]],
        "correct": run["right"],
    }


def advise(runs: list[dict[str, Any]], db: str | None) -> None:
    with TemporaryDirectory() as folder, TerminationMonitor(db) as monitor:
        export = Path(folder, "runs.jsonl")
        export.write_text("".join(json.dumps(converted(run)) + "\n" for run in runs), "utf-8")
        monitor.import_jsonl(export)
        summary, replay = monitor.get_termination_summary(), monitor.replay(RepetitionTermination())
        print(f"Imported: {summary['total_runs']} runs, {summary['accuracy']:.1%} right.")
        print("Finished, by limit:", {p.limit: p.finished for p in monitor.limit_curve().points})
        print(
            f"Replay stops {len(replay.stopped)} runs, saves {replay.saved.model_calls} model "
            f"calls and loses {replay.right_answers_lost} right answers."
        )


def main() -> None:
    runs = [json.loads(line) for line in Path(sys.argv[1]).read_text("utf-8").splitlines()]
    stopped = [run for run in runs if stopped_live(run)]
    print(
        f"The guard stops {len(stopped)} of {len(runs)} runs: "
        f"{sum(run['right'] for run in stopped)} that ended right, and "
        f"{sum(not run['finished'] for run in stopped)} "
        f"of the {sum(not run['finished'] for run in runs)} that never finished."
    )
    advise(runs, sys.argv[2] if len(sys.argv) > 2 else None)


if __name__ == "__main__":
    main()
