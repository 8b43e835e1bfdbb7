"""The middleware's guards hold through every provider's real client, streamed or not."""

import pytest

from react_agent import CostBasedTermination, Price, TokenBasedTermination
from tests.middleware.graphs import agent_with, ending
from tests.providers.service import Turn
from tests.providers.test_contract import DOLLAR, ECHO, services_that

entries = pytest.mark.parametrize("entry", ["invoke", "astream"])


def agent_on(provider, *tools, **options):
    if provider.api.name == "ollama":
        options["prices"] = {provider.api.default: Price(*provider.api.rates)}
    return agent_with(provider.default_model, *tools, **options)


@entries
def test_usage_matches_the_bill_and_the_closing_call_cannot_call_a_tool(service, entry):
    service.script = lambda asked: ECHO if asked.may_call_tools else Turn("So far.")
    agent = agent_on(service, max_iterations=1, termination=DOLLAR)
    assert ending(agent.run(entry)) == ("max_iterations", "So far.")
    usage = agent.record.usage
    assert (usage.cost, usage.total_tokens, usage.estimated) == (
        service.bill,
        service.tokens,
        False,
    )
    assert ([asked.limit for asked in service.requests], service.problems) == ([4096, 4096], [])


@entries
def test_a_reply_that_the_cap_cuts_off_runs_nothing(service, entry):
    service.script = [Turn("word " * 5000, call=ECHO.call)]
    cap = TokenBasedTermination(3000)
    agent = agent_on(service, termination=cap, early_stopping_method="force")
    assert (ending(agent.run(entry))[0], agent.record.usage.tool_calls) == ("tokens", 0)
    assert 0 < service.tokens == agent.record.usage.total_tokens <= 3000


@entries
@services_that("refuses")
def test_a_refusal_ends_the_run(service, entry):
    service.script = [Turn("", refused=True)]
    assert (ending(agent_on(service).run(entry))[0], len(service.requests)) == ("refusal", 1)


@pytest.mark.parametrize("service", ["openai", "anthropic", "gemini", "bedrock"], indirect=True)
def test_every_retry_is_metered(service):
    service.script = [Turn("Busy", status=429), Turn("Because.")]
    agent = agent_on(service, termination=CostBasedTermination(1))
    assert ending(agent.run())[1] == "Because."
    assert agent.record.usage.model_calls == len(service.requests) == 2


@services_that("streams_arguments")
def test_streamed_arguments_that_are_cut_off_never_run(service):
    paid = []

    def pay(amount: int) -> str:
        """Pay."""
        paid.append(amount)
        return "Paid"

    calls = [Turn(call=("pay", arguments)) for arguments in ('{"amount": 12', '{"amount": 1200}')]
    service.script = [*calls, Turn("Done.")]
    assert ending(agent_on(service, [pay]).run("stream"))[1] == "Done."
    assert (paid, service.problems) == ([1200], [])


@entries
def test_a_silent_server_is_hung_up_on_at_the_deadline(service, entry):
    service.script = [Turn("Warm")]
    agent_on(service).run(entry)  # A client's first call loads much, which would use up the limit.
    service.reset()
    service.script = [Turn(fault="hang")]
    agent = agent_on(service, max_execution_time=0.4, early_stopping_method="force")
    assert ending(agent.run(entry))[0] == "timeout"
    assert service.hung_up.wait(10)
