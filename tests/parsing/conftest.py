import pytest
from langchain_core.tools import tool

from react_agent.parsing import ReActOutputParser


def search(query: str):
    """Search."""


def calculator(expression: str):
    """Calculate."""


def python(code: str):
    """Run code."""


def get_weather(city: str, days: int = 1, hourly: bool = False):
    """Forecast."""


def clock():
    """Tell the time."""


def news(topic: str = "all"):
    """List headlines."""


FUNCTIONS = [search, calculator, python, get_weather, clock, news]


@pytest.fixture(scope="session", params=["tools", "functions"])
def parser(request):
    tools = FUNCTIONS if request.param == "functions" else [tool(each) for each in FUNCTIONS]
    return ReActOutputParser(tools=tools)
