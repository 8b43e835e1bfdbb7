import random
from decimal import Decimal
from itertools import count

import pytest
from langchain_classic.agents import AgentExecutor

from react_agent import (
    CallBasedTermination,
    CostBasedTermination,
    Price,
    SetupError,
    TokenBasedTermination,
)
from react_agent.testing import ScriptedModel, action, answer
from tests.agents import echo, enter, own, own_native, reasons, stock, stock_native
from tests.server import Reply, prompt_of

NOW = {"Retry-After": "0"}


def random_script(rng):
    def reply(request):
        native = "tools" in request
        roll = rng.random()
        if roll < 0.08:
            return Reply("Busy", status=429, headers=NOW)
        if roll < 0.11:
            return Reply("Down", status=rng.choice([500, 503, 529]), headers=NOW)
        if roll < 0.16:
            return Reply("x" * 200, status=rng.choice([502, 504]), headers=NOW, billed=True)
        if roll < 0.20:
            return "And so on. " * 20_000
        if roll < 0.30 or "cannot use any more tools" in prompt_of(request):
            return Reply("Done" if native else answer("Done"), usage=rng.random() < 0.8)
        nested = "NESTED" in prompt_of(request)
        names = ["fetch"] if nested else ["fetch", "fetch", "ask_model", "ask_ours", "ask_stock"]
        calls = [(rng.choice(names), {"text": str(rng.random())}) for _ in range(rng.randint(1, 3))]
        return Reply(calls=calls) if native else action(calls[0][0], calls[0][1]["text"])

    return reply


def random_tools(server, rng):
    def fetch(text: str) -> str:
        """Fetch a page."""
        return rng.choice(["small ", "中文", "🙂"]) * rng.choice([1, 1, 20, 500, 200_000])

    def ask_model(text: str) -> str:
        """Ask a model."""
        return server.model(max_tokens=rng.choice([50, 500, None])).invoke("NESTED").text

    def ask_ours(text: str) -> str:
        """Ask another agent."""
        return own(server.model(), [fetch], max_iterations=3).invoke("NESTED")["output"]

    def ask_stock(text: str) -> str:
        """Ask a stock agent."""
        agent = stock(server.model(max_tokens=200), [fetch], AgentExecutor, max_iterations=2)
        return agent.invoke({"input": "NESTED"})["output"]

    return [fetch, ask_model, ask_ours, ask_stock]


@pytest.mark.parametrize("seed", range(60))
def test_no_random_run_passes_its_cap(server, seed):
    rng = random.Random(seed)
    server.script, server.bytes_per_token = random_script(rng), rng.choice([1, 4])
    cap = Decimal(rng.choice(["0.01", "0.03", "0.1", "0.3"]))
    agent = [own, own_native, stock, stock_native][seed % 4](
        server.model(max_retries=5),
        random_tools(server, rng),
        termination=[CostBasedTermination(cap)],
        max_iterations=15,
        early_stopping_method=rng.choice(["force", "generate"]),
        handle_parsing_errors=True,
        handle_tool_errors=True,
        handle_model_errors=True,
    )
    usage = enter(agent, rng.choice(["invoke", "ainvoke", "stream"])).record.usage
    assert 0 < len(server.requests) == usage.model_calls
    assert server.bill <= usage.cost <= cap
    assert usage.estimated or usage.cost == server.bill


@pytest.mark.parametrize("build", [own, stock])
@pytest.mark.parametrize("bytes_per_token", [1, 4])
def test_a_steady_run_uses_most_of_its_cap_and_still_closes(server, build, bytes_per_token):
    numbers = count()
    server.bytes_per_token = bytes_per_token
    server.script = lambda request: (
        answer("So far") if "cannot use" in prompt_of(request) else action("echo", next(numbers))
    )
    cap = [CostBasedTermination(0.10)]
    agent = build(
        server.model(),
        [echo],
        termination=cap,
        max_iterations=None,
        early_stopping_method="generate",
    )
    record = enter(agent).record
    assert (record.reason, record.output) == ("cost", "So far")
    assert Decimal("0.07") <= server.bill == record.usage.cost <= Decimal("0.10")
    assert record.iterations == len(server.requests) - 1


