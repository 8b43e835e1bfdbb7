import json
import re
import threading
from collections import Counter
from decimal import Decimal
from typing import Annotated

import pytest
from langchain_core.tools import InjectedToolArg, StructuredTool

from react_agent import (
    CallBasedTermination,
    CostBasedTermination,
    SetupError,
    TerminationMonitor,
    compare_batches,
    run_batch,
)
from react_agent.runtime.throttle import Throttle
from react_agent.storage.schema import leases
from react_agent.testing import ScriptedModel, action, answer
from tests.agents import echo, own
from tests.dumps import restored
from tests.server import Reply, parrot, question_of

QUESTIONS = [f"q{n}" for n in range(30)]


@pytest.fixture
def monitor(tmp_path):
    with TerminationMonitor(tmp_path / "runs.db") as opened:
        yield opened


def outputs(result):
    return [row["output"] for row in result]


def test_only_what_is_new_or_changed_is_run_again(server, db):
    server.script = parrot

    def paid_for(questions, model="gpt-4o", tools=(), **options):
        server.requests.clear()
        with TerminationMonitor(db) as monitor:
            agent = own(server.model(model), tools, **options)
            assert outputs(run_batch(agent, questions, monitor=monitor)) == questions
        return sorted(map(question_of, server.requests))

    assert paid_for(["a", "b", "a"]) == ["a", "a", "b"]
    assert paid_for(["new", "a", "c", "a", "a"], max_iterations=3) == ["a", "c", "new"]
    for change in ({"model": "gpt-5"}, {"tools": [echo]}, {"instructions": "Be brief."}):
        assert paid_for(["a"], **change) == ["a"]


@pytest.mark.parametrize("suffix", [".jsonl", ".csv"])
def test_the_output_keeps_every_column_and_marks_feed_the_monitor(
    server, monitor, tmp_path, suffix
):
    server.script = parrot
    source, agent = tmp_path / "q.csv", own(server.model(), [], monitor=monitor)
    source.write_text("Question,output,expected\nParis,007,paris\nRome,NA,Oslo\nBern,,\n")
    first = run_batch(agent, source, out=tmp_path / f"a{suffix}")
    row = next(iter(first))
    assert list(row)[:8] == [
        *("Question", "input_output", "expected"),
        *("output", "reason", "iterations", "elapsed", "cost"),
    ]
    assert (row["input_output"], row["output"]) == ("007", "Paris")
    assert [row["correct"] for row in first] == [True, False, None]
    assert monitor.get_termination_summary(tag=f"batch:{first.id}")["accuracy"] == 0.5

    source.write_text(source.read_text().replace("Oslo", "Rome"))
    second = run_batch(agent, source, out=tmp_path / f"b{suffix}")
    assert (monitor.get_termination_summary()["accuracy"], len(server.requests)) == (1, 3)
    comparison = compare_batches(tmp_path / f"a{suffix}", tmp_path / f"b{suffix}")
    assert comparison == compare_batches(first, second)
    assert [summary["accuracy"] for summary in comparison["summaries"]] == [0.5, 1]
    assert [change["question"] for change in comparison["changed"]] == ["Rome"]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"out": "q.csv"}, "overwrite the input"),
        ({"out": "nowhere/out.csv"}, "folder"),
        ({"out": "out.xlsx"}, ".jsonl or .csv"),
        ({"budget": 1}, "--max-cost"),
        ({"expected": "gold"}, "'gold'"),
        ({"concurrency": 0}, "concurrency"),
    ],
)
def test_a_mistake_costs_nothing(server, tmp_path, monkeypatch, options, cause):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "q.csv").write_text("question\nWhy?")
    with pytest.raises(ValueError, match=cause):
        run_batch(own(server.model(), []), "q.csv", **options)
    assert server.requests == []


@pytest.mark.parametrize("status", [400, 500])
def test_one_rows_failure_is_its_result_until_it_is_rerun(server, monitor, status):
    server.script = lambda r: Reply("No", status=status) if question_of(r) == "q3" else parrot(r)
    agent = own(server.model(max_retries=0), [], monitor=monitor)
    for _ in range(2):
        result = run_batch(agent, QUESTIONS)
        assert result.summary["by_reason"] == {"final_answer": 29, "model_error": 1}
    server.script = parrot
    assert outputs(run_batch(agent, QUESTIONS, rerun="model_error,timeout")) == QUESTIONS
    assert len(server.requests) == 31


