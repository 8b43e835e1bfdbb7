"""Decides whether a conclusion gives the expected number."""

import re
from dataclasses import dataclass, replace
from decimal import Decimal
from fractions import Fraction

from react_agent.batch.graders.conclusion import DENIAL, TURN, Conclusion
from react_agent.batch.graders.numerals import in_digits

_UNITS = {
    "km": "km|kilomet(?:er|re)s?|公里|千米",
    "cm": "cm|centimet(?:er|re)s?|厘米",
    "mm": "mm|millimet(?:er|re)s?|毫米",
    "m": "m|met(?:er|re)s?|米",
    "mile": "mi|miles?|英里",
    "foot": "ft|feet|foot|英尺",
    "inch": "inch(?:es)?|英寸",
    "kg": "kg|kilo(?:gram)?s?|公斤|千克",
    "g": "g|grams?|克",
    "pound": "lbs?|pounds?|磅",
    "litre": "l|lit(?:er|re)s?|升",
    "celsius": "° ?c|(?:degrees? )?celsius|摄氏度",
    "fahrenheit": "° ?f|(?:degrees? )?fahrenheit|华氏度",
    "second": "sec|seconds?|秒",
    "minute": "min|minutes?|分钟",
    "hour": "h|hours?|个?小时",
    "day": "days?|天",
    "year": "years?|年|岁",
    "dollar": "dollars?|usd|美元",
    "euro": "euros?|eur|欧元",
    "yuan": "yuan|元",
}
_UNIT = "|".join(f"(?P<{name}>{forms})" for name, forms in _UNITS.items())
_NUMBER = re.compile(
    r"(?<![\d.a-z])(?P<digits>(?:(?<![\d)])-)?\d{1,100}+(?:\.\d{1,100}+)?)"
    rf"(?:/(?P<under>[1-9]\d{{0,99}}+)(?![./]\d))?(?P<percent>%)?(?: ?(?:{_UNIT})(?![a-z]))?",
    re.IGNORECASE,
)
_OPERATOR = r"(?:[-+*×x÷/^]|\\times|plus|minus|times|(?:multiplied|divided) by|[加减乘除][上去以]?)"
_OPERAND_BEFORE = re.compile(
    rf"(?:[\d)%] ?{_OPERATOR}|\b(?:divide|multiply|add|subtract)) ?[($]*\Z"
)
_OPERAND_AFTER = re.compile(rf"\)* ?{_OPERATOR} ?[($]*-?\d|(?<=%) of \$?\d")
_SET_ASIDE = re.compile(
    rf"(?:{DENIAL}(?: (?:be|equal|to|exactly|have|in))*|\bthan|\b(?:out|instead) of|比) ?[$€£¥]?\Z",
    re.IGNORECASE,
)
_REJECTED = re.compile(r" is (?:not|wrong|incorrect)|是错|不对|不是", re.IGNORECASE)
_CHOICE = re.compile(
    r",? ?(?:or|to|-|–|~|或者?|还是|到|至) ?(?:maybe |perhaps )?[$€£¥]?", re.IGNORECASE
)
_RESULT = re.compile(
    r"(?:[=≈]|equals|等于|total(?: of| is|:)|[一总]共[有是]?) ?[$€£¥]?\Z", re.IGNORECASE
)
_DATE = re.compile(r"\b(?:in|of|since|by|year) \Z", re.IGNORECASE)
_ASIDE = re.compile(
    r"\([^()=]*+\)|(?:, (?:which|each|with|as)|\bbecause|, since)\b[^,;]*+|因为[^,;]*+"
)
_IN_A_WORD = re.compile("[二三四五六七八九](?=[角边川方季周国星金官])|(?<=星期)[一二三四五六]")
_CONTEXT = 30


