import re

import pytest
from langchain_core.tools import tool

from react_agent import calculator
from react_agent.prompts.examples import example_turns
from react_agent.prompts.wording import LANGUAGES, wording


@tool
def atlas(place: str, limit: int = 1):
    """Look up a place."""


@tool
def library(title: str):
    """Searches the catalogue."""


@tool
def route(start: str, end: str):
    """Find a route."""


@tool
def remove(path: str):
    """Delete a file."""


@pytest.mark.parametrize("language", LANGUAGES)
@pytest.mark.parametrize(
    ("tools", "shown"),
    [
        ([], set()),
        ([calculator], {"calculator"}),
        ([atlas], {"atlas"}),
        ([remove, calculator, atlas], {"calculator", "atlas"}),
        ([remove, route], set()),
        ([atlas, library], set()),
    ],
)
def test_examples_call_only_the_calculator_and_a_sole_look_up_tool(language, tools, shown):
    text = "\n".join(turn.text for turn in example_turns(wording(language), tools))
    assert set(re.findall(r"Action: (.*)", text)) == shown
