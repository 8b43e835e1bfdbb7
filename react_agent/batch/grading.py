"""The default grader, which looks for the expected answer in a run's output."""

import ast
import json
import re
import unicodedata
from contextlib import suppress
from decimal import Decimal
from typing import Any

# A number, a Chinese or Japanese character, or a word of any other script.
_TOKEN = re.compile(
    r"((?:(?<!\w)-)?\d++(?:,\d{3}(?!\d))*+(?:\.\d++)?)|[\u3040-\u9fff]|[^\W\d_\u3040-\u9fff]++"
)

# A worked solution ends in "#### 18" in GSM8K, and has its answer in "\boxed{18}" in MATH.
_SOLUTION = re.compile(r"(?<!#)#### *+([^\n#]++)\Z|\\boxed\{((?:[^{}]|\{[^{}]*+\})++)\}")
_ANSWER_KEYS = ("value", "aliases", "text")  # Where TriviaQA and SQuAD keep their answers.
_ADJACENT_STRINGS = re.compile(r"""(?<=['"])\s+(?=['"])""")  # NumPy prints arrays without commas.

_OPTION = re.compile(r"\(?([A-Ja-j])[.)]?")
# A letter that is not part of a word, an abbreviation or a unit.
_LETTER = re.compile(r"(?<![a-zà-ž\d'’.°-])[a-j](?![a-zà-ž\d'’-]|\.[a-z])", re.IGNORECASE)
_NEXT_WORD = re.compile(r" +(?!(?:is|was|seems|and|or|because|since)\b)[\"“]?\w")
_MARKUP = r"[\s:*_(\[{\"']*\Z"
_SENTENCE_START = re.compile(rf"(?:\A|[.!?\n]){_MARKUP}")
_CONCLUSION = re.compile(
    rf"(?:answer(?: is| would be)?|correct \w+ is|\bso|therefore,?|thus,?|boxed|答案是?)"
    rf"(?: option)?{_MARKUP}",
    re.IGNORECASE,
)
_REJECTION = re.compile(rf"(?:\bnot|n['’]t|\bnor|\bthan)(?: option)?{_MARKUP}", re.IGNORECASE)
_LABEL_END = re.compile(r"[*_]*(?:[.):\n]|,(?! *\w\b)| +(?:[-–—(]|is correct|because))")
_CONTEXT = 40


def contains_answer(output: str, expected: str) -> bool:
    """Whether the output contains an accepted answer, ignoring case, punctuation and number format.

    `expected` may be one answer, a list of accepted answers, or a worked solution that marks its
    result. If it is a letter from A to J, the output must choose that option and no other.
    """
    return any(_matches(output, answer) for answer in _accepted_answers(expected.strip()))


def _accepted_answers(expected: str) -> list[str]:
    data = _parse(expected)
    if isinstance(data, dict):
        found = [data[key] for key in _ANSWER_KEYS if key in data]
        data = [item for one in found for item in (one if isinstance(one, list) else [one])]
    # A list of numbers alone, such as [1, 2, 3], is more likely to be the answer itself.
    if isinstance(data, list) and any(isinstance(item, str) for item in data):
        return [text for item in data if item is not None and (text := str(item).strip())]
    results = _SOLUTION.findall(expected)
    return ["".join(results[-1]).strip() if results else expected]


def _parse(text: str) -> Any:
    """A list or a dict, as JSON, pandas or NumPy writes it. Any other text gives `None`."""
    if not text.startswith(("[", "{")):
        return None
    with suppress(ValueError, RecursionError):
        return json.loads(text)
    with suppress(ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
        return ast.literal_eval(_ADJACENT_STRINGS.sub(", ", text))
    return None


def _matches(output: str, answer: str) -> bool:
    if option := _OPTION.fullmatch(answer):
        return _chosen_options(unicodedata.normalize("NFKC", output)) == {option[1].upper()}
    wanted = _tokens(answer)
    return wanted in _tokens(output) if wanted.strip() else answer in output


def _chosen_options(output: str) -> set[str]:
    """The letter that the output concludes with or opens with, or else all that it puts forward."""
    named: set[str] = set()
    concluded = opening = None
    for found in _LETTER.finditer(output):
        letter, start = found[0], found.start()
        before = output[max(start - _CONTEXT, 0) : start]
        may_be_a_word = letter in "aiI" or (letter == "A" and _SENTENCE_START.search(before))
        if (may_be_a_word and _NEXT_WORD.match(output, found.end())) or _REJECTION.search(before):
            continue
        named.add(letter.upper())
        if _CONCLUSION.search(before) and not output.startswith((" or ", " and "), found.end()):
            concluded = letter
        elif not before.strip(" *_([\n") and _LABEL_END.match(output, found.end()):
            opening = letter
    chosen = concluded or opening
    return {chosen.upper()} if chosen else named


def _tokens(text: str) -> str:
    found = _TOKEN.finditer(unicodedata.normalize("NFKC", text).casefold())
    return f" {' '.join(_number(token[0]) if token[1] else token[0] for token in found)} "


def _number(text: str) -> str:
    digits = f"{Decimal(text.replace(',', '')):f}"
    return digits.rstrip("0").rstrip(".") if "." in digits else digits
