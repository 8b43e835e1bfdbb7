"""The recorded cost is the provider's bill: no less, and nothing for what was never spent."""

import asyncio
import threading
from decimal import Decimal

import pytest
from langchain.agents.middleware import ModelFallbackMiddleware
from langchain_core.caches import InMemoryCache
from langchain_core.rate_limiters import BaseRateLimiter

from react_agent import (
    CallBasedTermination,
    CancelToken,
    CostBasedTermination,
    Price,
    TerminationMonitor,
    guard,
)
from react_agent.metering.budget import Budget
from react_agent.metering.meter import Meter
from react_agent.providers.model import Model
from react_agent.providers.requests import read_request
from react_agent.testing import ScriptedModel, action, answer
from tests.agents import echo, own, own_native
from tests.middleware.graphs import agent_with, ending
from tests.providers.apis import server_sent
from tests.providers.service import OWN, STREAMED, TokenListener, Turn
from tests.providers.test_differences import DOLLAR, ECHO, only
from tests.server import Reply

both_ways = pytest.mark.parametrize("way", [OWN, STREAMED[0]], ids=str)


@pytest.fixture
def amend(service, monkeypatch):
    """Has a function change each whole reply of the service, and so its streams too."""

    def amending(change):
        whole = service.api.whole

        def changed(said):
            change(reply := whole(said))
            return reply

        monkeypatch.setattr(service.api, "whole", changed)

    service.script = [Turn("Because.")]
    return amending


def dollars(usage, rate_in, rate_out):
    paid = usage.input_tokens * Decimal(str(rate_in)) + usage.output_tokens * Decimal(str(rate_out))
    return paid / 10**6


@only("openai")
@both_ways
def test_reasoning_that_is_only_in_the_total_is_charged(service, way, amend):
    amend(lambda r: r["usage"].update(total_tokens=r["usage"]["total_tokens"] + 3000))
    assert way.run(service, [echo]).usage.cost == service.bill + Decimal("0.03")


@only("openai")
def test_a_reply_with_no_usage_keeps_its_reservation(service, amend):
    amend(lambda reply: reply.pop("usage"))
    usage = OWN.run(service, [echo], termination=DOLLAR).usage
    assert (usage.output_tokens, usage.estimated) == (4096, True)


@only("openai", "responses")
@both_ways
def test_the_tier_that_the_reply_names_sets_the_price(service, way, amend):
    amend(lambda reply: reply.update(service_tier="priority"))
    usage = way.run(service, [echo]).usage
    assert usage.cost == dollars(usage, 4.25, 17)


@only("openai")
def test_a_tier_that_was_asked_for_and_not_given_is_not_charged(service, amend):
    amend(lambda reply: reply.update(service_tier="default"))
    model = service.default_model.bind(service_tier="priority")
    assert OWN.run(service, [echo], model=model).usage.cost == service.bill


@only("anthropic")
@both_ways
def test_fast_mode_has_its_own_price(service, way):
    service.script = [Turn("Because.")]
    fast = {"betas": ["fast-mode-2026-02-01"], "model_kwargs": {"speed": "fast"}}
    usage = way.run(service, [echo], model=service.model(model="claude-opus-4-8", **fast)).usage
    assert usage.cost == dollars(usage, 10, 50)


def compacting(service):
    edit = {"type": "compact_20260112", "trigger": {"type": "input_tokens", "value": 100}}
    return service.model(betas=["compact-2026-01-12"], context_management={"edits": [edit]})


@only("anthropic")
def test_a_compaction_is_reserved_for_and_charged(service, amend):
    tokens = {"input_tokens": 1000, "output_tokens": 200}
    amend(lambda reply: reply["usage"].update(iterations=[{"type": "compaction", **tokens}]))
    cap = CostBasedTermination(0.1)  # This pays for one reply of 4,096 tokens, but not for two.
    record = OWN.run(service, [echo], model=compacting(service), termination=cap)
    assert record.usage.cost == service.bill + Decimal("0.006")
    assert service.requests[0].limit < 3333


