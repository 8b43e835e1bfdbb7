"""`Review`, and the parser that makes one from a reviewer's reply."""

import json
import math
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from numbers import Real
from typing import Any

from react_agent.workflow.rules import Round

_FAILING_STATUSES = ("needs_major_revision", "needs_minor_revision", "non_compliant")
_FAILING_OUTCOMES = ("needs_revision", "major_revision_required")
_FIELDS = {
    "score": "score",
    "rating": "score",
    "评分": "score",
    "得分": "score",
    "feedback": "feedback",
    "反馈": "feedback",
    "compliance": "compliance_status",
    "compliance_status": "compliance_status",
    "outcome": "outcome",
}
_LABEL = re.compile(
    r"[\s*#>_-]{0,8}(?:\d\.\s)?[*_]{0,2}([\w ]{2,24}?)[*_]{0,2}\s?[:：][*_]{0,2}(.*)"
)
_SCORE = re.compile(
    r"(\d{1,4}(?:[.,]\d{1,6})?)[\s*]{0,4}(?:(%)|(?:/|out of)\s?(\d{1,4}))?"
    r"(?![\d.]?\d|\s?(?:-|–|to|or)\s?\d)"  # Rejects a range, such as 8-9.
)


@dataclass(frozen=True)
class Review:
    """A verdict on a draft, which passes if its score reaches the threshold.

    It fails despite its score if `compliance_status` is `needs_major_revision`,
    `needs_minor_revision` or `non_compliant`, or if `outcome` is `needs_revision` or
    `major_revision_required`. If no draft passes, the best is the one with the highest score,
    preferring those whose `compliance_status` does not fail them.

    A reviewer may also give a number, a dict, a JSON object, or lines such as `Score: 7/10` and
    `Feedback: ...`.
    """

    score: float
    feedback: str = ""
    compliance_status: str | None = None
    outcome: str | None = None

    def __post_init__(self) -> None:
        score: Any = self.score
        if not isinstance(score, Real) or isinstance(score, bool) or not math.isfinite(score):
            raise ValueError(f"A review's score must be a number, not {score!r}")

    def as_round(self, text: str) -> Round:
        compliant = _normalise(self.compliance_status) not in _FAILING_STATUSES
        accepted = compliant and _normalise(self.outcome) not in _FAILING_OUTCOMES
        return Round(text, self.score, self.feedback, accepted, compliant)


class UnreadableReply(ValueError):
    """A reply is malformed or ambiguous. The message is sent to the model so that it can retry."""


def read_review(given: Any, scale: float) -> Review:
    """Parse a `Review`, a number, a mapping, a JSON object or labelled lines.

    Raises `UnreadableReply` instead of guessing.
    """
    if isinstance(given, Review):
        return given
    if hasattr(given, "model_dump"):
        given = given.model_dump()
    if isinstance(given, str):
        given = _fields_in(given.rpartition("</think>")[2])
    if not isinstance(given, Mapping):
        given = {"score": given}
    fields = {_FIELDS.get(_normalise(name)): value for name, value in given.items()}
    status, outcome = fields.get("compliance_status"), fields.get("outcome")
    if status and _normalise(status) not in ("compliant", *_FAILING_STATUSES):
        raise UnreadableReply(
            f"The status must be compliant, or one of {', '.join(_FAILING_STATUSES)}."
        )
    # "needs_revision, because ..." must fail just as the bare word does.
    outcome = next((bad for bad in _FAILING_OUTCOMES if bad in _normalise(outcome)), outcome)
    feedback = str(fields.get("feedback") or "").strip()
    return Review(
        _parse_score(fields.get("score"), scale), feedback, _normalise(status) or None, outcome
    )


def _fields_in(text: str) -> Mapping[str, Any]:
    with suppress(ValueError, RecursionError):
        found, _ = json.JSONDecoder().raw_decode(text, text.index("{"))
        if any(_FIELDS.get(_normalise(name)) == "score" for name in found):
            return dict(found)
    fields: dict[str, list[str]] = {}
    loose: list[str] = []
    for line in text.splitlines():
        labelled = _LABEL.match(line)
        if labelled and (name := _FIELDS.get(_normalise(labelled[1]))):
            fields.setdefault(name, []).append(labelled[2].strip())
        else:
            fields.get("feedback", loose).append(line)
    feedback = "\n".join(fields.pop("feedback", loose))
    for name, values in fields.items():
        if len(set(values)) > 1:
            raise UnreadableReply(f"It gives more than one {name}.")
    return {"feedback": feedback, **{name: values[0] for name, values in fields.items()}}


def _parse_score(given: Any, scale: float) -> float:
    found = _SCORE.match(str(given).lstrip(" *\"'"))
    if found is None:
        raise UnreadableReply('It has no "Score:" line with one number.')
    score, out_of = float(found[1].replace(",", ".")), 100 if found[2] else int(found[3] or scale)
    if not out_of or score > out_of:
        raise UnreadableReply(f"The score must be from 0 to {scale:g}.")
    return round(score * scale / out_of, 6)


def _normalise(text: Any) -> str:
    return "_".join(re.findall(r"[^\W_]+", str(getattr(text, "value", text) or "").lower()))
