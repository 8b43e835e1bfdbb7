import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from langchain_core.tools import ToolException

from react_agent.tools.calculator import calculator

VALUES = {
    "25 * 4 + 10": "110", "0.1 + 0.2": "0.3", "1/3": "0.333333333333", "1/3*3": "1",
    "10/4": "2.5", "7 // 2": "3", "2^3": "8", "2**3**2": "512", "-2^2": "-4", "2^-2": "0.25",
    "5²": "25", "6 × 7": "42", "3x4": "12", "3 x -4": "-12", "2 X (1+1)": "4", "10x10": "100",
    "9 ÷ 2": "4.5", "5 − 8": "-3", "1,234 + 1": "1235", "1,234,567.5*2": "2469135",
    "15% of 80": "12", "80 * 15%": "12", "80 + 15%": "92", "50% + 10%": "0.6", "20% off 80": "64",
    "100 * (1 + 5%)": "105", "10 + 50% of 8": "14", "10 % 3": "1", "10%3": "1", "10 mod 3": "1",
    "10 % -3": "-2", "10% - 3": "-2.9", "sqrt(16)": "4", "√16 + 9": "13", "2√9": "6",
    "sqrt(2)^2": "2", "math.sqrt(2)": "1.41421356237", "pi": "3.14159265359",
    "2π": "6.28318530718", "2(3+4)": "14", "(1+2)(3+4)": "21", "[1+2]*3": "9", "5!": "120",
    "$12.50 * 4": "50", "2 + 2 =": "4", "2 + 2 = ?": "4", "（１＋２）×３": "9", "007 + 08": "15",
    "1e3 + .5": "1000.5", "0xff": "255", "max(1,234)": "234", "max(1,234, 5)": "1234",
    "max(1,000,2,000)": "2000", "sqrt(1,024)": "32", "round(1,234.567, 1)": "1234.6",
    "sum([100,200,300])": "600", "mean(1, 2)": "1.5", "round(2.5)": "3", "round(2.675, 2)": "2.68",
    "sin(pi)": "0", "sin(30°)": "0.5", "log(8, 2)": "3", "log10(1000)": "3", "ln(e)": "1",
    "(-8)^(1/3)": "-2", "comb(52, 5)": "2598960", "gcd(12, 18)": "6", "1.5 million / 3": "500000",
    "6 times 7 minus 2": "40", "10 divided by 4": "2.5", "1.0001^100000": "22015.4560485",
    "10^15/3": "333333333333333.33", "1/3e20": "3.33333333333e-21", "1^(10^100)": "1", "-0": "0",
    "floor(log10(1000))": "3", "floor(1000^(1/3))": "10", "cbrt(-2)": "-1.25992104989",
    "10 % sqrt(9)": "1", "15 % of 80": "12",
    "2^200": str(2**200), "1000!": str(math.factorial(1000)), "sqrt(10^100)": str(10**50),
}  # fmt: skip

HUGE = [
    "9**9**9", "9**3999999", "factorial(10**9)", "99999!", "round(1, 10**9)", "1e999999999",
    "1e-999999999", "0.5^(10^9)", "(" * 500 + "1" + ")" * 500, "-" * 1000 + "1", "1+" * 5000 + "1",
    "9^999*" * 300 + "9", "2^" * 500 + "2", "comb(10^9, 10^8)", "perm(10^9, 10^8)", "exp(1000)",
    "sqrt " * 300 + "2", "1e308 * pi * 10",
]  # fmt: skip

CAUSES = {
    "1/0": "Division by zero", "5 % 0": "Division by zero", "0^-1": "Division by zero",
    "price * 2": "Unknown name 'price'", "2x + 3": "Unknown name 'x'", "5 km": "Unknown name 'km'",
    "__import__('os')": "Unknown name '__import__'",
    "1,5": "comma is ambiguous", "1,2345": "comma is ambiguous",
    "": "empty", "2 +": "number is missing", "(2 + 3": "closing", "2 3": "operator is missing",
    "1.2.3": "operator is missing", "2 + 2 = 5": "Equations", "sqrt(-1)": "no real value",
    "ln(0)": "no real value", "tan(90°)": "no real value", "2.5!": "whole number",
    "5!!": "Unexpected", "pow(2)": "takes 2 arg",
}  # fmt: skip


@pytest.mark.parametrize("expression", VALUES)
def test_reads_arithmetic_as_people_write_it(expression):
    assert calculator.invoke(expression) == VALUES[expression]


@pytest.mark.parametrize("expression", HUGE, ids=lambda expression: expression[:20])
def test_refuses_huge_work_and_states_the_limit(expression):
    with pytest.raises(ToolException, match="The limit is"):
        calculator.invoke(expression)


@pytest.mark.parametrize("expression", CAUSES)
def test_names_the_cause_of_a_refusal(expression):
    with pytest.raises(ToolException, match=CAUSES[expression]):
        calculator.invoke(expression)


def test_takes_one_string_named_expression():
    assert (calculator.name, list(calculator.args)) == ("calculator", ["expression"])


PIECES = [
    *"0129.,+-*/^%!()[] xe√²°\x00٣", "1,234", "9^999", "1e308", "1e-400", "pi", " of ", "max(",
    "round(", "log(", "comb(", "tan(", "median(", "lcm(", "0x",
]  # fmt: skip


@settings(derandomize=True, database=None, deadline=None, max_examples=400)
@given(st.lists(st.sampled_from(PIECES), max_size=10).map("".join))
def test_any_input_gives_a_number_or_a_reason(expression):
    try:
        result = calculator.func(expression)
    except ToolException as error:
        assert str(error).endswith(".")
    else:
        assert not math.isnan(float(result))