@pytest.mark.parametrize("status", [401, 503])
def test_a_wrong_key_or_a_failing_server_stops_it_early_and_it_resumes(server, monitor, status):
    server.script = [*[answer("ok")] * 4, Reply("Go away", status=status)]
    agent = own(server.model(max_retries=0), [], monitor=monitor)
    result = run_batch(agent, QUESTIONS, concurrency=1)
    assert "Go away" in result.stopped
    assert result.summary["by_reason"] == {"not_run": 26, "final_answer": 4}
    assert len(server.requests) <= 14
    server.script = parrot
    assert outputs(run_batch(agent, QUESTIONS))[4:] == QUESTIONS[4:]


def test_a_dead_server_stops_it(server):
    agent = own(server.model(max_retries=0), [])
    server.__exit__()
    result = run_batch(agent, QUESTIONS)
    assert ("Connection" in result.stopped, result.summary["by_reason"]) == (True, {"not_run": 30})


def test_a_rate_limit_fails_no_rows(server):
    tries = Counter()

    def script(request):
        tries[question_of(request)] += 1
        slow = Reply("Slow down", status=429, headers={"Retry-After": "0.3"})
        return slow if tries[question_of(request)] <= 5 else parrot(request)

    server.script = script
    agent = own(server.model(), [], max_execution_time=1.2, termination=CallBasedTermination(3))
    result = run_batch(agent, QUESTIONS[:3])
    assert result.summary["by_reason"] == {"final_answer": 3}


def test_the_throttle_spaces_calls_and_holds_them_back():
    throttle = Throttle(per_minute=120, now=lambda: 0.0)
    assert [throttle.turn(), throttle.turn()] == [0, 0.5]
    throttle.hold(7)
    assert [throttle.turn(), throttle.turn()] == [7, 7.5]


def test_the_budget_holds_across_resumes_and_can_be_raised(server, monitor):
    server.script = parrot
    agent = own(server.model(), [], monitor=monitor, termination=CostBasedTermination(0.02))
    for _ in range(2):
        result = run_batch(agent, QUESTIONS, budget=0.025)
        assert (result.stopped, result.summary["charged"]) == ("budget", float(server.bill))
        assert 0 < result.summary["by_reason"]["not_run"] == 30 - len(server.requests)
        assert server.bill <= Decimal("0.025")
    assert outputs(run_batch(agent, QUESTIONS, budget=1)) == QUESTIONS
    assert len(server.requests) == 30


def test_stopped_rows_go_on_under_a_higher_limit(monitor):
    def count_to_three(messages):
        seen = re.findall(r"Observation: n(\d)", " ".join(message.text for message in messages))
        return answer("".join(seen)) if len(seen) == 3 else action("echo", f"n{len(seen)}")

    model = ScriptedModel([count_to_three])

    def row(limit):
        agent = own(
            model, [echo], monitor=monitor, max_iterations=limit, early_stopping_method="force"
        )
        (found,) = run_batch(agent, ["Count"], resume="max_iterations")
        return found["reason"], found["iterations"]

    assert [row(2), row(3), row(9)] == [
        ("max_iterations", 2),
        ("max_iterations", 3),
        ("final_answer", 4),
    ]
    assert len(model.calls) == 4


def test_a_batch_that_is_running_is_not_run_twice(monitor):
    inside, leave = threading.Event(), threading.Event()

    def reply(messages):
        inside.set()
        leave.wait(30)
        return answer("a")

    agent = own(ScriptedModel([reply]), [], monitor=monitor)
    first = threading.Thread(target=run_batch, args=[agent, ["a"]])
    first.start()
    inside.wait(30)
    with pytest.raises(SetupError, match="running this batch already"):
        run_batch(agent, ["a"])
    leave.set()
    first.join()


def test_without_text_it_runs_but_cannot_resume(tmp_path):
    with TerminationMonitor(tmp_path / "runs.db", store_text=False) as monitor:
        agent = own(ScriptedModel([answer("SECRET")]), [], monitor=monitor)
        run_batch(agent, ["SECRET"], out=tmp_path / "out.jsonl")
        with pytest.raises(SetupError, match="store_text=False"):
            run_batch(agent, ["SECRET"])
    assert json.loads((tmp_path / "out.jsonl").read_text())["output"] == "SECRET"
    assert b"SECRET" not in (tmp_path / "runs.db").read_bytes()


