"""Nested work on threads of the user's, at the same time, in the background, or left early."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import aclosing, closing
from contextvars import copy_context
from decimal import Decimal

import pytest
from langchain_core.runnables import RunnableConfig

from react_agent import CancelToken, Chat
from tests.nesting.work import PATIENCE, STEP_DONE, Work, assert_counted_once

CAP = Decimal("0.05")


class Delegating(Work):
    """A run whose one tool call is `delegate(config)`, which runs the children as it likes."""

    def __init__(self, children, delegate, kind="text_run", **options):
        super().__init__(kind, children, **options)
        self.delegate = delegate
        self.question = f"Job {self.number} takes 1 steps"

    def tool(self):
        def step(text: str, config: RunnableConfig) -> str:
            """Take a step."""
            self.delegate(config)
            return STEP_DONE

        return step


def on_plain_threads(children):
    """Such threads have no context, so the config is a child's only link to its parent."""

    def delegate(config):
        def run(child):
            child.result = child.agent().invoke(child.question, config)

        with ThreadPoolExecutor() as pool:
            list(pool.map(run, children))

    return delegate


@pytest.mark.parametrize("kind", ["text_run", "stock_run"])
def test_children_on_plain_threads_share_the_cap_through_the_config(server, kind):
    children = [Work("text_run", steps=12) for _ in range(3)]
    parent = Delegating(children, on_plain_threads(children), kind, max_cost=CAP).run_on(server)
    assert [child.result.record.reason for child in children] == ["cost"] * 3
    assert CAP / 2 < server.bill <= CAP
    assert_counted_once(parent)


def test_a_child_on_a_plain_thread_is_cancelled_through_the_config(server):
    token, ended = CancelToken(), threading.Event()
    child = Work("text_run", steps=12, on_step=token.cancel)
    delegate = on_plain_threads([child])
    Delegating([child], lambda config: (delegate(config), ended.set()), cancel=token).run_on(server)
    assert ended.wait(PATIENCE)
    assert (child.result.record.reason, len(server.requests)) == ("cancelled", 2)


@pytest.mark.parametrize("begins", ["before", "after"])
def test_background_work_that_outlives_its_parent_is_summed_once(server, begins):
    under_way, parent_ended = threading.Event(), threading.Event()

    def wait_for_parent():
        under_way.set()
        parent_ended.wait(PATIENCE)

    def background():
        if begins == "after":
            wait_for_parent()
        child.run()

    def delegate(config):
        threading.Thread(target=copy_context().run, args=[background]).start()
        under_way.wait(PATIENCE)

    child = Work("text_run", on_step=wait_for_parent)
    parent = Delegating([child], delegate, monitor=child.monitor).run_on(server)
    parent_ended.set()
    assert child.ended.wait(PATIENCE)
    summary = parent.monitor.get_termination_summary()
    assert summary["by_reason"] == {"final_answer": 2}
    assert summary["input_tokens"] + summary["output_tokens"] == server.tokens


def test_concurrent_turns_of_one_chat_obey_its_cap_and_their_parents(server):
    child = Work("chat", steps=12)

    def delegate(config):
        async def turns():
            await asyncio.gather(*(chat.asend(child.question) for _ in range(4)))

        asyncio.run(turns())

    parent = Delegating([child], delegate, max_cost=CAP, monitor=child.monitor).on(server)
    chat = Chat(child.agent(), max_cost=CAP * 3 / 5)
    parent.run()
    assert 0 < chat.usage.cost == child.bill <= CAP * 3 / 5
    assert (len(chat.turns), parent.result.record.usage.cost) == (4, server.bill)
    assert_counted_once(parent)


def leave_stream(source, question):
    with closing(source.stream(question)) as chunks:
        next(chunks)


def leave_astream(source, question):
    async def leave():
        async with aclosing(source.astream(question)) as chunks:
            await anext(chunks)

    asyncio.run(leave())


@pytest.mark.parametrize("leave", [leave_stream, leave_astream])
@pytest.mark.parametrize("wrap", [lambda agent: agent, Chat], ids=["run", "chat"])
def test_a_stream_left_early_gives_back_what_it_kept_for_closing(server, leave, wrap):
    child = Work("text_run", steps=12, stopping="generate")

    def delegate(config):
        for _ in range(6):
            leave(wrap(child.agent()), child.question)

    parent = Delegating([child], delegate, max_cost=CAP, monitor=child.monitor).run_on(server)
    assert (parent.result.record.reason, len(child.charges)) == ("final_answer", 6)
    assert_counted_once(parent)
