"""Evaluates tokens by recursive descent, with one method for each level of precedence."""

from fractions import Fraction

from react_agent.tools.arithmetic.numbers import CalculationError, Number, read_number
from react_agent.tools.arithmetic.operations import CONSTANTS, FUNCTIONS, apply
from react_agent.tools.arithmetic.tokens import Token

MAX_DEPTH = 50
"""The deepest allowed nesting of brackets, signs and powers."""

_END = Token("")
_CLOSERS = {"(": ")", "[": "]"}
_SCALES = {
    "%": Fraction(1, 100),
    "thousand": Fraction(10**3),
    "million": Fraction(10**6),
    "billion": Fraction(10**9),
    "trillion": Fraction(10**12),
}
_KNOWN_WORDS = {*FUNCTIONS, *CONSTANTS, *_SCALES, "of", "off"}


def evaluate(tokens: list[Token]) -> Number:
    """The value of a whole expression."""
    for token in tokens:
        if token.text.isidentifier() and token.text not in _KNOWN_WORDS:
            raise CalculationError(
                f"Unknown name {token.text[:30]!r}. Use only numbers, + - * / ^ and functions "
                "like sqrt, with no words, units or variables."
            )
    evaluator = _Evaluator(tokens)
    value = evaluator.sum()
    evaluator.expect(_END.text)
    return value


class _Evaluator:
    def __init__(self, tokens: list[Token]) -> None:
        self._tokens = [*tokens, _END]
        self._position = 0
        self._depth = 0

    def sum(self) -> Number:
        total, is_percentage = self._term()
        while sign := self._accept("+", "-"):
            term, adds_percentage = self._term()
            if adds_percentage and not is_percentage:  # 80 + 15% is 92, as on a desk calculator
                term = apply("*", total, term)
            total = apply(sign, total, term)
        return total

    def expect(self, text: str) -> None:
        if self._next.text != text:
            raise self._unexpected(missing=text)
        self._position += 1

    def _term(self) -> tuple[Number, bool]:
        """Evaluate a product. Also return whether it is a bare percentage, such as `15%`."""
        value = self._signed()
        is_percentage = self._tokens[self._position - 1].text == "%"
        while (
            operator := self._accept("*", "/", "//", "mod", "of", "off") or self._implied_operator()
        ):
            if operator == "off":
                value = apply("-", Fraction(1), value)
            value = apply("*" if operator in ("of", "off") else operator, value, self._signed())
            is_percentage = False
        return value, is_percentage

    def _implied_operator(self) -> str | None:
        """Return `*` where it is implied, as in `2(3 + 4)`, `2pi` and `(1 + 2)3`, but not `2 3`."""
        text = self._next.text
        after_bracket = self._next.is_number and self._tokens[self._position - 1].text == ")"
        return (
            "*" if after_bracket or text == "(" or text in FUNCTIONS or text in CONSTANTS else None
        )

    def _signed(self) -> Number:
        self._depth += 1
        if self._depth > MAX_DEPTH:
            raise CalculationError(
                f"The expression is nested too deeply. The limit is {MAX_DEPTH}."
            )
        if sign := self._accept("+", "-"):
            value = apply(sign, Fraction(0), self._signed())
        else:
            value = self._suffixed()
            if self._accept("^"):
                value = apply("^", value, self._signed())
        self._depth -= 1
        return value

    def _suffixed(self) -> Number:
        value = self._atom()
        while suffix := self._accept("!", "°", *_SCALES):
            if suffix in _SCALES:
                value = apply("*", value, _SCALES[suffix])
            else:
                value = apply("factorial" if suffix == "!" else "radians", value)
        return value

    def _atom(self) -> Number:
        token = self._next
        if token.is_number:
            self._position += 1
            return read_number(token.text)
        if opener := self._accept(*_CLOSERS):
            value = self.sum()
            self.expect(_CLOSERS[opener])
            return value
        if constant := self._accept(*CONSTANTS):
            return CONSTANTS[constant]
        if function := self._accept(*FUNCTIONS):
            return apply(function, *self._arguments(function))
        raise self._unexpected()

    def _arguments(self, function: str) -> list[Number]:
        if not self._accept("("):
            return [self._signed()]  # as in √16
        in_list = FUNCTIONS[function].max_args is None and self._accept("[")
        arguments = [self.sum()]
        while self._accept(","):
            arguments.append(self.sum())
        if in_list:
            self.expect("]")
        self.expect(")")
        return arguments

    @property
    def _next(self) -> Token:
        return self._tokens[self._position]

    def _accept(self, *texts: str) -> str | None:
        text = self._next.text
        if text not in texts:
            return None
        self._position += 1
        return text

    def _unexpected(self, missing: str = "") -> CalculationError:
        token = self._next
        if token is _END:
            what = f"A closing {missing!r}" if missing else "A number"
            return CalculationError(f"{what} is missing at the end of the expression.")
        if token.text == ",":
            return CalculationError(
                "A comma is ambiguous here. Write decimals with a point, as in 1.5, "
                "and give one expression at a time."
            )
        if token.text == "=":
            return CalculationError("Equations cannot be solved. Give one side only, without '='.")
        if token.is_number:
            return CalculationError(f"An operator is missing before {token.text[:30]}.")
        return CalculationError(f"Unexpected {token.text!r}. Give an expression like (2 + 3) * 4.")
