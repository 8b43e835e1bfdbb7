from functools import partial

import pytest
from langchain.agents import create_agent
from langchain_core.messages import AIMessage
from langchain_core.tools import StructuredTool
from pydantic import BaseModel

from react_agent import (
    CallBasedTermination,
    ContentBasedTermination,
    CostBasedTermination,
    TerminationMonitor,
    TokenBasedTermination,
    run_batch,
)
from react_agent.testing import ScriptedModel, action, answer
from tests.agents import echo, own
from tests.dumps import restored
from tests.forks import Fork


class City(BaseModel):
    name: str


def two_lookups(messages):
    seen = sum("Observation: n" in message.text for message in messages)
    return answer('{"name": "Oslo"}') if seen == 2 else action("echo", f"n{seen}")


def after(steps):
    return lambda progress: progress.iteration > steps


def sub_agent(instructions):
    inner = own(ScriptedModel(answer("a")), [], instructions=instructions)
    return inner.as_tool(name="ask", description="Ask.")


@pytest.fixture
def run(tmp_path):
    with TerminationMonitor(tmp_path / "runs.db") as monitor:

        def run(tools=(echo,), repeats=1, stop=("a",), **options):
            model = ScriptedModel(two_lookups, model_name="gpt-4o").bind(stop=list(stop))
            agent = own(model, tools, monitor=monitor, **options)
            return run_batch(agent, ["Where?"], repeats=repeats)

        yield run


@pytest.mark.parametrize(
    ("before", "now"),
    [
        ({}, {"response_format": City}),
        ({}, {"max_iterations": 2}),
        ({}, {"max_iterations": 4}),  # The model would be told that the limit is near.
        ({}, {"termination": CostBasedTermination(0.001)}),
        ({}, {"termination": TokenBasedTermination(300)}),
        ({}, {"termination": CallBasedTermination(max_tool_calls=1)}),
        ({}, {"max_observation_chars": 5000}),
        ({}, {"stop": ["b"]}),
        ({}, {"tools": [StructuredTool.from_function(echo, return_direct=True)]}),
        ({"max_iterations": 1}, {"max_iterations": 9}),
        ({"fallback": "a"}, {"fallback": "b"}),
        ({"fallback": partial(max, "a")}, {"fallback": partial("b".join)}),
        ({"termination": after(9)}, {"termination": after(1)}),
        (
            {"termination": ContentBasedTermination("x")},
            {"termination": ContentBasedTermination("n")},
        ),
        ({"tools": [echo, sub_agent("a")]}, {"tools": [echo, sub_agent("b")]}),
    ],
)
def test_a_change_that_can_change_a_row_runs_it_again_but_loses_nothing(run, caplog, before, now):
    results = [run(**options) for options in (before, now, now, before)]
    assert [result.summary["reused"] for result in results] == [0, 0, 1, 1]
    assert "1 stored row will run again" in caplog.text


@pytest.mark.parametrize(
    "now",
    [
        {"max_iterations": 6},
        {"max_iterations": None},
        {"max_execution_time": 600},
        {"termination": CostBasedTermination(5)},
        {"name": "other", "tags": ["x"], "verbose": True},
    ],
)
def test_a_row_that_stays_well_within_its_limits_is_reused(run, now):
    run()
    assert run(**now).summary["reused"] == 1


def test_more_repeats_pay_only_for_the_new_ones(run):
    run()
    result = run(repeats=3)
    assert ([row["repeat"] for row in result], result.summary["reused"]) == ([1, 2, 3], 1)
    assert len({row["run_id"] for row in result}) == 3


def test_another_process_reuses_the_rows(tmp_path):
    program = f"""
import react_agent as ra
from react_agent.testing import ScriptedModel, answer

class Slow:
    def __init__(self): self.words, self.thing = frozenset("abcdef"), object()
    def should_terminate(self, progress): return False

rules = [Slow(), ra.ContentBasedTermination() & ra.TokenBasedTermination(9), lambda p: False]
agent = ra.ReActExecutor.from_llm(
    ScriptedModel(answer("a")), [ra.calculator], termination=rules, fallback=lambda record: "x"
)
with ra.TerminationMonitor({str(tmp_path / "runs.db")!r}) as monitor:
    raise SystemExit(10 + ra.run_batch(agent, ["a"], monitor=monitor).summary["reused"])
"""
    for status in (10, 11):
        with Fork("-c", program) as process:
            assert process.wait() == status


def test_a_graphs_response_format_is_part_of_its_rows(tmp_path):
    reply = AIMessage("", tool_calls=[{"name": "City", "args": {"name": "Oslo"}, "id": "1"}])
    with TerminationMonitor(tmp_path / "runs.db") as monitor:
        graphs = [create_agent(ScriptedModel("Oslo"))] * 2
        graphs += [create_agent(ScriptedModel(reply), response_format=City) for _ in range(2)]
        results = [run_batch(graph, ["Where?"], monitor=monitor) for graph in graphs]
    assert [result.summary["reused"] for result in results] == [0, 1, 0, 1]


@pytest.mark.parametrize(
    "changes", [[{"response_format": City}], [{}, {"max_observation_chars": 5000}]]
)
def test_a_row_from_an_earlier_release_goes_stale_too(tmp_path, changes):
    with TerminationMonitor(restored(__file__, "schema_0002.sql", tmp_path)) as monitor:
        model = ScriptedModel(answer('{"name": "Rome"}'))
        agents = [own(model, [], prompt="{input}", monitor=monitor, **one) for one in changes]
        reused = [run_batch(agent, ["Where?"]).summary["reused"] for agent in agents]
    assert reused == [1, 0][-len(changes) :]
