"""A batch inside other work: on threads, where it resumes, and on a Dask cluster."""

from functools import partial

import pytest
from distributed import Client
from langchain_openai import ChatOpenAI

from react_agent import (
    CallBasedTermination,
    CancelToken,
    CostBasedTermination,
    SetupError,
    TerminationMonitor,
    TokenBasedTermination,
    run_batch,
)
from react_agent.testing import action, answer
from tests.agents import echo, own
from tests.nesting.work import dollars, inside_a_run, model_on, total_cost
from tests.server import Reply, parrot, prompt_of, question_of

QUESTIONS = [f"q{n}" for n in range(6)]
FORCE = {"early_stopping_method": "force"}


@pytest.fixture
def monitor(tmp_path):
    with TerminationMonitor(tmp_path / "runs.db") as opened:
        yield opened


@pytest.fixture
def agent(server, monitor):
    return own(model_on(server), [], monitor=monitor, **FORCE)


def assert_resumes(server, agent, stopped, done):
    """The first `done` rows are kept, the rest are `not_run`, and only those are run again."""
    reasons = [row["reason"] for row in stopped]
    assert reasons == ["final_answer"] * done + ["not_run"] * (len(QUESTIONS) - done)
    server.script = parrot
    server.requests.clear()
    assert [row["output"] for row in run_batch(agent, QUESTIONS, progress=False)] == QUESTIONS
    assert sorted(map(question_of, server.requests)) == QUESTIONS[done:]


def one_at_a_time(agent):
    return partial(run_batch, agent, QUESTIONS, concurrency=1, progress=False)


@pytest.mark.parametrize(
    "cap", [CostBasedTermination(0.002), TokenBasedTermination(800), CallBasedTermination(4)]
)
def test_rows_stopped_by_a_cap_from_above_are_left_to_resume(server, agent, cap):
    server.script = parrot
    _, result = inside_a_run(one_at_a_time(agent), termination=cap)
    assert 0 < len(server.requests) < len(QUESTIONS)
    assert result.stopped
    assert_resumes(server, agent, result, done=len(server.requests))


def test_rows_stopped_by_a_cancel_from_above_are_left_to_resume(server, agent):
    token = CancelToken()

    def script(request):
        if question_of(request) != "q2":
            return parrot(request)
        token.cancel()
        return Reply(stall="hang")

    server.script = script
    _, result = inside_a_run(one_at_a_time(agent), cancel=token)
    assert (result.stopped, len(server.requests)) == ("cancelled", 3)
    assert_resumes(server, agent, result, done=2)


def test_rows_stopped_by_a_deadline_from_above_are_left_to_resume(server, agent):
    server.script = parrot
    run_batch(agent, QUESTIONS[:2], progress=False)
    server.script = [Reply(stall="hang")]
    record, result = inside_a_run(one_at_a_time(agent), max_execution_time=0.7)
    assert (record.reason, bool(result.stopped)) == ("timeout", True)
    assert_resumes(server, agent, result, done=2)


@pytest.mark.parametrize("row_cap", [0.002, 0.003])
def test_a_rows_own_cap_is_not_blamed_when_the_cap_above_runs_out(server, monitor, row_cap):
    server.script = parrot
    agent = own(
        model_on(server), [], monitor=monitor, termination=CostBasedTermination(row_cap), **FORCE
    )
    _, result = inside_a_run(one_at_a_time(agent), termination=CostBasedTermination(0.002))
    assert result.stopped == "budget"
    assert_resumes(server, agent, result, done=len(server.requests))


def test_a_cap_from_above_needs_the_price_of_the_batchs_model(server, monitor):
    server.script = parrot
    agent = own(model_on(server, "my-model"), [], monitor=monitor)
    cap = CostBasedTermination(1)
    _, error = inside_a_run(one_at_a_time(agent), termination=cap)
    assert "needs the price of the model 'my-model'" in str(error)
    assert (server.requests, list(monitor.runs())) == ([], [])


def test_a_row_stopped_by_its_own_limit_is_finished_even_inside_other_work(server, monitor):
    server.script = [action("echo", "again")]
    cap = CallBasedTermination(max_model_calls=1)
    agent = own(model_on(server), [echo], monitor=monitor, termination=cap, **FORCE)
    _, result = inside_a_run(one_at_a_time(agent), termination=CallBasedTermination(100))
    assert (result.stopped, result.summary["by_reason"]) == (None, {"max_calls": len(QUESTIONS)})


@pytest.fixture(scope="module")
def on_dask():
    local = {"host": "127.0.0.1", "protocol": "tcp", "processes": False}
    local |= {"dashboard_address": "127.0.0.1:0"}
    with Client(n_workers=1, threads_per_worker=2, set_as_default=False, **local) as client:
        yield partial(run_batch, questions=QUESTIONS[:2], scheduler=client, progress=False)


def build_agent(url, db):
    """An agent whose tool asks a second agent on the same store, as a worker would build it."""
    model = ChatOpenAI(model="gpt-4o", base_url=url, api_key="test-key-123456")
    child = own(model, [], monitor=TerminationMonitor(db))

    def ask(text: str) -> str:
        """Ask a colleague."""
        return child.invoke(text)["output"]

    return own(model, [ask], monitor=TerminationMonitor(db))


@pytest.fixture
def factory(server, tmp_path):
    def script(request):
        return answer("Done") if "Well?" in prompt_of(request) else action("ask", "Well?")

    server.script = script
    return partial(build_agent, server.url, tmp_path / "runs.db")


def test_a_child_on_a_dask_batchs_monitor_is_summed_once(server, on_dask, factory, monitor):
    result = on_dask(factory, monitor=monitor)
    assert (len(server.requests), monitor.get_termination_summary()["total_runs"]) == (6, 4)
    assert result.summary["charged"] == dollars(server.bill)
    assert total_cost(monitor) == dollars(server.bill)


@pytest.mark.parametrize(
    "limit",
    [
        {"termination": CostBasedTermination(1)},
        {"termination": CallBasedTermination(100)},
        {"max_execution_time": 100},
        {"cancel": CancelToken()},
    ],
    ids=["cost", "calls", "deadline", "token"],
)
def test_a_dask_batch_inside_limited_work_is_refused(server, on_dask, factory, limit):
    _, outcome = inside_a_run(partial(on_dask, factory), **limit)
    assert isinstance(outcome, SetupError)
    assert "Dask" in str(outcome)
    assert server.requests == []


def test_a_dask_batch_inside_unlimited_work_counts_above(server, on_dask, factory, monitor):
    record, result = inside_a_run(partial(on_dask, factory, monitor=monitor), monitor=monitor)
    assert result.summary["by_reason"] == {"final_answer": 2}
    assert (record.usage.cost, record.usage.model_calls) == (server.bill, 6 + 2)
    assert total_cost(monitor) == dollars(server.bill)


def test_a_task_that_dask_computes_again_is_not_paid_again(server, on_dask, factory, monkeypatch):
    """Dask does so if a worker dies with a result that the batch has read but not yet released."""
    client, tasks = on_dask.keywords["scheduler"], []
    submit = client.submit

    def submit_and_note(*task, key):
        tasks.append(task)
        return submit(*task, key=key)

    monkeypatch.setattr(client, "submit", submit_and_note)
    on_dask(factory)
    assert [submit(*task, pure=False).result() for task in tasks] == [None, None]
    assert len(server.requests) == 6
