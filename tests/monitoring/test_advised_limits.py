"""Sets each advised limit, and runs the same runs again against the billing server."""

import random
import re
import shlex
from dataclasses import replace
from decimal import Decimal

import pytest
from langchain.agents import create_agent

from react_agent import (
    CallBasedTermination,
    CostBasedTermination,
    Price,
    RunRecord,
    TerminationMiddleware,
    TerminationMonitor,
    TokenBasedTermination,
    Usage,
)
from react_agent.testing import action, answer
from tests.agents import echo, own, own_native, stock
from tests.server import Reply, prompt_of

LIMITS = ["max_iterations", "max_execution_time", "max_cost"]


def seeded(*, tools=("echo",), delay=0.0, usage=True):
    """A script in which the question and the steps so far decide each reply."""

    def reply(request):
        prompt, native = prompt_of(request), "tools" in request
        seed = prompt.rpartition("Task ")[2][:2]
        if "NESTED" in prompt:
            return answer("Inner")
        done = prompt.count("#step")
        done = done if native else done // 2  # In text, the call and its result both show it.
        rng = random.Random(f"{seed} {done}")
        words = "word " * rng.choice([1, 5, 100, 300])
        if done >= int(seed) % 4 or "cannot use" in prompt:
            return Reply(words if native else answer(words), delay=delay, usage=usage)
        tool, text = rng.choice(tools), f"#step {done} {words}"
        if native:
            return Reply(calls=[(tool, {"text": text})], delay=delay, usage=usage)
        return Reply(action(tool, text), delay=delay, usage=usage)

    return reply


def run_all(agent, count=4):
    return [agent.invoke({"input": f"Task {n:02}"}).record for n in range(count)]


def as_options(curve):
    """The advice's own line of Python, evaluated."""
    return eval(f"dict({curve.python})", {"CostBasedTermination": CostBasedTermination})


@pytest.mark.parametrize("limit", LIMITS)
@pytest.mark.parametrize("build", [own, own_native, stock])
def test_the_runs_that_advice_promises_do_finish(server, build, limit):
    server.script = seeded(delay=0.05 * (limit == "max_execution_time"))
    monitor, model = TerminationMonitor(), server.model()
    first = run_all(build(model, [echo], monitor=monitor, early_stopping_method="generate"))
    curve = monitor.limit_curve(limit)
    assert "enough for 4 of the 4 runs" in curve.advice
    again = run_all(build(model, [echo], early_stopping_method="generate", **as_options(curve)))
    assert [(run.reason, run.output) for run in again] == [
        ("final_answer", r.output) for r in first
    ]


@pytest.mark.parametrize("kind", ["nested", "unreported", "bytes", "older"])
def test_the_advised_cap_is_enough_for_each_run_alone(server, kind):
    def ask_agent(text: str) -> str:
        """Ask another agent."""
        return own(server.model(), [echo]).invoke("NESTED")["output"] + " #step"

    def ask_model(text: str) -> str:
        """Ask a model."""
        return server.model(max_tokens=900).invoke("NESTED").text[-5:] + " #step"

    names = ("ask_agent", "ask_model") if kind == "nested" else ("echo",)
    server.script = seeded(tools=names, usage=kind != "unreported")
    server.bytes_per_token = 1 if kind == "bytes" else 4
    model, tools = server.model(), [echo, ask_agent, ask_model]
    for run in run_all(own(model, tools), 8):
        monitor = TerminationMonitor()
        monitor.add(replace(run, needs=None) if kind == "older" else run)
        curve = monitor.limit_curve("max_cost")
        again = own(model, tools, **as_options(curve)).invoke(run.input).record
        assert (again.reason, again.output) == ("final_answer", run.output)
        assert ("It is an estimate" in curve.advice) == (kind == "older")


def random_tree(server, rng):
    """A function that builds an agent whose tools call models and agents, to a depth of two."""
    model, chance = server.model(), rng.random
    inner = model.bind(max_tokens=rng.choice([400, 900])) if chance() < 0.8 else model

    def builder(depth):
        kind, method = rng.choice([own, own_native, stock]), rng.choice(["force", "generate"])
        below = builder(depth - 1) if depth else None

        def ask_model(text: str) -> str:
            """Ask a model."""
            return inner.invoke("NESTED").text[-5:] + " #step"

        def ask_agent(text: str) -> str:
            """Ask another agent."""
            task = {"input": f"Task 0{len(text) % 3}"}
            return (below().invoke(task)["output"][:20] if below else "None") + " #step"

        tools = [echo, ask_model, ask_agent]
        return lambda **options: kind(model, tools, early_stopping_method=method, **options)

    return builder(2)


