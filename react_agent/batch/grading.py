"""The default grader, which looks for the expected answer in a run's output."""

import re
import unicodedata
from decimal import Decimal

# A number, a Chinese or Japanese character, or a word of any other script.
_TOKEN = re.compile(
    r"((?:(?<!\w)-)?\d++(?:,\d{3}(?!\d))*+(?:\.\d++)?)|[\u3040-\u9fff]|[^\W\d_\u3040-\u9fff]++"
)


def contains_answer(output: str, expected: str) -> bool:
    """Whether the output contains `expected`, ignoring case, punctuation and number format."""
    wanted = _tokens(expected)
    return wanted in _tokens(output) if wanted.strip() else expected.strip() in output


def _tokens(text: str) -> str:
    found = _TOKEN.finditer(unicodedata.normalize("NFKC", text).casefold())
    return f" {' '.join(_number(token[0]) if token[1] else token[0] for token in found)} "


def _number(text: str) -> str:
    digits = f"{Decimal(text.replace(',', '')):f}"
    return digits.rstrip("0").rstrip(".") if "." in digits else digits
