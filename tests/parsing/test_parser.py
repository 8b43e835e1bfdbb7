import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from langchain_classic.agents import AgentExecutor, create_react_agent
from langchain_core.exceptions import OutputParserException
from langchain_core.language_models import FakeListLLM
from langchain_core.prompts import PromptTemplate
from langchain_core.tools import StructuredTool, Tool

from react_agent.parsing import (
    ReActOutputParser,
    asks_for_action,
    closing_answer,
    split_confidence,
    thought_of,
)

SEARCHES_FOR_X = [
    "**Action**: search\n**Action Input**: x",
    "__Action__: search\n__Action Input:__ x",
    "**Action: search**\n**Action Input: x**",
    "- Action: search\n- Action Input: x\n- Observation: y",
    "1. Action: search\n2. Action Input: x\n3. Observation: y",
    "1. **Action:** search\n   **Action Input:** x",
    "## Action\nsearch\n## Action Input\nx\n## Observation\ny",
    "    Thought: a\n    Action: search\n    Action Input: x\n    Observation: y",
    "ACTION : Search\nAction_Input: x",
    "Action 1: `search`\nAction 1 Input: 'x'",
    "动作：search\n动作输入：“x”\n观察",
    "【行动】search\n【行动输入】x",
    "Action: **search**.\nAction Input: x\n**Observ",
    "Action: search (for the date)\nAction Input: x\nO",
    "Action: the search tool\nAction Input: x\n```",
    "Action: search\nInput: x",
    "Action: search, Action Input: x",
    "Action: Search[x]\nObservation: y",
    "Action: `search('x')`",
    "Action: search(x) to be sure",
    "Action: search[x]\nAction Input: None",
    "Action: search\nAction: search\nAction Input: x",
    "Action: None\nThought: On second thought.\nAction: search\nAction Input: x",
    "Final Answer:\nAction: search\nAction Input: x",
    "Final Answer: Action: search\nAction Input: x",
    "**Final Answer:** **Action:** search\n**Action Input:** x",
    "最终答案：行动：search\n行动输入：x",
    '{"action": "search", "action_input": "x"}',
    "Hm.\n```json\n{\n  'action_input': 'x',\n  'action': 'search',\n}\n```\nFinal Answer: y",
    '<tool_call>\n{"name": "search", "arguments": "x"}\n</tool_call>',
    "Final Answer: a draft\n</think>\nAction: search\nAction Input: x",
    "Hmm.</think>Action: search\nAction Input: x",
    "```\nAction: search\nAction Input: x",
    "```\nAction: search\nAction Input: x\n```\nI will wait.",
    "```\nAction: search\nAction Input:\n```\nx\n```\n```",
    "```\nAction: search\nAction Input: x\n```\nObservation: y\n```\nFinal Answer: z\n```",
    "Thought: Not this:\n```\nFinal Answer: y\n```\nAction: search\nAction Input: x",
    'Thought: It says "do\nFinal Answer: y" there.\n> Final Answer: z\nAction: search[x]',
    'Thought: A 5" nail, or "so\nAction: search\nAction Input: "x"',
]


@pytest.mark.parametrize("text", SEARCHES_FOR_X)
def test_an_action_is_read_in_any_form(parser, text):
    action = parser.parse(text)
    assert (action.tool, action.tool_input) == ("search", "x")


@pytest.mark.parametrize(
    ("action", "expected"),
    [
        ('search(query="x")', {"query": "x"}),
        ('get_weather("Oslo", days=2)', {"city": "Oslo", "days": 2}),
        ("Get-Weather('a)', 2, True)", {"city": "a)", "days": 2, "hourly": True}),
        ('get_weather\n{"city": "Oslo"}', {"city": "Oslo"}),
        ('get_weather\n{"action": "a"}', {"action": "a"}),
        ("calculator((1 + 2) * 3)", "(1 + 2) * 3"),
        ("calculator(1,234)", "1,234"),
        ("search[Up (film) [2009]]", "Up (film) [2009]"),
        ('{"action": "calculator", "action_input": 42}', "42"),
        ('{"action": "get_weather", "action_input": "{\\"city\\": \\"a\\"}"}', {"city": "a"}),
        ("clock", {}),
        ("clock()", {}),
        ("clock\nAction Input: N/A", {}),
        ("news\nAction Input: None", {}),
        ("news\nAction Input: {}", {}),
        ("news\nAction Input: sport", "sport"),
        ('{"action": "clock"}', {}),
    ],
)
def test_a_call_is_fitted_to_its_tool(parser, action, expected):
    assert parser.parse(f"Action: {action}").tool_input == expected


