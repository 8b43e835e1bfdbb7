"""Accumulates runs into totals and histograms, and turns those into a summary."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, fields
from decimal import ROUND_CEILING, Context, Decimal
from itertools import accumulate
from typing import Any

from react_agent.analysis.needs import needs_of
from react_agent.records import FINISHED, RunRecord, StepStatus

_THREE_DIGITS_UP = Context(prec=3, rounding=ROUND_CEILING)
_PERCENTILES = {"p50": 50, "p90": 90, "p95": 95, "p99": 99, "max": 100}


def binned(value: float | Decimal) -> float:
    """Round up to three significant digits, which keeps histograms small."""
    return float(_THREE_DIGITS_UP.create_decimal(str(value)))


def own_cost(record: RunRecord) -> float:
    """Return what the run's priced calls cost, excluding nested runs that have their own record."""
    # A record from an earlier release has no partial cost, so the difference can be negative.
    return max(float((record.usage - record.nested_usage).known_cost), 0.0)


@dataclass
class Tally:
    """Totals and histograms for a set of runs, in a size that does not grow with their number.

    Token and cost totals exclude nested runs, which are counted through their own records.
    """

    runs: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    spent: float = 0.0
    unpriced: int = 0
    estimated: int = 0
    unanswered: int = 0
    unanswered_tokens: int = 0
    unanswered_spent: float = 0.0
    marked: int = 0
    right: int = 0
    iterations: Counter[float] = field(default_factory=Counter)
    elapsed: Counter[float] = field(default_factory=Counter)
    cost: Counter[float] = field(default_factory=Counter)
    tool_failures: Counter[str] = field(default_factory=Counter)
    needed_time: Counter[float] = field(default_factory=Counter)
    needed_cost: Counter[float] = field(default_factory=Counter)
    estimated_needs: int = 0

    def add_record(self, record: RunRecord) -> None:
        own, cost = record.usage - record.nested_usage, record.usage.cost
        spent = own_cost(record)
        self.add_usage(
            1, own.input_tokens, own.output_tokens, spent, unanswered=not record.answered
        )
        self.add_cost(None if cost is None else binned(cost), 1)
        self.estimated += record.usage.estimated
        self.marked += record.correct is not None
        self.right += record.correct is True
        self.iterations[record.iterations] += 1
        self.elapsed[binned(record.elapsed)] += 1
        for step in record.steps:
            # A step that a continuation took over counts in the run that made and timed it.
            is_taken_over = record.kind == "continuation" and step.replied_at is None
            if step.status is StepStatus.FAILED and step.action and not is_taken_over:
                self.tool_failures[step.action.tool] += 1

    def add_needs(self, record: RunRecord) -> None:
        """This is separate from `add_record`, because only advice uses it, and it can be slow."""
        needs = needs_of(record)
        self.estimated_needs += record.needs is None
        self.needed_time[binned(needs.time)] += 1
        if record.usage.cost is not None:
            self.needed_cost[binned(needs.cost)] += 1

    def add_usage(
        self, runs: int, tokens_in: int, tokens_out: int, dollars: float, *, unanswered: bool
    ) -> None:
        self.runs += runs
        self.input_tokens += tokens_in
        self.output_tokens += tokens_out
        self.spent += dollars
        if unanswered:
            self.unanswered += runs
            self.unanswered_tokens += tokens_in + tokens_out
            self.unanswered_spent += dollars

    def add_cost(self, cost: float | None, runs: int) -> None:
        if cost is None:
            self.unpriced += runs
        else:
            self.cost[cost] += runs

    def __add__(self, other: Tally) -> Tally:
        return Tally(*(getattr(self, f.name) + getattr(other, f.name) for f in fields(self)))

    def __sub__(self, other: Tally) -> Tally:
        return Tally(*(getattr(self, f.name) - getattr(other, f.name) for f in fields(self)))


def tallies() -> defaultdict[Any, Tally]:
    return defaultdict(Tally)


def summarise(by_reason: dict[str, Tally]) -> dict[str, Any]:
    """The summary of these runs, in values that JSON can hold."""
    whole = sum(by_reason.values(), Tally())
    counts = _most_common_first((str(reason), tally.runs) for reason, tally in by_reason.items())
    iterations = sum(value * runs for value, runs in whole.iterations.items())
    stopped = sum(runs for reason, runs in counts.items() if reason not in FINISHED)
    has_cost = whole.spent > 0 or whole.runs > whole.unpriced
    return {
        "total_runs": whole.runs,
        "by_reason": counts,
        "average_iterations": iterations / whole.runs if whole.runs else 0.0,
        "shares": {reason: runs / whole.runs for reason, runs in counts.items()},
        "stopped_early": stopped / whole.runs if whole.runs else 0.0,
        "percentiles": {
            measure: _percentiles(getattr(whole, measure))
            for measure in ("iterations", "elapsed", "cost")
        },
        "input_tokens": whole.input_tokens,
        "output_tokens": whole.output_tokens,
        "total_cost": round(whole.spent, 9),
        "mean_cost": round(whole.spent / whole.runs, 12) if has_cost else None,
        "unpriced_runs": whole.unpriced,
        "estimated_runs": whole.estimated,
        "unanswered": {
            "runs": whole.unanswered,
            "tokens": whole.unanswered_tokens,
            "cost": round(whole.unanswered_spent, 9),
        },
        "tool_failures": _most_common_first(whole.tool_failures.items()),
        "marked_runs": whole.marked,
        "accuracy": whole.right / whole.marked if whole.marked else None,
    }


def _most_common_first(counts: Iterable[tuple[str, int]]) -> dict[str, int]:
    return dict(sorted(counts, key=lambda pair: (-pair[1], pair[0])))


def _percentiles(histogram: Counter[float]) -> dict[str, float | None]:
    """Compute percentiles by the nearest-rank method."""
    values = sorted(histogram)
    ranks = list(accumulate(histogram[value] for value in values))

    def at(percent: int) -> float | None:
        wanted = math.ceil(histogram.total() * percent / 100)
        return next((v for v, rank in zip(values, ranks, strict=True) if rank >= wanted), None)

    return {name: at(percent) for name, percent in _PERCENTILES.items()}
