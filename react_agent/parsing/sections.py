"""Splits a reply into labelled sections, ignoring labels that are part of an input or answer."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from react_agent.parsing.labels import STEP_KINDS, Kind, Label, find_labels

# A server that matches the stop word token by token may leave its start, such as "Observ".
_STOP_WORD_PREFIXES = frozenset("Observation"[:length] for length in range(2, len("Observation")))
_STOP_WORDS = _STOP_WORD_PREFIXES | {"Observation", "观", "观察"}
_QUESTION_NUMBER = re.compile(r"\d")


class Section(NamedTuple):
    """A label and its text. Text before the first label counts as a thought."""

    kind: Kind
    text: str
    start: int
    """Where the label starts in the reply."""
    end: int
    """Where the text ends in the reply."""


def split_sections(body: str) -> list[Section]:
    """The sections of an unwrapped reply, up to and including its first Final Answer."""
    labels = [label for label in find_labels(body) if label.kind is not Kind.CONFIDENCE]
    if not labels or labels[0].start > 0:
        labels.insert(0, Label(Kind.THOUGHT, 0, 0, 0, ""))
    return list(_sections(body, labels))


def _sections(body: str, labels: list[Label]) -> Iterator[Section]:
    index = 0
    while index < len(labels):
        label = labels[index]
        if label.kind is Kind.ANSWER and not _is_false_start(body, labels, index):
            yield _section(body, label, _end_of_answer(body, labels, index))
            return
        index += 1
        while label.kind is Kind.INPUT and _is_part_of_input(label, labels, index):
            index += 1
        if label.kind is not Kind.ANSWER:
            yield _section(body, label, labels[index].start if index < len(labels) else len(body))


def _is_false_start(body: str, labels: list[Label], index: int) -> bool:
    """Whether `Final Answer:` is empty and followed by a whole action or a second answer label."""
    kinds = [label.kind for label in labels[index + 1 : index + 3]]
    starts_over = kinds == [Kind.ACTION, Kind.INPUT] or kinds[:1] == [Kind.ANSWER]
    return starts_over and not body[labels[index].end : labels[index + 1].start].strip()


def _is_part_of_input(owner: Label, labels: list[Label], index: int) -> bool:
    """Whether the label at `index` is just a line of the input that `owner` introduces.

    Code and lists can hold lines like `    action: str`, `# Thought: ...` and `Question: ...`.
    """
    if index == len(labels):
        return False
    if labels[index].kind is Kind.QUESTION:
        return not _starts_new_round(labels, index)
    return labels[index].indent >= owner.indent + 2


def _starts_new_round(labels: list[Label], question: int) -> bool:
    return question + 1 < len(labels) and labels[question + 1].kind in STEP_KINDS


def _end_of_answer(body: str, labels: list[Label], answer: int) -> int:
    """Where an answer ends: at the end of the reply, or where the model invents a new question.

    `Question:` lines that belong to the answer, such as those of a quiz, do not end it.
    """
    questions = [i for i in range(answer, len(labels)) if labels[i].kind is Kind.QUESTION]
    for index in questions:
        if _starts_new_round(labels, index):
            return labels[index].start
    if len(questions) == 1:
        question = labels[questions[0]]
        before = body[labels[answer].end : question.start].rstrip()
        announced = not before or before.endswith((":", "："))
        listed = question.indent or _QUESTION_NUMBER.search(body, question.start, question.end)
        if not announced and not listed and "\n" not in body[question.end :]:
            return question.start
    return len(body)


def _section(body: str, label: Label, end: int) -> Section:
    text = body[label.end : end].rstrip()
    if end == len(body):
        text = _without_stop_word(text, label.kind)
    text = _without_stray_fence(text)
    end = label.end + len(text)
    if label.open_emphasis:
        text = _without_closing_emphasis(text, label.open_emphasis)
    return Section(label.kind, text, label.start, end)


def _without_stop_word(text: str, kind: Kind) -> str:
    head, newline, last_line = text.rpartition("\n")
    if kind is Kind.ANSWER:
        is_fragment = last_line in _STOP_WORD_PREFIXES or last_line == "Observation:"
    else:
        word = last_line.strip(" *#_").rstrip(" 0123456789").capitalize()
        # After several lines of input, a lone "O" is more likely data than part of the stop word.
        is_fragment = word in _STOP_WORDS or (last_line == "O" and "\n" not in head.strip())
    return head.rstrip() if newline and is_fragment else text


def _without_stray_fence(text: str) -> str:
    """Drop a closing code fence whose opening was in the prompt or in an earlier section."""
    if text.endswith("\n```") and text.count("```") == 1 and text[:-3].strip():
        return text[:-3].rstrip()
    return text


def _without_closing_emphasis(text: str, emphasis: str) -> str:
    line, newline, rest = text.partition("\n")
    if line.rstrip().endswith(emphasis):
        return line.rstrip().removesuffix(emphasis) + newline + rest
    if text.endswith(emphasis):
        return text.removesuffix(emphasis)
    return line.replace(emphasis, "", 1) + newline + rest