@dataclass(frozen=True)
class Quantity:
    value: Fraction
    decimals: int
    is_percentage: bool
    unit: str | None

    @classmethod
    def of(cls, found: re.Match[str]) -> "Quantity":
        value = Fraction(Decimal(found["digits"])) / int(found["under"] or 1)
        unit = next((name for name in _UNITS if found[name]), None)
        return cls(value, len(found["digits"].partition(".")[2]), bool(found["percent"]), unit)

    @classmethod
    def parse(cls, text: str) -> "Quantity | None":
        """The quantity, if the text is one and no more."""
        found = _NUMBER.fullmatch(in_digits(text).strip(" .$€£¥"))
        return found and cls.of(found)

    @property
    def is_year(self) -> bool:
        return self.value.denominator == 1 and 1000 <= self.value <= 2100

    def accepts(self, given: "Quantity") -> bool:
        """50% is both 0.5 and 50. A rounded decimal must have three significant digits."""
        if self.unit and given.unit and self.unit != given.unit:
            return False
        values = [given.value]
        if self.is_percentage != given.is_percentage:
            values = values if abs(given.value) >= 1 else []
            values.append(given.value * 100 if self.is_percentage else given.value / 100)
        return any(self._is_close(value, given.decimals) for value in values)

    def _is_close(self, value: Fraction, decimals: int) -> bool:
        if round(value, 12) == round(self.value, 12):  # Floats end in noise.
            return True
        if self.decimals >= 2 and abs(self.value) * 10**self.decimals >= 100:
            return round(value, self.decimals) == self.value
        is_precise = decimals > 0 and abs(value) * 10**decimals >= 100
        return is_precise and not self.decimals and round(self.value, decimals) == value


def gives_quantity(conclusion: Conclusion, expected: Quantity, question: str) -> bool | None:
    """`None` if the expected number is one of several that could be meant."""
    given = {Quantity.of(found).value for found in _NUMBER.finditer(in_digits(question))}
    sentences = [in_digits(_IN_A_WORD.sub("某", one)) for one in conclusion.sentences]
    turns = TURN.split("\n".join(sentences))
    if len(turns) == 1 and sentences and Quantity.parse(sentences[0].rstrip("。")):
        turns = sentences[:1]  # A bare number, and then its explanation.
    found: list[_Candidate] = []
    while turns and not found:  # The last turn of thought that has a number is the conclusion.
        part = turns.pop()
        found = _candidates(_ASIDE.sub("", part)) or _candidates(part)
    if not any(expected.accepts(one.quantity) for one in found):
        return (
            None if any(expected.accepts(one.quantity) for one in _stated(turns, found)) else False
        )
    if any(one.is_alternative and not expected.accepts(one.quantity) for one in found):
        return None
    if len(sentences) == 1 and conclusion.is_labelled and not any(one.is_result for one in found):
        found = found[:1] if found[0].opens else found
    elif found[-1].is_result:
        found = found[-1:]
    for is_likely in (
        lambda one: one.quantity.value not in given,
        lambda one: one.quantity.is_year if expected.is_year else not one.is_date,
        lambda one: one.quantity.value != 1 or expected.value == 1 or "1" in conclusion.text,
        lambda one: not expected.unit or one.quantity.unit == expected.unit,
    ):
        found = list(filter(is_likely, found)) or found
    grades = {expected.accepts(one.quantity) for one in found}
    return grades.pop() if len(grades) == 1 else None


@dataclass(frozen=True)
class _Candidate:
    quantity: Quantity
    opens: bool
    is_result: bool
    is_date: bool
    is_alternative: bool


def _candidates(text: str) -> list[_Candidate]:
    """The numbers that the text puts forward: not operands, nor those that it denies."""
    found: list[_Candidate] = []
    last_end = None
    for number in _NUMBER.finditer(text):
        start, end, quantity = number.start(), number.end(), Quantity.of(number)
        before = text[max(start - _CONTEXT, 0) : start]
        is_alternative = last_end is not None and bool(_CHOICE.fullmatch(text, last_end, start))
        last_end = end
        if not (
            _OPERAND_BEFORE.search(before)
            or _OPERAND_AFTER.match(text, end)
            or _SET_ASIDE.search(before)
            or _REJECTED.match(text, end)
        ):
            if is_alternative and found:
                found[-1] = replace(found[-1], is_alternative=True)
            is_date = quantity.is_year and bool(_DATE.search(before) or quantity.unit == "year")
            opens = start <= len("about $")
            found.append(
                _Candidate(quantity, opens, bool(_RESULT.search(before)), is_date, is_alternative)
            )
    return found


def _stated(turns: list[str], last: list[_Candidate]) -> list[_Candidate]:
    """The earlier numbers that may still be the answer, since no result has replaced them."""
    return [] if any(one.is_result for one in last) else _candidates("\n".join(turns))
