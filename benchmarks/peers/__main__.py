"""Measure us beside other agent libraries. Markdown goes to stdout, and progress to stderr."""

import argparse
import platform
import re
import subprocess
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import psutil

from benchmarks.peers import speed
from benchmarks.peers.guards import guards
from benchmarks.peers.roster import CONTENDERS, Contender
from benchmarks.peers.rounds import Rounds, table
from benchmarks.peers.worker import Worker

MEASURES = ("cpu", "concurrent", "chat", "help", "import", "guards")


def main() -> None:
    options = _options()
    chosen = [contender for contender in CONTENDERS if contender.name in options.only]
    for contender in chosen:
        contender.install()
    workers = [Worker(contender, options.timeout) for contender in chosen]
    try:
        print(_setting(chosen), flush=True)
        for section in _measure(workers, options):
            print(section, flush=True)
    finally:
        for worker in workers:
            worker.stop()


def _measure(workers: list[Worker], options: argparse.Namespace) -> Iterator[str]:
    rounds = Rounds(options.rounds, options.allowance)
    if "cpu" in options.measures:
        yield from (speed.cpu(workers, rounds, steps) for steps in options.steps)
    if "concurrent" in options.measures:
        yield speed.concurrent(workers, rounds, options.runs)
    if "chat" in options.measures:
        yield speed.chat(workers, rounds)
    if "help" in options.measures:
        yield speed.command_help(workers, rounds)
    if "import" in options.measures:
        yield speed.imports(workers, rounds)
    if "guards" in options.measures:
        # These wait on clocks and vary little, so three rounds do.
        yield from guards(workers, Rounds(min(options.rounds, 3), options.allowance))


def _setting(contenders: list[Contender]) -> str:
    info = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.+)", info.read_text()) if info.exists() else None
    note = (
        f"{named[1] if named else platform.machine()}, {psutil.cpu_count()} cores,"
        f" {psutil.virtual_memory().total / 2**30:.0f} GB, {platform.system()},"
        f" Python {platform.python_version()}; load {psutil.getloadavg()[0]:.1f} at the start."
        " Figures are medians over rounds, with their range. Lower is better."
    )
    rows = ([contender.name, _versions(contender)] for contender in contenders)
    return table("Versions and hardware", note, ["", "Packages"], rows)


def _versions(contender: Contender) -> str:
    code = (
        "import sys; from importlib.metadata import version;"
        "print(', '.join(f'{name} {version(name)}' for name in sys.argv[1:]))"
    )
    names = [package.partition("[")[0] for package in contender.packages]
    return subprocess.check_output([contender.python, "-c", code, *names], text=True).strip()


def _options() -> argparse.Namespace:
    names = [contender.name for contender in CONTENDERS]
    parser = argparse.ArgumentParser(
        "python -m benchmarks.peers",
        description=__doc__,
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    add = parser.add_argument
    add("--only", type=_some_of(names), default=",".join(names), help=f"any of {', '.join(names)}")
    add("--measures", type=_some_of(MEASURES), default=",".join(MEASURES), help="what to measure")
    add("--steps", type=_counts, default="10,100,1000", help="lengths of run for cpu")
    add("--runs", type=_count, default=1000, help="how many run at once")
    add("--rounds", type=_count, default=7, help="the most rounds of a measure")
    add("--allowance", type=_count, default=30, help="seconds on a measure, then no more rounds")
    add("--timeout", type=_count, default=60, help="seconds before one sample is given up")
    return parser.parse_args()


def _some_of(choices: Sequence[str]) -> Callable[[str], list[str]]:
    def parse(text: str) -> list[str]:
        if unknown := [name for name in text.split(",") if name not in choices]:
            raise argparse.ArgumentTypeError(f"{unknown[0]!r} is not one of {', '.join(choices)}")
        return text.split(",")

    return parse


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def _counts(text: str) -> list[int]:
    return [_count(part) for part in text.split(",")]


if __name__ == "__main__":
    main()
