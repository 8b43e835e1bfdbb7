"""Numbers of bounded size: exact fractions, and floats once a result cannot be exact."""

import math
from decimal import Context, Decimal
from fractions import Fraction

Number = Fraction | float

MAX_DIGITS = 4000
"""The most digits in a result or an intermediate value. Python will not print more than 4,300."""
SIGNIFICANT_DIGITS = 12
"""The digits shown of a rounded result, which are few enough to hide floating-point error."""
_EXACT_DECIMALS = 30
_BOUND = 10**MAX_DIGITS


class CalculationError(ValueError):
    """An expression cannot be evaluated. The message says why, so that a model can correct it."""


def out_of_range() -> CalculationError:
    """The error for a value that is beyond the limits."""
    return CalculationError(
        f"A number is too large or too small. The limit is {MAX_DIGITS} digits, "
        "or 1e308 where the result is not exact."
    )


def bounded(value: Number | int) -> Number:
    """Return `value`, or raise if it is out of range. A very long fraction becomes a float."""
    if isinstance(value, float):
        if not math.isfinite(value):
            raise out_of_range()
        return value
    if abs(value.numerator) < _BOUND and value.denominator < _BOUND:
        return Fraction(value)
    if not 1e-300 < abs(Fraction(value)) < 1e300:
        raise out_of_range()
    return float(value)


def read_number(text: str) -> Number:
    """The exact value of a literal like `1,234.5`, `2e-3` or `0xff`."""
    if text.startswith("0x"):
        return bounded(int(text, 16))
    if abs(int(text.partition("e")[2] or 0)) > MAX_DIGITS:
        raise out_of_range()
    return bounded(Fraction(text.replace(",", "")))


def format_number(value: Number) -> str:
    """Format integers and short decimals in full, and round everything else."""
    if isinstance(value, Fraction) and 10**_EXACT_DECIMALS % value.denominator == 0:
        return f"{_to_decimal(value, MAX_DIGITS + _EXACT_DECIMALS):f}"
    exact = Fraction(value)
    # A large amount gets extra digits, so that its units and cents are not rounded away.
    whole_digits = len(str(abs(int(exact))))
    reliable_digits = 15 if isinstance(value, float) else _EXACT_DECIMALS
    digits = min(max(SIGNIFICANT_DIGITS, whole_digits + 2), reliable_digits)
    rounded = _to_decimal(exact, digits)
    return f"{rounded:f}" if -10 < rounded.adjusted() < reliable_digits else f"{rounded:e}"


def _to_decimal(value: Fraction, digits: int) -> Decimal:
    context = Context(prec=digits)
    return context.normalize(context.divide(value.numerator, value.denominator))
