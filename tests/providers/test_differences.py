"""The guards hold where one provider, or one client, differs from the others."""

import base64
import json
import socket
from decimal import Decimal

import pytest
from langchain_classic.agents import create_tool_calling_agent
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage, HumanMessage
from langchain_core.outputs import ChatGeneration
from langchain_core.prompts import ChatPromptTemplate

from react_agent import CostBasedTermination, Price, ReActExecutor, TokenBasedTermination
from react_agent.metering.budget import Budget
from react_agent.metering.meter import Meter
from react_agent.providers.callback import MeterCallback
from react_agent.providers.guarded import GuardedModel
from react_agent.providers.model import Model
from react_agent.providers.replies import failure_of
from react_agent.termination.limits import Limits
from react_agent.testing import ScriptedModel, action, answer
from react_agent.tools.adapt import as_tools
from tests.agents import echo, own, stock
from tests.providers.apis import server_sent
from tests.providers.service import OWN, STREAMED, WAYS, Turn
from tests.server import Reply

DOLLAR = CostBasedTermination(1)
ECHO = Turn(call=("echo", '{"text": "x"}'))
THINKING = {"thinking": {"type": "enabled", "budget_tokens": 5000}}
SCHEMA = {"type": "object", "properties": {"a": {"type": "string"}}, "required": ["a"]}


def only(*names):
    return pytest.mark.parametrize("service", names, indirect=True)


def thinking_model(service):
    options = {
        "anthropic": THINKING,
        "bedrock": {"additional_model_request_fields": THINKING},
        "gemini": {"thinking_budget": 5000},
    }
    return service.model(max_tokens=16_000, **options[service.api.name])


def guarded(model, tools=()):
    callback = MeterCallback(Meter(Budget(Limits()), {}), throttled=False)
    return GuardedModel(Model(model, as_tools(tools)), callback, ceiling=4096, report_usage=True)


@only("anthropic", "bedrock", "gemini")
def test_a_thinking_budget_gets_room_or_the_run_stops_with_cost(service):
    service.script, model = [Turn("Because.")], thinking_model(service)
    assert OWN.run(service, [echo], model=model, termination=DOLLAR).output == "Because."
    too_little = CostBasedTermination(Decimal(4500 * service.api.rates[1]) / 10**6)
    assert OWN.run(service, [echo], model=model, termination=too_little).reason == "cost"
    assert ([asked.limit for asked in service.requests], service.problems) == ([9096], [])


@only("anthropic", "bedrock")
@pytest.mark.parametrize("way", [OWN, STREAMED[0]], ids=str)
@pytest.mark.parametrize("ttl", ["5m", "1h"])
def test_a_cache_write_is_priced_by_how_long_it_lasts(service, way, ttl):
    service.script = [Turn(answer("a"), written=100_000, ttl=ttl)]
    model = service.default_model.bind(cache_control={"type": "ephemeral", "ttl": ttl})
    record = way.run(service, model=model, native=False)
    assert record.usage.cost == service.bill > Decimal("0.375")


@only("anthropic", "bedrock")
def test_the_reservation_allows_for_the_dearest_cache_write(service):
    service.script = [Turn(answer("a"), written=100_000, ttl="1h")]
    model = service.default_model.bind(cache_control={"type": "ephemeral", "ttl": "1h"})
    agent = OWN.agent(service, model=model, native=False, termination=CostBasedTermination(0.5))
    assert (agent.invoke("x" * 400_000).record.reason, service.requests) == ("cost", [])


@pytest.mark.parametrize(
    ("service", "arguments"),
    [
        ("openai", lambda n: {"max_completion_tokens": n}),
        ("anthropic", lambda n: {"max_tokens": n}),
        ("gemini", lambda n: {"generation_config": {"max_output_tokens": n}}),
        ("ollama", lambda n: {"options": {"num_predict": n}}),
        ("bedrock", lambda n: {"inference_config": {"maxTokens": n}}),
    ],
    indirect=["service"],
)
def test_a_bound_limit_is_lowered_and_never_raised(service, arguments):
    service.script = [Turn("Because.")]
    for limit in (60_000, 77):
        model = service.default_model.bind(**arguments(limit))
        OWN.run(service, [echo], model=model, termination=DOLLAR)
    assert [asked.limit for asked in service.requests] == [4096, 77]


@only("bedrock")
def test_where_no_limit_can_be_sent_the_models_maximum_is_reserved(service):
    service.script = [Turn("Because.")]
    high = {"reasoningConfig": {"type": "enabled", "maxReasoningEffort": "high"}}
    model = service.model(model="us.amazon.nova-2-lite-v1:0", additional_model_request_fields=high)
    small = CostBasedTermination(0.05)
    assert OWN.run(service, [echo], model=model, termination=small).reason == "cost"
    assert service.requests == []
    assert OWN.run(service, [echo], model=model, termination=DOLLAR).output == "Because."


