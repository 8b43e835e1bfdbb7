"""Models that are home-made, wrapped or configurable."""

import pytest
from langchain.chat_models import init_chat_model
from langchain_core.language_models import LLM, BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.runnables import ConfigurableField

from react_agent import CostBasedTermination, Price
from react_agent.testing import answer
from tests.agents import echo, enter, own, own_native, stock
from tests.server import Reply


class BareChat(BaseChatModel):
    _llm_type = property(lambda self: "bare")

    def _generate(self, messages, stop=None, run_manager=None):
        return ChatResult(generations=[ChatGeneration(message=AIMessage(answer("ok")))])


class BareLLM(LLM):
    _llm_type = property(lambda self: "bare")

    def _call(self, prompt, stop=None):
        return answer("ok")


@pytest.mark.parametrize("build", [own, stock])
@pytest.mark.parametrize("model", [BareChat, BareLLM])
def test_a_model_that_takes_no_reply_limit_runs_under_a_cap_only_if_it_is_free(build, model):
    def run(price):
        cap = CostBasedTermination(1)
        return enter(build(model(), [echo], termination=cap, prices={"bare": price}))

    assert run(Price(0, 0))["output"] == "ok"
    refused = run(Price(1, 1)).record
    assert (refused.reason, refused.usage.model_calls) == ("cost", 0)
    assert "max_tokens" in refused.details["error"]


def alternatives(server):
    other = {"gpt-4.1": server.model("gpt-4.1")}
    return server.model().configurable_alternatives(ConfigurableField(id="model"), **other)


def fields(server):
    return server.model().configurable_fields(model_name=ConfigurableField(id="model"))


def initialised(server):
    options = {"base_url": server.url, "api_key": "test-key-123456"}
    return init_chat_model("gpt-4o", configurable_fields=["model"], **options)


@pytest.mark.parametrize("build", [own, own_native, stock])
@pytest.mark.parametrize("model", [alternatives, fields, initialised])
def test_a_configurable_model_is_chosen_for_each_run_and_limited_by_its_cap(server, build, model):
    server.script = [answer("ok")]
    agent = build(model(server), [echo], termination=CostBasedTermination(0.02))

    for settings, name in (({"model": "gpt-4.1"}, "gpt-4.1"), ({}, "gpt-4o")):
        record = agent.invoke({"input": "Why?"}, {"configurable": settings}).record
        request = server.requests[-1]
        assert (record.reason, record.model, request["model"]) == ("final_answer", name, name)
        assert request["max_completion_tokens"] < 2500
        assert ("tools" in request) == (build is own_native)


@pytest.mark.parametrize("build", [own, stock])
def test_a_choice_that_is_bound_to_a_configurable_model_holds(server, build):
    server.script = [answer("ok")]
    for model in (fields(server), fields(server).bind(seed=1)):
        enter(build(model.with_config(configurable={"model": "gpt-4.1"}), [echo]))
        assert server.requests[-1]["model"] == "gpt-4.1"


def test_a_model_with_retries_makes_native_calls(server):
    server.script = [Reply(calls=[("echo", {"text": "hi"})]), "ok"]
    result = enter(own_native(server.model().with_retry(), [echo]))
    assert (result.record.steps[0].observation, result["output"]) == ("hi", "ok")


def test_the_responses_api_is_given_the_reply_limit(server):
    server.script = [Reply("No", status=400)]
    model = server.model(use_responses_api=True)
    with pytest.raises(Exception, match="No"):
        enter(own(model, [echo], termination=CostBasedTermination(0.02)))
    assert 0 < server.requests[0]["max_output_tokens"] < 2000
