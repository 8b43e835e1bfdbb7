"""Removes `Confidence:` lines from a reply, so that they reach neither a tool nor the answer."""

import re

from react_agent.parsing.labels import Kind, Label, find_labels
from react_agent.parsing.wrapping import body_span, with_plain_newlines

_LINE = re.compile(r"\s*+(?P<value>.*+)\n?")
_NUMBER = re.compile(
    r"""[*_`~≈ ]*+ (?P<number> [0-9]{1,3}+ (?:\.[0-9]++)?+ | \.[0-9]++ ) [ ]*+ (?P<percent>[%％])?+
        (?! [\d/] | [-–,.]\d | out[ ]of )   # not 8/10, 80-90% or 0,9
        .{0,160}""",
    re.VERBOSE,
)
_MAX_NON_NUMERIC_LENGTH = 80


def split_confidence(text: str) -> tuple[str, float | None]:
    """Return the reply without its confidence lines, and its first step's confidence from 0 to 1.

    A line counts if it holds a number from 0 to 1 or a percentage, with or without `%`, and is
    outside code fences, quotes and `<think>`. A line such as `Confidence: high` gives no value. It
    is removed only if it comes directly before the action or answer, or is the last line.
    """
    plain = with_plain_newlines(text)
    start, end = body_span(plain)
    body = plain[start:]
    labels = find_labels(body)
    first_step_end = _end_of_first_step(labels, len(body))
    last_line_end = len(plain[start:end].rstrip())

    kept, position, confidence = [plain[:start]], 0, None
    for label, following in zip(labels, [*labels[1:], None], strict=False):
        if label.kind is not Kind.CONFIDENCE or label.start < position:
            continue
        line_end, value = _read_line(body, label)
        if value is None:
            before_step = (
                following is not None
                and following.kind in (Kind.ACTION, Kind.ANSWER)
                and not body[line_end : following.start].strip()
            )
            is_short = line_end - label.end <= _MAX_NON_NUMERIC_LENGTH
            if not (is_short and (before_step or line_end >= last_line_end)):
                continue
        if confidence is None and label.start < first_step_end:
            confidence = value
        kept.append(body[position : label.start])
        position = line_end
    if position == 0:
        return text, None
    return "".join([*kept, body[position:]]).rstrip(), confidence


def _read_line(body: str, label: Label) -> tuple[int, float | None]:
    """Return the end and value of a confidence line. A heading's value is on the next line."""
    line = _LINE.match(body, label.end)
    if line and (value := _value(line["value"])) is not None:
        return line.end(), value
    return body.find("\n", label.end) + 1 or len(body), None


def _value(text: str) -> float | None:
    match = _NUMBER.fullmatch(text)
    if not match or float(match["number"]) > 100:
        return None
    is_percentage = match["percent"] or float(match["number"]) > 1
    # An exponent avoids the rounding error of a division: 99.9 / 100 != 0.999.
    return float(match["number"] + ("e-2" if is_percentage else ""))


def _end_of_first_step(labels: list[Label], length: int) -> int:
    """Where the first action or answer ends. Any later steps were made up by the model."""
    step = None
    for label in labels:
        if step is Kind.ANSWER and label.kind is Kind.QUESTION:
            return label.start
        if step is Kind.INPUT and label.kind is not Kind.CONFIDENCE:
            return label.start
        if step is Kind.ACTION and label.kind in (Kind.OBSERVATION, Kind.THOUGHT, Kind.ACTION):
            return label.start
        if step is not Kind.ANSWER and label.kind in (Kind.ACTION, Kind.INPUT, Kind.ANSWER):
            step = label.kind
    return length
