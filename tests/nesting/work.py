"""Trees of nested work, built with the public API and checked against the server's bill.

To add a kind of work, write a function like `chat_turn` and list it in `KINDS`. The matrix and the
random trees then include it.
"""

import asyncio
import re
import threading
from collections import deque
from collections.abc import Callable
from contextlib import contextmanager
from dataclasses import dataclass, field
from decimal import Decimal
from functools import cache, partial
from itertools import count
from types import SimpleNamespace

import openai
import pytest
from langchain.agents import create_agent
from langgraph.graph import START, MessagesState, StateGraph

from react_agent import (
    CancelToken,
    Chat,
    CostBasedTermination,
    IterationConfig,
    Price,
    ReviewLoop,
    SetupError,
    TerminationMonitor,
    Workflow,
    guard,
    run_batch,
)
from react_agent.middleware.overriding import on_own_thread
from react_agent.testing import ScriptedModel, action, answer
from react_agent.tools.adapt import as_tools
from tests.agents import own, own_native, stock
from tests.middleware.graphs import agent_with
from tests.server import Reply, prompt_of
from tests.workflow.graphs import line

PATIENCE = 30  # Seconds to wait for something that should happen at once.
STEP_DONE = "<step done>"
PADDING = "Let me think. " * 100  # Makes each reply cost about $0.004.
_QUESTION = re.compile(r"Job (\d+) takes (\d+) steps")
_numbers = count()


def script(request):
    """Calls the tool `step` as many times as the question says, and then answers."""
    prompt, native = prompt_of(request), "tools" in request
    done = prompt.count(STEP_DONE)
    if done >= int(_QUESTION.search(prompt)[2]) or "cannot use any more tools" in prompt:
        text = f"Score: 10/10\n{PADDING}"
        reply = Reply(text if native else answer(text))
    elif native:
        reply = Reply(PADDING, calls=[("step", {"text": str(done)})])
    else:
        reply = Reply(f"Thought: {PADDING}\n{action('step', done)}")
    reply.headers = {"Connection": "close"}  # One client serves several event loops here.
    return reply


def model_on(server, name="gpt-4o"):
    return server.model(name, max_tokens=500, stream_usage=True, **_http_clients())


@cache
def _http_clients():
    """Shared, because making a pair takes longer than most of these tests."""
    return {
        "http_client": openai.DefaultHttpxClient(),
        "http_async_client": openai.DefaultAsyncHttpxClient(),
    }


