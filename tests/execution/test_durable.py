"""`run_id=` and `resume`. Each agent here is built anew, as another process would build it."""

import asyncio
import json
import sqlite3
import time
from contextlib import closing

import pytest
from langchain_core.messages import AIMessage, HumanMessage
from langchain_core.tools import StructuredTool
from pydantic import BaseModel

from react_agent import Approval, CostBasedTermination, Price, SetupError, TerminationMonitor
from react_agent.testing import ScriptedModel, action, answer, tool_calls
from tests.agents import echo, own, own_native, reasons, stock_native

FIVE = tool_calls(("refund", {"order": 17, "amount": "5"}))


class Shop:
    def __init__(self, db):
        self.db, self.refunds, self.model, self.crash = db, [], None, False

    def agent(self, *replies, build=own_native, idempotent=False, **options):
        def refund(order: int, amount: float) -> str:
            """Refund an order."""
            self.refunds.append(amount)
            if self.crash:
                raise KeyboardInterrupt
            return f"Refunded {amount:g}"

        tool = StructuredTool.from_function(refund, metadata={"idempotent": idempotent})
        self.model = ScriptedModel(list(replies))
        options = {
            "require_approval": ["refund"],
            "monitor": TerminationMonitor(self.db),
            **options,
        }
        return build(self.model, [tool, echo], **options)

    @property
    def prompt(self):
        return "\n".join(message.text for message in self.model.calls[-1])


@pytest.fixture
def shop(tmp_path):
    return Shop(tmp_path / "runs.db")


@pytest.mark.parametrize("build", [own, own_native, stock_native])
async def test_an_approval_outlives_its_agent_and_is_for_the_saved_call(db, build):
    shop = Shop(db)
    first = action("refund", {"order": 17, "amount": "5"}) if build is own else FIVE
    history = [HumanMessage("I am Ada"), AIMessage("Hello")]
    question = {"input": "Refund order 17", "chat_history": history}
    waiting = shop.agent(first, build=build).invoke(question, run_id="t-17").record
    assert (waiting.reason, waiting.id, shop.refunds) == ("awaiting_approval", "t-17", [])
    assert [(c.tool, c.tool_input) for c in waiting.pending] == [
        ("refund", {"order": 17, "amount": 5})
    ]

    agent = shop.agent(answer("Done"), build=build, require_approval=[])
    assert agent.invoke(question, run_id="t-17").record.pending == waiting.pending
    result = await agent.aresume("t-17", Approval(True))
    record = result.record
    assert (record.reason, record.pending, shop.refunds) == ("final_answer", (), [5])
    assert (record.iterations, record.usage.model_calls, record.usage.tool_calls) == (2, 2, 1)
    assert "Refunded 5" in shop.prompt and "I am Ada" in shop.prompt
    assert reasons(agent) == ["final_answer"]

    for again in (agent.invoke(question, run_id="t-17"), agent.resume("t-17", False)):
        assert (again["output"], again.record.usage) == (result["output"], record.usage)
    assert (len(shop.model.calls), shop.refunds) == (1, [5])


def test_each_pending_call_gets_its_own_decision_and_the_rest_wait_for_them(shop):
    calls = [("refund", {"order": n, "amount": 500}) for n in (1, 2, 3)]
    reply = tool_calls(("echo", {"text": "a"}), ("refund", {"order": "?"}), *calls)
    agent = shop.agent(reply, "Done")
    record = agent.invoke("Refund.", run_id="t").record
    assert (len(record.pending), record.usage.tool_calls) == (3, 0)

    edit = Approval(True, {"order": 2, "amount": 7})
    for wrong, cause in [
        ([True], "3 pending calls"),
        (edit, "for one call"),
        ([True, Approval(True, {"order": 2, "amuont": 7}), True], "amuont"),
    ]:
        with pytest.raises(SetupError, match=cause):
            agent.resume("t", wrong)
    with pytest.raises(TypeError, match="'no'"):
        agent.resume("t", "no")

    steps = agent.resume("t", [True, edit, Approval(False, reason="Too much.")]).record.steps
    assert [step.status for step in steps] == ["ok", "failed", "ok", "ok", "refused", "answer"]
    assert sorted(shop.refunds) == [7, 500] and "Too much." in shop.prompt


def test_a_decision_does_not_reach_the_next_call(shop):
    agent = shop.agent(FIVE, tool_calls(("refund", {"order": 17, "amount": 500})))
    agent.invoke("Refund.", run_id="t")
    record = agent.resume("t", True).record
    assert (record.pending[0].tool_input["amount"], record.review, shop.refunds) == (500, 2, [5])
    for stale in (None, 1, 3, "2"):
        with pytest.raises(SetupError, match="waiting for review 2"):
            agent.resume("t", True, review=stale)
    assert (agent.monitor.get("t").review, shop.refunds) == (2, [5])
    done = shop.agent("Done").resume("t", True, review=2).record
    assert (done.review, shop.refunds) == (None, [5, 500])


