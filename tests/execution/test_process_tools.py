"""Tools with `metadata={"process": True}` run in a worker that can be killed."""

import asyncio
import os
import subprocess
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import psutil
import pytest
from langchain.agents import create_agent
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool, InjectedToolArg, StructuredTool, tool
from langgraph.prebuilt import ToolRuntime

from react_agent import FatalToolError, TerminationMiddleware
from react_agent.testing import ScriptedModel, action, answer, tool_calls
from tests.agents import enter, own, stock
from tests.forks import Fork
from tests.stalls import assert_takes_under

PROCESS = {"process": True}


def agent_with(function, text="x", build=own, **options):
    """The functions here are local, so they are sent whole, as a notebook's are."""
    if not isinstance(function, BaseTool):
        function = tool("work", description="Work.")(function)
        function.metadata = PROCESS | options.pop("metadata", {})
    model = ScriptedModel([action("work", text), answer("Done")])
    return build(model, [function], **{"max_execution_time": None, **options})


def step_of(function, text="x", **options):
    return agent_with(function, text, **options).invoke("Go").record.steps[0]


def spinner():
    def spin(path: str):
        children = [subprocess.Popen(["sleep", "60"], start_new_session=new) for new in (0, 1)]
        pids = [os.getpid(), *(child.pid for child in children)]
        Path(f"{path}.part").write_text(" ".join(map(str, pids)))
        Path(f"{path}.part").rename(path)
        return 9**9**9  # This holds the GIL for minutes.

    return spin


def assert_all_end(path):
    deadline = time.monotonic() + 5
    for pid in map(int, path.read_text().split()):
        with suppress(psutil.NoSuchProcess):
            while psutil.Process(pid).status() != psutil.STATUS_ZOMBIE:
                assert time.monotonic() < deadline
                time.sleep(0.01)


def test_the_worker_is_another_process_and_is_reused():
    first, second = (step_of(lambda text: os.getpid()).observation for _ in range(2))
    assert first == second != str(os.getpid())


@pytest.mark.parametrize(("build", "entry"), [(own, "invoke"), (stock, "ainvoke")])
def test_a_tool_that_holds_the_gil_is_killed_with_its_children(tmp_path, build, entry):
    step_of(lambda text: text)
    options = {"max_execution_time": 1, "early_stopping_method": "force"}

    def run():
        agent = agent_with(spinner(), str(tmp_path / "pids"), build, **options)
        record = enter(agent, entry).record
        assert record.reason == "timeout"
        assert_all_end(tmp_path / "pids")
        return record.elapsed

    assert_takes_under(1.3, run)
    assert step_of(lambda text: text).observation == "x"


def test_no_worker_outlives_a_killed_parent(tmp_path):
    program = (
        "import sys; from tests.execution.test_process_tools import spinner, step_of;"
        "step_of(spinner(), sys.argv[1])"
    )
    with Fork("-c", program, tmp_path / "pids") as parent:
        while not (tmp_path / "pids").exists():
            assert parent.poll() is None, parent.stderr.read()
            time.sleep(0.01)
    assert_all_end(tmp_path / "pids")


@pytest.mark.parametrize(
    ("crash", "told"),
    [
        (lambda text: os._exit(3), "exited with status 3"),
        (lambda text: os.kill(os.getpid(), 9), "signal 9"),
    ],
)
def test_a_crash_is_an_observation(crash, told):
    record = agent_with(crash).invoke("Go").record
    assert (record.reason, record.steps[0].status) == ("final_answer", "failed")
    assert told in record.steps[0].observation


def test_an_exception_keeps_its_type_and_traceback():
    class OddError(Exception):
        def __init__(self, first, second):
            super().__init__(f"{first} {second}")

    def fail(text: str):
        raise FatalToolError("No.") if text == "fatal" else OddError("too", "odd")

    assert agent_with(fail, "fatal").invoke("Go").record.reason == "tool_error"
    step = step_of(fail)
    assert "OddError: too odd" in step.observation
    assert ", in fail\n" in step.traceback


def test_async_functions_generators_and_results_that_cannot_be_pickled():
    async def later(text: str):
        await asyncio.sleep(0)
        return text * 2

    def endless(text: str):
        while True:
            yield "line" * 100

    assert step_of(later).observation == "xx"
    assert step_of(endless).observation.startswith("lineline")
    assert "lock" in step_of(lambda text: threading.Lock()).observation


def test_a_slow_import_is_not_started_again_by_each_call(tmp_path, monkeypatch):
    source = "import os, time\ntime.sleep(0.6 * (os.getpid() != {}))\ndef work(text): return 'ok'"
    (tmp_path / "slow_tool.py").write_text(source.format(os.getpid()))
    monkeypatch.syspath_prepend(tmp_path)
    work = StructuredTool.from_function(
        __import__("slow_tool").work, description="Work.", metadata=PROCESS | {"timeout": 0.4}
    )
    assert step_of(work).status == "failed"
    time.sleep(1)
    assert step_of(work).observation == "ok"


def test_injected_values_reach_the_worker_and_so_do_tool_classes():
    def whose(
        text: str,
        user: Annotated[str, InjectedToolArg],
        runtime: ToolRuntime[dict],
        config: RunnableConfig,
    ):
        return f"{user} {runtime.context['user']} {config['configurable']['shop']}"

    class Work(BaseTool):
        name: str = "work"
        description: str = "Work."

        def _run(self, text: str, run_manager=None):
            raise NotImplementedError

        async def _arun(self, text: str, run_manager=None):
            return os.getpid()

    config = {"configurable": {"shop": "north"}}
    result = agent_with(whose).invoke("Go", config, context={"user": "ann"})
    assert result.record.steps[0].observation == "ann ann north"
    record = enter(agent_with(Work(metadata=PROCESS)), "ainvoke").record
    assert int(record.steps[0].observation) != os.getpid()


def test_a_tool_that_cannot_be_sent_is_refused_before_any_call():
    lock = threading.Lock()
    with pytest.raises(ValueError, match=r"work cannot be sent.*lock"):
        step_of(lambda text: lock.locked())


def test_a_graph_s_tool_gets_its_runtime_in_the_worker():
    @tool
    def whose(text: str, runtime: ToolRuntime[dict]):
        """Say who is asking."""
        return f"{runtime.context['user']} {os.getpid()}"

    whose.metadata = PROCESS
    model = ScriptedModel([tool_calls(("whose", {"text": "x"})), "Done"])
    graph = create_agent(model, [whose], middleware=[TerminationMiddleware()])
    result = graph.invoke({"messages": ["Go"]}, context={"user": "ann"})
    user, pid = result["messages"][2].text.split()
    assert (user, pid == str(os.getpid())) == ("ann", False)
