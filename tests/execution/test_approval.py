import asyncio
import time
from pathlib import Path
from typing import Annotated

import pytest
from langchain_core.tools import tool
from pydantic import AfterValidator, BaseModel

from react_agent import Approval, Chat, TerminationMonitor
from react_agent.execution.acting.approval import edited
from react_agent.serialising import dump
from react_agent.testing import ScriptedModel, action, answer, tool_calls
from tests.agents import echo, enter, own, own_native, stock


async def allow_later(call):
    await asyncio.sleep(0)
    return True


@pytest.mark.parametrize("build", [own, stock])
@pytest.mark.parametrize("entry", ["invoke", "astream"])
@pytest.mark.parametrize(
    ("approver", "seen", "calls"),
    [
        (lambda call: call.tool_input == "a", "a", 1),
        (allow_later, "a", 1),
        (lambda call: allow_later(call), "a", 1),
        (lambda call: Approval(True, "b"), "b\n\nThe user changed the input to: b", 1),
        (lambda call: False, "did not allow", 0),
        (lambda call: Approval(False, reason="Too risky."), "Too risky.", 0),
        (None, "Nobody is there", 0),
    ],
)
def test_the_verdict_reaches_the_model(build, entry, approver, seen, calls):
    model = ScriptedModel([action("echo", "a"), answer("done")])
    record = enter(build(model, [echo], require_approval=[echo], approver=approver), entry).record
    assert seen in model.calls[1][-1].text.rpartition("Observation: ")[2]
    assert (record.reason, record.usage.tool_calls) == ("final_answer", calls)


@pytest.mark.parametrize("entry", ["invoke", "ainvoke"])
def test_waiting_for_a_person_is_off_the_clock_even_in_a_nested_run(entry):
    def slow(call):
        time.sleep(1.2)
        return True

    script = [action("echo", "a"), answer("done")]
    inner = own(ScriptedModel(script), [echo], require_approval="echo", approver=slow)

    def delegate(text: str) -> str:
        """Ask another agent."""
        return inner.invoke(text)["output"]

    model = ScriptedModel([action("delegate", "x"), answer("done")])
    record = enter(own(model, [delegate], max_execution_time=1), entry).record
    assert (record.reason, record.steps[0].observation) == ("final_answer", "done")


def test_one_of_several_calls_can_be_refused():
    model = ScriptedModel([tool_calls(("echo", {"text": "a"}), ("echo", {"text": "b"})), "done"])
    options = {"require_approval": "echo", "approver": lambda call: call.tool_input["text"] == "b"}
    steps = enter(own_native(model, [echo], **options)).record.steps
    assert [step.status for step in steps] == ["refused", "ok", "answer"]


def test_a_misspelt_name_or_an_unclear_verdict_never_lets_a_call_through():
    model = ScriptedModel([action("echo", "a")])
    with pytest.raises(ValueError, match="'ecko'"):
        own(model, [echo], require_approval=["ecko"])
    with pytest.raises(TypeError, match="'no'"):
        enter(own(model, [echo], require_approval=["echo"], approver=lambda call: "no"))


@pytest.mark.parametrize(("executors", "chats"), [(True, False), (False, True), (True, True)])
def test_the_executors_approver_and_the_chats_must_both_allow(executors, chats):
    model = ScriptedModel([action("echo", "a"), answer("done")])
    chat = Chat(own(model, [echo], require_approval=[echo], approver=lambda call: executors))
    record = chat.send("Why?", approver=lambda call: chats).record
    assert record.usage.tool_calls == (executors and chats)


@pytest.mark.parametrize("allowed", ["false", "", 1, None])
def test_an_approval_takes_only_a_boolean(allowed):
    with pytest.raises(TypeError, match="True or False"):
        Approval(allowed)


class Payment(BaseModel):
    amount: Annotated[int, AfterValidator(lambda dollars: dollars * 100)]
    memo: str


@pytest.mark.parametrize("durable", [False, True])
@pytest.mark.parametrize(("times", "cents"), [(1, 500), (2, 1000)])
def test_an_edit_is_in_the_terms_that_were_shown(tmp_path, durable, times, cents):
    paid = []

    @tool(args_schema=Payment)
    def pay(amount, memo):
        """Pay an amount in dollars."""
        paid.append((amount, memo))

    def edit(call):
        return Approval(True, {"amount": call.tool_input["amount"] * times, "memo": "Rent"})

    model = ScriptedModel([tool_calls(("pay", {"amount": 5, "memo": "?"})), "done"])
    options = {"monitor": TerminationMonitor(tmp_path / "db")} if durable else {"approver": edit}
    agent = own_native(model, [pay], require_approval=[pay], **options)
    for call in agent.invoke("Pay.", run_id="t" if durable else None).record.pending:
        agent.resume("t", edit(call))
    assert paid == [(cents, "Rent")]


def test_an_input_that_is_shown_as_json_and_sent_back_makes_the_same_call():
    seen = []

    def remove(path: Path, count: int) -> None:
        """Remove files."""
        seen.append((path, count))

    model = ScriptedModel([tool_calls(("remove", {"path": "old", "count": "2"})), "done"])
    options = {"approver": lambda call: edited(call, dump(call.tool_input, str))}
    enter(own_native(model, [remove], require_approval=[remove], **options))
    assert seen == [(Path("old"), 2)]