@pytest.mark.parametrize("seed", range(8))
def test_the_advised_cap_keeps_the_runs_that_it_names(server, seed):
    rng = random.Random(seed)
    server.script = seeded(
        tools=rng.choices(["echo", "ask_model", "ask_agent"], k=3), usage=seed > 0
    )
    server.bytes_per_token = rng.choice([1, 3, 4])
    build = random_tree(server, rng)
    agent = build()
    first = run_all(agent)
    curve = agent.monitor.limit_curve("max_cost", keep=rng.choice([0.5, 0.75, 1]))
    named = [run for run in first if run.finished and run.needs.cost <= curve.recommended]
    assert len(named) >= int(re.search(r"enough for (\d+)", curve.advice)[1]) >= 2
    for run in named:
        # Each run's own need is no more than the advised cap, and so is the harder test.
        for cap in (curve.recommended, run.needs.cost):
            server.requests.clear()  # The ids of calls count up, and must not get longer.
            again = build(termination=CostBasedTermination(cap)).invoke({"input": run.input}).record
            assert (again.reason, again.output) == ("final_answer", run.output)
            assert [s.observation for s in again.steps] == [s.observation for s in run.steps]


def test_no_cap_is_advised_for_a_run_that_any_cap_would_stop(server, monitor):
    def ask(text: str) -> str:
        """Ask a model that has no longest reply."""
        return server.model("mine").invoke(text).text

    server.script = [action("ask", "a"), "Inner", answer("Done")]
    own(server.model(), [ask], prices={"mine": Price(1, 1)}, monitor=monitor).invoke("Why?")
    curve = monitor.limit_curve("max_cost")
    assert (curve.recommended, len(list(monitor.runs()))) == (None, 1)
    assert "1 run that any cap would stop" in curve.advice


@pytest.mark.parametrize("max_tokens", [None, 50])
def test_the_advised_cap_is_enough_for_the_middleware_and_not_far_more(server, max_tokens):
    def run(**options):
        server.requests.clear()
        middleware = [TerminationMiddleware(**options)]
        graph = create_agent(server.model(max_tokens=max_tokens), [echo], middleware=middleware)
        return graph.invoke({"messages": ["Say a"]})["stop_reason"]

    server.script, monitor = [Reply(calls=[("echo", {"text": "a"})]), "Done"], TerminationMonitor()
    run(monitor=monitor)
    curve = monitor.limit_curve("max_cost")
    assert run(**as_options(curve)) == "final_answer"
    assert run(termination=CostBasedTermination(0.8 * curve.recommended)) == "cost"


def test_a_short_run_needs_under_five_times_what_it_spends(server):
    server.script = [action("echo", "a"), answer("Done")]
    agent = own(server.model(), [echo])
    spent = agent.invoke("Say a").record.usage.cost
    assert spent < agent.monitor.limit_curve("max_cost").recommended < 5 * spent


@pytest.mark.parametrize("build", [own, own_native])
def test_a_run_under_a_tight_cap_still_closes(server, build):
    def reply(request):
        if "cannot use" in prompt_of(request):
            return answer("So far")
        text = str(len(server.requests))
        return (
            Reply(calls=[("echo", {"text": text})]) if "tools" in request else action("echo", text)
        )

    server.script, model = reply, server.model()
    for cap in (Decimal(n) / 10_000 for n in range(30, 90, 4)):
        record = build(model, [echo], termination=CostBasedTermination(cap)).invoke("Go").record
        assert record.usage.cost <= cap
        assert record.output.splitlines()[0] == "So far" or not record.usage.model_calls


@pytest.mark.parametrize("share", [0.3, 0.6, 0.97, 1])
@pytest.mark.parametrize("measure", ["cost", "tokens", "calls"])
def test_replay_stops_the_runs_that_a_live_cap_stops(server, share, measure):
    server.script, model = seeded(), server.model()
    agent = own(model, [echo], warn_near_limit=False)  # Replay allows for the most notices.
    longest = run_all(agent)[-1]
    condition = {
        "cost": CostBasedTermination(longest.needs.cost * Decimal(str(share))),
        "tokens": TokenBasedTermination(int(longest.steps[-1].needed_tokens * share)),
        "calls": CallBasedTermination(int(8 * share)),
    }[measure]
    live = run_all(own(model, [echo], termination=condition, warn_near_limit=False))
    replayed = [agent.monitor.get(run.id).input for run in agent.monitor.replay(condition).stopped]
    assert replayed == [run.input for run in live if not run.finished]
    assert (longest.input in replayed) == (share < 1)


def test_advice_says_what_it_rests_on_and_how_to_set_it(server, monitor):
    server.script = seeded()
    run_all(own(server.model(), [echo], monitor=monitor), 2)
    monitor.add(RunRecord(reason="final_answer", usage=Usage(100, 10, Decimal("0.00024"))))
    monitor.add(RunRecord(reason="final_answer", usage=Usage(cost=None)))
    monitor.add(RunRecord(reason="quality_met", kind="workflow"))
    curve = monitor.limit_curve("max_cost")
    flag, value = shlex.split(curve.flags)
    assert (flag, float(value), curve.runs) == ("--max-cost", curve.recommended, 3)
    for words in (f"${value} ", "rests on 3 runs", "1 run of other", "1 run with no known price"):
        assert words in curve.advice
    assert curve.advice.splitlines()[1:] == [f"Python: {curve.python}", f"Flags: {curve.flags}"]
