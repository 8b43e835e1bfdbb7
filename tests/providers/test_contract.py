"""Every guard holds through every provider's real client, streamed or not, for any agent."""

import json
from decimal import Decimal

import pytest

from react_agent import CallBasedTermination, CostBasedTermination, TokenBasedTermination
from react_agent.testing import action, answer
from tests.agents import echo
from tests.providers.apis import APIS
from tests.providers.service import OWN, STREAMED, WAYS, Turn

every_way = pytest.mark.parametrize("way", WAYS, ids=str)
streamed = pytest.mark.parametrize("way", STREAMED, ids=str)
ECHO = Turn(call=("echo", '{"text": "x"}'))
DOLLAR = CostBasedTermination(1)


def services_that(feature):
    names = [name for name, api in APIS.items() if getattr(api, feature)]
    return pytest.mark.parametrize("service", names, indirect=True)


@every_way
def test_usage_and_price_match_the_bill(service, way):
    service.script = [ECHO, Turn("Because.")]
    record = way.run(service, [echo], termination=DOLLAR)
    assert (record.reason, record.output) == ("final_answer", "Because.")
    assert (record.usage.cost, record.usage.total_tokens) == (service.bill, service.tokens)
    assert not record.usage.estimated
    assert [asked.limit for asked in service.requests] == [4096, 4096]
    assert {asked.streamed for asked in service.requests} == {
        way.streamed or service.api.name == "ollama"
    }


@every_way
def test_a_reply_that_the_cap_cuts_off_runs_nothing(service, way):
    service.script = [Turn(action("echo", "word " * 5000))]
    cap = TokenBasedTermination(3000)
    record = way.run(service, [echo], native=False, termination=cap, early_stopping_method="force")
    assert (record.reason, record.usage.tool_calls) == ("tokens", 0)
    assert 0 < service.tokens == record.usage.total_tokens <= 3000


@every_way
def test_the_closing_call_cannot_call_a_tool(service, way):
    service.script = lambda asked: ECHO if asked.may_call_tools else Turn("So far.")
    record = way.run(service, [echo], max_iterations=1, early_stopping_method="generate")
    assert (record.reason, record.output) == ("max_iterations", "So far.")
    assert (len(service.requests), service.problems) == (2, [])


@every_way
@services_that("refuses")
@pytest.mark.parametrize("text", ["", action("echo", "ha"), answer("First you")], ids=len)
def test_a_refusal_ends_the_run_and_runs_nothing(service, way, text):
    service.script = [Turn(text, refused=True)]
    record = way.run(service, [echo], native=False, early_stopping_method="generate")
    assert (record.reason, record.answer_source) == ("refusal", "forced")
    assert (len(service.requests), record.usage.tool_calls) == (1, 0)
    assert record.usage.cost > 0


@every_way
@pytest.mark.parametrize("status", [429, 503])
def test_a_request_that_is_turned_down_is_free_and_is_not_retried_unmetered(service, way, status):
    service.script = [Turn("Busy", status=status)]
    record = way.run(service, [echo], termination=DOLLAR | CallBasedTermination(max_model_calls=1))
    assert (len(service.requests), record.usage.model_calls, record.usage.cost) == (1, 1, 0)


@pytest.mark.parametrize("service", [name for name in APIS if name != "ollama"], indirect=True)
def test_a_rate_limit_is_retried_after_the_delay_that_it_asks_for(service):
    service.script = [Turn("Slow down", status=429, retry_after="0.6"), Turn("Because.")]
    record = OWN.run(service, [echo], termination=DOLLAR)
    assert (record.output, record.usage.cost) == ("Because.", service.bill)
    assert service.times[1] - service.times[0] >= 0.6


@every_way
@pytest.mark.parametrize("turn", [Turn(status=504), Turn(fault="disconnect")], ids=["504", "lost"])
def test_a_call_with_an_unknown_outcome_keeps_its_reservation(service, way, turn):
    service.script = [turn]
    record = way.run(service, [echo], termination=DOLLAR | CallBasedTermination(max_model_calls=1))
    assert len(service.requests) == 1
    assert record.usage.estimated
    assert record.usage.cost > Decimal(4096 * service.api.rates[1]) / 10**6


@streamed
@pytest.mark.parametrize("text", [action("echo", "ha"), answer("First you")], ids=len)
def test_a_stream_that_ends_early_is_a_failed_call(service, way, text, monkeypatch):
    monkeypatch.setattr("react_agent.providers.failures._FIRST_WAIT", 0)
    service.script = [Turn(text, fault="drop")]
    record = way.run(service, [echo], native=False)
    assert (record.reason, record.usage.tool_calls) == ("model_error", 0)
    assert record.usage.estimated


@streamed
@services_that("streams_arguments")
def test_streamed_arguments_that_are_cut_off_never_run(service, way):
    paid = []

    def pay(amount: int) -> str:
        """Pay."""
        paid.append(amount)
        return "Paid"

    calls = [Turn(call=("pay", arguments)) for arguments in ('{"amount": 12', '{"amount": 1200}')]
    service.script = [*calls, Turn("Done.")]
    record = way.run(service, [pay], handle_parsing_errors=True)
    assert (record.output, paid, service.problems) == ("Done.", [1200], [])


@every_way
def test_an_overflow_is_free_and_our_own_agent_recovers(service, way):
    def page(text: str) -> str:
        """Fetch a page."""
        return "word " * 3000

    def script(asked):
        if len(service.requests) == 1:
            return Turn(call=("page", '{"text": "x"}'))
        too_long = len(json.dumps(asked.body)) > 12_000
        return Turn(service.api.overflow, status=400) if too_long else Turn("Read it.")

    service.script = script
    options = {} if way.is_stock else {"context_window": 128_000}
    record = way.run(service, [page], termination=DOLLAR, handle_model_errors=True, **options)
    assert record.reason == ("model_error" if way.is_stock else "final_answer")
    assert len(service.requests) >= (2 if way.is_stock else 3)
    assert record.usage.cost == service.bill


@pytest.mark.parametrize("way", [OWN, *STREAMED[1:]], ids=str)
def test_a_silent_server_is_hung_up_on_at_the_deadline(service, way):
    service.script = [Turn("Warm")]
    way.run(service, [echo])  # A client's first call loads much, which would use up the limit.
    service.reset()
    service.script = [Turn(fault="hang")]
    record = way.run(service, [echo], max_execution_time=0.4, early_stopping_method="force")
    assert record.reason == "timeout"
    assert service.hung_up.wait(10)
    assert len(service.requests) == 1
