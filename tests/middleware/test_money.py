"""Caps hold by the server's bill, whoever in the graph makes the call."""

import random
from decimal import Decimal
from itertools import count

import pytest
from deepagents import create_deep_agent
from langchain.agents.middleware import (
    ModelFallbackMiddleware,
    ModelRetryMiddleware,
    SummarizationMiddleware,
    TodoListMiddleware,
    ToolErrorMiddleware,
    after_agent,
    after_model,
    wrap_model_call,
)
from langchain_core.runnables import ConfigurableField
from langchain_openai import ChatOpenAI

from react_agent import (
    CallBasedTermination,
    CostBasedTermination,
    SetupError,
    TerminationMiddleware,
    TerminationMonitor,
)
from react_agent.testing import ScriptedModel, tool_calls
from tests.agents import echo
from tests.execution.test_money import random_script, random_tools
from tests.middleware.graphs import (
    CLOSING,
    SYNC_AND_ASYNC,
    Agent,
    agent_with,
    ending,
    endless_script,
)
from tests.server import Reply, prompt_of

PADDING = "Let me think. " * 100
CAP = Decimal("0.05")
CAPPED = {"termination": CostBasedTermination(CAP)}
places = pytest.mark.parametrize("place", ["before", "after"])
entries = pytest.mark.parametrize("entry", SYNC_AND_ASYNC)


@pytest.mark.parametrize("seed", range(24))
def test_no_random_run_passes_its_cap(server, seed):
    rng = random.Random(seed)
    server.script, server.bytes_per_token = random_script(rng), rng.choice([1, 4])
    cap = Decimal(rng.choice(["0.01", "0.03", "0.1", "0.3"]))
    others = [
        ToolErrorMiddleware(lambda error, request: "It failed."),
        *rng.sample(
            [
                ModelRetryMiddleware(initial_delay=0),
                ModelFallbackMiddleware(server.model()),
                SummarizationMiddleware(
                    server.model(max_tokens=100), trigger=("messages", 6), keep=("messages", 2)
                ),
            ],
            k=rng.randint(0, 3),
        ),
    ]
    split = rng.randint(0, len(others))
    agent = agent_with(
        server.model(max_retries=5),
        random_tools(server, rng),
        before=others[:split],
        after=others[split:],
        termination=CostBasedTermination(cap),
        max_iterations=15,
        early_stopping_method=rng.choice(["force", "generate"]),
    )
    ending(agent.run(rng.choice(["invoke", "ainvoke", "stream", "astream"])))
    usage = agent.record.usage
    assert 0 < len(server.requests) == usage.model_calls
    assert server.bill <= usage.cost <= cap
    assert usage.estimated or usage.cost == server.bill


@entries
def test_a_steady_run_uses_most_of_its_cap_though_later_middleware_adds_to_it(server, entry):
    server.script = endless_script(padding=PADDING, parallel=2)
    agent = agent_with(
        server.model(), after=[TodoListMiddleware()], termination=CostBasedTermination(0.1)
    )
    assert ending(agent.run(entry)) == ("cost", "So far")
    assert Decimal("0.06") <= server.bill == agent.record.usage.cost <= Decimal("0.1")
    assert server.requests[-1]["tool_choice"] == "none"


def test_a_huge_result_is_shortened_for_the_closing_call_alone(server):
    server.script = [Reply(calls=[("page", {"text": "x"})]), "Read it"]

    def page(text: str) -> str:
        """A long page."""
        return "word " * 100_000

    result = agent_with(server.model(), [page], **CAPPED).run()
    assert ending(result) == ("cost", "Read it")
    assert result["messages"][2].text == page("x")


@entries
@places
def test_a_fallback_with_no_limit_of_its_own_is_given_one(server, place, entry):
    working = endless_script(padding=PADDING)
    server.script = lambda r: working(r) if r["model"] == "gpt-4o" else Reply("Down", status=503)
    fallback = ModelFallbackMiddleware(server.model())
    first = server.model("gpt-4.1", max_retries=0)
    agent = agent_with(first, **{place: [fallback]}, **CAPPED)
    assert ending(agent.run(entry))[0] == "cost"
    assert len(server.charges) > 3
    assert server.bill == agent.record.usage.cost <= CAP


@pytest.mark.parametrize("wrapper", ["bound", "fallbacks", "configurable"])
def test_a_model_inside_a_wrapper_has_its_replies_limited(server, wrapper):
    working = endless_script(padding=PADDING)
    server.script = lambda r: working(r) if r["model"] == "gpt-4o" else Reply("Down", status=400)
    down, name = server.model("gpt-4.1"), ConfigurableField("model")
    model = {
        "bound": server.model().bind(temperature=0.5),
        "fallbacks": down.with_fallbacks([server.model()]),
        "configurable": down.configurable_fields(model_name=name),
    }[wrapper]
    agent = agent_with(model, **CAPPED)
    result = agent.run(config={"configurable": {"model": "gpt-4o"}})
    assert ending(result) == ("cost", "So far")
    assert len(server.charges) > 3
    assert all(request["max_completion_tokens"] <= 4096 for request in server.requests)
    assert server.bill == agent.record.usage.cost <= CAP


