import pytest

from react_agent.parsing import split_confidence

STEP = "Action: a\nAction Input: b"


@pytest.mark.parametrize(
    ("line", "value"),
    [
        ("Confidence: 0.99", 0.99),
        ("Confidence: 1", 1),
        ("confidence: 99.9%", 0.999),
        ("Confidence: 1%", 0.01),
        ("Confidence: 85", 0.85),
        ("**Confidence:** .9 (fairly sure)", 0.9),
        ("- **Confidence: 90%**", 0.9),
        ("### Confidence\n0.9", 0.9),
        ("置信度：0.9。", 0.9),
        ("Confidence: high", None),
        ("Confidence: 8/10", None),
    ],
)
def test_the_line_is_removed_before_or_after_the_step(line, value):
    assert split_confidence(f"Thought: t\r\n{line}\r\n{STEP}") == (f"Thought: t\n{STEP}", value)
    assert split_confidence(f"{STEP}\n{line}\n") == (STEP, value)
    assert split_confidence(f"Final Answer: x\n\n{line}") == ("Final Answer: x", value)


@pytest.mark.parametrize(
    "text",
    [
        "Final Answer: a\nConfidence: high\nRisk: low",
        "Final Answer: a\nConfidence: 250\nRisk: low",
        "Final Answer:\n```\nConfidence: 0.9\n```",
        "<think>\nConfidence: 0.9\n</think>\nFinal Answer: a",
        "Final Answer: My confidence: 0.9",
    ],
)
def test_other_mentions_stay(text):
    assert split_confidence(text) == (text, None)


def test_confidence_in_an_invented_round_is_ignored():
    text = f"{STEP}\nObservation: c\nConfidence: 0.99\nFinal Answer: d"
    assert split_confidence(text) == (f"{STEP}\nObservation: c\nFinal Answer: d", None)


def test_confidence_is_found_inside_an_outer_fence():
    assert split_confidence(f"```\n{STEP}\nConfidence: 0.5\n```") == (f"```\n{STEP}\n```", 0.5)