@only("anthropic")
def test_a_streamed_compaction_is_estimated(service, monkeypatch):
    def stream(said, plain=service.api.stream):
        content, ends = plain(said)
        delta = {"type": "compaction_delta", "content": "A summary."}
        events = [
            {"type": "content_block_start", "content_block": {"type": "compaction"}},
            {"type": "content_block_delta", "delta": delta},
        ]
        return [*content, *(server_sent(e | {"index": 1}, e["type"]) for e in events)], ends

    monkeypatch.setattr(service.api, "stream", stream)
    service.script = [Turn("Because.")]
    usage = STREAMED[0].run(service, [echo], model=compacting(service)).usage
    assert (usage.estimated, usage.input_tokens > 2 * service.tokens) == (True, True)


@only("gemini")
def test_image_output_has_its_own_price(service, amend):
    def with_image(reply):
        image = {"inlineData": {"mimeType": "image/png", "data": "AAAA"}}
        reply["candidates"][0]["content"]["parts"].append(image)
        reply["usageMetadata"]["candidatesTokenCount"] += 1290
        reply["usageMetadata"]["totalTokenCount"] += 1290

    amend(with_image)
    model, cap = service.model(model="gemini-2.5-flash-image"), CostBasedTermination(0.1)
    usage = OWN.run(service, [echo], model=model, termination=cap).usage
    assert usage.cost == service.bill + Decimal(1290 * 30) / 10**6
    assert service.requests[0].limit * 30 <= 100_000


@only("gemini")
def test_geminis_increments_are_added_up(service, monkeypatch):
    def chunk(tokens_in, tokens_out, **end):
        usage = {"promptTokenCount": tokens_in, "candidatesTokenCount": tokens_out}
        content = {"role": "model", "parts": [{"text": "a"}]}
        return server_sent({"candidates": [{"content": content, **end}], "usageMetadata": usage})

    parts = [chunk(10, 3900)], [chunk(500, 4000, finishReason="STOP")]
    monkeypatch.setattr(service.api, "stream", lambda said: parts)
    service.script = [Turn("aa")]
    usage = STREAMED[0].run(service, [echo]).usage
    assert (usage.input_tokens, usage.output_tokens) == (500, 4000)


@pytest.mark.parametrize(
    ("service", "way"),
    [("openrouter", OWN), ("openrouter", STREAMED[0]), ("openai", OWN)],
    indirect=["service"],
    ids=str,
)
def test_a_replys_own_cost_is_charged_and_later_calls_reserve_for_it(service, way, amend):
    amend(lambda reply: reply["usage"].update(cost=0.04))
    service.script = lambda asked: Turn(call=("echo", f'{{"text": "{len(service.requests)}"}}'))
    record = way.run(service, [echo], termination=CostBasedTermination(0.1))
    assert record.reason == "cost"
    assert 0 < record.usage.cost == Decimal("0.04") * len(service.requests) <= Decimal("0.1")


def rates_of(request):
    tariff = Meter(Budget(), {}).pricer.tariff(request)
    return tariff and (float(tariff.cost(1000, 0) * 1000), float(tariff.cost(0, 1000) * 1000))


@pytest.mark.parametrize(
    ("name", "url", "rates"),
    [
        ("gpt-oss-120b", "https://api.cerebras.ai/v1", (0.35, 0.75)),
        ("llama-3.3-70b-versatile", "https://api.groq.com/openai/v1", (0.59, 0.79)),
        ("openai/gpt-4o", "https://openrouter.ai/api/v1", (2.5, 10)),
        ("gpt-4o", "https://api.cerebras.ai/v1", None),
        ("deepseek-r1", "http://localhost:11434/v1", (0, 0)),
        ("gpt-4o", "http://localhost:4000/v1", (2.5, 10)),
    ],
)
def test_the_address_decides_whose_prices_apply(server, name, url, rates):
    """No request is made. A tool's model is known only by what LangChain tells callbacks."""
    model = server.model(name).model_copy(update={"openai_api_base": url})
    traced = read_request(
        "", model._get_invocation_params(), model._get_ls_params(), model._serialized
    )
    assert rates_of(Model(model).request("")) == rates_of(traced) == rates


