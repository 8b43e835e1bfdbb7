import re

import pytest
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langchain_core.tools import tool

from react_agent import (
    Chat,
    Price,
    ReActExecutor,
    ReActOutputParser,
    SetupError,
    calculator,
    python_tool,
)
from react_agent.models.catalog import CATALOG, DEFAULT
from react_agent.prompts.examples import packaged_examples
from react_agent.prompts.wording import LANGUAGES
from react_agent.testing import ScriptedModel, answer, tool_calls


@tool
def atlas(place: str):
    """Look up a place."""


@tool
def route(start: str, end: str):
    """Find a route."""


@tool
def remove(path: str):
    """Delete a file."""


class Embedded(ScriptedModel):
    example_set: str = "smollm2"


def prompt(model=None, tools=(calculator, atlas), **options):
    model = model or ScriptedModel([answer("Peru")])
    ReActExecutor.from_llm(model, tools, **options).invoke("Where is Lima?")
    return [(message.type, message.text) for message in model.calls[0]]


@pytest.mark.parametrize("name", ["home-made", "gpt-4o", "priced"])
def test_the_prompt_does_not_depend_on_a_models_price_or_a_tools_description(name):
    model = ScriptedModel([answer("Peru")], model_name=name)
    shown = prompt(model, prices={"priced": Price(1, 1)})
    assert [role for role, _ in shown] == ["system", "human"]


@pytest.mark.parametrize("options", [{}, {"protocol": "tools"}, {"prompt": "Use {tools}."}])
@pytest.mark.parametrize(
    "examples",
    [
        ["Hi {you}", "Hello"],
        [("user", "Hi {you}"), {"role": "assistant", "content": "Hello"}],
        (HumanMessage("Hi {you}"), AIMessage("Hello")),
    ],
)
def test_examples_are_quoted_in_the_system_text_and_are_no_turns(examples, options):
    (_, system), (_, question) = prompt(examples=examples, **options)
    assert "<example>\nUser: Hi {you}\nAssistant: Hello\n</example>" in system
    assert question.endswith("Where is Lima?")


@pytest.mark.parametrize("language", LANGUAGES)
@pytest.mark.parametrize("examples", [None, ["Hi", "Hello"]])
def test_a_chats_first_turn_is_the_users_own(examples, language):
    model = Embedded([answer("Noted")])
    chat = Chat(ReActExecutor.from_llm(model, [atlas], examples=examples, language=language))
    chat.send("One")
    chat.send("Two")
    system, *texts = [message.text for message in model.calls[1]]
    assert "<example>" in system
    assert texts == ["Question: One", "Final Answer: Noted", "Question: Two"]


def test_an_examples_native_call_is_quoted_with_its_result():
    call = tool_calls(("atlas", {"place": "Quito"}))
    result = ToolMessage("Ecuador", tool_call_id=call.tool_calls[0]["id"])
    (_, system), _ = prompt(examples=["Quito?", call, result, "In Ecuador."], protocol="tools")
    assert 'atlas with {"place": "Quito"}.)\nTool: Ecuador\nAssistant: In Ecuador.' in system


def test_an_image_in_an_example_is_refused_rather_than_dropped():
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
    with pytest.raises(SetupError, match="examples must be text"):
        prompt(examples=[HumanMessage([image]), "A cat."])


@pytest.mark.parametrize("examples", ["Hi", True, ["Hi"], [("ai", "Hello")], [1, 2]])
def test_malformed_examples_are_refused(examples):
    with pytest.raises(SetupError, match="examples must"):
        prompt(examples=examples)


@pytest.mark.parametrize(
    ("options", "count"),
    [
        ({}, 2),
        ({"tools": [atlas]}, 1),
        ({"examples": []}, 0),
        ({"examples": ["Hi", "Hello"]}, 1),
        ({"protocol": "tools"}, 0),
        ({"prompt": "Use {tools}."}, 0),
    ],
)
def test_a_models_own_examples_are_the_default_for_the_packaged_text_prompt(options, count):
    assert prompt(Embedded([answer("Peru")]), **options)[0][1].count("<example>") == count


@pytest.mark.parametrize("language", LANGUAGES)
@pytest.mark.parametrize("name", sorted({model.example_set for model in CATALOG} - {None}))
def test_every_packaged_example_is_in_the_text_protocol(name, language):
    examples = packaged_examples(name, language, ["calculator", "python"])
    replies = [reply for example in examples for reply in example[1::2]]
    assert replies
    for reply in replies:
        assert ReActOutputParser().parse(reply.text).log == reply.text


@pytest.mark.parametrize("language", LANGUAGES)
def test_the_default_model_is_shown_the_python_tool_only_if_it_has_it(language):
    def shown(tools):
        examples = packaged_examples(DEFAULT.example_set, language, [one.name for one in tools])
        return any("Action: python" in turn.text for example in examples for turn in example)

    assert (shown([python_tool()]), shown([calculator])) == (True, False)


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
