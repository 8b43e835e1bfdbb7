"""Recommends a value for a limit, from how many recorded runs would finish under each value."""

from collections import Counter
from dataclasses import dataclass
from functools import partial

from react_agent.analysis.summary import Tally
from react_agent.errors import SetupError
from react_agent.records import FINISHED, StopReason
from react_agent.views.text import counted, measured

LIMITS = {
    "max_iterations": ("iterations", StopReason.MAX_ITERATIONS),
    "max_execution_time": ("elapsed", StopReason.TIMEOUT),
    "max_cost": ("cost", StopReason.COST),
}
_HEADROOM = {
    "max_execution_time": " Add the closing time to that.",
    "max_cost": " A cap also needs room to reserve the next call and the closing one.",
}


@dataclass(frozen=True)
class LimitPoint:
    """Under this limit, `finished` runs (a `share` of all) would still have finished.

    `unknown` runs were stopped before they reached it, so they might have finished as well.
    """

    limit: float
    finished: int
    share: float
    unknown: int


@dataclass(frozen=True)
class LimitCurve:
    """How many runs would have finished under each value of a limit.

    The points end at the highest value that any run reached, since nothing is known beyond it.
    """

    name: str
    runs: int
    points: tuple[LimitPoint, ...]
    recommended: float | None
    advice: str


def limit_curve(by_reason: dict[str, Tally], name: str, keep: float) -> LimitCurve:
    if name not in LIMITS:
        raise SetupError(f"There is no curve for {name!r}. Choose from: {', '.join(LIMITS)}.")
    if not 0 < keep <= 1:
        raise ValueError(f"keep must be above 0 and at most 1, not {keep!r}")
    measure, own_reason = LIMITS[name]
    histograms: dict[str, Counter[float]] = {r: getattr(t, measure) for r, t in by_reason.items()}
    finished = sum((h for r, h in histograms.items() if r in FINISHED), Counter[float]())
    stopped = sum((h for r, h in histograms.items() if r not in FINISHED), Counter[float]())
    runs, values = finished.total() + stopped.total(), {*finished, *stopped}
    if measure == "iterations" and values:
        values.update(range(1, min(int(max(values)), 1000)))

    points, done, unknown = [], 0, 0
    for value in sorted(values):
        done += finished[value]
        points.append(LimitPoint(value, done, done / runs, unknown))
        unknown += stopped[value]
    enough = next((point for point in points if done and point.finished >= keep * done), None)
    advice = _advice(name, enough, done, histograms.get(own_reason, Counter()))
    return LimitCurve(name, runs, tuple(points), enough.limit if enough else None, advice)


def _advice(name: str, enough: LimitPoint | None, done: int, cut_off: Counter[float]) -> str:
    shown = partial(measured, LIMITS[name][0])
    if enough is None:
        advice = "No finished run has a figure for this, so there is nothing to recommend."
    elif enough.limit == 0 and not cut_off:
        advice = "The finished runs recorded none, so there is nothing to recommend."
    else:
        advice = (
            f"{shown(enough.limit)} would have been enough for {enough.finished:,} of the "
            f"{counted(done, 'run')} that finished.{_HEADROOM.get(name, '')}"
        )
    if cut_off:
        advice += (
            f" This limit cut off {counted(cut_off.total(), 'run')}, at up to "
            f"{shown(max(cut_off))}. Only running again with a higher one can tell if that helps."
        )
    return advice