@pytest.mark.parametrize(
    ("client", "name", "rates"),
    [
        ("groq", "llama-3.3-70b-versatile", (0.59, 0.79)),
        ("cerebras", "gpt-oss-120b", (0.35, 0.75)),
        ("google_vertexai", "claude-3-5-haiku", (0.8, 4)),
        ("ollama", "deepseek-r1", (0, 0)),
        ("ollama", "deepseek-r1:671b-cloud", None),
    ],
)
def test_the_client_decides_whose_prices_apply(client, name, rates):
    assert rates_of(read_request("", {}, {"ls_provider": client, "ls_model_name": name})) == rates


@pytest.mark.parametrize(
    ("reply", "is_free"),
    [(Reply(status=429), True), (Reply(status=502), False), (Reply(stall="hang"), False)],
    ids=["429", "502", "timeout"],
)
def test_litellm_makes_no_call_that_we_do_not_see(server, monkeypatch, reply, is_free):
    monkeypatch.setenv("LITELLM_LOCAL_MODEL_COST_MAP", "True")  # Or it would download its prices.
    from langchain_litellm import ChatLiteLLM

    address = {"api_base": server.url, "api_key": "test-key"}
    model = ChatLiteLLM(model="openai/gpt-4o", max_retries=3, request_timeout=0.5, **address)
    server.script = [reply]
    caps = DOLLAR | CallBasedTermination(max_model_calls=1)
    usage = own(model, [], termination=caps, early_stopping_method="force").invoke("?").record.usage
    assert (len(server.requests), usage.model_calls, usage.cost == 0) == (1, 1, is_free)
    server.script, billed = [answer("a")], server.bill
    model.request_timeout = None
    assert own(model, [], termination=DOLLAR).invoke("?").record.usage.cost == server.bill - billed
    assert server.requests[-1].get("max_tokens", server.requests[-1].get("max_completion_tokens"))


class Gate(BaseRateLimiter):
    """A rate limiter that cancels the run that waits in it, and opens when it is told to."""

    def __init__(self):
        self.token, self.opened, self.passed = CancelToken(), threading.Event(), threading.Event()

    def acquire(self, *, blocking=True):
        self.token.cancel()
        self.opened.wait(30)
        self.passed.set()
        return True

    async def aacquire(self, *, blocking=True):
        self.token.cancel()
        return await asyncio.sleep(30, True)


@pytest.mark.parametrize("entry", ["invoke", "ainvoke"])
@pytest.mark.parametrize(
    "config", [None, {"callbacks": [TokenListener()]}], ids=["whole", "stream"]
)
def test_a_call_that_ends_in_a_rate_limiter_is_free(server, entry, config):
    server.script, gate = [answer("a")], Gate()
    budget = TerminationMonitor().budget("team", max_cost=1)
    agent = own(server.model(rate_limiter=gate), [], termination=budget)
    result = getattr(agent, entry)("Why?", config, cancel=gate.token)
    record = (asyncio.run(result) if entry == "ainvoke" else result).record
    gate.opened.set()
    assert entry == "ainvoke" or gate.passed.wait(30)
    assert (record.reason, record.usage.cost, budget.spent) == ("cancelled", 0, 0)
    assert server.requests == []


def test_a_hit_in_langchains_cache_is_free(server):
    server.script = [answer("a")]
    agent = own(server.model(cache=InMemoryCache()), [], termination=DOLLAR)
    costs = [agent.invoke("Why?").record.usage.cost for _ in range(2)]
    assert (costs, len(server.requests)) == ([server.bill, 0], 1)


