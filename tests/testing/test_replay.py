import runpy
import time
from dataclasses import replace

import pytest
from langchain.agents import create_agent
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.tools import StructuredTool
from pydantic import BaseModel

from react_agent import (
    Approval,
    CallBasedTermination,
    ContentBasedTermination,
    CostBasedTermination,
    FatalToolError,
    SetupError,
    TerminationMonitor,
    TokenBasedTermination,
    guard,
)
from react_agent.termination.enforcement import current_scope
from react_agent.testing import ReplayError, ScriptedModel, action, answer, replay, tool_calls
from react_agent.testing.as_test import write_test
from tests.agents import own, own_native, stock, stock_native

TEXT = [action("look", "a"), action("look", "b"), action("look", "c"), answer("Done.")]
NATIVE = [*(tool_calls(("look", {"text": text})) for text in "abc"), "Done."]


class City(BaseModel):
    name: str


def look(text: str) -> str:
    """Look something up, which takes ten seconds on the run's clock."""
    current_scope.get().clock.advance(10)
    if text in ("broken", "fatal"):
        raise (FatalToolError if text == "fatal" else KeyError)(text)
    if text == "nested":
        own(model([answer("x")]), []).invoke("Inner")
    return f"found {text}"


def forbidden(*args, **kwargs):
    pytest.fail("A replay made a real call.")


def unused(name="look", **options):
    def function(text: str) -> str:
        forbidden()

    return StructuredTool.from_function(function, name=name, description="Look.", **options)


def model(replies):
    return ScriptedModel(replies, model_name="gpt-4o")


def recorded(replies=TEXT, build=own, tool=look, **options):
    try:
        return build(model(replies), [tool], **options).invoke({"input": "Why?"}).record
    except Exception as error:
        return error.record


def again(record, build=own, tool=None, **options):
    return replay(build(model(forbidden), [tool or unused()], **options), record)


def story(record):
    steps = [(step.action, step.status, step.observation) for step in record.steps]
    return record.reason, record.output, record.iterations, steps, record.usage


CASES = {
    "text": (TEXT, own, {}),
    "native": (NATIVE, own_native, {}),
    "stock": (TEXT, stock, {}),
    "stock native": (NATIVE, stock_native, {}),
    "parallel": ([tool_calls(*[("look", {"text": t}) for t in "aab"]), "Done."], own_native, {}),
    "faults": (["Hm.", action("nope"), action("look", "broken"), answer("No.")], own, {}),
    "fatal": ([action("look", "fatal"), answer("No.")], own, {}),
    "nested": ([action("look", "nested"), answer("Yes.")], own, {}),
    "closing": ([*TEXT[:2], "So far, b."], own, {"max_iterations": 2}),
    "chinese": (["Hm.", "不知道。"], own, {"max_iterations": 1, "language": "zh"}),
    "forced": (TEXT, own, {"max_iterations": 2, "early_stopping_method": "force"}),
    "calls": (
        [*TEXT[:2], "So far, a."],
        own,
        {"termination": CallBasedTermination(max_tool_calls=1)},
    ),
    "content": ([answer("I don't know")], own, {"termination": ContentBasedTermination()}),
    "loop": ([action("look", "a")], own, {}),
    "typed": ([answer("Oslo"), answer('{"name": "Oslo"}')], own, {"response_format": City}),
}


@pytest.mark.parametrize(("replies", "build", "options"), CASES.values(), ids=CASES)
def test_the_same_agent_tells_the_same_story_and_its_test_passes(tmp_path, replies, build, options):
    with TerminationMonitor(tmp_path / "runs.db") as monitor:
        record = monitor.get(recorded(replies, build, monitor=monitor, **options).id)
    assert story(again(record, build, **options).record) == story(record)
    write_test(record, tmp_path / "test_run.py")
    runpy.run_path(tmp_path / "test_run.py")["test_the_run_goes_as_it_was_recorded"]()


@pytest.mark.parametrize(
    ("replies", "build", "tool"),
    [
        ([TEXT[0], RuntimeError("Down")], own, look),
        ([RuntimeError("Down")], own, look),
        ([action("look", "broken")], stock, look),
        (["Hm."], stock, look),
        (TEXT, own, StructuredTool.from_function(look, return_direct=True)),
        ([answer('"""\n\\ {x} sk-proj-a1B2c3D4e5F6g7H8i9J0k1L2m3N4')], own, look),
    ],
)
def test_a_run_that_failed_or_is_odd_makes_a_test_too(tmp_path, replies, build, tool):
    write_test(recorded(replies, build, tool), path := tmp_path / "test_run.py")
    runpy.run_path(path)["test_the_run_goes_as_it_was_recorded"]()
    assert "a1B2c3" not in path.read_text()
    with pytest.raises(SetupError, match="does not exist yet"):
        write_test(recorded(), path)