@only("ollama")
def test_ollamas_window_is_its_num_ctx(service):
    assert Model(service.model(num_ctx=4096)).window == 4096
    assert Model(service.default_model.bind(options={"num_ctx": 2048})).window == 2048
    assert Model(service.default_model).window == 4096


@only("ollama")
@pytest.mark.parametrize("way", WAYS, ids=str)
def test_ollama_is_told_not_to_cut_a_long_prompt(service, way):
    service.script = [Turn("Because.")]
    assert way.run(service, [echo]).output == "Because."
    service.default_model.invoke("This call is not ours.")
    assert [asked.body.get("truncate") for asked in service.requests] == [False, None]


@only("ollama")
def test_a_tools_own_ollama_model_reserves_its_num_predict(service):
    service.script, inner = [Turn("Inner")], service.model(num_predict=50)

    def ask(text: str) -> str:
        """Ask."""
        return inner.invoke(text).text

    model = ScriptedModel([action("ask", "x"), answer("a")])
    record = own(model, [ask], termination=TokenBasedTermination(50_000)).invoke("Why?").record
    assert (record.reason, record.steps[0].observation) == ("final_answer", "Inner")


@only("azure")
@pytest.mark.parametrize("way", [OWN, STREAMED[0]], ids=str)
@pytest.mark.parametrize("deployment", ["gpt-4o-mini", "prod"])
def test_a_deployment_is_priced_as_the_model_that_replied(service, way, deployment):
    service.script = [Turn("Because.", model="gpt-4o-2024-08-06")]
    model = service.model(model=None, azure_deployment=deployment)
    assert way.run(service, [echo], model=model).usage.cost == service.bill


@only("azure")
@pytest.mark.parametrize("name", ["gpt-4o", "prod"])
def test_the_users_price_holds_for_a_deployment_with_a_model_version(service, name):
    service.script = [Turn("Because.", model="gpt-4o-2024-08-06")]
    model, prices = service.model(model_version="2024-08-06"), {name: Price(100, 100)}
    record = OWN.run(service, [echo], model=model, prices=prices, termination=DOLLAR)
    assert record.usage.cost == Decimal(service.tokens) / 10_000


@only("anthropic")
def test_a_fallback_gets_the_arguments_of_its_own_provider(service, server):
    server.script = [Reply("Down", status=503)]
    service.script = lambda asked: ECHO if asked.may_call_tools else Turn("So far.")
    model = server.model().with_fallbacks([service.default_model])
    record = OWN.run(service, [echo], model=model, max_iterations=1, termination=DOLLAR)
    assert (record.output, record.usage.cost, service.problems) == ("So far.", service.bill, [])


def test_a_server_that_is_not_there_costs_nothing(service):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unused.getsockname()[1]}"
        options = {} if service.api.name == "ollama" else {"max_retries": 0}
        model = service.api.client(url, model=service.api.default, **options)
        record = OWN.run(service, [echo], model=model, termination=DOLLAR)
    assert (record.reason, record.usage.cost) == ("model_error", 0)


@only("openai")
@pytest.mark.parametrize("way", STREAMED, ids=str)
def test_usage_that_every_chunk_repeats_is_counted_once(service, way, monkeypatch):
    def stream(said):
        def chunk(text, tokens, reason=None):
            choice = {"index": 0, "delta": {"role": "assistant", "content": text}}
            usage = {"prompt_tokens": said.tokens_in, "completion_tokens": tokens}
            return server_sent({"choices": [{**choice, "finish_reason": reason}], "usage": usage})

        return [chunk("Be", 1), chunk("cause.", 2)], [chunk("", said.tokens_out, "stop")]

    monkeypatch.setattr(service.api, "stream", stream)
    service.script = [Turn("Because.")]
    assert way.run(service, [echo]).usage.cost == service.bill
    service.script = [Turn("Because.", fault="drop")]
    assert way.run(service, [echo]).reason == "model_error"


@only("openai")
def test_a_dropped_stream_is_retried_under_a_cap(service):
    service.script = [Turn("Half", fault="drop"), Turn("Whole")]
    record = STREAMED[0].run(service, [echo], termination=DOLLAR)
    assert (record.output, record.usage.model_calls) == ("Whole", 2)
    assert record.usage.cost > service.bill


