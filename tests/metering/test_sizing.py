import random

from langchain_core.messages import AIMessage, HumanMessage

from react_agent.metering.requests import Request
from react_agent.metering.sizing import InputBounds, flatten


def test_a_prompt_is_flattened_alike_however_it_came_to_be():
    rng, bounds, messages, schemas = random.Random(0), InputBounds(), [], []
    for number in range(300):
        change = rng.choice(["add", "add", "add", "call", "blocks", "edit", "drop", "schema"])
        at = rng.randrange(len(messages) or 1)
        if change == "add" or not messages:
            messages.append(HumanMessage(f"第 {number}"))
        elif change == "call":
            messages[at] = AIMessage("", tool_calls=[{"name": "f", "args": {}, "id": f"{number}"}])
        elif change == "blocks":
            messages.append(HumanMessage([{"type": "text", "text": "a"}]))
        elif change == "drop":
            del messages[at]
        elif change == "schema":
            schemas = [{"name": number}]
        elif isinstance(messages[at].content, str):
            messages[at].content += " more"
        else:
            messages[at].content[0]["text"] += " more"
        flat = bounds.flatten(Request(messages, "model", schemas))
        assert b"".join(flat.parts) == flatten(messages, schemas)
        assert flat.ends[-1] == len(flatten(messages, schemas))


def test_only_what_is_new_is_counted_by_the_byte():
    bounds, first = InputBounds(), HumanMessage("x" * 4000)

    def bound(*messages):
        return bounds.bound("model", bounds.flatten(Request(messages, "model")), 10**6).tokens

    assert bound(first) > 4000
    bounds.learn("model", bounds.flatten(Request([first], "model")), 1000)
    assert 1100 < bound(first, AIMessage("y" * 100)) < 1200
    assert 1100 < bound(HumanMessage("x" * 4000 + "y" * 100)) < 1200
    assert bound(HumanMessage("y" * 4000)) > 4000