class Disconnect(TokenListener):
    def __init__(self):
        self.token = CancelToken()

    def on_llm_new_token(self, token, *, chunk, **_):
        if chunk.text:
            self.token.cancel()


@pytest.mark.parametrize(
    ("service", "options", "stops_billing"),
    [
        ("openai", {}, True),
        ("responses", {}, True),
        ("anthropic", {}, True),
        ("openrouter", {}, True),
        ("openai", {"model": "o3"}, False),  # Its reasoning is billed, and is not in the stream.
        ("mistral", {}, False),
    ],
    indirect=["service"],
)
def test_hanging_up_costs_what_was_sent_if_the_provider_stops(service, options, stops_billing):
    service.script, user = [Turn("The first words", pauses=True)], Disconnect()
    agent = own_native(service.model(**options), [echo], termination=DOLLAR)
    usage = agent.invoke("Why?", {"callbacks": [user]}, cancel=user.token).record.usage
    assert service.hung_up.wait(30)
    assert (usage.output_tokens < 4096, usage.estimated) == (stops_billing, True)
    assert usage.cost >= service.bill


@pytest.mark.parametrize("way_in", ["executor", "middleware"])
@pytest.mark.parametrize("method", ["force", "generate"])
@pytest.mark.parametrize("cap", ["0.01", "0.04"])
def test_a_fallback_gets_its_turn_after_a_lost_call(server, way_in, method, cap):
    lost = Reply("x" * 20_000, status=502, billed=True)
    server.script = lambda request: lost if request["model"] == "gpt-4o" else "Because."
    first, second = server.model(), server.model("gpt-4.1")
    options = {"termination": CostBasedTermination(Decimal(cap)), "early_stopping_method": method}
    if way_in == "executor":
        record = own_native(first.with_fallbacks([second]), [echo], **options).invoke("?").record
    else:
        agent = agent_with(first, after=[ModelFallbackMiddleware(second)], **options)
        assert ending(agent.run())[0] == "final_answer"
        record = agent.record
    assert (record.reason, record.output, record.model) == ("final_answer", "Because.", "gpt-4.1")
    assert server.charges[0][1] < record.usage.cost <= Decimal(cap)


@only("anthropic")
def test_a_dearer_fallback_gets_a_limit_of_its_own(service, server):
    server.script, service.script = [Reply("Down", status=503)], [ECHO, Turn("Because.")]
    model = server.model("gpt-4o-mini").with_fallbacks([service.default_model])
    record = OWN.run(service, [echo], model=model, termination=CostBasedTermination(0.03))
    assert (record.output, record.usage.cost) == ("Because.", service.bill)


def test_a_guard_reads_the_bill_and_the_fallback_from_callbacks_alone(server):
    server.script = lambda r: Reply(status=503) if r["model"] == "gpt-4.1" else "Because."
    first = server.model("gpt-4.1", max_retries=0)
    chain = first.with_fallbacks([server.model(cache=InMemoryCache())])
    guarded = guard(lambda question: chain.invoke(question).text, termination=DOLLAR)
    records = [guarded.invoke("Why?").record for _ in range(2)]
    assert [(r.model, r.usage.cost) for r in records] == [("gpt-4o", server.bill), ("gpt-4o", 0)]


@only("responses")
def test_a_tools_model_reserves_its_window_for_input_that_the_provider_holds(service):
    def ask(text: str) -> str:
        """Ask."""
        return service.default_model.invoke(text, previous_response_id="resp_1", max_tokens=9).text

    service.script, service.held = [Turn("Inner")], 100_000
    for cap, requests in ((0.05, 0), (0.4, 1)):
        model = ScriptedModel([action("ask", "x"), answer("a")])
        options = {"termination": CostBasedTermination(cap), "prices": {"scripted": Price(0, 0)}}
        record = own(model, [ask], **options).invoke("Why?").record
        assert (len(service.requests), record.usage.cost) == (requests, service.bill)