def test_a_decision_that_comes_again_after_a_crash_only_lets_the_run_go_on(shop):
    shop.agent(FIVE).invoke("Refund.", run_id="t")
    shop.crash = True
    with pytest.raises(KeyboardInterrupt):
        shop.agent("Unused").resume("t", True, review=1)
    agent = shop.agent(tool_calls(("refund", {"order": 17, "amount": 500})))
    with pytest.raises(SetupError, match="not waiting"):
        agent.resume("t", True, review=2)
    assert (agent.resume("t", True, review=1).record.review, shop.refunds) == (2, [5])


def test_a_run_belongs_to_its_context(shop):
    ada, bob = ({"customer": name} for name in ("ada-4711", "bob"))
    agent = shop.agent(FIVE, "Done")
    agent.invoke("Refund.", run_id="t", context=ada)
    for _ in ("waiting", "finished"):
        for other in (bob, None):
            with pytest.raises(SetupError, match="another context"):
                agent.invoke("Refund.", run_id="t", context=other)
            with pytest.raises(SetupError, match="another context"):
                agent.resume("t", True, context=other)
        assert agent.resume("t", True, context=dict(ada))["output"] == "Done"
    assert shop.refunds == [5]
    assert not any(b"ada-4711" in file.read_bytes() for file in shop.db.parent.glob("runs.db*"))


@pytest.mark.parametrize(
    ("idempotent", "runs", "told"), [(False, 1, "unknown"), (True, 2, "Refunded 5")]
)
def test_an_interrupted_call_runs_again_only_if_it_is_idempotent(shop, idempotent, runs, told):
    shop.crash = True
    with pytest.raises(KeyboardInterrupt):
        shop.agent(FIVE, require_approval=[]).invoke("Refund.", run_id="t")
    shop.crash = False
    agent = shop.agent("Done", idempotent=idempotent)
    assert reasons(agent) == ["cancelled"]
    assert agent.invoke("Refund.", run_id="t").record.usage.model_calls == 2
    assert (len(shop.refunds), reasons(agent)) == (runs, ["final_answer"])
    assert told in shop.prompt


def test_waiting_is_free_but_time_money_and_iterations_go_on(shop):
    def slow(messages):
        time.sleep(0.2)
        return FIVE

    prices = {"scripted": Price(100, 100)}
    limits = {"max_iterations": 1, "termination": CostBasedTermination(5), "max_execution_time": 1}
    before = shop.agent(slow, prices=prices).invoke("Refund.", run_id="t", **limits).record
    time.sleep(1)
    agent = shop.agent("So far", prices=prices)
    record = agent.resume("t", True).record
    assert (record.reason, record.output, shop.refunds) == ("max_iterations", "So far", [5])
    assert record.elapsed > before.elapsed > 0.2 and record.usage.cost > before.usage.cost
    assert agent.monitor.get_termination_summary()["total_cost"] == pytest.approx(
        float(record.usage.cost)
    )


def test_a_typed_result_comes_back_typed_and_the_state_is_deleted(shop, monkeypatch):
    class Login(BaseModel):
        user: str

    monkeypatch.setenv("POSTGRES_PASSWORD", "postgres")
    key = "sk-abcdefghijklmnop1234"
    agent = shop.agent(
        tool_calls(("echo", {"text": key})), '{"user": "postgres"}', response_format=Login
    )
    results = [agent.invoke(f"Is it {key}?", run_id="t", context="hidden") for _ in range(2)]
    assert [result.structured_response for result in results] == [Login(user="postgres")] * 2
    with closing(sqlite3.connect(shop.db)) as connection:
        stored = "\n".join(connection.iterdump())
    assert key not in stored and "hidden" not in stored


def test_the_events_of_a_suspended_run_end_with_its_pending_calls(shop):
    agent = shop.agent(FIVE, "Done", fallback=lambda record: f"({record.reason})")
    for _ in range(2):
        *_, delta, end = (event.to_dict() for event in agent.events("Refund.", run_id="t"))
        assert delta["text"] == end["output"] == "(awaiting_approval)"
        assert json.loads(json.dumps(end))["pending"][0]["tool"] == "refund"


def test_an_approver_is_asked_instead_of_suspending(shop):
    shop.agent(FIVE).invoke("Refund.", run_id="t")
    agent = shop.agent("Done", approver=lambda call: True)
    assert (agent.invoke("Refund.", run_id="t")["output"], shop.refunds) == ("Done", [5])


