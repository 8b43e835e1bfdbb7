"""A reply that the provider did not finish is never run or returned, streamed or not."""

import logging
from dataclasses import replace

import pytest
from langchain_core.messages import AIMessage

from react_agent.providers import failures
from react_agent.testing import ScriptedModel, answer
from tests.agents import echo, own
from tests.execution.test_judge import WAYS_IN, run_middleware
from tests.providers.apis import server_sent
from tests.providers.service import OWN, STREAMED, Turn

streamed = pytest.mark.parametrize("way", STREAMED, ids=str)


def on(*names):
    return pytest.mark.parametrize("service", names, indirect=True)


@pytest.fixture(autouse=True)
def _no_waiting(monkeypatch):
    monkeypatch.setattr(failures, "_FIRST_WAIT", 0)


def ending_with(reply, **metadata):
    message = AIMessage(reply) if isinstance(reply, str) else reply
    return message.model_copy(update={"response_metadata": metadata})


@pytest.mark.parametrize("way", WAYS_IN.values(), ids=WAYS_IN)
@pytest.mark.parametrize(
    "ending", ["error", "insufficient_system_resource", "pause_turn", "queued", "failed"]
)
def test_a_reply_that_ends_in_failure_is_a_failed_call(way, ending):
    for half_written in (way.calls("echo"), way.answers("First you")):
        with pytest.raises(Exception, match=f"{ending}|queue") as raised:
            way.run([ending_with(half_written, finish_reason=ending)], is_async=False)
        record = raised.value.record
        assert (record.reason, record.usage.tool_calls) == ("model_error", 0)


@pytest.mark.parametrize("way", WAYS_IN.values(), ids=WAYS_IN)
@pytest.mark.parametrize("ending", ["MALFORMED_FUNCTION_CALL", "malformed_tool_use"])
def test_a_call_that_the_provider_finds_malformed_goes_back_to_the_model(way, ending):
    marks = {"finish_reason": ending, "normalized_finish_reason": "error"}
    broken = [ending_with(one, **marks) for one in (way.calls("echo"), way.answers("First you"))]
    record = way.run([*broken, way.answers("42")], is_async=False)
    assert (record.output, record.usage.tool_calls) == ("42", 0)


def test_an_ending_that_nobody_knows_is_not_taken_for_a_failure():
    reply = ending_with(answer("42"), finish_reason="eos", normalized_finish_reason="other")
    assert own(ScriptedModel([reply]), []).invoke("Why?")["output"] == "42"


@pytest.mark.parametrize("way", [OWN, STREAMED[0]], ids=str)
@pytest.mark.parametrize(
    ("service", "ending"),
    [("openai", "insufficient_system_resource"), ("anthropic", "pause_turn")],
    indirect=["service"],
)
def test_a_failed_reply_is_retried_and_both_are_charged(service, way, ending, monkeypatch):
    generate = service.generate

    def fail_once(asked, turn):
        said = generate(asked, turn)
        said.ending = ending if len(service.requests) == 1 else said.ending
        return said

    monkeypatch.setattr(service, "generate", fail_once)
    service.script = [Turn("First you"), Turn("Because.")]
    record = way.run(service, [echo])
    assert (record.output, record.usage.cost) == ("Because.", service.bill)


@on("openai")
def test_the_middleware_retries_a_failed_reply(service, monkeypatch):
    whole = service.api.whole

    def fail_once(said):
        return whole(replace(said, ending="error") if len(service.requests) == 1 else said)

    monkeypatch.setattr(service.api, "whole", fail_once)
    service.script = [Turn("First you"), Turn("Because.")]
    assert run_middleware(service.default_model, is_async=False).output == "Because."


@streamed
@on("openai", "anthropic", "bedrock")
def test_a_stream_that_ends_early_is_retried(service, way):
    service.script = [Turn("First you", fault="drop"), Turn("Because.")]
    assert way.run(service, [echo]).output == "Because."


@streamed
@on("openai", "anthropic")
@pytest.mark.parametrize(("kind", "requests"), [("overloaded_error", 2), ("invalid_request", 1)])
def test_an_error_event_is_retried_if_it_may_pass(service, way, kind, requests, monkeypatch):
    stream, event = service.api.stream, {"type": "error", "error": {"type": kind, "message": "No"}}

    def fail_once(said):
        return ([server_sent(event, "error")], []) if len(service.requests) == 1 else stream(said)

    monkeypatch.setattr(service.api, "stream", fail_once)
    service.script = [Turn("Because.")]
    record = way.run(service, [echo])
    assert len(service.requests) == requests
    assert record.reason == ("final_answer" if requests == 2 else "model_error")


@streamed
@on("openai", "anthropic")
def test_with_retry_applies_to_a_stream(service, way):
    service.script = [Turn("Busy", status=503), Turn(answer("Because."))]
    model = service.model(max_retries=0).with_retry(wait_exponential_jitter=False)
    assert way.run(service, [echo], model=model, native=False).output == "Because."
    assert [asked.streamed for asked in service.requests] == [True, True]


@on("openai")
@pytest.mark.parametrize(("setting", "rejected"), [(False, 0), (None, 1)])
def test_a_server_that_rejects_stream_options_is_asked_without(
    service, setting, rejected, monkeypatch
):
    def problem(body):
        return "Unknown field: stream_options" if "stream_options" in body else None

    monkeypatch.setattr(service.api, "problem", problem)
    service.script = [Turn("Because.")]
    model = service.model().model_copy(update={"stream_usage": setting})
    assert STREAMED[0].run(service, [echo], model=model).output == "Because."
    assert len(service.problems) == rejected


@on("openai")
def test_a_wrong_key_behind_a_fallback_is_logged_as_an_error(service, caplog):
    service.script = [Turn("Incorrect API key: test-key", status=401)]
    assert OWN.run(service, [echo], fallback="Sorry.").output == "Sorry."
    (logged,) = [one for one in caplog.records if one.levelno == logging.ERROR]
    assert "401" in logged.message and "test-key" not in logged.message
