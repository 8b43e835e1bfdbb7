import pytest

from react_agent.parsing import thought_of


@pytest.mark.parametrize(
    ("text", "thought"),
    [
        ("**Thought:** a\nb\nAction: c\nAction Input: d\nThought: e", "a\nb"),
        ("<think>x</think>a\nFinal Answer: b\nThought: c", "a"),
        ('思考：a\n```json\n{"action": "b", "action_input": "c"}\n```', "a"),
        ("Thought: Action: b", ""),
        ("", ""),
    ],
)
def test_the_thought_is_what_precedes_the_step(text, thought):
    assert thought_of(text) == thought
