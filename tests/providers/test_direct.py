"""Runs that nobody listens to skip LangChain's callbacks. Nothing else may differ."""

from functools import wraps

import pytest
from langchain_core.caches import InMemoryCache
from langchain_core.callbacks import BaseCallbackHandler, get_usage_metadata_callback
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import HumanMessage
from langchain_core.rate_limiters import BaseRateLimiter
from langchain_core.tracers.context import collect_runs

from react_agent import CostBasedTermination, ReActExecutor
from tests.server import Reply


def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


class Counter(BaseCallbackHandler, BaseRateLimiter):
    calls = 0

    def on_chat_model_start(self, *args, **kwargs):
        self.calls += 1

    def acquire(self, *, blocking=True):
        self.calls += 1

    async def aacquire(self, *, blocking=True):
        self.calls += 1


@pytest.fixture(params=["sync", "async"])
def run(request, server):
    async def run(model, config=None, question="Add."):
        adding = Reply(calls=[("add", {"a": 1, "b": 2})])
        server.script = lambda sent: adding if sent["messages"][-1]["content"] == "Add." else "3"
        limits = {"max_execution_time": 60, "termination": CostBasedTermination(1)}
        agent = ReActExecutor.from_llm(model, [add], protocol="tools", **limits)
        if request.param == "sync":
            return agent.invoke(question, config)
        return await agent.ainvoke(question, config)

    return run


async def test_a_tracer_sees_every_call(server, run):
    with collect_runs() as tracer, get_usage_metadata_callback() as usage:
        traced = await run(server.model(), {"callbacks": [tracer]})
    (root,) = tracer.traced_runs
    assert [child.run_type for child in root.child_runs] == ["llm", "tool", "llm"]
    (counted,) = usage.usage_metadata.values()
    assert counted["total_tokens"] == traced.record.usage.total_tokens


async def test_the_requests_and_the_bill_are_the_same_with_and_without_a_listener(server, run):
    silent = await run(server.model())
    heard = await run(server.model(), {"callbacks": [Counter()]})
    first, _, third, _ = server.requests
    assert first == third
    assert silent.record.usage == heard.record.usage
    assert silent.record.usage.cost * 2 == server.bill


@pytest.mark.parametrize(
    "build",
    [
        lambda server, counter: server.model(callbacks=[counter]),
        lambda server, counter: server.model().with_config(callbacks=[counter]),
        lambda server, counter: server.model(rate_limiter=counter),
    ],
)
async def test_what_is_set_on_the_model_still_applies(server, run, build):
    counter = Counter()
    await run(build(server, counter))
    assert counter.calls == 2


async def test_the_models_cache_still_applies(server, run):
    model = server.model(cache=InMemoryCache())
    for _ in range(2):
        assert (await run(model, question="What is 1 + 2?"))["output"] == "3"
    assert len(server.requests) == 1


async def test_instrumentation_that_patches_langchain_sees_every_call(server, run, monkeypatch):
    seen = []

    def patched(original):
        return wraps(original)(lambda *args, **kwargs: seen.append(1) or original(*args, **kwargs))

    for name in ("generate", "agenerate"):
        monkeypatch.setattr(BaseChatModel, name, patched(getattr(BaseChatModel, name)))
    await run(server.model())
    assert len(seen) == 2


def test_the_private_names_that_a_direct_call_uses(server):
    from langchain_core.language_models._utils import _normalize_messages

    old = {"type": "image", "source_type": "url", "url": "http://localhost/a.png"}
    assert "source_type" not in _normalize_messages([HumanMessage([old])])[0].content[0]
    server.script = ["Hi"]
    assert server.model()._generate_with_cache([HumanMessage("a")]).generations[0].text == "Hi"