def test_a_written_test_fails_for_an_agent_that_has_changed(tmp_path):
    write_test(recorded(), path := tmp_path / "test_run.py")
    path.write_text(path.read_text().replace("stand_in_agent(RECORD)", "AGENT"))

    def run(limit):
        agent = own(model(forbidden), [unused()], max_iterations=limit)
        runpy.run_path(path, {"AGENT": agent})["test_the_run_goes_as_it_was_recorded"]()

    run(10)
    with pytest.raises(AssertionError):
        run(2)


@pytest.mark.parametrize(
    "limit",
    [
        {"max_iterations": 2},
        {"termination": CallBasedTermination(max_tool_calls=2)},
        {"termination": CallBasedTermination(3)},
        {"termination": TokenBasedTermination(700)},
        {"termination": CostBasedTermination(0.0022)},
    ],
)
def test_a_tighter_limit_stops_it_where_it_stops_a_real_run(limit):
    options = limit | {"early_stopping_method": "force", "warn_near_limit": False}
    real = recorded(**options)
    assert not real.finished
    assert story(again(recorded(), **options).record) == story(real)


def test_time_is_the_records_and_none_really_passes():
    record, started = recorded(), time.monotonic()
    stopped = again(record, max_execution_time=25, closing_time=1).record
    assert [step.status for step in stopped.steps] == ["ok", "ok", "unfinished"]
    assert (stopped.reason, stopped.answer_source, round(stopped.elapsed)) == (
        "timeout",
        "forced",
        24,
    )
    inline = again(record, tool=unused(metadata={"inline": True}), max_execution_time=15).record
    assert (inline.reason, [step.status for step in inline.steps]) == ("timeout", ["ok", "ok"])
    slow = again(record, tool_timeout=5).record
    assert (slow.reason, round(slow.elapsed)) == ("tool_error", 15)
    assert time.monotonic() - started < 24


def test_a_call_that_timed_out_does_so_again_unless_the_limit_is_higher():
    def hang(text: str) -> str:
        """Hang."""
        time.sleep(30)

    options = {"max_execution_time": 1, "early_stopping_method": "force"}
    record = recorded(tool=StructuredTool.from_function(hang, name="look"), **options)
    assert story(again(record, **options).record) == story(record)
    with pytest.raises(ReplayError, match="iteration 1"):
        again(record, max_execution_time=60)


def test_it_says_where_the_agent_and_the_record_part():
    short = recorded(max_iterations=2, early_stopping_method="force")
    with pytest.raises(ReplayError, match=r"iteration 3.*another reply.*ends \(max_iterations\)"):
        again(short)
    first = replace(short.steps[0], reply=action("look", "z"))
    with pytest.raises(ReplayError, match=r'iteration 1.*look\("z"\).*has look\("a"\)'):
        again(replace(short, steps=(first,)))
    with pytest.raises(ReplayError, match=r"iteration 1.*look.*record has"):
        again(recorded(tool=unused("other")))


def test_decisions_are_replayed_and_nothing_outside_is_touched(tmp_path):
    class Listener(BaseCallbackHandler):
        raise_error, on_chain_start = True, forbidden

    decisions = iter([True, Approval(False, reason="Not b."), Approval(True, "z")])
    record = recorded(require_approval=["look"], approver=lambda call: next(decisions))
    with TerminationMonitor(tmp_path / "runs.db") as monitor:
        options = {"monitor": monitor, "termination": monitor.budget("all", 0)}
        options |= {"require_approval": ["look"], "approver": forbidden, "callbacks": [Listener()]}
        assert story(again(record, **options).record) == story(record)
        assert list(monitor.runs()) == []


def test_live_tools_run_and_their_differences_are_shown(caplog):
    def changed(text: str) -> str:
        """Look."""
        return "gone" if text == "b" else f"found {text}"

    agent = own(model(forbidden), [StructuredTool.from_function(changed, name="look")])
    result = replay(agent, recorded(), live_tools=True)
    (difference,) = result.differences
    assert (difference.iteration, difference.recorded, difference.live) == (2, "found b", "gone")
    assert (result["output"], "'gone', but the record has" in caplog.text) == ("Done.", True)


def test_a_graphs_run_makes_a_test_but_a_graph_is_not_replayed(tmp_path):
    graph = guard(create_agent(model(NATIVE), [look]))
    record = graph.invoke({"messages": ["Why?"]}).record
    write_test(record, path := tmp_path / "test_run.py")
    runpy.run_path(path)["test_the_run_goes_as_it_was_recorded"]()
    with pytest.raises(SetupError, match="needs a ReActExecutor"):
        replay(graph, record)


def test_a_live_tool_does_not_run_on_a_recorded_approval():
    record = recorded(require_approval=["look"], approver=lambda call: True)
    agent = own(model(forbidden), [unused()], require_approval=["look"])
    steps = replay(agent, record, live_tools=True).record.steps
    assert {step.status for step in steps if step.action} == {"refused"}