def test_a_batch_stored_in_the_second_schema_resumes(tmp_path):
    with TerminationMonitor(restored(__file__, "schema_0002.sql", tmp_path)) as monitor:
        model = ScriptedModel([answer("Rome")])
        result = run_batch(own(model, [], prompt="{input}", monitor=monitor), ["Where?"])
    assert (outputs(result), model.calls) == (["Paris"], [])


def test_a_batch_that_another_machine_holds_is_refused(server, monitor, tmp_path):
    server.script = parrot
    agent = own(server.model(), [], monitor=monitor)
    name = f"batch {run_batch(agent, ['a']).id}"
    with TerminationMonitor(tmp_path / "runs.db") as other:
        lease = other._store.storage.leases.acquire(name)
        with pytest.raises(SetupError, match="running this batch already"):
            run_batch(agent, ["b"])
        assert len(server.requests) == 1
        other._store.storage.leases.release(lease)
    assert outputs(run_batch(agent, ["b"])) == ["b"]


def test_a_batch_that_loses_its_lease_makes_no_more_calls(monitor):
    def lose_the_lease(messages):
        if len(model.calls) == 2:
            with monitor._store.database.writing() as connection:
                connection.execute(leases.delete())
            threading.Event().wait(20)  # The next renewal finds the loss, and abandons this call.
            return action("echo", "more")
        return answer("done")

    model = ScriptedModel([lose_the_lease])
    agent = own(model, [echo], monitor=monitor)
    with pytest.raises(SetupError, match="lost its lease"):
        run_batch(agent, QUESTIONS[:4], concurrency=1)
    assert [run.reason for run in monitor.runs()] == ["final_answer", "cancelled"]
    assert len(model.calls) == 2
    assert outputs(run_batch(agent, QUESTIONS[:4])) == ["done"] * 4
    assert len(model.calls) == 5


def test_a_batch_that_the_first_release_left_half_done_resumes(tmp_path):
    model = ScriptedModel([answer("Rome"), answer("Oslo"), answer("Lima")])
    questions = ["France?", "Italy?", "Norway?", "Peru?"]
    with TerminationMonitor(restored(__file__, "killed_0002.sql", tmp_path)) as monitor:
        agent = own(model, [echo], monitor=monitor)
        result = run_batch(agent, questions, concurrency=1, resume="max_iterations")
    assert (outputs(result), len(model.calls)) == (["Paris", "Rome", "Oslo", "Lima"], 3)
    assert "Observation: Italy" in model.calls[0][-1].text


def test_an_outage_uses_none_of_the_budget_and_finishes_no_row(server, monitor):
    server.script = [Reply("Down", status=503, headers={"Retry-After": "0"})]
    agent = own(server.model(), [], monitor=monitor, termination=CostBasedTermination(0.02))
    result = run_batch(agent, QUESTIONS, budget=0.2)
    assert (result.summary["by_reason"], result.summary["charged"]) == ({"not_run": 30}, 0)
    assert "Down" in result.stopped
    server.script = parrot
    result = run_batch(agent, QUESTIONS, budget=0.2)
    assert (outputs(result), result.summary["charged"]) == (QUESTIONS, float(server.bill))


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("utf-8-sig", "question,expected\r\n{},thé\r\n"),
        ("cp1252", "Question;Expected\r\n{};thé\r\n;\r\n"),
        ("utf-16", "question\texpected\r\n{}\tthé\r\n"),
    ],
)
def test_a_file_that_windows_saved_is_the_same_batch_as_a_clean_one(
    monitor, tmp_path, encoding, text
):
    model, source = ScriptedModel([answer("Thé.")]), tmp_path / "q.csv"
    question = "Quelle boisson préférez-vous: le café ou le thé?"
    for form, saved_as in (("question,expected\n{},thé\n", "utf-8"), (text, encoding)):
        source.write_bytes(form.format(question).encode(saved_as))
        assert run_batch(own(model, []), source, monitor=monitor).summary["accuracy"] == 1
    assert len(model.calls) == 1


def test_another_context_is_another_batch(db):
    def whose(text: str, customer: Annotated[str, InjectedToolArg]) -> str:
        """Name the customer."""
        return customer

    model = ScriptedModel(lambda sent: action("whose", "?"))
    tool = StructuredTool.from_function(whose, return_direct=True)
    with TerminationMonitor(db) as monitor:
        agent = own(model, [tool], monitor=monitor)
        for name in ("c1", "c2", "c1", "c2"):
            result = run_batch(agent, ["Who?"], context={"customer": name}, progress=False)
            assert [row["output"] for row in result] == [name]
    assert len(model.calls) == 2
