"""Compares the model's stated confidence with how often it was right."""

from collections import Counter
from dataclasses import dataclass
from itertools import pairwise

_EDGES = (0.0, 0.5, 0.7, 0.8, 0.9, 0.95, 0.99, 1.0)


@dataclass(frozen=True)
class ConfidenceBand:
    """The marked runs whose last confidence was above `low` and at most `high`.

    `accuracy_above` also includes all higher bands, so it is what a threshold of `low` gives.
    """

    low: float
    high: float
    runs: int
    accuracy: float
    runs_above: int
    accuracy_above: float


def calibration(marks: Counter[tuple[float, bool]]) -> list[ConfidenceBand]:
    """Group runs into confidence bands. `marks` counts them by (confidence, correct)."""

    def within(low: float, high: float) -> tuple[int, float]:
        inside = [key for key in marks if (low < key[0] or low == 0) and key[0] <= high]
        runs = sum(marks[key] for key in inside)
        return runs, sum(marks[key] for key in inside if key[1]) / (runs or 1)

    bands = (ConfidenceBand(a, b, *within(a, b), *within(a, 1)) for a, b in pairwise(_EDGES))
    return [band for band in bands if band.runs]