@pytest.mark.parametrize(
    ("tool", "written", "expected"),
    [
        ("get_weather", '{\n "city": "a}{",\n "days": 2\n} Done.', {"city": "a}{", "days": 2}),
        (
            "get_weather",
            "{'city': \"L'Aquila\", hourly: true,}",
            {"city": "L'Aquila", "hourly": True},
        ),
        ("get_weather", "{'city': '\\d\\u00e9\\n'}", {"city": "\\dé\n"}),
        ("get_weather", '```json\n{"city": "a"}\n```\nWaiting.', {"city": "a"}),
        ("get_weather", '{"city": "a\nObservation: b"}', {"city": "a\nObservation: b"}),
        ("get_weather", 'city="Oslo", days=2', {"city": "Oslo", "days": 2}),
        ("search", '{"query": "x"}', {"query": "x"}),
        ("search", '{"a":1}\n\nI will wait.', {"a": 1}),
        ("search", "'Ireland's rivers'", "Ireland's rivers"),
        ("search", '"a \\"b\\""', 'a "b"'),
        ("python", "\n  ```\n  if a:\n    b\n  ```", "if a:\n  b"),
        ("python", "```py\nObservation: int = 1\n```\nObservation: 1", "Observation: int = 1"),
    ],
)
def test_an_input_is_decoded_or_unwrapped(parser, tool, written, expected):
    assert parser.parse(f"Action: {tool}\nAction Input: {written}").tool_input == expected


@pytest.mark.parametrize(
    "written",
    [
        "42",
        "[1, 2]",
        "None",
        '"a" or "b"',
        '{"a": 1}["a"]',
        "{1, 2} | {3}",
        "{k: 1 for k in names}",
        '{"total": df.sum()}',
        '{"name": "a", "total": totals["a"]}',
        "{age: {$gt: 30}}",
        'code = "x"',
        "class A:\n    action: str\n# Thought: why\npass",
        's = """\nFinal Answer: x\n"""',
        "Context: c\nQuestion: q?",
        "A\nB\nO",
    ],
)
def test_text_reaches_a_tool_of_one_string_whole(parser, written):
    assert parser.parse(f"Action: python\nAction Input: {written}").tool_input == written


@pytest.mark.parametrize(
    "text",
    [
        "最终回答：42",
        pytest.param("Thought: Hm.\n" * 50 + "Final Answer: 42", id="after many thoughts"),
        "**Final Answer: 42**",
        "### Final Answer\n42",
        "Thought: Final Answer: 42",
        "Action: Final Answer: 42",
        "Action: Final Answer\nAction Input: 42",
        "Action: Final Answer\nFinal Answer: 42",
        'Action: finish(answer="42")',
        "Thought: Done.\nFinish[42]",
        '```json\n{"action": "Final Answer", "action_input": 42}\n```',
        "Action: N/A\nAction Input: N/A\nFinal Answer: 42",
        "Action: None (I know it)\nFinal Answer: 42",
        "Action: reply directly\nFinal Answer: 42",
        "Final Answer: 42\nQuestion: And then?",
        "Final Answer: 42\nObserv",
    ],
)
def test_an_answer_is_read_in_any_form(parser, text):
    assert parser.parse(text).return_values == {"output": "42"}


@pytest.mark.parametrize(
    "answer",
    [
        "Quiz\nQuestion: 1 + 1?\nAnswer: 2",
        "Try this:\nQuestion: What has keys?",
        "Write:\nAction: search\nAction Input: x",
        "Action: restart the server\nOwner: the night shift",
        "```python\nprint(1)\n```",
        "```\nQuestion: a\nThought: b\n```",
        '{"action": "search", "action_input": "x"}',
        "Close it with </think>",
        "Hypothesis\nObservation",
    ],
)
def test_an_answer_is_kept_whole(parser, answer):
    assert parser.parse(f"Final Answer: {answer}").return_values == {"output": answer}


@pytest.mark.parametrize(
    ("text", "note"),
    [
        (" \n", "empty"),
        ("<think>\nAction: search\nAction Input: x", "after </think>"),
        ("I would write Action: search and Action Input: x", "no action"),
        ("Action: None\nAction Input: x", "no action"),
        ("Action: Finish[]", "answer was empty"),
        ("Action: search\nAction Input:\nObservation: x", "no input"),
        ("Action: search\nObservation: x\nFinal Answer: y", "no input"),
        ("Final Answer: Action: search\nAction Input:", "no input"),
        ("Action: get_weather()", '{"city": ..., "days": ..., "hourly": ...}'),
        ("Action: browse", "The tools are: search, calculator"),
        ('Action: get_weather\nAction Input: {"days": 2+3}', "malformed"),
        ('Action: get_weather\nAction Input: {"city": "Oslo", "city": "Rome"}', "each key"),
        ("Action: get_weather\nAction Input: {'city': 'Oslo', 'city': 'Rome'}", "each key"),
        ('Action: get_weather(city="Oslo", city="Rome")', "each key"),
        ('Action: search\nAction Input: {"query": "cut of', "cut off"),
        ('Action: search\nAction Input: {"q": "cut of', "cut off"),
        ('Action: search\nAction Input: {"q": "Oslo", "q": "Rome"}', "each key"),
        ('Action: search\nAction Input: ```json\n{"q": "the "Fram" museum"}\n```', "malformed"),
        ("Action: python\nAction Input: ```python\nprint(", "cut off"),
        ("Action: search[cut of", "cut off"),
        ('{"action": "search", "action_input": "cut of', "cut off"),
        ("Action: get_weather(Oslo, days=2)", "malformed"),
        ("Action: get_weather\nAction Input: " + '{"a":' * 500 + "1" + "}" * 500, "malformed"),
        ('Action: get_weather\nAction Input: {"days": ' + "9" * 5000 + "}", "malformed"),
    ],
    ids=lambda value: value[:40],
)
def test_an_unusable_reply_goes_back_with_a_note(parser, text, note):
    with pytest.raises(OutputParserException) as caught:
        parser.parse(text)
    assert note in caught.value.observation
    assert (caught.value.send_to_llm, caught.value.llm_output) == (True, text)


