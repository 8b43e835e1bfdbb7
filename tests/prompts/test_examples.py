import re

import pytest
from langchain_core.tools import tool

from react_agent import ReActExecutor, calculator
from react_agent.prompts.examples import example_turns
from react_agent.prompts.wording import LANGUAGES, wording
from react_agent.testing import ScriptedModel, answer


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
    text = "\n".join(turn.text for turn in example_turns(wording(language), tools, coach=True))
    assert set(re.findall(r"Action: (.*)", text)) == shown


@pytest.mark.parametrize(
    ("name", "coached"), [("local:SmolLM2", True), ("home-made", True), ("gpt-4o", False)]
)
def test_a_model_with_a_listed_price_is_not_charged_for_the_look_ups(name, coached):
    model = ScriptedModel([answer("Peru")], model_name=name)
    ReActExecutor.from_llm(model, [calculator, atlas]).invoke("Where is Lima?")
    text = "\n".join(message.text for message in model.calls[0])
    assert ("Action: atlas" in text) is coached
    assert "Action: calculator" in text
