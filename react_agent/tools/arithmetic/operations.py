"""The operators, functions and constants. Costly ones check their operands' size first."""

import math
import operator
import statistics
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from functools import reduce

from react_agent.tools.arithmetic.numbers import (
    MAX_DIGITS,
    CalculationError,
    Number,
    bounded,
    format_number,
    out_of_range,
)

MAX_FACTORIAL = 1400
"""Roughly the largest number whose factorial fits in `MAX_DIGITS` digits."""


@dataclass(frozen=True, slots=True)
class Operation:
    """A function and how many arguments it takes. `max_args` is None if there is no limit."""

    function: Callable[..., Number | int]
    min_args: int = 1
    max_args: int | None = 1

    @property
    def takes_list(self) -> bool:
        """Whether a call with one argument would be wrong or pointless."""
        return self.min_args > 1 or self.max_args is None


def apply(name: str, *arguments: Number) -> Number:
    """Apply an operator or a function, and turn any failure into a `CalculationError`."""
    operation = _OPERATORS.get(name) or FUNCTIONS[name]
    if not operation.min_args <= len(arguments) <= (operation.max_args or len(arguments)):
        counts = " or ".join(map(str, sorted({operation.min_args, operation.max_args or 1})))
        raise CalculationError(f"{name} takes {counts} argument(s), not {len(arguments)}.")
    try:
        return bounded(operation.function(*arguments))
    except ZeroDivisionError:
        raise CalculationError("Division by zero is undefined.") from None
    except OverflowError:
        raise out_of_range() from None
    except CalculationError:
        raise
    except ValueError:
        shown = " and ".join(format_number(argument)[:30] for argument in arguments)
        raise CalculationError(f"{name} has no real value for {shown}.") from None


def _as_integer(value: Number) -> int:
    if value != int(value):
        raise CalculationError(f"A whole number is needed, not {format_number(value)[:30]}.")
    return int(value)


def _power(base: Number, exponent: Number) -> Number:
    if base == 0 and exponent < 0:
        raise ZeroDivisionError
    if isinstance(base, Fraction) and isinstance(exponent, Fraction):
        root = _exact_root(base, exponent.denominator)
        if root is not None:
            digits = math.log10(max(abs(root.numerator), root.denominator))
            if digits == 0 or abs(exponent.numerator) <= MAX_DIGITS / digits:
                return root**exponent.numerator
        if base < 0 and exponent.denominator % 2:  # an odd root of a negative number is real
            return _power(float(-base), exponent) * (-1 if exponent.numerator % 2 else 1)
    result = math.pow(base, exponent)
    if result == 0 and base != 0:
        raise out_of_range()
    return result


def _exact_root(value: Fraction, degree: int) -> Fraction | None:
    if degree == 1:
        return value
    if degree == 2:
        root = Fraction(math.isqrt(abs(value.numerator)), math.isqrt(value.denominator))
    elif degree <= 100 and max(abs(value.numerator), value.denominator) < 1e300:
        root = Fraction(*(round(abs(part) ** (1 / degree)) for part in value.as_integer_ratio()))
    else:
        return None
    root = -root if value < 0 else root
    return root if root**degree == value else None


def _sqrt(value: Number) -> Number:
    return _power(value, Fraction(1, 2))


def _factorial(value: Number) -> int:
    if value > MAX_FACTORIAL:
        raise CalculationError(f"That factorial is too large. The limit is {MAX_FACTORIAL}!.")
    return math.factorial(_as_integer(value))


def _comb(total: Number, chosen: Number) -> int:
    n, k = _as_integer(total), _as_integer(chosen)
    if 0 <= k <= n:
        _check_product(n, min(k, n - k))
    return math.comb(n, k)


def _perm(total: Number, chosen: Number) -> int:
    n, k = _as_integer(total), _as_integer(chosen)
    if 0 <= k <= n:
        _check_product(n, k)
    return math.perm(n, k)


def _check_product(largest_factor: int, factors: int) -> None:
    if factors * len(str(largest_factor)) > 2 * MAX_DIGITS:
        raise out_of_range()


