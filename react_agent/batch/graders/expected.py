"""Reads the accepted answers from a cell, in the forms that public data sets use."""

import ast
import json
import re
from contextlib import suppress
from typing import Any

# A worked solution ends in "#### 18" in GSM8K, and has its answer in "\boxed{18}" in MATH.
_SOLUTION = re.compile(r"(?<!#)#### *+([^\n#]++)\Z|\\boxed\{((?:[^{}]|\{[^{}]*+\})++)\}")
_ANSWER_KEYS = ("value", "aliases", "text")  # Where TriviaQA and SQuAD keep their answers.
_ADJACENT_STRINGS = re.compile(r"""(?<=['"])\s+(?=['"])""")  # NumPy prints arrays without commas.


def accepted_answers(expected: str) -> list[str]:
    """`expected` may be one answer, a list of them, or a worked solution that marks its result."""
    data = _parse(expected)
    if isinstance(data, dict):
        found = [data[key] for key in _ANSWER_KEYS if key in data]
        data = [item for one in found for item in (one if isinstance(one, list) else [one])]
    # A list of numbers alone, such as [1, 2, 3], is more likely to be the answer itself.
    if isinstance(data, list) and any(isinstance(item, str) for item in data):
        return [text for item in data if item is not None and (text := str(item).strip())]
    return [marked_result(expected) or expected]


def marked_result(solution: str) -> str | None:
    """The result that a worked solution marks, if it marks one."""
    results = _SOLUTION.findall(solution)
    return "".join(results[-1]).strip() if results else None


def _parse(text: str) -> Any:
    """A list or a dict, as JSON, pandas or NumPy writes it. Any other text gives `None`."""
    if not text.startswith(("[", "{")):
        return None
    with suppress(ValueError, RecursionError):
        return json.loads(text)
    with suppress(ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
        return ast.literal_eval(_ADJACENT_STRINGS.sub(", ", text))
    return None