async def test_of_simultaneous_approvals_one_runs_the_call(shop):
    shop.agent(FIVE).invoke("Refund.", run_id="t")
    agents = [shop.agent("Done") for _ in range(4)]
    outcomes = await asyncio.gather(*(a.aresume("t", True) for a in agents), return_exceptions=True)
    assert shop.refunds == [5]
    assert all(isinstance(one, SetupError) or one["output"] == "Done" for one in outcomes)


def test_a_locked_store_does_not_make_the_run_late_or_let_a_call_run_unsaved(shop):
    with closing(sqlite3.connect(shop.db, check_same_thread=False)) as blocker:

        def lock_then_reply(messages):
            blocker.execute("BEGIN IMMEDIATE")
            return FIVE

        agent = shop.agent(lock_then_reply, require_approval=[], early_stopping_method="force")
        record = agent.invoke("Refund.", run_id="t", max_execution_time=1).record
    assert (record.reason, shop.refunds) == ("timeout", [])


def test_misuse_is_refused_with_its_cause(shop):
    agent = shop.agent("Done", name="support")
    agent.invoke("Refund.", run_id="t")
    private = TerminationMonitor(shop.db, store_text=False)
    for call, cause in [
        (lambda: agent.invoke("Something else.", run_id="t"), "another question"),
        (lambda: shop.agent("x", name="sales").invoke("Refund.", run_id="t"), "another name"),
        (lambda: agent.resume("nope", True), "no durable run"),
        (lambda: agent.invoke("Refund.", run_id="a\0b"), "printable"),
        (lambda: agent.invoke("Hi", run_id=agent.invoke("Hi").record.id), "another run"),
        (lambda: shop.agent("x", monitor=None).invoke("Hi", run_id="u"), "runs.db"),
        (lambda: shop.agent("x", monitor=private).invoke("Hi", run_id="u"), "store_text"),
    ]:
        with pytest.raises(SetupError, match=cause):
            call()


def test_the_first_calls_budget_and_need_for_approval_go_on_applying(shop):
    prices = {"scripted": Price(10, 10)}
    agent = shop.agent(FIVE, prices=prices)
    budget = agent.monitor.budget("user:1", max_cost=5, per="day")
    agent.invoke("Refund.", run_id="t", termination=budget)
    more = tool_calls(("refund", {"order": 17, "amount": 500}))
    record = shop.agent(more, prices=prices, require_approval=[]).resume("t", True).record
    assert (record.reason, record.usage.model_calls, shop.refunds) == ("awaiting_approval", 2, [5])
    assert budget.spent == record.usage.cost


def test_a_reply_is_not_paid_for_again_after_its_consumer_has_gone(shop):
    with closing(shop.agent(FIVE, require_approval=[]).events("Refund.", run_id="t")) as events:
        assert next(events).type == "action"
    assert shop.agent("Done", require_approval=[]).invoke("Refund.", run_id="t")["output"] == "Done"
    assert (shop.refunds, len(shop.model.calls)) == ([5], 1)


def test_a_run_that_died_while_closing_only_closes(shop):
    def die(messages):
        time.sleep(0.1)
        raise KeyboardInterrupt

    first = shop.agent(FIVE, die, require_approval=[], termination=lambda run: bool(run.actions))
    with pytest.raises(KeyboardInterrupt):
        first.invoke("Refund.", run_id="t")
    record = shop.agent("So far").invoke("Refund.", run_id="t").record
    assert (record.reason, record.answer_source, shop.refunds) == ("<lambda>", "generated", [])


def test_a_run_whose_lease_was_taken_saves_nothing_and_calls_no_tool(db):
    shop = Shop(db)

    def lose_the_lease(messages):
        with agent.monitor._sql_store.database.writing() as connection:
            connection.exec_driver_sql("UPDATE react_agent_leases SET holder = 'another'")
        return FIVE

    agent = shop.agent(lose_the_lease, require_approval=[])
    with pytest.raises(SetupError, match="lease"):
        agent.invoke("Refund.", run_id="t")
    assert (shop.refunds, reasons(agent)) == ([], [])


def test_a_run_that_waits_does_not_give_a_fixed_fallback(shop):
    class Ticket(BaseModel):
        status: str

    options = {"response_format": Ticket, "fallback": Ticket(status="escalated")}
    for _ in ("at first", "from the store"):
        result = shop.agent(FIVE, **options).invoke("Refund order 17", run_id="t-17")
        assert (result.record.reason, result.structured_response) == ("awaiting_approval", None)
        assert result["output"] == "The run is waiting for approval to call refund."
