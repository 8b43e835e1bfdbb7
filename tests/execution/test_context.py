"""`context=`, injected arguments, checked approvals, and the limits of one call."""

import json
import threading
from dataclasses import dataclass
from typing import Annotated

import pytest
from langchain.tools import ToolRuntime
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.tools import InjectedToolArg, InjectedToolCallId, StructuredTool, tool

from react_agent import Approval, CallBasedTermination, SetupError, TerminationMonitor
from react_agent.testing import ScriptedModel, action, answer, tool_calls
from tests.agents import echo, own, own_native, stock, stock_native


@dataclass
class User:
    user_id: str


def orders(status: str, user_id: Annotated[str, InjectedToolArg]) -> str:
    """List the customer's orders."""
    return f"{status} orders of {user_id}"


async def whoami(status: str, runtime: ToolRuntime[User]) -> str:
    """Say who is asking."""
    return f"{status} orders of {runtime.context.user_id}"


def unusual(config: str, runtime: ToolRuntime, **more: str) -> str:
    """Say who is asking."""
    return f"{config} orders of {runtime.context.user_id}"


def script(build, name, arguments):
    native = build in (own_native, stock_native)
    return ScriptedModel(
        [tool_calls((name, arguments)) if native else action(name, arguments), answer("ok")]
    )


@pytest.mark.parametrize("traced", [False, True])
@pytest.mark.parametrize("build", [own, own_native, stock_native])
@pytest.mark.parametrize("function", [orders, whoami, unusual])
async def test_an_injected_value_comes_from_the_context_and_never_from_the_model(
    function, build, traced
):
    first = "config" if function is unusual else "status"
    forged = {"user_id": "eve"}
    given = {first: "open", **({"runtime": {"context": forged}} if function is whoami else forged)}
    config = {"callbacks": [BaseCallbackHandler()] if traced else []}
    for is_async in (False, True):
        agent = build(script(build, function.__name__, given), [function])
        call = agent.ainvoke if is_async else agent.invoke
        result = call({"input": "Mine?"}, config, context=User("ada"))
        record = (await result if is_async else result).record
        assert record.steps[0].observation == "open orders of ada"


def test_a_stock_text_agent_gets_the_context_too():
    agent = stock(script(stock, "orders", "open"), [orders])
    record = agent.invoke({"input": "Mine?"}, context={"user_id": "ada"}).record
    assert record.steps[0].observation == "open orders of ada"


@pytest.mark.parametrize("context", [None, {"id": 1}])
def test_a_missing_injected_value_is_named_before_any_call(context):
    model = ScriptedModel([answer("ok")])
    with pytest.raises(SetupError, match=r"orders.*'user_id'"):
        own(model, [orders]).invoke("Mine?", context=context)
    assert model.calls == []


def test_an_optional_injected_value_keeps_its_default_whatever_the_model_says():
    def role(
        call: Annotated[str, InjectedToolCallId], admin: Annotated[bool, InjectedToolArg] = False
    ):
        """The role."""
        return f"{admin} {call[:5]}"

    agent = own_native(script(own_native, "role", {"admin": True, "call": "x"}), [role])
    assert agent.invoke("Who?").record.steps[0].observation == "False call_"


def test_the_context_reaches_conditions_approvers_and_nested_runs_but_no_store_or_model(tmp_path):
    seen = []
    inner_model = script(own, "whoami", "open")
    inner = own(inner_model, [whoami], termination=lambda p: seen.append(p.context))

    def delegate(text: str) -> bool:
        """Ask another agent."""
        return inner.invoke(text).record.steps[0].observation.endswith("hidden-id")

    def approver(call):
        seen.append(call.context)
        return True

    model, monitor = script(own, "delegate", "x"), TerminationMonitor(tmp_path / "runs.db")
    agent = own(model, [delegate], require_approval=[delegate], approver=approver, monitor=monitor)
    user = User("hidden-id")
    assert agent.invoke("Mine?", context=user).record.steps[0].observation == "True"
    assert len(seen) == 4 and all(one is user for one in seen)
    monitor.export(tmp_path / "runs.jsonl")
    assert "hidden-id" not in (tmp_path / "runs.jsonl").read_text() + repr(model.calls)


