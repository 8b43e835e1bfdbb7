"""Calls that share a cap wait for each other's reservations, rather than stop or be cut short."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import pytest
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import HumanMessage
from langchain_core.runnables import ensure_config

from react_agent import (
    CallBasedTermination,
    CancelToken,
    Chat,
    CostBasedTermination,
    Price,
    Workflow,
    run_batch,
)
from react_agent.testing import ScriptedModel, action, answer
from tests.agents import echo, own, stock
from tests.nesting.work import PATIENCE, inside_a_run
from tests.server import Reply, prompt_of
from tests.workflow.graphs import line, vote

pytestmark = pytest.mark.timeout(45)  # Less than a call waits for a run that shows no progress.

PRICES = {"scripted": Price(2.5, 10)}
CEILING = 4096  # A reply of this many tokens costs $0.04.


def limits_sent(server):
    return {request["max_completion_tokens"] for request in server.requests}


def one_step(request):
    text = answer("Done") if "<seen>" in prompt_of(request) else action("echo", "<seen>")
    return Reply(text, delay=0.02)


def one_step_model(tool="echo", delay=0.01):
    def reply(messages):
        return answer("Done") if "Observation" in messages[-1].text else action(tool, "x")

    return ScriptedModel([reply], delay=delay)


def on_threads(chat, count):
    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(chat.send, ["Go"] * count))


def on_tasks(chat, count):
    async def turns():
        return await asyncio.gather(*(chat.asend("Go") for _ in range(count)))

    return asyncio.run(turns())


@pytest.mark.parametrize("build", [own, stock])
@pytest.mark.parametrize("send", [on_threads, on_tasks])
def test_concurrent_turns_all_finish_with_their_whole_reply_limit(server, send, build):
    server.script = lambda request: Reply(answer("Done"), delay=0.05)
    chat = Chat(build(server.model(), [echo]), max_cost=0.15)
    assert {result.record.reason for result in send(chat, 10)} == {"final_answer"}
    assert (limits_sent(server), chat.usage.cost) == ({CEILING}, server.bill)


@pytest.mark.parametrize("nested", [False, True])
def test_closing_reservations_of_many_runs_do_not_starve_them(nested):
    """Together the runs would keep back three times the cap, and they use a quarter of it."""
    child = own(one_step_model(), [echo], prices=PRICES)

    async def work(text: str) -> str:
        """Give a long result."""
        reason = (await child.ainvoke(text)).record.reason if nested else "final_answer"
        await asyncio.sleep(0.05)
        return reason + " " * 800 + "."

    chat = Chat(own(one_step_model("work"), [work], prices=PRICES), max_cost=0.3)
    records = [result.record for result in on_tasks(chat, 30 if nested else 60)]
    assert {record.reason for record in records} == {"final_answer"}
    assert all(record.steps[0].observation.startswith("final_answer") for record in records)


def test_runs_that_really_use_up_a_shared_cap_all_still_close():
    def reply(messages):
        closing = "cannot use any more tools" in messages[-1].text
        return answer("So far") if closing else action("echo", len(messages), "Hmm. " * 200)

    agent = own(ScriptedModel([reply]), [echo], prices=PRICES, max_iterations=None)
    chat = Chat(agent, max_cost=0.15)
    outcomes = {(result.record.reason, result["output"]) for result in on_tasks(chat, 4)}
    assert outcomes == {("cost", "So far")}
    assert Decimal("0.1") < chat.usage.cost <= Decimal("0.15")


def test_a_batch_under_an_outer_cap_finishes(server):
    server.script = one_step
    agent, rows = own(server.model(), [echo]), [f"q{n}" for n in range(12)]
    _, result = inside_a_run(
        lambda: run_batch(agent, rows, concurrency=12, progress=False),
        termination=CostBasedTermination(0.2),
    )
    assert (result.stopped, result.summary["by_reason"]) == (None, {"final_answer": 12})
    assert min(limits_sent(server)) >= CEILING // 2


def test_voters_get_their_share_while_another_workflow_is_voting(server):
    server.script = [Reply("Score: 90", delay=0.05)]
    workflow = Workflow(line(vote([{}] * 3)), model=server.model())

    async def workflows():
        return await asyncio.gather(*(workflow.arun("Go") for _ in range(3)))

    _, results = inside_a_run(
        lambda: asyncio.run(workflows()), termination=CostBasedTermination(0.15)
    )
    assert [result.values["votes"] for result in results] == [[90] * 3] * 3
    assert limits_sent(server) == {CEILING}


@pytest.mark.parametrize("form", ["threads", "tasks", "tasks with a handler"])
def test_a_tools_own_model_calls_take_turns(server, form):
    server.script = [Reply("Fine", delay=0.02)]
    model, prompts = server.model(max_tokens=CEILING), ["Well?"] * 12
    calls = model.batch if form == "threads" else lambda given: asyncio.run(model.abatch(given))
    # Beside a handler that is not inline, the meter runs on the event loop's few threads.
    config = {"callbacks": [BaseCallbackHandler()]} if "handler" in form else None
    record, replies = inside_a_run(
        lambda: calls(prompts), config=config, termination=CostBasedTermination(0.1)
    )
    assert [reply.text for reply in replies] == ["Fine"] * 12
    assert (record.reason, record.usage.cost) == ("final_answer", server.bill)


def two_at_once(generate):
    return generate([[HumanMessage("Well?")]] * 2, callbacks=ensure_config()["callbacks"])


def call_inside_a_stream(model):
    for _ in model.stream("Well?"):
        model.invoke("And?")


@pytest.mark.parametrize(
    "calls",
    [
        call_inside_a_stream,
        lambda model: two_at_once(model.generate),
        lambda model: asyncio.run(two_at_once(model.agenerate)),
    ],
    ids=["stream", "generate", "agenerate"],
)
def test_a_call_does_not_wait_for_one_that_is_waiting_for_it(server, calls):
    server.script = ["Fine"]
    model = server.model(max_tokens=CEILING)
    record, _ = inside_a_run(lambda: calls(model), termination=CostBasedTermination(0.06))
    assert record.reason == "cost"


def test_a_turn_does_not_wait_long_for_a_stream_that_nobody_reads():
    chat = Chat(own(one_step_model(), [echo], prices=PRICES), max_cost=0.03)
    paused = chat.stream("Go")
    next(paused)
    assert chat.send("Go").record.reason == "final_answer"
    paused.close()


@pytest.fixture
def busy_chat(server):
    """A chat whose whole budget is reserved by a turn that hangs."""
    arrived, token = threading.Event(), CancelToken()
    server.script = lambda request: arrived.set() or Reply(stall="hang")
    chat = Chat(own(server.model(), [], early_stopping_method="force"), max_cost=0.03)
    holder = threading.Thread(target=chat.send, args=["Go"], kwargs={"cancel": token})
    holder.start()
    assert arrived.wait(PATIENCE)
    yield chat
    token.cancel()
    holder.join()


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize("reason", ["timeout", "cancelled"])
def test_waiting_ends_at_the_deadline_or_on_a_cancel(server, busy_chat, reason, is_async):
    token = CancelToken()
    if reason == "timeout":
        busy_chat.executor.max_execution_time = 0.1
    else:
        threading.Timer(0.1, token.cancel).start()
    result = (busy_chat.asend if is_async else busy_chat.send)("Me too", cancel=token)
    record = (asyncio.run(result) if is_async else result).record
    assert (record.reason, record.usage.cost, len(server.requests)) == (reason, 0, 1)


async def test_waiting_leaves_the_event_loop_free(busy_chat):
    turn = asyncio.create_task(busy_chat.asend("Me too"))
    await asyncio.sleep(0.1)
    assert not turn.done()
    turn.cancel()
    with pytest.raises(asyncio.CancelledError):
        await turn


def test_a_cap_on_calls_is_shared_too():
    agent, rows = own(ScriptedModel([answer("Done")], delay=0.05), []), list("abcdefgh")
    _, result = inside_a_run(
        lambda: run_batch(agent, rows, progress=False), termination=CallBasedTermination(12)
    )
    assert result.summary["by_reason"] == {"final_answer": 8}


def test_the_reply_limit_is_the_longest_that_fits_even_if_prices_have_tiers(server):
    class Tiered(Price):
        def cost(self, tokens_in, tokens_out, *cached):
            return Decimal(tokens_out * (1 if tokens_out <= 1000 else 100)) / 10**6

    server.script = [answer("Done")]
    options = {"prices": {"gpt-4o": Tiered(0, 1)}, "early_stopping_method": "force"}
    own(server.model(), [], termination=CostBasedTermination(0.01), **options).invoke("Go")
    assert limits_sent(server) == {1000}
