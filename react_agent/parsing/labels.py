"""Finds the labels of a reply (`Thought:`, `Action:`, ...) in one linear scan.

Patterns in this package use possessive quantifiers (`*+`) wherever a model's text could
otherwise make them backtrack.
"""

import re
from collections.abc import Iterator, Sequence
from enum import StrEnum
from itertools import islice
from typing import NamedTuple

MAX_LABELS = 1000
"""Any further labels are treated as text. Only a model stuck in a loop writes this many."""


class Kind(StrEnum):
    """What a label introduces."""

    THOUGHT = "thought"
    INPUT = "input"
    ACTION = "action"
    OBSERVATION = "observation"
    ANSWER = "answer"
    QUESTION = "question"
    CONFIDENCE = "confidence"


STEP_KINDS = frozenset({Kind.THOUGHT, Kind.ACTION, Kind.ANSWER})
"""The labels with which a model may begin its turn."""
_ACTION_AND_ANSWER = frozenset({Kind.ACTION, Kind.ANSWER})

_SPELLINGS = {
    Kind.THOUGHT: r"thoughts?|思考|想法|思路",
    Kind.INPUT: r"action[ \t\d]{0,5}+\\?[_-]?input|(?:行动|动作|操作|工具)(?:输入|参数)|行動輸入",
    Kind.ACTION: r"action|行动|动作|行動",
    Kind.OBSERVATION: r"observation|[观觀][察测](?:结果)?",
    Kind.ANSWER: r"final[ \t]*+\\?[_-]?answer|最[终終](?:答案|回答|答复)",
    Kind.QUESTION: r"question|问题|問題",
    Kind.CONFIDENCE: r"confidence(?:[ _](?:score|level))?|置信度|信心",
}
_NAMES = "|".join(f"(?P<{kind}>{spelling})" for kind, spelling in _SPELLINGS.items())
LABEL_NAMES = "|".join(_SPELLINGS.values())
_ORDINAL = r"(?:\d{1,3}[.)、]|step[ ]\d{1,3}[:.])[ \t]*+"

_LABEL = rf"""
    (?P<margin> [ \t\u3000\xa0]*+ (?: [-*+•][ \t]++ | {_ORDINAL} )? )
    (?P<heading> \#{{1,6}}+ [ \t]*+ )?
    (?P<emphasis> [*_]{{1,3}}+ | 【 )?
    (?: {_ORDINAL} )?
    (?: {_NAMES} )
    (?: [ \t]*+ \#?\d{{1,3}} )?
    (?P<closed> [*_]{{1,3}}+ | 】 )?
    (?: [ \t]*+ [:：] (?(closed) | (?P<closed_late> (?P=emphasis) )? )
      | (?<=】)
      | (?(heading) | (?(closed) | (?!) )) (?= [ \t]*+ $ )   # a title needs no colon
    )
"""

# Labels inside code fences and quotes are ignored, but only if the fence or quote is closed.
_QUOTED = r"""
    (?: ^ | (?<=[:：*\t]) | (?<=[:：*\s][ ]) | (?= ```\w*+\n ) )
        (?P<fence> (?<!`)`{3,6}+ | ~{3,6}+ ) (?s:.*?) (?P=fence)
  | "{3} (?s:.*?) "{3}
  | '{3} (?s:.*?) '{3}
  | (?<!\\) " (?: [^"\\\n]++ | \\. )*+ "
  | (?<![^\s:：=(\[{,]) " (?: [^"\\]++ | \\[\s\S] )*+ (?<![ ]) " (?!\w)
  | “ [^“”]*+ ”
"""

_FLAGS = re.VERBOSE | re.IGNORECASE | re.MULTILINE
_LABEL_HERE = re.compile(_LABEL, _FLAGS)
# The lookaheads are an optimisation: they rule out most positions before any group is entered.
_LABEL_OR_QUOTED = re.compile(
    rf"""^ (?= [^a-z\n\u4e00-\u9fff]*+ (?: step | {LABEL_NAMES} ) ) {_LABEL}
       | (?= ["'“`~] ) (?: {_QUOTED} )""",
    _FLAGS,
)
_ASKS_FOR_ANSWER = re.compile(
    r"""(?<!final[ ]) (?<!最终) (?<![a-z]) (answer|response|reply|ai|答案|回答) [*_]*+ [:：]
      | ^ [ \t*]*+ (\w[\w ]{0,30}+) [*]*+ : \W*+ (?:the|your) [ ] (?:final[ ])? (?:answer|response)
    """,
    _FLAGS,
)


class Label(NamedTuple):
    """A label such as `Action:`, and its position in the reply."""

    kind: Kind
    start: int
    end: int
    indent: int
    """The width of any spaces, bullet or `# ` before the label, which suggest nested text."""
    open_emphasis: str
    """Markdown emphasis that opens before the label and closes later, as in `**Action: x**`."""


def find_labels(text: str) -> list[Label]:
    """The labels of `text` in order, ignoring those in code fences, in quotes or in mid-line."""
    return list(islice(_scan(text), MAX_LABELS))


def label_at(text: str, position: int = 0) -> Label | None:
    """The label that begins at `position`, if one does."""
    match = _LABEL_HERE.match(text, position)
    return _label(match) if match else None


def answer_labels_in(prompt: str) -> tuple[str, ...]:
    """The labels other than `Final Answer` under which a prompt asks for the answer."""
    named = [match[1] or match[2] for match in _ASKS_FOR_ANSWER.finditer(prompt)]
    return tuple(dict.fromkeys(name for name in named if not label_at(f"{name}:")))


def with_final_answer_label(text: str, labels: Sequence[str]) -> str:
    """The text with `Final Answer:` for the first of these labels, unless it has that already."""
    if any(label.kind is Kind.ANSWER for label in find_labels(text)):
        return text
    names = "|".join(map(re.escape, labels))
    label = re.compile(rf"^([ \t#*_]*+)(?:{names})(?=[*_ ]*+[:：])", re.I | re.M)
    return label.sub(r"\1Final Answer", text, count=1)


def _scan(text: str) -> Iterator[Label]:
    for match in _LABEL_OR_QUOTED.finditer(text):
        label = None if match["margin"] is None else _label(match)
        while label:
            yield label
            label = _chained(text, label)


def _chained(text: str, label: Label) -> Label | None:
    """A second label directly after `label` on its line, as in `Thought: Action: search`.

    Any label may follow `Thought:`. `Action:` and `Final Answer:` may follow only each other.
    """
    second = label_at(text, label.end) if label.kind in STEP_KINDS else None
    if second and (label.kind is Kind.THOUGHT or {label.kind, second.kind} == _ACTION_AND_ANSWER):
        return second
    return None


def _label(match: re.Match[str]) -> Label:
    kind = next(filter(match.group, _SPELLINGS))
    comment = 2 if match["heading"] == "# " else 0
    closed = match["closed"] or match["closed_late"]
    open_emphasis = "" if closed else match["emphasis"] or ""
    return Label(kind, match.start(), match.end(), len(match["margin"]) + comment, open_emphasis)
