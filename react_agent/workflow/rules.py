"""The rules that end a review loop or a loop node, and that pick its best round."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

from react_agent.records import Stop, StopReason

Decision = Literal["approve", "edit", "send_back", "stop"]
APPROVALS = ("approve", "edit")


@dataclass(frozen=True)
class Round:
    """A text and its review. A round that is not `accepted` cannot pass, whatever its score."""

    output: str
    score: float | None
    """`None` if nobody has scored the text, as with a person's edit."""
    feedback: str = ""
    accepted: bool = True
    compliant: bool = True
    decision: Decision | None = None
    """What a person decided about this text, if anyone reviewed it."""
    replaced_score: float | None = None
    """For an edit, the score of the draft that it replaced."""
    cleared: bool = False
    """Whether a check that gives no score passed it, which leaves nothing to improve on."""

    @property
    def known_score(self) -> float | None:
        """Its score. An edit takes the place of the draft that it replaced."""
        return self.replaced_score if self.score is None else self.score

    @property
    def rank(self) -> float:
        """What a loop's rules go by."""
        return self.known_score or 0.0

    @property
    def shown_score(self) -> str:
        return "-" if self.score is None else f"{self.score:g}"

    def edited(self, text: str) -> "Round":
        return Round(text, None, decision="edit", replaced_score=self.known_score)


@dataclass(frozen=True)
class ExitRules:
    target: float
    max_rounds: int
    out_of_rounds: StopReason = StopReason.MAX_ROUNDS
    decay: float = 0.0
    floor: float = 0.0
    max_falls: int | None = None
    max_failures: int | None = None
    max_rewrites: int | None = None

    def threshold(self, number: int) -> float:
        """The passing score of a round: the target in rounds 1 and 2, then lower by `decay`."""
        lowered = round(self.target - self.decay * max(number - 2, 0), 9)
        return min(self.target, max(lowered, self.floor)) if self.decay else self.target

    def passed(self, rounds: Sequence[Round]) -> bool:
        """Whether the last round passes. With no target score, a score cannot pass it."""
        if not rounds or rounds[-1].decision == "send_back":
            return False
        last = rounds[-1]
        if self.target == math.inf:
            return last.decision in APPROVALS or last.cleared
        return last.accepted and last.rank >= self.threshold(len(rounds))

    def failures(self, rounds: Sequence[Round]) -> int:
        """How many rewrites in a row have failed. The first round is a draft, so never counts."""
        return 0 if self.passed(rounds) else max(len(rounds) - 1, 0)

    def stop_after(self, rounds: Sequence[Round]) -> Stop | None:
        """Why the loop must stop after these rounds, or `None` if it continues."""
        scores = [one.rank for one in rounds]
        is_relaxed = scores[-1] < self.target < math.inf
        met = StopReason.QUALITY_MET_RELAXED if is_relaxed else StopReason.QUALITY_MET
        for reason, applies in (
            (met, self.passed(rounds)),
            (StopReason.REGRESSION, self._falling(scores)),
            (StopReason.CONSECUTIVE_FAILURES, _reached(self.failures(rounds), self.max_failures)),
            (self.out_of_rounds, _reached(len(rounds), self.max_rounds)),
            (StopReason.MAX_REWRITES, _reached(len(rounds) - 1, self.max_rewrites)),
        ):
            if applies:
                known = [one.known_score for one in rounds]
                return Stop(reason, {"scores": known, "threshold": self.threshold(len(rounds))})
        return None

    def best(self, rounds: Sequence[Round]) -> Round | None:
        """The latest round that a person approved, or else the one that passed.

        Failing that, it is the highest-scoring one. Rounds that are not compliant rank below the
        others, and those that a person sent back rank last.
        """
        if approved := [one for one in rounds if one.decision in APPROVALS]:
            return approved[-1]
        if self.passed(rounds):
            return rounds[-1]
        return max(
            rounds,
            key=lambda one: (one.decision != "send_back", one.compliant, one.rank),
            default=None,
        )

    def _falling(self, scores: list[float]) -> bool:
        if self.max_falls is None or len(scores) <= self.max_falls:
            return False
        return all(b < a for a, b in pairwise(scores[-self.max_falls - 1 :]))


def _reached(count: int, limit: int | None) -> bool:
    return limit is not None and count >= limit