@dataclass(eq=False)
class Work:
    """A piece of work that runs once. It runs each of its children, and takes `steps` steps."""

    kind: str
    children: list["Work"] = field(default_factory=list)
    steps: int = 1
    is_async: bool = False
    max_cost: Decimal | None = None
    seconds: float | None = None
    cancel: CancelToken | None = None
    stopping: str = "force"
    concurrency: int = 1
    monitor: TerminationMonitor = field(default_factory=TerminationMonitor)
    on_step: Callable[[], object] = lambda: None

    def __post_init__(self):
        self.number = next(_numbers)
        self.question = f"Job {self.number} takes {max(self.steps, len(self.children))} steps"
        self.result = self.error = self.server = self.model = None
        self.started, self.ended = threading.Event(), threading.Event()
        self._waiting = deque(self.children)

    def walk(self):
        yield self
        for child in self.children:
            yield from child.walk()

    def on(self, server, model="gpt-4o"):
        """Give the whole tree a model of this server's."""
        server.script, model = script, model_on(server, model)
        for work in self.walk():
            work.server, work.model = server, model
        return self

    def run_on(self, server):
        """Run the whole tree. Parts that it abandons may still be running afterwards."""
        self.on(server).run()
        return self

    def join(self):
        """Wait for every part that started, and raise any error that a parent swallowed."""
        for work in self.walk():
            assert not work.started.is_set() or work.ended.wait(PATIENCE), f"{work.kind} ran on"
            if work.error:
                raise work.error
        return self

    def run(self):
        if self.is_async and self.kind not in SYNC_ONLY:
            asyncio.run(self.arun())
        else:
            with self._running():
                self.result = KINDS[self.kind](self)[0]()

    async def arun(self):
        if self.is_async and self.kind not in SYNC_ONLY:
            with self._running():
                self.result = await KINDS[self.kind](self)[1]()
        else:
            await asyncio.to_thread(self.run)

    @contextmanager
    def _running(self):
        self.started.set()
        try:
            yield
        except Exception as error:
            self.error = error
            raise
        finally:
            self.ended.set()

    def tool(self):
        """The tool `step`, which runs the next child if there is one."""

        def step(text: str) -> str:
            """Take a step."""
            self.on_step()
            for child in self._next_child():
                child.run()
            return STEP_DONE

        async def astep(text: str) -> str:
            """Take a step."""
            for child in self._next_child():
                await child.arun()
            return STEP_DONE

        astep.__name__ = "step"
        return astep if self.is_async and self.children else step

    def _next_child(self):
        try:
            return [self._waiting.popleft()]
        except IndexError:
            return []

    def agent(self, build=own, *, max_cost=None, seconds=None, **options):
        return build(
            self.model,
            [self.tool()],
            termination=[] if max_cost is None else [CostBasedTermination(max_cost)],
            max_execution_time=seconds,
            max_iterations=None,
            early_stopping_method=self.stopping,
            handle_parsing_errors=True,
            monitor=self.monitor,
            **options,
        )

    @property
    def charges(self):
        """What the server charged for each of this work's own model calls."""
        return [cost for request, cost in self.server.charges if self._made(request)]

    @property
    def bill(self):
        """What the server charged for this work and all the work inside it."""
        return sum(cost for work in self.walk() for cost in work.charges)

    @property
    def reported_cost(self):
        if self.kind == "batch":
            return self.result.summary["charged"]
        return float(self.result.record.usage.cost)

    def _made(self, request):
        return int(_QUESTION.search(prompt_of(request))[1]) == self.number


# Each kind returns its sync entry point and its async one.


def agent_run(build, work):
    agent = work.agent(build, max_cost=work.max_cost, seconds=work.seconds)
    return _bound([agent.invoke, agent.ainvoke], {"input": work.question}, work)


def chat_turn(work):
    chat = Chat(work.agent(seconds=work.seconds), max_cost=work.max_cost)
    return _bound([chat.send, chat.asend], work.question, work)


def review_loop(work):
    """Its children run in a stage's own function, with no agent in between."""

    def draft(task):
        for child in work.children:
            child.run()
        return "A draft"

    async def adraft(task):
        for child in work.children:
            await child.arun()
        return "A draft"

    work._waiting.clear()
    config = IterationConfig(max_reviews=1, max_cost=work.max_cost, total_timeout=work.seconds)
    first = adraft if work.is_async else draft
    loop = ReviewLoop(first, work.agent(), lambda *_: "A rewrite", config, work.monitor)
    return _bound([loop.run, loop.arun], work.question, work)


def workflow(work):
    node = {"id": "work", "type": "agent", "prompt": "{input}", "tools": [work.tool()]}
    node |= {"max_iterations": 100, "early_stopping_method": work.stopping}
    limits = {"max_cost": work.max_cost, "max_execution_time": work.seconds}
    flow = Workflow(line(node) | {"limits": limits}, model=work.model, monitor=work.monitor)
    return _bound([flow.run, flow.arun], work.question, work)


def batch(work):
    """Two rows. A batch's only time limit is that of each row, and it takes no cancel token."""
    assert work.cancel is None
    row_cap = work.max_cost and work.max_cost * 3 / 4
    agent = work.agent(max_cost=row_cap, seconds=work.seconds)
    rows = [f"{work.question}, in row {row}" for row in "AB"]
    options = {"budget": work.max_cost, "concurrency": work.concurrency, "progress": False}
    return [partial(run_batch, agent, rows, name=work.question, **options), None]


