"""A batch's id is a hash of its agent, including the tools' signatures as the prompt shows them.

If one of these ids changes, users' half-done batches start again and are paid for twice. The ids
were produced by commit 8db2496. The source of `atlas` and `route` is hashed too: do not edit it.
"""

import pytest

from react_agent import ReActExecutor, calculator, run_batch
from react_agent.prompts.wording import wording
from react_agent.testing import ScriptedModel, answer


def atlas(place: str) -> str:
    """Look up a place."""
    return place


def route(start: str, stops: list[str], fast: bool = False) -> str:
    """Plan a route."""
    return start


TOOLS = {"calculator": calculator, "atlas": atlas, "route": route}
PRICED, UNPRICED = "gpt-4o", "home-made"


@pytest.mark.parametrize(
    ("protocol", "language", "model_name", "tools", "digest"),
    [
        ("text", "en", UNPRICED, "", "6ec57d35"),
        ("text", "en", UNPRICED, "calculator", "9901f373"),
        ("text", "en", UNPRICED, "atlas", "d97531b0"),
        ("text", "en", UNPRICED, "calculator atlas", "b2eaeffc"),
        ("text", "en", PRICED, "calculator atlas", "b631665a"),
        ("text", "en", PRICED, "route", "bb0a6f75"),
        ("text", "zh", UNPRICED, "calculator atlas", "e655afea"),
        ("text", "zh", PRICED, "calculator", "5797f5d9"),
        ("tools", "en", UNPRICED, "calculator atlas", "4190319f"),
        ("tools", "en", PRICED, "route", "1e1a69c0"),
        ("tools", "zh", PRICED, "calculator atlas", "5bb240fd"),
    ],
)
def test_a_batch_keeps_its_released_id(protocol, language, model_name, tools, digest):
    model = ScriptedModel([answer("Peru")], model_name=model_name)
    chosen = [TOOLS[name] for name in tools.split()]
    agent = ReActExecutor.from_llm(model, chosen, protocol=protocol, language=language)
    assert run_batch(agent, ["Where is Lima?"], progress=False).id == f"questions@{digest}"


def batch_id(**options):
    agent = ReActExecutor.from_llm(ScriptedModel([answer("Peru")]), [atlas], **options)
    return run_batch(agent, ["Where is Lima?"], progress=False).id


def test_the_id_follows_the_users_examples_but_not_the_packaged_wording(monkeypatch):
    before = batch_id()
    monkeypatch.setitem(wording("en").texts, "system", "Reworded. {tools}")
    assert batch_id() == before
    assert len({before, batch_id(examples=["a", "b"]), batch_id(examples=["a", "c"])}) == 3
