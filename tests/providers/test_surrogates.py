"""A lone surrogate, which UTF-8 cannot encode, fails no model call, wherever it comes from."""

import json

import pytest

from react_agent import CostBasedTermination
from react_agent.testing import answer
from tests.agents import enter, own, own_native, stock, stock_native
from tests.server import Reply


def read(text: str) -> str:
    """Read a badly encoded file."""
    return "result \udc00"


@pytest.mark.parametrize("entry", ["invoke", "astream"])
@pytest.mark.parametrize("build", [own, own_native, stock, stock_native])
def test_the_model_gets_a_replacement_character_and_the_record_the_real_text(server, build, entry):
    call = 'Action: read\nAction Input: {"text": "argument \\ud800"}'
    native = build in (own_native, stock_native)
    first = Reply(calls=[("read", {"text": "argument \ud800"})]) if native else call
    server.script = [first, answer("Done")]
    agent = build(server.model(), [read], termination=CostBasedTermination(1))
    enter(agent, entry, "question \ud83d")
    (record,) = agent.monitor.runs()
    assert (record.reason, record.steps[0].observation) == ("final_answer", "result \udc00")
    sent = json.dumps(server.requests[-1], ensure_ascii=False)
    assert "question \ufffd" in sent and "result \ufffd" in sent
    assert "argument \ufffd" in sent or not native
