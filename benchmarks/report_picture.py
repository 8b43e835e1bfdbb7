"""Makes the README's picture of the report: `python -m benchmarks.report_picture RUNS.jsonl`.

It replays the logged FEVER runs that `benchmarks.fever` describes through the executor, which
meters each prompt and reply at four characters a token, and at the logged model's price. The times
in the picture are the replay's, not the model's.
"""

import json
import sys
from pathlib import Path
from typing import Any

from benchmarks.fever import converted
from react_agent import Price, ReActExecutor, TerminationMonitor
from react_agent.testing import ScriptedModel, action, answer
from tests.browser import new_page

_PICTURE = Path(__file__).parents[1] / "docs" / "images" / "report.png"
_PRICE = Price(input=20, output=20)  # That of text-davinci-002, in dollars per million tokens.


def replay(run: dict[str, Any], monitor: TerminationMonitor) -> None:
    steps = zip(run["steps"], converted(run)["steps"], strict=True)
    calls = [(logged, step["action"]) for logged, step in steps if "action" in step]
    observations = iter(logged["observation"] for logged, _ in calls)

    def search(entity: str) -> str:
        """Return the start of the Wikipedia page on an entity."""
        return next(observations)

    def lookup(keyword: str) -> str:
        """Return the next sentence of that page that has the keyword."""
        return next(observations)

    replies = [action(c["tool"].lower(), c["tool_input"], step["thought"]) for step, c in calls]
    replies.append(answer(run["answer"] or "", run["steps"][-1]["thought"]))
    agent = ReActExecutor.from_llm(
        ScriptedModel(replies, model_name=run["model"]),
        [search, lookup],
        name="fact-checker",
        max_iterations=5,
        early_stopping_method="force",  # The log has no closing answers.
        prices={run["model"]: _PRICE},
        monitor=monitor,
    )
    record = agent.invoke(run["question"]).record
    monitor.mark(record.id, record.finished and run["right"])


def main() -> None:
    monitor = TerminationMonitor()
    for line in Path(sys.argv[1]).read_text("utf-8").splitlines():
        replay(json.loads(line), monitor)
    with new_page() as page:
        page.set_viewport_size({"width": 1160, "height": 972})
        page.set_content(monitor.to_html())
        page.select_option("[name=reason]", "max_iterations")
        page.screenshot(path=_PICTURE)


if __name__ == "__main__":
    main()
