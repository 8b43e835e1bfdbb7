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
    """The limits of a `ReviewLoop`. Times are in seconds, and calls are model and tool calls."""

    max_reviews: int = 3
    max_rewrites: int = 3
    target_quality_score: float = 8.0
    max_consecutive_failures: int = 2
    quality_threshold_decay: float = 1.0
    min_quality_threshold: float = 6.0
    warning_threshold: float = 0.8
    stop_on_regression: bool = False
    stage_timeout: float | None = None
    total_timeout: float | None = None
    max_calls: int | None = None
    max_cost: float | Decimal | None = None
    max_memory_mb: float | None = None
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
