"""Retrying a node that failed."""

import threading
import time

import pytest

from react_agent import SetupError, TerminationMonitor, Workflow, register_node
from react_agent.testing import ScriptedModel, action, answer
from tests.server import Reply
from tests.workflow.graphs import HUMAN, agent, drafts, line, looping, vote, voter


def flaky(failures):
    left = [failures]

    def publish(values):
        left[0] -= 1
        if left[0] >= 0:
            raise OSError("The site is down.")
        return {}

    register_node("publish", publish)
    return {"id": "publish", "type": "publish"}


def test_a_retry_keeps_what_was_paid_for_and_the_run_is_recorded_once(db, server, tmp_path):
    server.script = [Reply("A poem")]
    graph = line(agent(), flaky(2), HUMAN)

    def call(method, *arguments, **options):
        with (
            TerminationMonitor(tmp_path / "monitor.db") as monitor,
            Workflow(graph, model=server.model(), checkpoints=db, monitor=monitor) as workflow,
        ):
            result = getattr(workflow, method)(*arguments, **options)
            reasons = [run.reason for run in monitor.runs() if run.kind == "workflow"]
            cost = monitor.get_termination_summary()["total_cost"]
        assert cost == pytest.approx(float(server.bill))
        return result, reasons

    for method, argument in [("run", "Write"), ("resume", "a"), ("status", "a")]:
        failed, reasons = call(method, argument, **{"run_id": "a"} if method == "run" else {})
        assert (failed.failed_at, failed.output, reasons) == ("publish", "A poem", ["stage_error"])
        assert "The site is down." in failed.details["error"]
    with pytest.raises(SetupError, match="with no decision"):
        call("resume", "a", "approve")
    waiting, _ = call("resume", "a")
    assert (waiting.status, waiting.reason, waiting.failed_at) == ("suspended", None, None)
    done, reasons = call("resume", "a", "approve")
    assert (done.reason, reasons, len(server.requests)) == ("final_answer", ["final_answer"], 1)
    assert done.usage.cost == server.bill


def test_a_retry_inside_a_loop_keeps_its_rounds():
    model = ScriptedModel(["first", OSError("down"), "second"])
    workflow = Workflow(looping(agent(), vote([voter(60, 95)])), model=model)
    result = workflow.resume(workflow.run("Write").id)
    assert (result.reason, [one.output for one in result.rounds]) == (
        "quality_met",
        ["first", "second"],
    )
    assert workflow.monitor.get(result.id).reason == "quality_met"


def test_a_retry_after_a_loop_keeps_the_loops_reason():
    graph = looping(agent(), vote([voter(60)]))
    graph["nodes"].append(flaky(1))
    next(edge for edge in graph["edges"] if edge["to"] == "end")["to"] = "publish"
    graph["edges"].append({"from": "publish", "to": "end"})
    workflow = Workflow(graph, model=drafts())
    assert workflow.resume(workflow.run("Write").id).reason == "max_rounds"


def test_a_retried_agent_does_not_repeat_its_tool_calls():
    paid = []

    def pay(whom: str) -> str:
        """Pay somebody."""
        paid.append(whom)
        return "Receipt 17."

    model = ScriptedModel([action("pay", "Bob"), OSError("down"), answer("Paid.")])
    workflow = Workflow(line(agent(tools=["pay"])), model=model, tools=[pay])
    assert workflow.resume(workflow.run("Pay Bob").id).output == "Paid."
    assert (paid, "Receipt 17." in model.calls[-1][-1].text) == (["Bob"], True)


def test_an_agent_that_timed_out_is_retried_elsewhere_without_paying_again(db):
    paid, release = [], threading.Event()

    def pay(whom: str) -> str:
        """Pay somebody."""
        paid.append(whom)
        return f"Receipt {whom == 'Bob' or release.wait(20)}."

    def opened(*replies):
        graph = line(agent(tools=["pay"])) | {"limits": {"stage_timeout": 1}}
        return Workflow(graph, model=ScriptedModel(replies), tools=[pay], checkpoints=db)

    def report(messages):
        prompt = "".join(message.text for message in messages)
        return answer(str(("Receipt True" in prompt, "outcome is unknown" in prompt)))

    with opened(action("pay", "Bob"), action("pay", "Eve"), OSError("down")) as first:
        assert first.run("Pay both", run_id="a").failed_at == "write"
    with opened(report) as second:
        assert (second.resume("a").output, paid) == ("(True, True)", ["Bob", "Eve"])
    release.set()


def test_a_voter_that_had_answered_is_not_asked_again_after_an_interruption():
    def interrupt(messages):
        time.sleep(0.3)
        raise KeyboardInterrupt

    quick, cut_off = voter(80), {"model": ScriptedModel([interrupt, "Score: 60"])}
    workflow = Workflow(line(agent(), vote([quick, cut_off])), model=drafts())
    with pytest.raises(KeyboardInterrupt):
        workflow.run("Write", run_id="a")
    assert (workflow.resume("a").score, len(quick["model"].calls)) == (70, 1)


def test_a_stage_timeout_can_be_retried_but_a_cap_cannot():
    ready = threading.Event()
    register_node("slow", lambda values: {"output": str(ready.wait(20))})
    workflow = Workflow(line({"id": "s", "type": "slow"}) | {"limits": {"stage_timeout": 0.5}})
    late = workflow.run("Go")
    ready.set()
    assert (late.reason, workflow.resume(late.id).output) == ("timeout", "True")

    workflow = Workflow(line(agent(), vote()) | {"limits": {"max_calls": 1}}, model=drafts())
    with pytest.raises(SetupError, match="it is finished"):
        workflow.resume(workflow.run("Write").id)
