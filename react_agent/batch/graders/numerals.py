"""Rewrites numbers in digits, so that "3.5 million", "350万" and "3,500,000" are the same."""

import re
from decimal import Decimal

from text_to_num import alpha2digit

_DIGITS = r"\d++(?:\.\d++)?"
_SCALES = {"dozen": 12, "k": 1000, "千": 1000, "万": 10**4, "百万": 10**6, "千万": 10**7}
_SCALES |= {"bn": 10**9, "亿": 10**8, "万亿": 10**12}
_SCALES |= {
    str(10**power): 10**power for power in (2, 3, 6, 9, 12)
}  # As `alpha2digit` writes them.
_SCALED = re.compile(
    rf"(?<![\d.])({_DIGITS})(?: ?(万亿|[百千]万|[万亿]|千(?![克米瓦卡])|k\b|bn\b)"
    r"| (dozen|100|1(?:000){1,4})\b)"
)
_CHINESE = re.compile(
    r"(?<![\d.十百千万亿])(?<!\d )负?(?!十分(?![之钟]))[零〇一二两三四五六七八九十]"
    r"(?:[零〇一二两三四五六七八九十万亿]|百(?!分)|千(?![克米瓦卡]))*+(?:点[零〇一二三四五六七八九]++)?"
)
_NOT_A_COUNT = re.compile(
    r"(?<=\bno )one\b|(?<=\bthe )one\b|(?<=\bwhich )one\b|\bone(?= of\b)"
    r"|(?<=[唯之统万同])(?<!分之)一|一(?=[共些样定般下起直致切旦])",
    re.IGNORECASE,
)
_HIDDEN = "\u2060"  # Keeps a word from being read as a number.

_BEFORE_WORDS = [
    (r"\\[dt]?frac\{(-?\d++)\}\{(\d++)\}", r"\1/\2"),
    (r"(?<=\d)(?:\{,\}|,)(?=\d{3}(?!\d))", ""),
    (r"(?<![\w.])\.(?=\d)", "0."),
    (r"\ba(?= dozen\b)", "1"),
    (r"(?<=[a-z])-(?=(?:half|third|quarter|fourth|fifth)s?\b)", " "),
    ("百分之", f"{_HIDDEN}%"),
    ("零下", "负"),
    ("一半", "1/2"),
]
_AFTER_WORDS = [
    (r"(?<=\d) and a half\b", ".5"),
    (r"\b(?:1 |a )?half\b", "1/2"),
    (r"\b(\d) quarters?\b", r"\1/4"),
    (r"\b(\d) ([3-9]|10)(?:rd|th)s?\b", r"\1/\2"),
    (r"(?<!\d)(\d++)分之(\d++)", r"\2/\1"),
    (rf"{_HIDDEN}%({_DIGITS})", r"\1%"),
    (r"(?<=\d) ?(?:per ?cent\b|\\?%)", "%"),
    (r"(?:(?<![\d)] )\bminus |\bnegative |负)(?=\d)", "-"),
    (r"(?<![\w.])-([$€£¥])(?=\d)", r"\1-"),
    (_HIDDEN, ""),
]
_POWER_OF_TEN = re.compile(rf"(?<![\d.])({_DIGITS})(?:e| ?[×x*] ?10\^)\{{?([-+]?\d\d?)\b\}}?")


def in_digits(text: str) -> str:
    """The text with each English or Chinese number as a decimal, a fraction or a percentage."""
    text = _NOT_A_COUNT.sub(lambda word: _HIDDEN.join(word[0]) if len(word[0]) > 1 else "壹", text)
    text = _rewrite(text, _BEFORE_WORDS)
    text = alpha2digit(_CHINESE.sub(_chinese_number, text), "en", 0)
    text = _SCALED.sub(lambda found: _times(found[1], _SCALES[found[2] or found[3]]), text)
    text = _POWER_OF_TEN.sub(lambda found: _times(found[1], Decimal(10) ** int(found[2])), text)
    return _rewrite(text, _AFTER_WORDS).replace("壹", "一")


def _rewrite(text: str, rules: list[tuple[str, str]]) -> str:
    for pattern, replacement in rules:
        text = re.sub(pattern, replacement, text, flags=re.IGNORECASE)
    return text


def _chinese_number(found: re.Match[str]) -> str:
    from cn2an import cn2an  # It is slow to import.

    try:
        return _times(str(cn2an(found[0], "smart")), 1)
    except (ValueError, ArithmeticError):  # These characters also make ordinary words.
        return found[0]


def _times(digits: str, scale: int | Decimal) -> str:
    return f"{(Decimal(digits) * scale).normalize():f}"