@only("openai")
def test_a_server_that_never_sends_a_finish_reason_can_be_allowed(service):
    service.script = [Turn("Because.", fault="drop")]
    model = service.model(require_finish_signal=False)
    assert STREAMED[0].run(service, [echo], model=model).output == "Because."


def test_a_home_made_model_needs_no_finish_reason():
    model = GenericFakeChatModel(messages=iter([answer("Because.")]))
    assert stock(model, [echo]).invoke({"input": "Why?"})["output"] == "Because."


@pytest.mark.parametrize(
    "fields",
    [
        {"additional_kwargs": {"refusal": "I cannot help."}},
        {"response_metadata": {"prompt_feedback": {"block_reason": "SAFETY"}}},
    ],
)
def test_a_refusal_is_seen_without_a_finish_reason(fields):
    halt = failure_of(ChatGeneration(message=AIMessage("", **fields)), None)
    assert halt.stop.reason == "refusal"


@only("azure")
def test_a_filtered_prompt_is_a_free_refusal(service):
    service.script = [Turn("The prompt triggered the content management policy.", status=400)]
    record = OWN.run(service, [echo], termination=DOLLAR)
    assert (record.reason, record.usage.cost) == ("refusal", 0)


def image_agent(service, **options):
    data = base64.b64encode(bytes(1_500_000)).decode()
    image = {"type": "image", "base64": data, "mime_type": "image/png"}
    question = HumanMessage([{"type": "text", "text": "What is this?"}, image])
    prompt = ChatPromptTemplate([question, ("placeholder", "{agent_scratchpad}")])
    tools = as_tools([echo])
    agent = create_tool_calling_agent(service.default_model, tools, prompt)
    return ReActExecutor(agent=agent, tools=tools, **options)


@only("openai")
def test_an_image_reserves_a_bound_and_not_its_length(service):
    service.script = [Turn("Bad gateway", status=502)]
    with pytest.raises(Exception, match="Bad gateway") as raised:
        image_agent(service, termination=DOLLAR).invoke({})
    usage = raised.value.record.usage
    assert 5000 < usage.input_tokens / usage.model_calls < 6000


@only("openai", "anthropic", "gemini", "ollama", "bedrock")
def test_a_rejected_image_is_replaced_by_a_note(service):
    service.script = [Turn("This model does not support image input.", status=400), Turn("Unsure")]
    assert image_agent(service).invoke({}).record.steps[0].reply == "Unsure"
    sent = json.dumps(service.requests[1].body)
    assert "An image was left out" in sent
    assert len(sent) < 5000


def test_which_providers_take_images_from_tools(service):
    model = Model(service.default_model)
    assert model.takes_images
    assert model.takes_images_from_tools == (service.api.name in ("anthropic", "bedrock"))


def test_a_model_whose_profile_has_no_images_takes_none(server):
    assert not Model(server.model(profile={"image_inputs": False})).takes_images


@pytest.mark.parametrize("method", ["invoke", "invoke_streaming"])
def test_a_schema_reaches_the_wire_in_the_providers_own_form(service, method):
    service.script, model = [Turn('{"a": "b"}')], guarded(service.default_model, [echo])
    model.forbid_tools()
    assert model.request_schema("My answer", SCHEMA)
    assert getattr(model, method)([HumanMessage("Why?")]).text == '{"a": "b"}'
    assert service.requests[0].schema["properties"].keys() == {"a"}


@only("gemini")
def test_a_rejected_schema_is_dropped(service):
    service.script, model = [Turn("Because.")], guarded(service.default_model, [echo])
    assert model.request_schema("Answer", SCHEMA)
    with pytest.raises(Exception, match="mime type") as raised:
        model.invoke("Why?")
    assert model.drop_rejected(raised.value)
    assert (model.invoke("Why?").text, service.requests[0].schema) == ("Because.", None)
    assert not model.drop_rejected(raised.value)


@only("ollama")
def test_no_schema_is_asked_for_where_it_cannot_work(service):
    assert not guarded(service.default_model, [echo]).request_schema("Answer", SCHEMA)
    assert not guarded(ScriptedModel(["a"])).request_schema("Answer", SCHEMA)


def test_an_unknown_client_that_takes_no_tool_choice_still_closes():
    class Strict(GenericFakeChatModel):
        def bind_tools(self, tools):
            return self.bind(tools=[tool.name for tool in tools])

        def _generate(self, messages, stop=None, run_manager=None, tools=None):
            return super()._generate(messages)

    call = AIMessage("", tool_calls=[{"name": "echo", "args": {"text": "x"}, "id": "1"}])
    agent = own(
        Strict(messages=iter([call, "So far."])), [echo], protocol="tools", max_iterations=1
    )
    assert agent.invoke("Why?")["output"] == "So far."