@tool
def pay(to: str, amount: float = 1) -> str:
    """Pay."""
    return f"{to} got {amount}"


PAY_BY_SCHEMA = StructuredTool(
    name="pay",
    description="Pay.",
    func=pay.func,
    args_schema=pay.tool_call_schema.model_json_schema(),
)


def approved(arguments, decide, paying=pay):
    asked = []

    def approver(call):
        asked.append(call.tool_input)
        return decide

    model = script(own_native, "pay", arguments)
    agent = own_native(model, [paying], require_approval="pay", approver=approver)
    record = agent.invoke("Pay.").record
    return asked, record.steps[0].observation, record.usage.tool_calls


def test_an_approver_sees_the_arguments_that_the_tool_will_get():
    result = approved({"to": "Bob", "amount": "5"}, True)
    assert result == ([{"to": "Bob", "amount": 5.0}], "Bob got 5.0", 1)


@pytest.mark.parametrize("paying", [pay, PAY_BY_SCHEMA])
def test_nobody_is_asked_about_a_call_that_the_tool_would_refuse(paying):
    asked, seen, calls = approved({"to": "Bob", "amount": "lots"}, True, paying)
    assert (asked, calls) == ([], 0)
    assert "amount: " in seen


@pytest.mark.parametrize(
    ("edit", "fault"),
    [
        ({"to": "Bob", "amount": "lots"}, "amount: "),
        ({"to": "Bob", "amuont": 7}, "amuont: no such argument"),
        ('{"to": "Bob", "amount": 7', "JSON object"),
        ('"to": "Bob", "amount": 7}', "JSON object"),
    ],
)
def test_a_wrong_edit_does_not_run(edit, fault):
    _, seen, calls = approved({"to": "Bob", "amount": 500}, Approval(True, edit))
    assert fault in seen and calls == 0


def test_an_edit_may_be_json_text():
    edit = json.dumps({"to": "Bob", "amount": 7})
    assert approved({"to": "Bob", "amount": 500}, Approval(True, edit))[1] == "Bob got 7.0"


@pytest.mark.parametrize("build", [own, stock])
@pytest.mark.parametrize(
    ("given", "reason", "iterations"),
    [
        ({"max_iterations": 1}, "max_iterations", 1),
        ({"max_iterations": 9}, "max_iterations", 3),
        ({"termination": CallBasedTermination(max_model_calls=2)}, "max_calls", 2),
    ],
)
def test_a_calls_limits_join_the_executors_and_the_tighter_wins(build, given, reason, iterations):
    model = ScriptedModel([action("echo", n) for n in range(30)])
    agent = build(model, [echo], max_iterations=3, early_stopping_method="force")
    record = agent.invoke({"input": "Why?"}, **given).record
    assert (record.reason, record.iterations) == (reason, iterations)
    assert agent.invoke({"input": "Why?"}).record.iterations == 3


def test_a_calls_time_limit_may_be_shorter_than_the_executors_closing_time():
    release = threading.Event()

    def hang(text: str):
        """Hang."""
        release.wait(30)

    agent = own(script(own, "hang", "x"), [hang], max_execution_time=60, closing_time=10)
    record = agent.invoke("Why?", max_execution_time=0.5).record
    release.set()
    assert (record.details, record.abandoned) == ({"max_execution_time": 0.5}, ("hang",))


@pytest.mark.parametrize("build", [own, own_native, stock_native])
def test_the_context_is_not_quoted_in_a_warning(build, recwarn):
    @tool
    def key_length(status: str, runtime: ToolRuntime) -> int:
        """Measure the key."""
        return len(runtime.context["key"])

    agent = build(script(build, "key_length", {"status": "open"}), [key_length])
    result = agent.invoke({"input": "How long?"}, context={"key": "SECRET"})
    assert result.record.steps[0].observation == "6"
    assert [warning for warning in recwarn if "SECRET" in str(warning.message)] == []
