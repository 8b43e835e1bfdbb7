"""Rounds in which the contenders take turns, and the tables made from them."""

import sys
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from statistics import median
from typing import Any

from benchmarks.peers.worker import Worker, WorkerError


@dataclass
class Series:
    """One contender's samples of one measure, a round each."""

    samples: list[dict[str, Any]] = field(default_factory=list)
    seconds: float = 0.0
    failure: str = ""

    def values(self, key: str, scale: float = 1) -> list[float]:
        return [sample[key] * scale for sample in self.samples]

    def figure(self, key: str, scale: float = 1) -> str:
        return spread(self.values(key, scale)) if self.samples else self.failure

    def ratio(self, base: "Series | None", key: str) -> str:
        """Each round is compared with the same round of `base`, so that drift cancels out."""
        pairs = zip(self.values(key), base.values(key) if base else [], strict=False)
        return spread([mine / theirs for mine, theirs in pairs if theirs])

    @property
    def rounds(self) -> str:
        count = len(self.samples)
        return f"{count}, then {self.failure}" if count and self.failure else str(count)


@dataclass(frozen=True)
class Rounds:
    count: int
    allowance: float
    """A contender that has spent this many seconds on a measure sits out its later rounds."""

    def play(
        self, title: str, workers: Sequence[Worker], sample: Callable[[Worker], dict[str, Any]]
    ) -> dict[str, Series]:
        results = {worker.contender.name: Series() for worker in workers}
        for number in range(self.count):
            print(f"{title}: round {number + 1} of {self.count}", file=sys.stderr)
            for worker in reversed(workers) if number % 2 else workers:
                series = results[worker.contender.name]
                if series.failure or series.seconds > self.allowance:
                    continue
                started = time.perf_counter()
                try:
                    series.samples.append(sample(worker))
                except WorkerError as error:
                    series.failure = str(error)
                series.seconds += time.perf_counter() - started
        return results


def spread(values: Sequence[float]) -> str:
    """The median, and the range if there is one."""
    if not values:
        return ""
    middle, low, high = (_number(pick(values)) for pick in (median, min, max))
    return middle if low == high else f"{middle} ({low} to {high})"


def _number(value: float) -> str:
    places = 0 if abs(value) >= 100 else 1 if abs(value) >= 10 else 2
    return f"{value:,.{places}f}"


def table(title: str, note: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows)]
    return "\n".join([f"## {title}", "", note, "", *lines, ""])