@pytest.mark.parametrize("build", [own, own_native])
def test_a_tool_that_spends_all_it_can_on_the_same_model_leaves_room_to_close(server, build):
    model = server.model(max_tokens=200)

    def dig(text: str) -> str:
        """Ask the model again and again."""
        while True:
            model.invoke("NESTED")

    def script(request):
        if "NESTED" in prompt_of(request):
            return "And so on. " * 100
        if "cannot use any more tools" in prompt_of(request):
            return "No idea" if "tools" in request else answer("No idea")
        return Reply(calls=[("dig", {"text": "x"})]) if "tools" in request else action("dig", "x")

    server.script = script
    agent = build(model, [dig], termination=CostBasedTermination(0.06), instructions="Dig. " * 2000)
    record = agent.invoke("Why?").record
    assert (record.reason, record.answer_source) == ("cost", "generated")
    assert server.bill <= Decimal("0.06")


def test_a_huge_observation_is_shortened_so_that_closing_fits(server):
    server.script = [action("page", "x"), answer("Read it")]

    def page(text: str) -> str:
        """A long page."""
        return "word " * 100_000

    record = enter(own(server.model(), [page], termination=CostBasedTermination(0.02))).record
    assert (record.reason, record.output) == ("cost", "Read it")


def test_the_users_own_output_limit_is_kept(server):
    server.script = [answer("a")]
    for model in (server.model(max_tokens=77), server.model().bind(max_tokens=77)):
        enter(own(model, [], termination=[CostBasedTermination(1)]))
    assert [request["max_completion_tokens"] for request in server.requests] == [77, 77]


def test_with_retry_does_not_get_round_the_cap(server):
    server.script = [Reply("x" * 9000, status=502, billed=True)]
    model = server.model(max_retries=0).with_retry(
        stop_after_attempt=50, wait_exponential_jitter=False
    )
    assert enter(own(model, [], termination=[CostBasedTermination(0.1)])).record.reason == "cost"
    assert server.bill <= Decimal("0.1")


@pytest.mark.parametrize("build", [own, stock])
def test_a_cap_needs_a_price(server, build):
    server.script = [answer("a")]
    agent = build(server.model("my-model"), [echo], termination=[CostBasedTermination(1)])
    with pytest.raises(SetupError, match=r"prices=\{'my-model': Price"):
        enter(agent)
    assert (server.requests, reasons(agent)) == ([], ["cost"])
    agent.prices = {"my-model": Price(input=2.5, output=10)}
    assert enter(agent).record.usage.cost == server.bill


def test_without_a_price_the_cost_is_unknown_and_a_local_model_is_free(server):
    server.script = [answer("a")]
    assert enter(own(server.model("my-model"), [])).record.usage.cost is None
    free = own(server.model("local:tiny"), [], termination=[CostBasedTermination(0)])
    assert (enter(free).record.usage.cost, reasons(free)) == (0, ["final_answer"])


def test_cached_tokens_are_priced_as_such(server):
    server.script = [Reply(answer("a"), cached=50)]
    assert enter(own(server.model(), [])).record.usage.cost == server.bill


def test_missing_usage_is_estimated(server):
    server.script = [Reply(answer("a"), usage=False)]
    usage = enter(own(server.model(), [])).record.usage
    assert usage.estimated
    assert min(usage.input_tokens, usage.output_tokens, usage.cost) > 0


@pytest.mark.parametrize("build", [own, stock])
def test_the_token_cap_holds(server, build):
    server.script = lambda request: action("echo", len(server.requests))
    cap = [TokenBasedTermination(5000)]
    record = enter(build(server.model("any"), [echo], termination=cap, max_iterations=None)).record
    assert record.reason == "tokens"
    assert 2500 < record.usage.total_tokens == server.tokens <= 5000


@pytest.mark.parametrize(
    ("cap", "method", "made"),
    [
        ({"max_calls": 5}, "force", (3, 2)),
        ({"max_calls": 5}, "generate", (3, 2)),
        ({"max_model_calls": 3}, "generate", (3, 2)),
        ({"max_tool_calls": 1}, "force", (2, 1)),
    ],
)
@pytest.mark.parametrize("build", [own, stock])
def test_the_call_caps_hold(build, cap, method, made):
    model = ScriptedModel([action("echo", n) for n in range(9)])
    agent = build(
        model, [echo], termination=[CallBasedTermination(**cap)], early_stopping_method=method
    )
    record = enter(agent).record
    assert record.reason == "max_calls"
    assert (len(model.calls), record.usage.tool_calls) == made
