import json
import pickle
import threading
from dataclasses import asdict

import pytest

from react_agent import Approval, CallBasedTermination, CancelToken, TerminationMonitor
from react_agent.execution.state import RunState
from react_agent.execution.state_format import from_documents, to_document
from react_agent.testing import ScriptedModel, action, answer, tool_calls
from tests.agents import echo, own, own_native, stock

KEY = "sk-abcdefghijklmnop1234"
STOP_AFTER_ONE = {"max_iterations": 1, "early_stopping_method": "force"}


def prompt(model):
    return "\n".join(message.text for message in model.calls[-1])


@pytest.mark.parametrize("build", [own, stock])
def test_a_resumed_run_sees_real_text_though_its_record_is_masked(build):
    model = ScriptedModel([action("echo", KEY), answer("done")])
    agent = build(model, [echo], **STOP_AFTER_ONE)
    record = agent.invoke({"input": "Why?"}).record
    assert KEY not in f"{record!r} {asdict(record)} {pickle.dumps(record)}"
    agent.invoke({"input": "Why?"}, resume=record)
    assert f"Observation: {KEY}" in prompt(model)


@pytest.mark.parametrize("stored", [False, True])
@pytest.mark.parametrize("native", [False, True])
def test_a_resumed_model_learns_that_a_stopped_call_may_have_run(native, stored, tmp_path):
    token, release = CancelToken(), threading.Event()

    def pay(amount: str) -> str:
        """Pay."""
        token.cancel()
        release.wait(10)

    step = tool_calls(("pay", {"amount": "500"})) if native else action("pay", "500")
    model = ScriptedModel([step, answer("done")])
    agent = (own_native if native else own)(
        model,
        [pay],
        monitor=TerminationMonitor(tmp_path / "runs.db"),
        require_approval=[pay],
        approver=lambda call: Approval(True, {"amount": "5"}),
    )
    record = agent.invoke("Pay.", cancel=token).record
    release.set()
    agent.invoke("Pay.", resume=agent.monitor.get(record.id) if stored else record)
    assert "may have taken effect" in prompt(model)
    assert 'changed the input to: {"amount": "5"}' in prompt(model)


def test_a_call_that_a_cap_refused_is_not_said_to_have_run():
    model = ScriptedModel([action("echo", "a"), answer("done")])
    cap = CallBasedTermination(max_tool_calls=0)
    record = own(model, [echo], termination=cap).invoke("Why?").record
    assert record.reason == "max_calls"
    assert "did not finish, because the run was stopped" in prompt(model)
    own(model, [echo]).invoke("Why?", resume=record)
    assert "echo\nAction Input: a" not in prompt(model)


def test_the_state_gives_the_same_views_after_a_trip_through_json():
    both = tool_calls(("echo", {"text": "a"}), ("nope", {"text": KEY}))
    again = tool_calls(("echo", {"text": "a"}))
    agent = own_native(ScriptedModel([both, "", again, "done"]), [echo])
    state = agent.invoke("Why?").record._state

    documents = json.loads(json.dumps([to_document(entry) for entry in state.entries]))
    copy = RunState(from_documents(documents))
    assert (copy.steps, copy.iterations) == (state.steps, 4)
    assert copy.shown_steps() == state.shown_steps()
    assert "same call before" in copy.shown_steps()[-1][1]
    assert copy.intermediate_steps() == state.intermediate_steps()


def test_a_state_from_a_newer_release_is_refused():
    with pytest.raises(ValueError, match="newer release"):
        list(from_documents([{"format": 2, "type": "advice", "text": ""}]))
