"""Splits an expression into tokens, and normalises the many ways to write each operator."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from react_agent.tools.arithmetic.numbers import CalculationError
from react_agent.tools.arithmetic.operations import FUNCTIONS

MAX_LENGTH = 2000
"""The most characters in an expression."""

_FULL_WIDTH = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}
_SYMBOLS = str.maketrans("×✕✖·⋅∗÷∕−–—[]{}【】", "******//---[]()()")
_SUPERSCRIPTS = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹⁻", "0123456789-")
_SUPERSCRIPT_RUN = re.compile("[⁰¹²³⁴⁵⁶⁷⁸⁹⁻]+")
_SPELLINGS = {
    r"\b(?:math|np|numpy)\.|\\left|\\right|[$€£¥￥₹]": "",
    r"\*\*|to the power of": "^",
    r"\\times|\\cdot|multiplied by|\btimes\b|乘以?": "*",
    r"\\div|divided by|除以": "/",
    r"\bplus\b|加上?": "+",
    r"\bminus\b|减去?": "-",
    r"\bper ?cent\b|\\%": "%",
    r"\bmodulo\b": "mod",
    r"\bsquared\b": "^2",
    r"\bcubed\b": "^3",
    r"√|\\sqrt|(?:the )?square root of": " sqrt ",
    r"π|\\pi": " pi ",
    r"\bdeg(?:rees?)?\b(?! *\()": "°",
    r"\barc(?=sin|cos|tan)": "a",
    # An x means multiplication in `2 x 3`, but not in `2x + 3` or `0xff`.
    r"(?<![a-z])(?<!\b0)x(?= *[\d.(])|(?<= )x(?= +(?:-[\d.(]|[a-z]))": "*",
    # `10 % 3` and `10 % -3` are remainders, while `10% - 3` has a percentage.
    r"%(?= *[\d.(])|(?<= )%(?= *(?:-[\d.(]|(?!of)[a-z]))": " mod ",
}
_REWRITES = [(re.compile(pattern), replacement) for pattern, replacement in _SPELLINGS.items()]
_TOKEN = re.compile(
    r"""(?P<number> 0x[0-9a-f]+
          | (?: (?:[1-9]\d{0,2}(?:,\d{3})+(?!\d) | \d+(?:_\d+)*) (?:\.\d*)? | \.\d+ )
            (?:e[-+]?\d+)? )
      | log10 | log2 | atan2 | [a-z_]+ | // | !! | ,\s | \S""",
    re.VERBOSE | re.ASCII,
)
# A comma before a zero groups thousands, since nobody writes 000 or 050 as an argument.
_SEPARATING_COMMA = re.compile(r",(?!0)")


@dataclass(frozen=True, slots=True)
class Token:
    """A number, a name or a symbol."""

    text: str
    is_number: bool = False


def tokenize(expression: str) -> list[Token]:
    """The tokens of `expression`, in lower case and with ASCII operators."""
    if len(expression) > MAX_LENGTH:
        raise CalculationError(f"The expression is too long. The limit is {MAX_LENGTH} characters.")
    matches = list(_TOKEN.finditer(_normalise(expression)))
    if not matches:
        raise CalculationError("The expression is empty. Give one such as (2 + 3) * 4.")
    return list(_tokens(matches))


def _normalise(expression: str) -> str:
    text = " ".join(expression.translate(_FULL_WIDTH).translate(_SYMBOLS).lower().split())
    text = text.strip("`'\"= ").rstrip("=? ")
    text = _SUPERSCRIPT_RUN.sub(lambda run: f"^({run[0].translate(_SUPERSCRIPTS)})", text)
    for pattern, replacement in _REWRITES:
        text = pattern.sub(replacement, text)
    return text


def _tokens(matches: list[re.Match[str]]) -> Iterator[Token]:
    commas_separate = [False]  # A stack, with one entry for each open bracket.
    texts = [match[0] for match in matches]
    for index, match in enumerate(matches):
        text = match[0]
        if text in ("(", "["):
            in_list = text == "[" and index > 1 and texts[index - 1] == "("
            commas_separate.append(
                _commas_separate_arguments(texts, index - 1 if in_list else index)
            )
        elif text in (")", "]") and len(commas_separate) > 1:
            commas_separate.pop()
        if match["number"] and commas_separate[-1]:
            first, *others = _SEPARATING_COMMA.split(text)
            yield Token(first, is_number=True)
            for other in others:
                yield from (Token(","), Token(other, is_number=True))
        else:
            yield Token(text.strip() or text, is_number=bool(match["number"]))


def _commas_separate_arguments(texts: list[str], bracket: int) -> bool:
    """Whether the commas inside numbers separate a function's arguments, not thousands.

    They do in `max(1,234)`. They do not in `max(1,234, 5)`, where a comma and a space do that.
    """
    function = FUNCTIONS.get(texts[bracket - 1]) if bracket else None
    if not function or not function.takes_list:
        return False
    depth = 0
    for text in texts[bracket:]:
        depth += (text == "(") - (text == ")")
        if depth == 0 or (depth == 1 and text == ", "):
            return depth == 0
    return True
