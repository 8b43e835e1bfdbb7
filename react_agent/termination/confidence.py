"""Stops when the model is already sure enough of its answer."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Literal

from react_agent.records import Progress, Stop, StopReason
from react_agent.termination.conditions import Condition, require_sync
from react_agent.termination.limits import check_limit

ConfidenceSource = Literal["stated", "logprobs"] | Callable[[Progress], float | None]


@dataclass(frozen=True)
class ConfidenceBasedTermination(Condition):
    """Skips the pending action and closes the run once confidence is above `threshold`.

    `source` is `"stated"` (a `Confidence: 0.99` line, which `from_llm` then asks for),
    `"logprobs"` (the reply's mean token probability, a weak signal), or a function of the progress.
    A threshold of 1 records confidence and never stops.
    """

    threshold: float = 0.95
    source: ConfidenceSource = "stated"

    def __post_init__(self) -> None:
        check_limit("threshold", self.threshold)
        if self.threshold is None or self.threshold > 1:
            raise ValueError(f"threshold must be from 0 to 1, not {self.threshold!r}")
        if not callable(self.source) and self.source not in ("stated", "logprobs"):
            raise ValueError(f"source is 'stated', 'logprobs' or a function, not {self.source!r}")
        object.__setattr__(self, "reads_text", callable(self.source))

    def should_terminate(self, progress: Progress) -> Stop | None:
        confidence = progress.confidence
        if confidence is None or progress.answer is not None or not confidence > self.threshold:
            return None
        return Stop(StopReason.CONFIDENCE, {"confidence": confidence, "threshold": self.threshold})


def confidence_source(condition: Condition) -> ConfidenceSource | None:
    """The source of the first confidence condition in `condition`, or None if it has none."""
    for leaf in condition.leaves():
        if isinstance(leaf, ConfidenceBasedTermination):
            return partial(_call_source, leaf.source) if callable(leaf.source) else leaf.source
    return None


def _call_source(source: Callable[[Progress], float | None], progress: Progress) -> float | None:
    return require_sync(source(progress), "ConfidenceBasedTermination(source=...)")
