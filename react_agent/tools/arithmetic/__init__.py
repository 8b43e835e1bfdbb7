"""Evaluates arithmetic as people and models write it, exactly where possible, in bounded time."""

from react_agent.tools.arithmetic.grammar import evaluate
from react_agent.tools.arithmetic.numbers import CalculationError, format_number
from react_agent.tools.arithmetic.tokens import tokenize

__all__ = ["CalculationError", "calculate"]


def calculate(expression: str) -> str:
    """The value of `expression`, as text. Raises `CalculationError`, which names the cause."""
    return format_number(evaluate(tokenize(expression)))