def test_notes_come_in_chinese():
    with pytest.raises(OutputParserException) as caught:
        ReActOutputParser(language="zh").parse("行动：search")
    assert "缺少输入" in caught.value.observation


@pytest.mark.parametrize(
    "step",
    [
        "Thought: a\nAction: search\nAction Input: x",
        'Action: get_weather\nAction Input: ```json\n{"city": "a"}\n```',
        "**Action: search[x]**",
        "Action: `search[x]`",
        "Action: clock",
        'Action:\n```\n{"action": "clock"}\n```',
    ],
)
@pytest.mark.parametrize("tail", ["", "\nObserv", "\nObservation: y\nFinal Answer: z"])
def test_the_log_is_the_accepted_step_alone(parser, step, tail):
    assert parser.parse(f"<think>hm</think>\n{step}{tail}").log == step


@pytest.mark.parametrize(
    ("names", "written", "expected"),
    [
        (["search"], "`Browse`", "Browse"),
        (["Web Search"], "web_search", "Web Search"),
        (["run", "Run"], "RUN", "RUN"),
        (["_run", "run"], "`_run`", "_run"),
        (["Search (web)"], "Search (web)", "Search (web)"),
        (["finish"], "Finish", "finish"),
    ],
)
def test_a_name_resolves_to_the_one_tool_it_fits(names, written, expected):
    action = ReActOutputParser(tools=names).parse(f"Action: {written}\nAction Input: x")
    assert action.tool == expected


def test_a_tool_with_a_json_schema_may_need_no_input():
    ping = StructuredTool(name="ping", args_schema={"type": "object"}, func=dict)
    assert ReActOutputParser(tools=[ping]).parse("Action: ping").tool_input == {}


def test_it_drives_the_stock_agent():
    tools = [Tool("shout", str.upper, "Shout.")]
    llm = FakeListLLM(responses=["Hm.", '**Action:** Shout[{"a": 1}]', "Final Answer: done"])
    prompt = PromptTemplate.from_template("{tools}{tool_names}{input}{agent_scratchpad}")
    agent = create_react_agent(llm, tools, prompt, output_parser=ReActOutputParser(tools=tools))
    result = AgentExecutor(
        agent=agent, tools=tools, handle_parsing_errors=True, return_intermediate_steps=True
    ).invoke({"input": "?"})
    note, shouted = (observation for _, observation in result["intermediate_steps"])
    assert (result["output"], shouted) == ("done", '{"A": 1}')
    assert "no action" in note


PIECES = [
    *"{}[]()\"'`\\:,=*#\n\r \x00\ud800（“1x", "\nThought:", "\nAction: ", "\nAction Input: ",
    "\nFinal Answer:", "\nQuestion:", "\nObservation:", "\nConfidence: ", "\n```\n", "<think>",
    "</think>", "search", "get_weather", "clock", "Finish", '{"action": ', '"city"', "\\ud800",
    "9" * 5000, "[" * 2000,
]  # fmt: skip
OPENINGS = ["", "Action: ", "Action: get_weather(", "Action: get_weather\nAction Input: {"]


@settings(derandomize=True, database=None, deadline=None, max_examples=400)
@given(st.sampled_from(OPENINGS), st.lists(st.sampled_from(PIECES) | st.text(max_size=3)))
# The sockets of other tests may be collected meanwhile, which is no warning of the parser's.
@pytest.mark.filterwarnings("error", "ignore::ResourceWarning")
def test_any_reply_gives_a_step_or_a_note(parser, opening, pieces):
    text = opening + "".join(pieces)
    try:
        assert parser.parse(text).log
    except OutputParserException as error:
        assert error.observation
    assert len(thought_of(text)) <= len(text)
    assert len(split_confidence(text)[0]) <= len(text)
    assert not (asks_for_action(text) and closing_answer(text))


def test_an_answer_after_a_tool_named_in_prose_is_invented():
    parser = ReActOutputParser(tools=["opening_hours"])
    with pytest.raises(OutputParserException):
        parser.parse("Action: I will use the opening_hours tool.\nFinal Answer: 9 to 5")
    assert parser.parse("Action: reply directly\nFinal Answer: Hi").return_values["output"] == "Hi"
