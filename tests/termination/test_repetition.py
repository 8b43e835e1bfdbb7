"""The loop guard judges by progress, and the model hears that the end is near."""

import pytest
from langchain.agents import create_agent
from langchain_core.messages import AIMessage
from langchain_core.tools import tool

from react_agent import (
    CallBasedTermination,
    CostBasedTermination,
    Price,
    RepetitionTermination,
    TerminationMiddleware,
    TokenBasedTermination,
)
from react_agent.runtime.clock import Clock
from react_agent.testing import ScriptedModel, tool_calls
from tests.agents import echo, own_native, stock_native


def shell(command: str, description: str = "") -> str:
    """Run a command."""
    if command.startswith("raise"):
        raise OSError(command)
    return {"lint": "E501", "cat": "Error: no such file"}.get(command.split()[0], "")


def add_task(project: str, description: str) -> str:
    """Add a task."""
    return "Added"


@tool
def poll(job: int) -> str:
    """Ask how a job is doing."""
    return "running"


poll.metadata = {"repeatable": True}
TOOLS = [shell, add_task, poll, echo]


def executor(model, **options):
    agent = own_native(model, TOOLS, **{"max_iterations": None, "max_tool_errors": None} | options)
    return agent.invoke("Why?").record, agent.monitor


def middleware(model, **options):
    limits = TerminationMiddleware(**options)
    create_agent(model, TOOLS, middleware=[limits]).invoke({"messages": [("user", "Why?")]})
    return next(limits.monitor.runs()), limits.monitor


both_ways = pytest.mark.parametrize("run", [executor, middleware])


def commands(text):
    return [tool_calls(("shell", {"command": command})) for command in text.split(",")]


LOOPS = {
    "one call": (commands("lint,lint,lint,lint"), 3),
    "two calls in turn": (commands("lint,ls,lint,ls,lint,ls,lint"), 6),
    "an edit that is undone": (commands("edit a,lint,edit b,lint," * 3 + "ls"), 8),
    "errors in between": (commands("lint,cat a,lint,cat b,lint,ls"), 5),
    "a changing description": (
        [tool_calls(("shell", {"command": "ls", "description": f"Look, {n}"})) for n in range(5)],
        3,
    ),
    "several at once": ([tool_calls(*[("shell", {"command": "ls"})] * 3) for _ in range(5)], 3),
}
PROGRESS = {
    "edit and lint": commands(",".join(f"edit {n},lint" for n in range(6))),
    "an edit after the warning": commands("lint,lint,edit a,lint,lint,edit b,lint"),
    "a description that is stored": [
        tool_calls(("add_task", {"project": "home", "description": f"Task {n}"})) for n in range(5)
    ],
    "a tool that opts out": [tool_calls(("poll", {"job": 1})) for _ in range(5)],
}


@both_ways
@pytest.mark.parametrize(("replies", "iterations"), LOOPS.values(), ids=LOOPS)
def test_a_loop_is_warned_of_and_then_stopped(run, replies, iterations):
    model = ScriptedModel([*replies, "Done."])
    record, monitor = run(model, early_stopping_method="force")
    assert (record.reason, record.iterations) == ("repetition", iterations)
    assert any("same call" in message.text for message in model.calls[-1])
    assert monitor.replay(RepetitionTermination()).stopped[0].iteration == iterations


@both_ways
@pytest.mark.parametrize("replies", PROGRESS.values(), ids=PROGRESS)
def test_a_repeat_after_progress_is_no_loop(run, replies):
    record, monitor = run(ScriptedModel([*replies, "Done."]))
    assert record.reason == "final_answer"
    assert not monitor.replay(RepetitionTermination()).stopped


def test_a_call_that_raises_is_no_progress():
    record, _ = executor(ScriptedModel(commands("lint,raise a,lint,raise b,lint")))
    assert (record.reason, record.iterations) == ("repetition", 5)


def heeds_the_note(prompt):
    if "near its limit" in prompt[-1].text:
        return "Done in time."
    call = tool_calls(("echo", {"text": f"step {len(prompt)}"}))
    usage = {"input_tokens": 100, "output_tokens": 100, "total_tokens": 200}
    return AIMessage("", tool_calls=call.tool_calls, usage_metadata=usage)


@both_ways
@pytest.mark.parametrize(
    ("limit", "says"),
    [
        ({"max_iterations": 10}, "replies left: 2"),
        ({"termination": CostBasedTermination(0.02)}, "money left: $0.00"),
        ({"termination": TokenBasedTermination(8000)}, "tokens left"),
        ({"termination": CallBasedTermination(20)}, "calls left"),
        ({"max_execution_time": 1000}, "seconds left"),
    ],
)
def test_the_model_is_told_in_time_that_the_end_is_near(run, limit, says, monkeypatch):
    model = ScriptedModel([heeds_the_note])
    monkeypatch.setattr(Clock, "elapsed", lambda _: 60.0 * model.played)
    record, _ = run(model, prices={"scripted": Price(1, 10)}, output_ceiling=100, **limit)
    assert (record.reason, record.output) == ("final_answer", "Done in time.")
    assert record.iterations > 5
    assert says in model.calls[-1][-1].text
    assert "near its limit" not in record.steps[-2].observation


@both_ways
def test_the_note_leaves_the_start_of_each_prompt_as_it_was(run):
    model = ScriptedModel(commands("a,b,c,d,e,f"))
    run(model, max_iterations=6, early_stopping_method="force")
    prompts = [[message.text for message in call] for call in model.calls]
    assert sum("near its limit" in text for text in prompts[-1]) == 2
    assert all(prompts[-1][: len(prompt)] == prompt for prompt in prompts)


@both_ways
def test_the_note_can_be_turned_off(run):
    record, _ = run(ScriptedModel([heeds_the_note]), max_iterations=4, warn_near_limit=False)
    assert record.reason == "max_iterations"


def test_a_stock_agent_gets_no_note_unless_it_asks():
    agent = stock_native(ScriptedModel([heeds_the_note]), TOOLS, max_iterations=4)
    assert agent.invoke({"input": "Why?"}).record.reason == "max_iterations"
