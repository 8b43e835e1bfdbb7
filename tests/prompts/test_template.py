import pytest
from langchain_core.language_models import FakeListLLM

from react_agent import SetupError
from react_agent.prompts.wording import read_packaged
from react_agent.testing import ScriptedModel, action, answer, tool_calls
from tests.agents import REACT_PROMPT, TOOLS_PROMPT, echo, enter, own, own_native


def prompts(**options):
    model = ScriptedModel([action("echo", "seen"), answer("b")])
    enter(own(model, [echo], **options))
    return [[message.text for message in call] for call in model.calls]


def test_both_languages_say_the_same_things():
    for texts in map(read_packaged, ("notes", "workflows")):
        assert texts["en"].keys() == texts["zh"].keys()
    assert read_packaged("en").keys() == read_packaged("zh").keys()
    assert "工具" in prompts(language="zh")[0][0]


def test_instructions_are_added_as_plain_text():
    assert prompts(instructions="Use {braces}.")[0][0].endswith("Use {braces}.")


def test_a_template_without_input_is_system_text():
    assert prompts(prompt="Be brief. {tool_names}")[0] == ["Be brief. echo", "Question: Why?"]


def test_a_classic_template_places_the_steps_itself():
    (second,) = prompts(prompt=REACT_PROMPT)[1]
    assert second.startswith("Tools: echo(text: str)")
    assert "Action Input: seen\nObservation: seen\n" in second
    llm = FakeListLLM(responses=[action("echo", "a"), answer("b")])
    assert enter(own(llm, [echo], prompt=REACT_PROMPT))["output"] == "b"


def test_a_chat_template_gets_the_steps_as_messages():
    model = ScriptedModel([tool_calls(("echo", {"text": "a"})), "b"])
    enter(own_native(model, [echo], prompt=TOOLS_PROMPT))
    assert [message.type for message in model.calls[1]] == ["human", "ai", "tool"]


def test_a_missing_variable_is_named_before_any_call():
    with pytest.raises(SetupError, match=r"\{tools\}"):
        prompts(prompt="Be brief.")
    model = ScriptedModel([answer("a")])
    agent = own(model, [echo], prompt="You help a {role}. {tools}")
    with pytest.raises(ValueError, match="role"):
        enter(agent)
    assert model.calls == []
    assert agent.invoke({"input": "Why?", "role": "cook"})["output"] == "a"


def test_trimming_shows_only_the_latest_steps():
    model = ScriptedModel([action("echo", "one"), action("echo", "two"), answer("b")])
    enter(own(model, [echo], trim_intermediate_steps=1))
    last = [message.text for message in model.calls[2]]
    assert ("Observation: one" in last, "Observation: two" in last) == (False, True)
