"""The built-in calculator tool."""

from langchain_core.tools import ToolException, tool

from react_agent.tools.arithmetic import CalculationError, calculate


@tool
def calculator(expression: str) -> str:
    """Work out an arithmetic expression, such as (2 + 3) * 4."""
    try:
        return calculate(expression)
    except CalculationError as error:
        raise ToolException(str(error)) from None
