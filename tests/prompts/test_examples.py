import re

import pytest
from langchain_core.tools import tool

from react_agent import Chat, ReActExecutor, calculator
from react_agent.prompts.examples import few_shot_prompt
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
    prompt = few_shot_prompt(wording(language), tools, lookup_examples=True)
    text = "\n".join(turn.text for turn in prompt.examples)
    assert set(re.findall(r"Action: (.*)", text)) == shown


@pytest.mark.parametrize(
    ("name", "shown"), [("local:SmolLM2", True), ("home-made", True), ("gpt-4o", False)]
)
def test_a_model_with_a_listed_price_is_not_charged_for_the_look_ups(name, shown):
    model = ScriptedModel([answer("Peru")], model_name=name)
    ReActExecutor.from_llm(model, [calculator, atlas]).invoke("Where is Lima?")
    text = "\n".join(message.text for message in model.calls[0])
    assert ("Action: atlas" in text) is shown
    assert "Action: calculator" in text


@pytest.mark.parametrize("language", LANGUAGES)
@pytest.mark.parametrize("tools", [[calculator], [calculator, atlas]])
def test_in_a_conversation_the_last_example_calls_no_tool(language, tools):
    model = ScriptedModel([answer("Hello")])
    Chat(ReActExecutor.from_llm(model, tools, language=language)).send("I am here.")
    *_, question, reply, _ = model.calls[0]
    assert (question.text.split(":")[0], reply.text.split(":")[0]) == ("Question", "Final Answer")


def total(amounts: list[float]):
    """Add amounts up."""


@pytest.mark.parametrize(
    ("given", "shown"),
    [(route, ['{"start": ..., "end": ...}']), (total, ['{"amounts": ...}']), (remove, [])],
)
def test_only_a_tool_that_takes_an_object_is_shown_with_one(given, shown):
    model = ScriptedModel([answer("Hello")])
    ReActExecutor.from_llm(model, [given]).invoke("Hello")
    assert re.findall(r"\{.*\}", model.calls[0][0].text) == shown
