"""A provider's count of the input lets nearly all of a cap be used, and the cap stays hard."""

import base64
import json
from decimal import Decimal

import pytest
from langchain_core.messages import AIMessage, HumanMessage

from react_agent import CostBasedTermination
from react_agent.testing import answer
from tests.agents import echo, enter, own_native
from tests.middleware.graphs import agent_with
from tests.providers.service import OWN, Turn
from tests.providers.test_differences import DOLLAR, only

counting = only("openai", "responses", "anthropic", "gemini", "bedrock")
LONG = "word " * 9600
PDF = {
    "type": "file",
    "base64": base64.b64encode(bytes(300_000)).decode(),
    "mime_type": "application/pdf",
    "filename": "report.pdf",
}


def run(way_in, model, question, cap):
    options = {"termination": CostBasedTermination(cap)}
    kind, entry = way_in.split()
    if kind == "executor":
        return enter(own_native(model, [echo], **options), entry, question).record
    agent = agent_with(model, **options)
    agent.run(entry, {"messages": [HumanMessage(question)]})
    return agent.record


@counting
@pytest.mark.parametrize("way_in", ["executor invoke", "executor ainvoke", "middleware invoke"])
def test_a_long_prompt_finishes_under_a_cap_near_its_cost(service, way_in):
    service.script = [Turn("Because.")]
    cost = run(way_in, service.default_model, LONG, 10).usage.cost
    assert service.counts == []  # Nothing is counted while the bound fits.
    record = run(way_in, service.default_model, LONG, cost * Decimal("1.2"))
    assert (record.reason, record.usage.cost, len(service.counts)) == ("final_answer", cost, 1)
    assert record.usage.input_tokens > 12_000
    assert run(way_in, service.default_model, LONG, cost * Decimal("0.99")).reason == "cost"
    assert service.bill == 2 * cost


@only("azure", "mistral")
def test_where_nothing_counts_the_bound_stays(service):
    service.script = [Turn("Because.")]
    assert run("executor invoke", service.default_model, LONG, 0.05).reason == "cost"
    assert (service.requests, len(service.counts) <= 1) == ([], True)


@pytest.mark.parametrize(
    ("service", "held", "cap"),
    [
        ("responses", {"previous_response_id": "resp_1"}, "0.05"),
        ("responses", {"conversation": "conv_1"}, "0.05"),
        ("gemini", {"cached_content": "cachedContents/1"}, "0.01"),
    ],
    indirect=["service"],
)
def test_input_that_the_provider_holds_is_reserved(service, held, cap):
    service.script, model = [Turn(answer("a"))], service.default_model.bind(**held)
    for service.held, reason in ((100_000, "cost"), (1000, "final_answer")):
        cap_ = CostBasedTermination(Decimal(cap))
        record = OWN.run(service, model=model, native=False, termination=cap_)
        assert (record.reason, record.usage.cost) == (reason, service.bill)
        assert service.bill <= Decimal(cap)


USED = {"input_tokens": 10, "output_tokens": 100_000, "total_tokens": 100_010}
THOUGHT = [{"type": "reasoning", "id": "rs_1", "summary": []}, {"type": "text", "text": "Yes."}]


@only("responses")
@pytest.mark.parametrize(
    ("reply", "options"),
    [
        (AIMessage(THOUGHT), {}),
        (
            AIMessage(
                THOUGHT, usage_metadata=USED | {"output_token_details": {"reasoning": 10**5}}
            ),
            {},
        ),
        (
            AIMessage("Yes.", usage_metadata=USED, response_metadata={"id": "resp_1"}),
            {"use_previous_response_id": True},
        ),
    ],
    ids=["stored reasoning", "counted reasoning", "earlier response"],
)
def test_what_an_earlier_reply_brings_with_it_is_reserved(service, reply, options):
    service.script, service.held = [Turn("Because.")], 100_000
    agent = agent_with(service.model(**options), termination=CostBasedTermination(0.05))
    agent.run(given={"messages": [HumanMessage("Is it?"), reply, HumanMessage("Why?")]})
    assert (agent.record.reason, service.requests) == ("cost", [])


@only("openai", "responses", "anthropic", "gemini", "openrouter")
@pytest.mark.parametrize("way_in", ["executor invoke", "middleware invoke"])
def test_a_pdf_is_sent_under_a_cap(service, way_in):
    service.script, service.held = [Turn("A report.")], 20_000
    record = run(way_in, service.default_model, [{"type": "text", "text": "What?"}, PDF], 1)
    assert (record.reason, record.usage.cost) == ("final_answer", service.bill)
    assert PDF["base64"] in json.dumps(service.requests[0].body)


@only("openai")
@pytest.mark.parametrize("takes_pdfs", [True, False])
def test_a_tools_pdf_is_sent_to_a_model_that_takes_one(service, takes_pdfs):
    def fetch(text: str) -> list:
        """Fetch a file."""
        return [PDF]

    service.script = [Turn(call=("fetch", '{"text": "x"}')), Turn("A report.")]
    model = service.model(profile={"pdf_inputs": takes_pdfs})
    assert OWN.run(service, [fetch], model=model, termination=DOLLAR).output == "A report."
    assert (PDF["base64"] in json.dumps(service.requests[1].body)) == takes_pdfs
