"""Under a deadline, `invoke` keeps its loop on one worker thread. Callers must not notice."""

import asyncio
import random
import threading
import time
from contextvars import ContextVar

import pytest
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.tools import StructuredTool

from react_agent import CancelToken, ReActExecutor
from react_agent.testing import ScriptedModel, action, answer

variable = ContextVar("variable", default="unset")


def agent_for(function, steps, metadata=None, **options):
    tool = StructuredTool.from_function(
        function, name="work", description="Work.", metadata=metadata
    )
    model = ScriptedModel([*(action("work", n) for n in range(steps)), answer("done")])
    options = {"max_execution_time": 60, "max_iterations": None} | options
    return ReActExecutor.from_llm(model, [tool], **options)


def observations(result):
    return [step.observation for step in result.record.steps if step.action]


def test_the_calls_of_a_run_share_a_thread_but_not_their_variables():
    threads = set()

    def work(text: str):
        threads.add(threading.current_thread())
        seen = variable.get()
        variable.set(text)
        return seen

    token = variable.set("the caller's")
    assert observations(agent_for(work, 20).invoke("Go")) == ["the caller's"] * 20
    variable.reset(token)
    assert len(threads) == 1
    assert threading.current_thread() not in threads


@pytest.mark.parametrize("kind", ["termination", "approver", "callbacks", "inline"])
def test_the_users_code_stays_on_the_callers_thread(kind):
    threads = []

    def note(*_, **__):
        threads.append(threading.current_thread())
        return kind == "approver"

    class Listener(BaseCallbackHandler):
        on_agent_action = note

    options = {
        "termination": {"termination": note},
        "approver": {"approver": note, "require_approval": ["work"]},
        "callbacks": {"callbacks": [Listener()]},
        "inline": {"metadata": {"inline": True}},
    }[kind]

    def work(text: str):
        return note() if kind == "inline" else text

    assert agent_for(work, 3, **options).invoke("Go")["output"] == "done"
    assert len(threads) >= 3
    assert set(threads) == {threading.current_thread()}


def test_a_later_call_with_less_time_is_abandoned_and_its_late_result_ignored():
    release, returned = threading.Event(), threading.Event()

    def work(text: str):
        if text == "1":
            release.wait(30)
            returned.set()
        elif text == "2":
            release.set()
            returned.wait(30)
        return text

    first, late, *others = observations(agent_for(work, 4, tool_timeout=0.5).invoke("Go"))
    assert (first, others) == ("0", ["2", "3"])
    assert "0.5" in late


def test_a_call_that_returns_an_awaitable_is_awaited():
    def work(text: str):
        return asyncio.sleep(0, text) if int(text) % 2 else text

    assert observations(agent_for(work, 6).invoke("Go")) == list("012345")


def test_a_cancel_at_any_moment_leaves_one_record_with_its_steps_in_order():
    rng = random.Random(0)

    def work(text: str):
        time.sleep(0.0001)
        return text

    for _ in range(30):
        agent, token = agent_for(work, 200), CancelToken()
        threading.Timer(rng.uniform(0, 0.01), token.cancel).start()
        seen = [one for one in observations(agent.invoke("Go", cancel=token)) if one is not None]
        assert seen == [str(n) for n in range(len(seen))]
        assert len(list(agent.monitor.runs())) == 1
