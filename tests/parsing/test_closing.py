import pytest

from react_agent.parsing import asks_for_action, closing_answer


@pytest.mark.parametrize(
    "text",
    [
        "Action: search",
        "Action: search\nFinal Answer: a guess",
        "Action: search\nAction Input: x\nFinal Answer: a guess",
        "行动：搜索",
        "Action Input: x",
        "I need more. Action: search Action Input: x",
        "Next:\n```\nAction: search\nAction Input: x\n```",
        "I need more.\nSearch[Oslo]",
        'search(query="x")',
        '{"action": "search", "action_input": "x',
        '{"name": "search", "arguments": {}}',
        "<tool_call>",
        "<tool_call>search</tool_call>\nFinal Answer: a guess",
    ],
)
def test_a_request_for_a_tool_is_no_answer(text):
    assert (asks_for_action(text), closing_answer(text)) == (True, None)


@pytest.mark.parametrize(
    ("text", "answer"),
    [
        ("It is 42.", "It is 42."),
        ("sqrt(2)", "sqrt(2)"),
        ('{"name": "Ann"}', '{"name": "Ann"}'),
        ("```python\nx = 1\n```", "```python\nx = 1\n```"),
        ("<think>Action: search</think>\n**Thought:** It is 42.", "It is 42."),
        ("Thought: It is 42.\nAction: None\nAction Input: None", "It is 42."),
        ("Warm it.\n\nObservation: it turns blue.", "Warm it.\n\nObservation: it turns blue."),
        ("Thought: a\nFinal Answer: b\nAction: restart", "b\nAction: restart"),
        ("Action: Finish[42]", "42"),
        ("", None),
        ("<think>unfinished", None),
        ("Thought: Ready.\nFinal Answer:", None),
    ],
)
def test_an_answer_or_prose_closes_a_run(text, answer):
    assert (asks_for_action(text), closing_answer(text)) == (False, answer)
