"""A review loop's configuration, and the status of a run of it."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from decimal import Decimal
from typing import Literal

from react_agent.records import StopReason
from react_agent.termination.limits import Limits, check_limit
from react_agent.workflow.rules import ExitRules, Round

Phase = Literal["initial", "first_review", "rewrite_cycle"]


@dataclass(frozen=True)
class IterationConfig:
    """The limits of a `ReviewLoop`. Times are in seconds, and calls are model and tool calls.

    After each review, the loop ends with the first of these reasons that applies: `quality_met`
    (or `quality_met_relaxed`, if the score is below the target), `regression`,
    `consecutive_failures`, `max_reviews` and `max_rewrites`. Your own `termination=` conditions
    come last, and see the latest draft as the reply.
    """

    max_reviews: int = 3
    max_rewrites: int = 3
    """A rewrite is made only if a review can follow it."""
    target_quality_score: float = 8.0
    """The threshold of the first two reviews. If it is above 10, models score out of 100."""
    max_consecutive_failures: int = 2
    """How many rewrites in a row may fail their review."""
    quality_threshold_decay: float = 1.0
    """How far the threshold falls with each later review. By default it is 8, 8, 7, 6, 6."""
    min_quality_threshold: float = 6.0
    warning_threshold: float = 0.8
    """The share of a limit at which `loop.status.warnings` names it."""
    stop_on_regression: bool = False
    """Whether to stop when a score is lower than the one before."""
    stage_timeout: float | None = None
    """Like `total_timeout`, this ends the loop with `timeout`."""
    total_timeout: float | None = None
    max_calls: int | None = None
    max_cost: float | Decimal | None = None
    max_memory_mb: float | None = None
    """Memory and CPU time are those of the whole process, and are read between stages."""
    max_cpu_seconds: float | None = None

    def __post_init__(self) -> None:
        for field in fields(self):
            if field.name != "stop_on_regression":
                check_limit(field.name, getattr(self, field.name))
        for name in ("max_reviews", "max_consecutive_failures"):
            if (getattr(self, name) or 0) < 1:
                raise ValueError(f"{name} must be 1 or more, not {getattr(self, name)!r}")
        if self.warning_threshold > 1:
            raise ValueError(f"warning_threshold must be at most 1, not {self.warning_threshold!r}")


def rules_of(config: IterationConfig) -> ExitRules:
    return ExitRules(
        target=config.target_quality_score,
        max_rounds=config.max_reviews,
        out_of_rounds=StopReason.MAX_REVIEWS,
        decay=config.quality_threshold_decay,
        floor=config.min_quality_threshold,
        max_falls=1 if config.stop_on_regression else None,
        max_failures=config.max_consecutive_failures,
        max_rewrites=config.max_rewrites,
    )


def limits_of(config: IterationConfig) -> Limits:
    return Limits(
        max_execution_time=config.total_timeout,
        max_cost=config.max_cost,
        max_calls=config.max_calls,
    )


@dataclass(frozen=True)
class LoopStatus:
    """A review loop's progress. `threshold` is the next review's, or the last one's at the end."""

    phase: Phase
    review_count: int
    rewrite_count: int
    consecutive_failures: int
    max_reviews: int
    max_rewrites: int
    max_consecutive_failures: int
    remaining_reviews: int
    remaining_rewrites: int
    threshold: float
    warnings: tuple[str, ...]
    """Which of `reviews`, `rewrites` and `failures` have reached the warning threshold."""


def status_of(
    config: IterationConfig, phase: Phase, rounds: Sequence[Round], rewrites: int, *, ended: bool
) -> LoopStatus:
    rules, reviews = rules_of(config), len(rounds)
    counts = {
        "reviews": (reviews, config.max_reviews),
        "rewrites": (rewrites, config.max_rewrites),
        "failures": (rules.failures(rounds), config.max_consecutive_failures),
    }
    return LoopStatus(
        phase=phase,
        review_count=reviews,
        rewrite_count=rewrites,
        consecutive_failures=rules.failures(rounds),
        max_reviews=config.max_reviews,
        max_rewrites=config.max_rewrites,
        max_consecutive_failures=config.max_consecutive_failures,
        remaining_reviews=config.max_reviews - reviews,
        remaining_rewrites=config.max_rewrites - rewrites,
        threshold=rules.threshold(reviews if ended else reviews + 1),
        warnings=tuple(
            name
            for name, (count, limit) in counts.items()
            if limit and count / limit >= config.warning_threshold
        ),
    )