@entries
@places
def test_summaries_count_against_the_cap(server, place, entry):
    working = endless_script()
    server.script = lambda request: working(request) if "tools" in request else PADDING * 2
    summaries = SummarizationMiddleware(
        server.model(max_tokens=1000), trigger=("messages", 4), keep=("messages", 2)
    )
    cap = Decimal("0.1")
    agent = agent_with(
        server.model(), **{place: [summaries]}, termination=CostBasedTermination(cap)
    )
    assert ending(agent.run(entry)) == ("cost", "So far")
    assert sum("tools" not in request for request in server.requests) >= 2
    assert server.bill == agent.record.usage.cost <= cap


@pytest.mark.parametrize(
    "kind", [SummarizationMiddleware, type("Own", (SummarizationMiddleware,), {})]
)
def test_a_run_goes_on_without_a_summary_that_the_cap_refuses(server, kind):
    server.script = endless_script()
    summaries = kind(server.model(), trigger=("messages", 3), keep=("messages", 2))
    agent = agent_with(server.model(), after=[summaries], max_iterations=3, **CAPPED)
    assert ending(agent.run()) == ("max_iterations", "So far")
    assert ["tools" in request for request in server.requests] == [True] * 4


@places
def test_a_call_from_another_wrapper_is_refused_without_an_exception(server, place):
    server.script = endless_script(padding=PADDING)

    @wrap_model_call
    def consult(request, handler):
        server.model(max_tokens=2000).invoke("Any advice?")
        return handler(request)

    agent = agent_with(server.model(), **{place: [consult]}, **CAPPED)
    assert ending(agent.run())[0] == "cost"
    assert 0 < server.bill == agent.record.usage.cost <= CAP


@places
@pytest.mark.parametrize("hook", [after_model, after_agent])
def test_an_answer_that_a_guardrail_could_not_check_is_not_given_out(server, place, hook):
    server.script = ["The secret"]
    guardrail = hook(lambda state, runtime: server.model().invoke("Safe?") and None, name="Check")
    agent = agent_with(server.model(), **{place: [guardrail]}, **CAPPED, fallback="Sorry")
    result = agent.run()
    assert ending(result) == ("cost", "Sorry")
    assert (len(result["messages"]), len(server.requests)) == (2, 1)


def test_later_middleware_sees_the_models_own_class(server):
    server.script, seen = ["Because"], []

    @wrap_model_call
    def inspect(request, handler):
        seen.append((isinstance(request.model, ChatOpenAI), request.model.model_name))
        return handler(request.override(model=request.model.bind(temperature=0.5)))

    assert ending(agent_with(server.model(), after=[inspect], **CAPPED).run())[1] == "Because"
    assert seen == [(True, "gpt-4o")]
    assert server.requests[0]["max_completion_tokens"] <= 4096


@entries
def test_parallel_calls_share_the_cap_on_tool_calls(entry):
    made = []

    def note(text: str) -> str:
        """Take a note."""
        made.append(text)
        return "Noted"

    model = ScriptedModel([tool_calls(*[("note", {"text": str(n)}) for n in range(5)]), "Enough"])
    agent = agent_with(model, [note], termination=CallBasedTermination(max_tool_calls=3))
    result = agent.run(entry)
    assert ending(result) == ("max_calls", "Enough")
    assert len(made) == agent.record.usage.tool_calls == 3
    assert sum("did not finish, because" in message.text for message in result["messages"]) == 2


def test_a_cost_cap_on_a_model_with_no_price_is_refused():
    model = ScriptedModel("Hello")
    with pytest.raises(SetupError, match="needs the price of the model 'scripted'"):
        agent_with(model, **CAPPED).run()
    assert model.calls == []


@entries
@pytest.mark.parametrize("has_own_middleware", [False, True])
def test_a_deep_agents_sub_agents_count_against_its_cap(server, entry, has_own_middleware):
    researching, numbers = endless_script(padding=PADDING), count()

    def script(request):
        if "You research" in prompt_of(request):
            return researching(request)
        tasks = [
            {"description": f"Dig {next(numbers)}", "subagent_type": "researcher"} for _ in "ab"
        ]
        closing = CLOSING in prompt_of(request)
        return "Partly done" if closing else Reply(calls=[("task", task) for task in tasks])

    server.script, monitor, cap = script, TerminationMonitor(), Decimal("0.25")
    researcher = {"name": "researcher", "description": "Digs.", "system_prompt": "You research."}
    researcher["tools"] = [echo]
    if has_own_middleware:
        researcher["middleware"] = [TerminationMiddleware(max_iterations=2, monitor=monitor)]
    ours = TerminationMiddleware(termination=CostBasedTermination(cap), monitor=monitor)
    graph = create_deep_agent(
        server.model(max_tokens=500), subagents=[researcher], middleware=[ours]
    )
    agent = Agent(graph, ours)
    assert ending(agent.run(entry)) == ("cost", "Partly done")
    (root,) = [record for record in agent.records if record.parent_id is None]
    assert cap / 2 < server.bill == root.usage.cost <= cap
    assert any(record.name == "researcher" for record in agent.records) == has_own_middleware
    assert monitor.get_termination_summary()["total_cost"] == pytest.approx(float(server.bill))
