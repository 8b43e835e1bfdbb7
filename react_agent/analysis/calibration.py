"""How often the model was right, by how sure it said it was."""

from collections import Counter
from dataclasses import dataclass
from itertools import pairwise

_EDGES = (0.0, 0.5, 0.7, 0.8, 0.9, 0.95, 0.99, 1.0)


@dataclass(frozen=True)
class ConfidenceBand:
    """The marked runs whose last confidence was above `low` and at most `high`.

    `accuracy_above` takes in all higher bands too: it is the evidence for a threshold of `low`.
    """

    low: float
    high: float
    runs: int
    accuracy: float
    runs_above: int
    accuracy_above: float


def calibration(marks: Counter[tuple[float, bool]]) -> list[ConfidenceBand]:
    """`marks` counts runs by their confidence, and by whether they were right."""

    def within(low: float, high: float) -> tuple[int, float]:
        inside = [key for key in marks if (low < key[0] or low == 0) and key[0] <= high]
        runs = sum(marks[key] for key in inside)
        return runs, sum(marks[key] for key in inside if key[1]) / (runs or 1)

    bands = (ConfidenceBand(a, b, *within(a, b), *within(a, 1)) for a, b in pairwise(_EDGES))
    return [band for band in bands if band.runs]
