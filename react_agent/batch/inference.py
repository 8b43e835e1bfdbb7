"""The statistics of accuracy. The unit is the question, since its repeats are not independent."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from statistics import NormalDist, fmean

SIGNIFICANCE = 0.05

_Z = NormalDist().inv_cdf(1 - SIGNIFICANCE / 2)
_LEVELS = 10
"""Differences are rounded to this many sizes, which keeps the exact test quick."""
_NEGLIGIBLE = 1e-20


def accuracy_interval(questions: Sequence[Sequence[float]]) -> tuple[float, float]:
    """Wilson's 95% interval for the share of right runs, given each question's 0s and 1s.

    The sample's size is what the variance between questions implies, from the number of questions
    (their repeats always agree) up to the number of runs (they agree no more than any runs do).
    """
    count, runs = len(questions), sum(map(len, questions))
    share = sum(map(sum, questions)) / runs
    size = float(count)
    if count > 1 and 0 < share < 1:
        squares = sum((sum(points) - share * len(points)) ** 2 for points in questions)
        variance = squares / runs**2 * count / (count - 1)
        size = min(max(share * (1 - share) / variance, count), runs) if variance else runs
    centre = share + _Z**2 / (2 * size)
    half = _Z * math.sqrt(share * (1 - share) / size + _Z**2 / (4 * size**2))
    low, high = ((centre + side * half) / (1 + _Z**2 / size) for side in (-1, 1))
    return (0.0 if share == 0 else low), (1.0 if share == 1 else high)


def paired_verdict(differences: Sequence[float]) -> tuple[str, float]:
    """`better`, `worse` or `unclear`, and the two-sided p-value of an exact permutation test.

    If two agents are equal, each question's difference is as likely to have the other sign. With
    one run of each question, this is McNemar's exact test.
    """
    changes = [difference for difference in differences if difference]
    if not changes:
        return "unclear", 1.0
    unit = max(min(map(abs, changes)), max(map(abs, changes)) / _LEVELS)
    weights = [max(round(abs(change) / unit), 1) for change in changes]
    gained = sum(weight for weight, change in zip(weights, changes, strict=True) if change > 0)
    lost = sum(weights) - gained
    chances = {0: 1.0}
    for weight, count in Counter(weights).items():
        chances = _with_flips(chances, weight, count)
    p_value = min(2 * math.fsum(p for total, p in chances.items() if total <= min(gained, lost)), 1)
    if p_value >= SIGNIFICANCE or (gained > lost) != (fmean(changes) > 0):
        return "unclear", float(p_value)
    return "better" if gained > lost else "worse", p_value


def _with_flips(chances: dict[int, float], weight: int, count: int) -> dict[int, float]:
    """The chances of each total, after `count` fair coins that each add `weight` or nothing."""
    joined: dict[int, float] = defaultdict(float)
    ways, outcomes = 1, 2**count
    for heads in range(count + 1):
        if (chance := ways / outcomes) > _NEGLIGIBLE:
            for total, earlier in chances.items():
                joined[total + heads * weight] += earlier * chance
        ways = ways * (count - heads) // (heads + 1)
    return {total: chance for total, chance in joined.items() if chance > _NEGLIGIBLE}
