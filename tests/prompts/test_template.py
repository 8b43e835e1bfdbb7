import pytest
from langchain_core.language_models import FakeListLLM
from langchain_core.prompts import PromptTemplate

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


@pytest.mark.parametrize(
    ("written", "shown"),
    [
        ('{"city": "Oslo", "at": {"day": 1}}', '{"city": "Oslo", "at": {"day": 1}}'),
        ('{\n  "tools": "{tool_names}"\n} or {}', '{\n  "tools": "echo"\n} or {}'),
        ('{{"a": {{"b": 1}}}} or {c: 1} or {2,3}', '{"a": {"b": 1}} or {c: 1} or {2,3}'),
    ],
)
def test_a_template_may_hold_a_json_example(written, shown):
    assert prompts(prompt=f"{{tool_names}} {written}")[0][0] == f"echo {shown}"


def test_a_brace_that_is_never_closed_is_refused():
    with pytest.raises(SetupError, match="never closed"):
        prompts(prompt="{tools} {input")


@pytest.mark.parametrize(
    ("options", "label"),
    [
        ({"prompt": "{tools}\nEnd with:\nAnswer: <text>"}, "Answer:"),
        ({"prompt": PromptTemplate.from_template("{tools}\nAI: [your response]")}, "AI:"),
        ({"prompt": "{tools}\nConclusion: the answer to the question"}, "**Conclusion:**"),
        ({"instructions": 'End with "ANSWER: ...".'}, "ANSWER:"),
        ({"examples": ["问题：一加一？", "答案：二"]}, "答案："),
    ],
)
@pytest.mark.parametrize("max_iterations", [1, 5], ids=["closing", "answering"])
def test_an_answer_may_have_the_label_that_the_prompt_asks_for(options, label, max_iterations):
    model = ScriptedModel([action("echo", "a"), f"Thought: I know it.\n{label} 42"])
    agent = own(model, [echo], max_iterations=max_iterations, **options)
    assert (enter(agent)["output"], len(model.calls)) == ("42", 2)
