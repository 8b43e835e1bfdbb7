"""A failed thread, a blocked event loop or a hung call harms no later run, nor the exit."""

import asyncio
import os
import subprocess
import sys
import threading

import pytest

from react_agent.testing import ScriptedModel, action, answer
from tests.agents import own
from tests.forks import output_of

BUFFERED = os.environ | {"PYTHONUNBUFFERED": ""}


def calling(tool, **options):
    def reply(messages):
        return answer("Done") if "Observation" in messages[-1].text else action(tool.__name__, "x")

    return own(ScriptedModel([reply]), [tool], early_stopping_method="force", **options)


async def quick(text: str) -> str:
    """Answer at once."""
    return await asyncio.to_thread(str, "Here")


@pytest.fixture
def release():
    event = threading.Event()
    yield event
    event.set()


@pytest.mark.parametrize("limit", [None, 30])
def test_a_thread_that_cannot_start_fails_only_the_run_that_needed_it(limit):
    """Under a time limit that is the thread of a call, and otherwise that of the event loop."""
    program = f"""
import threading
from contextlib import suppress
from unittest.mock import patch
from tests.runtime.test_threads import calling, quick

agent = calling(quick, max_execution_time={limit}, handle_tool_errors=False)
refusal = RuntimeError("can't start new thread")
with patch.object(threading.Thread, "start", side_effect=refusal), suppress(RuntimeError):
    agent.invoke("Go")
agent.max_execution_time = 30
print(agent.invoke("Go").record.steps[0].observation)
print(*(run.details.get("error") for run in agent.monitor.runs()), sep="\\n")
"""
    observation, *errors = output_of("-c", program).splitlines()
    assert (observation, errors) == ("Here", ["RuntimeError: can't start new thread", "None"])


def test_an_async_tool_that_blocks_does_not_hold_up_later_runs(release):
    async def block(text: str) -> str:
        """Block the event loop."""
        release.wait()

    assert calling(block, tool_timeout=0.2).invoke("Go").record.abandoned == ("block",)
    assert calling(quick, max_execution_time=20).invoke("Go").record.reason == "final_answer"


def test_it_does_not_hold_them_up_even_if_its_own_run_waits_for_it(release):
    blocking = threading.Event()

    async def block(text: str) -> str:
        """Block the event loop."""
        blocking.set()
        release.wait()
        return "At last"

    patient = calling(block)
    thread = threading.Thread(target=patient.invoke, args=["Go"])
    thread.start()
    assert blocking.wait(20)
    assert calling(quick, max_execution_time=20).invoke("Go").record.reason == "final_answer"
    release.set()
    thread.join()
    assert next(patient.monitor.runs()).steps[0].observation == "At last"


def test_hung_threads_of_an_async_tool_do_not_use_up_the_loops_threads(release):
    async def hang(text: str) -> str:
        """Hang on more threads than an event loop's own executor has."""
        await asyncio.gather(*(asyncio.to_thread(release.wait) for _ in range(40)))

    assert calling(hang, tool_timeout=0.2).invoke("Go").record.abandoned == ("hang",)
    assert calling(quick, max_execution_time=20).invoke("Go").record.reason == "final_answer"


def test_a_task_that_exits_does_not_end_the_loop():
    async def leave():
        sys.exit(1)

    async def spawn(text: str) -> str:
        """Start a task that raises SystemExit."""
        await asyncio.gather(leave(), return_exceptions=True)
        return "Still here"

    assert calling(spawn, max_execution_time=20).invoke("Go").record.reason == "final_answer"


def test_async_tools_keep_their_loop_from_run_to_run():
    loops = set()

    async def note(text: str) -> str:
        """Note the event loop, and then wait."""
        loops.add(asyncio.get_running_loop())
        await asyncio.sleep(60)

    agent = calling(note, tool_timeout=0.2)
    assert [agent.invoke("Go").record.abandoned for _ in range(3)] == [("note",)] * 3
    assert len(loops) == 1


def test_the_process_exits_cleanly_with_tools_that_hang_block_and_print():
    program = '''
import asyncio, sys, time
from react_agent import ReActExecutor
from react_agent.testing import ScriptedModel, action

async def hang(text: str) -> str:
    """Hang on a thread."""
    await asyncio.to_thread(time.sleep, 1000)

async def block(text: str) -> str:
    """Block the event loop."""
    time.sleep(1000)

def chatter(text: str) -> str:
    """Print for ever."""
    while True:
        print("." * 200)

for tool in (hang, block, chatter, chatter):
    model = ScriptedModel([action(tool.__name__, "x")])
    agent = ReActExecutor.from_llm(model, [tool], tool_timeout=0.1, max_iterations=1)
    sys.stderr.write(f"<{agent.invoke('Go').record.abandoned[0]}>")
'''
    done = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, timeout=120, env=BUFFERED
    )
    assert (done.returncode, done.stderr) == (0, b"<hang><block><chatter><chatter>")


def test_the_process_exits_cleanly_and_loses_no_output_while_a_call_waits_for_input():
    program = """
import time
from react_agent.runtime.threads import in_thread

in_thread(input)
time.sleep(0.2)
print("Still in the buffer", end="")
"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", program], env=BUFFERED, **pipes) as process:
        assert (process.stdout.read(), process.wait(60)) == (b"Still in the buffer", 0)
