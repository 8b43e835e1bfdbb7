"""Spending whose cost is unknown never switches a cap off."""

from decimal import Decimal

import pytest

from react_agent import (
    Chat,
    CostBasedTermination,
    Price,
    TerminationMonitor,
    Workflow,
    run_batch,
)
from tests.nesting.work import KINDS, Work, dollars
from tests.server import PRICE_IN, PRICE_OUT
from tests.workflow.graphs import HUMAN, line

CAP = Decimal("0.03")
UNPRICED = "my-model"
PRICES = {UNPRICED: Price(PRICE_IN, PRICE_OUT)}


@pytest.mark.parametrize("reloads", [False, True])
def test_a_chat_saved_with_an_unpriced_model_obeys_the_cap_it_is_loaded_with(
    server, tmp_path, reloads
):
    path, work = tmp_path / "chat.json", Work("chat", steps=0)
    chat = Chat(work.on(server, UNPRICED).agent())
    chat.send(work.question)
    chat.save(path)
    assert chat.usage.cost is None

    before, agent = server.bill, work.on(server).agent()
    chat = Chat.load(path, agent, max_cost=CAP)
    for _ in range(10):
        reason = chat.send(work.question).record.reason
        if reloads:
            chat.save(path)
            chat = Chat.load(path, agent)
    assert reason == "cost"
    assert 0 < server.bill - before <= CAP


def test_a_workflow_begun_with_an_unpriced_model_obeys_its_cap_at_every_resume(server, tmp_path):
    work = Work("workflow", steps=0).on(server, UNPRICED)
    write = {"type": "agent", "prompt": work.question}
    pairs = [({**write, "id": f"write{n}"}, {**HUMAN, "id": f"person{n}"}) for n in range(10)]
    definition = line(*(node for pair in pairs for node in pair))
    options = {"model": work.model, "checkpoints": tmp_path / "checkpoints.db"}
    with Workflow(definition, **options) as workflow:
        result = workflow.run("Begin")
    assert (result.status, result.usage.cost) == ("suspended", None)

    before, capped = server.bill, {"termination": CostBasedTermination(CAP / 2), "prices": PRICES}
    while result.status == "suspended":
        with Workflow(definition, **options, **capped) as workflow:
            result = workflow.resume(result.id, "approve", review=result.review)
    assert result.reason == "cost"
    assert 0 < server.bill - before <= CAP / 2


def test_a_batch_begun_with_an_unpriced_model_obeys_its_budget_at_every_resume(server, tmp_path):
    with TerminationMonitor(tmp_path / "runs.db") as monitor:
        work = Work("batch", steps=0, monitor=monitor).on(server, UNPRICED)
        rows = [f"{work.question}, in row {row}" for row in range(12)]
        assert [row["cost"] for row in run_batch(work.agent(), rows[:1], progress=False)] == [None]

        before, agent = server.bill, work.agent(max_cost=CAP / 3, prices=PRICES)
        for _ in range(3):
            result = run_batch(agent, rows, budget=CAP, progress=False)
    assert (result.stopped, result.summary["charged"]) == ("budget", dollars(server.bill - before))
    assert 0 < server.bill - before <= CAP


@pytest.mark.parametrize("kind", KINDS)
def test_a_child_with_an_unpriced_model_makes_no_call_under_its_parents_cap(server, kind):
    child = Work(kind)
    parent = Work("text_run", [child], max_cost=Decimal(1)).on(server)
    child.on(server, UNPRICED)
    parent.run()
    assert child.ended.is_set()
    assert child.charges == []
    assert parent.result.record.usage.cost == server.bill


def test_the_priced_part_of_a_tree_stays_in_the_summary(server):
    child = Work("text_run")
    parent = Work("text_run", [child], monitor=child.monitor).on(server)
    child.on(server, UNPRICED)
    parent.run()
    summary = parent.monitor.get_termination_summary()
    assert parent.result.record.usage.cost is None
    assert summary["total_cost"] == dollars(sum(parent.charges))
    assert summary["input_tokens"] + summary["output_tokens"] == server.tokens