def graph_run(work):
    """A `create_agent` graph with the middleware, which takes no cancel token."""
    assert work.cancel is None
    agent = agent_with(
        work.model,
        [work.tool()],
        termination=[] if work.max_cost is None else [CostBasedTermination(work.max_cost)],
        max_execution_time=work.seconds,
        early_stopping_method=work.stopping,
        monitor=work.monitor,
    )
    given = {"messages": [("user", work.question)]}

    def result():
        (record,) = (one for one in agent.records if one.input == work.question)
        return SimpleNamespace(record=record)

    def run():
        agent.graph.invoke(given)
        return result()

    async def arun():
        await agent.graph.ainvoke(given)
        return result()

    return [run, arun]


def guarded_graph(work):
    """A graph with no limits of its own, whose agent is a subgraph beside a parallel branch."""
    (step,) = as_tools(work.tool())
    # LangChain would run it on the event loop's threads, for which `asyncio.run` waits at its end.
    step.coroutine = step.coroutine or partial(on_own_thread, step.func)
    builder = StateGraph(MessagesState)
    builder.add_node("agent", create_agent(work.model, [step]))
    builder.add_node("beside", lambda state: {})
    builder.add_edge(START, "agent").add_edge(START, "beside")
    guarded = guard(
        builder.compile(),
        termination=[] if work.max_cost is None else [CostBasedTermination(work.max_cost)],
        max_execution_time=work.seconds,
        monitor=work.monitor,
    )
    return _bound([guarded.invoke, guarded.ainvoke], {"messages": [("user", work.question)]}, work)


def _bound(entry_points, question, work):
    return [partial(enter, question, cancel=work.cancel) for enter in entry_points]


KINDS = {
    "text_run": partial(agent_run, own),
    "tools_run": partial(agent_run, own_native),
    "stock_run": partial(agent_run, stock),
    "graph_run": graph_run,
    "guarded_graph": guarded_graph,
    "chat": chat_turn,
    "review_loop": review_loop,
    "workflow": workflow,
    "batch": batch,
}
SYNC_ONLY = {"batch"}
TAKES_NO_TOKEN = {"batch", "graph_run"}


def inside_a_run(function, cancel=None, config=None, **options):
    """Calls `function` in the tool of a run that costs nothing itself.

    Returns the run's record, and what the function returned or raised.
    """
    outcome, ended = [], threading.Event()

    def work(text: str) -> str:
        """Do the work."""
        try:
            outcome.append(function())
        except SetupError as error:
            outcome.append(error)
        finally:
            ended.set()
        return "Done"

    model = ScriptedModel([action("work", "now"), answer("Done")])
    parent = own(
        model, [work], prices={"scripted": Price(0, 0)}, early_stopping_method="force", **options
    )
    record = parent.invoke("Go", config, cancel=cancel).record
    assert ended.wait(PATIENCE)
    return record, next(iter(outcome), None)


def dollars(amount):
    """Equal to a float that is this amount, but for rounding."""
    return pytest.approx(float(amount), abs=1e-8)


def total_cost(monitor):
    return monitor.get_termination_summary()["total_cost"]


def assert_counted_once(root, store_of=lambda work: work.monitor):
    """Each result, and each monitor's summary, reports what the server charged for its work.

    `store_of` gives equal values for two pieces of work whose monitors keep their runs together.
    """
    assert root.bill == root.server.bill
    for work in root.walk():
        if work.result is not None:
            assert work.reported_cost == dollars(work.bill), f"the result of {work.kind}"
        peers = [other for other in root.walk() if store_of(other) == store_of(work)]
        covered = {part for peer in peers for part in peer.walk()}
        bill = sum(cost for part in covered for cost in part.charges)
        assert total_cost(work.monitor) == dollars(bill), f"the monitor of {work.kind}"
