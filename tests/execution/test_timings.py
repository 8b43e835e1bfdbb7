"""A record says when each call was made, and which limits the run was under."""

import time

import pytest

from react_agent import CostBasedTermination, Price
from react_agent.testing import ScriptedModel, action, answer, tool_calls
from tests.agents import echo, enter, own, own_native


def nap(seconds: float) -> str:
    """Sleep."""
    time.sleep(seconds)
    return "awake"


@pytest.mark.parametrize("entry", ["invoke", "ainvoke"])
def test_calls_that_run_together_each_have_their_own_end(entry):
    calls = tool_calls(("nap", {"seconds": 0.3}), ("echo", {"text": "a"}))
    agent = own_native(ScriptedModel([calls, "done"], delay=0.02), [nap, echo])
    record = enter(agent, entry).record
    slow, quick, last = record.steps
    assert 0.02 <= slow.replied_at == quick.replied_at <= quick.returned_at < slow.returned_at
    assert slow.replied_at + 0.3 <= slow.returned_at <= slow.elapsed < last.replied_at
    assert (last.returned_at, record.stopped_at) == (None, None)


def test_a_stopped_run_has_its_limits_and_the_start_of_its_closing_call():
    agent = own(
        ScriptedModel([action("echo", "a"), answer("b")], delay=0.02),
        [echo],
        max_iterations=1,
        max_execution_time=60,
        termination=CostBasedTermination(0.5),
        prices={"scripted": Price(1, 2)},
    )
    record = agent.invoke("Why?", max_execution_time=30).record
    assert record.limits == {"max_iterations": 1, "max_execution_time": 30, "max_cost": 0.5}
    assert record.steps[0].elapsed <= record.stopped_at <= record.elapsed - 0.02

    earlier, own_step = agent.invoke("Why?", resume=record).record.steps
    assert (earlier.replied_at, own_step.replied_at > 0) == (None, True)
