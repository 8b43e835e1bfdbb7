"""How fast the HTML report opens and filters: `python -m benchmarks.report [RUNS]`.

It needs Chromium on the PATH. Each time ends when the browser has painted the result.
"""

import sys
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from react_agent import TerminationMonitor
from react_agent.monitoring.sql import SqlStore
from tests.browser import new_page
from tests.made_up_runs import made_up_runs

_ROUNDS = 5
_PAINTED = "new Promise(done => requestAnimationFrame(() => setTimeout(done)))"
_SINCE_OPENING = f"async () => {{ await {_PAINTED}; return performance.now(); }}"
_TIME_AN_ACTION = f"""async ([selector, value]) => {{
    const control = document.querySelector(selector), started = performance.now();
    if (value === null) control.click();
    else {{
        control.value = value;
        control.dispatchEvent(new Event("input", {{bubbles: true}}));
    }}
    await {_PAINTED};
    return performance.now() - started;
}}"""
_ACTIONS = {
    "Search with no match": ("[name=text]", "the parcel was lost"),
    "Search with many": ("[name=text]", "unavailable"),
    "Clear the filters": ("#clear", None),
    "Sort by question": ("[data-sort=input]", None),
    "Filter by reason": ("[name=reason]", "timeout"),
    "Open a run": (".row", None),
}


def write_report(folder: Path, runs: int) -> Path:
    store = SqlStore(folder / "runs.db")
    store.add(made_up_runs(runs))
    store.close()
    file = folder / "report.html"
    with TerminationMonitor(folder / "runs.db") as monitor:
        started = time.perf_counter()
        file.write_text(monitor.to_html(), "utf-8")
        made = time.perf_counter()
        found = sum(1 for _ in monitor.runs(text="A00042"))
        searched = time.perf_counter()
    megabytes = file.stat().st_size / 1e6
    print(f"Writing {runs:,} runs of five steps: {made - started:.1f} s, {megabytes:.0f} MB")
    print(f"runs(text=...) on SQLite, which finds {found}: {searched - made:.2f} s")
    return file


def main() -> None:
    times: dict[str, list[float]] = {"Open": [], **{name: [] for name in _ACTIONS}}
    with TemporaryDirectory() as folder:
        file = write_report(Path(folder), int(sys.argv[1]) if len(sys.argv) > 1 else 10_000)
        with new_page() as first:
            for _ in range(_ROUNDS):
                page = first.context.browser.new_page()
                page.goto(file.as_uri())
                times["Open"].append(page.evaluate(_SINCE_OPENING))
                for name, action in _ACTIONS.items():
                    times[name].append(page.evaluate(_TIME_AN_ACTION, action))
                page.close()
    for name, taken in times.items():
        print(f"{name}: {median(taken):.0f} ms (at worst {max(taken):.0f} ms)")


if __name__ == "__main__":
    main()
