"""Recommends a value for a limit, from how many recorded runs would finish under each value."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from decimal import ROUND_CEILING, Context, Decimal
from typing import NamedTuple

from react_agent.analysis.summary import Tally
from react_agent.errors import SetupError
from react_agent.metering.room import NO_CAP_FITS
from react_agent.records import FINISHED, StopReason
from react_agent.views.text import counted

_TWO_DIGITS_UP = Context(prec=2, rounding=ROUND_CEILING)
# No run takes the same time twice, so a time limit gets a margin: a factor, and then seconds.
_TIME_FACTOR, _TIME_MARGIN = 1.1, 0.25


class _Limit(NamedTuple):
    measure: str
    histogram: str
    """The field of a `Tally` that holds what each run needed."""
    reason: StopReason
    amount: str
    python: str
    includes: str = ""


LIMITS = {
    "max_iterations": _Limit(
        "iterations", "iterations", StopReason.MAX_ITERATIONS, "{}", "max_iterations={}"
    ),
    "max_execution_time": _Limit(
        "elapsed",
        "needed_time",
        StopReason.TIMEOUT,
        "{} s",
        "max_execution_time={}",
        "It includes the time that is kept for a closing call, and a margin.",
    ),
    "max_cost": _Limit(
        "cost",
        "needed_cost",
        StopReason.COST,
        "${}",
        "termination=CostBasedTermination({})",
        "It is more than they spent, because a run first reserves the most that a call can cost.",
    ),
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

    The points end at the highest value that any run needed, since nothing is known beyond it.
    """

    name: str
    runs: int
    points: tuple[LimitPoint, ...]
    recommended: float | None
    """The value to set. It is rounded up, and has all the room that the runs need to finish."""
    advice: str
    """A paragraph on what the value rests on, and then a line each for `python` and `flags`."""
    python: str | None = None
    """The recommended value as an argument of `ReActExecutor.from_llm`."""
    flags: str | None = None
    """The recommended value as an option of the commands."""


def limit_curve(
    by_reason: Mapping[str, Tally], name: str, keep: float, other_runs: int = 0
) -> LimitCurve:
    """`other_runs` counts the selected runs that are not in the tallies, because of their kind."""
    if name not in LIMITS:
        raise SetupError(f"There is no curve for {name!r}. Choose from: {', '.join(LIMITS)}.")
    if not 0 < keep <= 1:
        raise ValueError(f"keep must be above 0 and at most 1, not {keep!r}")
    limit = LIMITS[name]
    needs: dict[str, Counter[float]] = {
        r: getattr(t, limit.histogram) for r, t in by_reason.items()
    }
    unbounded = sum(n for h in needs.values() for need, n in h.items() if need >= NO_CAP_FITS)
    needs = {r: Counter({v: n for v, n in h.items() if v < NO_CAP_FITS}) for r, h in needs.items()}
    finished = sum((h for r, h in needs.items() if r in FINISHED), Counter[float]())
    stopped = sum((h for r, h in needs.items() if r not in FINISHED), Counter[float]())
    points, done = _points(name, finished, stopped), finished.total()
    runs, cut_off = done + stopped.total(), needs.get(limit.reason, Counter())

    enough = next((point for point in points if done and point.finished >= keep * done), None)
    recommended = python = flags = None
    if enough and enough.limit:
        recommended = _value_to_set(name, enough.limit)
        number = _number(recommended)
        python, flags = limit.python.format(number), f"--{name.replace('_', '-')} {number}"
        verdict = (
            f"{limit.amount.format(number)} would have been enough for {enough.finished:,} of the "
            f"{counted(done, 'run')} that finished. {limit.includes}"
        )
    else:
        why = "The finished runs needed none" if enough else "No finished run has a figure for this"
        verdict = f"{why}, so there is nothing to recommend."
    sentences = [verdict.strip(), *_basis(name, by_reason, runs, other_runs, unbounded)]
    if cut_off:
        sentences.append(
            f"This limit cut off {counted(cut_off.total(), 'run')}. "
            "Only running again with a higher one can tell if that helps."
        )
    advice = " ".join(sentences) + (f"\nPython: {python}\nFlags: {flags}" if python else "")
    return LimitCurve(name, runs, points, recommended, advice, python, flags)


def _points(name: str, finished: Counter[float], stopped: Counter[float]) -> tuple[LimitPoint, ...]:
    runs, values = finished.total() + stopped.total(), {*finished, *stopped}
    if name == "max_iterations" and values:
        values.update(range(1, min(int(max(values)), 1000)))
    points, done, unknown = [], 0, 0
    for value in sorted(values):
        done += finished[value]
        points.append(LimitPoint(value, done, done / runs, unknown))
        unknown += stopped[value]
    return tuple(points)


def _value_to_set(name: str, needed: float) -> float:
    if name == "max_iterations":
        return needed
    if name == "max_execution_time":
        needed = needed * _TIME_FACTOR + _TIME_MARGIN
    return float(_TWO_DIGITS_UP.create_decimal(str(needed)))


def _number(value: float) -> str:
    """The exact value, with no exponent and no trailing zero."""
    return f"{Decimal(str(value)).normalize():f}"


def _basis(
    name: str, by_reason: Mapping[str, Tally], runs: int, other_runs: int, unbounded: int
) -> list[str]:
    """Sentences on how many runs the advice rests on, and which it leaves out."""
    tallies = by_reason.values()
    unpriced = sum(tally.unpriced for tally in tallies) if name == "max_cost" else 0
    left_out = {
        "of other kinds (workflows, review loops and continuations)": other_runs,
        "with no known price": unpriced,
        "that any cap would stop, for lack of max_tokens on a tool's model": unbounded,
        "too old to estimate": sum(tally.runs for tally in tallies) - unpriced - unbounded - runs,
    }
    sentences = [f"This rests on {counted(runs, 'run')}."]
    if parts := [f"{counted(count, 'run')} {why}" for why, count in left_out.items() if count > 0]:
        sentences.append(f"It leaves out {' and '.join(parts)}.")
    estimated = sum(tally.estimated_needs for tally in tallies)
    if estimated and runs and name != "max_iterations":
        sentences.append(
            f"It is an estimate, because {counted(estimated, 'older run')} did not store "
            "the room needed."
        )
    return sentences