def _round(value: Number, places: Number = Fraction(0)) -> Number:
    """Round halves away from zero, as at school."""
    if abs(Fraction(places)) > MAX_DIGITS:
        raise CalculationError(f"That is too many decimal places. The limit is {MAX_DIGITS}.")
    scale = Fraction(10) ** _as_integer(places)
    rounded = math.floor(abs(Fraction(value)) * scale + Fraction(1, 2)) / scale
    return -rounded if value < 0 else rounded


def _log(value: Number, base: Number | None = None) -> float:
    # math.log takes integers of any size, but would turn a fraction into a float first.
    natural = math.log(int(value) if value == int(value) else value)
    if base is None:
        return natural
    result = natural / _log(base)
    # The quotient for log10(1000) is just under 3, which floor() would make 2.
    return float(round(result)) if math.isclose(result, round(result), rel_tol=4e-16) else result


def _snap_to_zero(function: Callable[[float], float], angle: Number) -> float:
    """Round a tiny result to zero, so that sin(pi) is 0 although the float pi is inexact."""
    result = function(float(angle))
    return 0.0 if abs(result) < 1e-15 * min(abs(float(angle)), 1000) else result


def _tan(angle: Number) -> float:
    if _snap_to_zero(math.cos, angle) == 0:
        raise ValueError("a pole")
    return _snap_to_zero(math.tan, angle)


def _fold(function: Callable[[Number, Number], Number | int]) -> Callable[..., Number]:
    """Extend a function of two numbers to many, bounding each partial result."""
    return lambda *values: reduce(lambda a, b: bounded(function(a, b)), values)


_sum = _fold(operator.add)
_mean = Operation(lambda *values: _sum(*values) / len(values), max_args=None)

_OPERATORS = {
    "+": Operation(operator.add, 2, 2),
    "-": Operation(operator.sub, 2, 2),
    "*": Operation(operator.mul, 2, 2),
    "/": Operation(operator.truediv, 2, 2),
    "//": Operation(operator.floordiv, 2, 2),
    "^": Operation(_power, 2, 2),
}

FUNCTIONS = {
    "sqrt": Operation(_sqrt),
    "cbrt": Operation(lambda value: _power(value, Fraction(1, 3))),
    "pow": Operation(_power, 2, 2),
    "mod": Operation(operator.mod, 2, 2),
    "abs": Operation(abs),
    "round": Operation(_round, max_args=2),
    "floor": Operation(math.floor),
    "ceil": Operation(math.ceil),
    "trunc": Operation(math.trunc),
    "int": Operation(math.trunc),
    "min": Operation(lambda *values: min(values), max_args=None),
    "max": Operation(lambda *values: max(values), max_args=None),
    "sum": Operation(_sum, max_args=None),
    "mean": _mean,
    "avg": _mean,
    "average": _mean,
    "median": Operation(lambda *values: statistics.median(values), max_args=None),
    "exp": Operation(math.exp),
    "ln": Operation(_log),
    "log": Operation(_log, max_args=2),
    "log2": Operation(lambda value: _log(value, 2)),
    "log10": Operation(lambda value: _log(value, 10)),
    "sin": Operation(lambda angle: _snap_to_zero(math.sin, angle)),
    "cos": Operation(lambda angle: _snap_to_zero(math.cos, angle)),
    "tan": Operation(_tan),
    "asin": Operation(math.asin),
    "acos": Operation(math.acos),
    "atan": Operation(math.atan),
    "atan2": Operation(math.atan2, 2, 2),
    "sinh": Operation(math.sinh),
    "cosh": Operation(math.cosh),
    "tanh": Operation(math.tanh),
    "hypot": Operation(math.hypot, max_args=None),
    "radians": Operation(math.radians),
    "degrees": Operation(math.degrees),
    "factorial": Operation(_factorial),
    "comb": Operation(_comb, 2, 2),
    "perm": Operation(_perm, 2, 2),
    "gcd": Operation(_fold(lambda a, b: math.gcd(_as_integer(a), _as_integer(b))), max_args=None),
    "lcm": Operation(_fold(lambda a, b: math.lcm(_as_integer(a), _as_integer(b))), max_args=None),
}

CONSTANTS = {"pi": math.pi, "e": math.e, "tau": math.tau}
