"""Pins the private names of LangChain and the SDKs that `providers` and `metering` rely on.

Most are read with a default, so a rename would silently turn a guard off. When a test here fails
after an upgrade, change the function named in its docstring.
"""

from functools import cached_property

import pytest
from langchain.chat_models import init_chat_model
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.language_models import LLM, BaseChatModel, BaseLLM, SimpleChatModel
from langchain_openai import AzureChatOpenAI, OpenAI

from react_agent.metering.requests import Request
from react_agent.providers.model import _BASE_MODULES, Model
from react_agent.providers.requests import largest_output
from react_agent.providers.table import UNKNOWN, provider_of, traced_provider
from tests.server import Reply


class StartEvents(BaseCallbackHandler):
    def on_llm_start(self, serialized, prompts, *, invocation_params, metadata, **_):
        self.parameters, self.metadata = invocation_params, metadata


def completions(server, **options):
    return OpenAI(model="davinci-002", base_url=server.url, api_key="key", **options)


def chat(server, **options):
    return server.model(**options)


def azure(server, **options):
    return AzureChatOpenAI(azure_endpoint=server.url, api_key="key", api_version="1", **options)


@pytest.mark.parametrize("build", [chat, completions, azure])
def test_a_resource_leads_to_its_sdk_client_and_that_to_httpx(server, build):
    """`Provider.http_clients` follows `_client` twice."""
    model = build(server, max_retries=7)
    assert model.client._client.max_retries == model.async_client._client.max_retries == 7
    for client in provider_of(model).http_clients(model):
        assert set(client.event_hooks) == {"request", "response"}


@pytest.mark.parametrize("build", [chat, completions, azure])
def test_a_resource_can_be_rebuilt_on_a_copy_that_shares_the_http_client(server, build):
    """`without_retries` builds one, and `ConnectionGuard` expects its hooks to apply to it."""
    resource = build(server).client
    rebuilt = type(resource)(resource._client.with_options(max_retries=0))
    assert rebuilt._client.max_retries == 0
    assert rebuilt._client._client is resource._client._client


def test_the_sdk_obeys_the_should_retry_header(server):
    """`_forbid_retry` sets it."""
    server.script = [Reply("Busy", status=500, headers={"x-should-retry": "false"})]
    with pytest.raises(Exception, match="Busy"):
        server.model(max_retries=2).invoke("Hello")
    assert len(server.requests) == 1


@pytest.mark.parametrize("build", [chat, completions])
def test_a_call_is_described_beforehand_as_callbacks_will_see_it(server, build):
    """`describe_call` calls `_get_invocation_params`, `_identifying_params`, `_llm_type` and
    `_get_ls_params`, and `Request` reads `_type`, `ls_model_name` and `ls_max_tokens`."""
    server.script, seen = ["Hi"], StartEvents()
    model = build(server, max_tokens=77)
    model.invoke("Hello", {"callbacks": [seen]})
    request = Model(model).request("Hello")
    assert request.model == seen.metadata["ls_model_name"] == model.model_name
    assert request.output_limit == seen.metadata["ls_max_tokens"] == 77
    assert Model(model).parameters["_type"] == seen.parameters["_type"]
    assert Model(model).parameters.items() <= seen.parameters.items()


def test_a_configurable_model_is_known_by_its_class_name_and_resolved_by_model(server):
    """`_is_configurable` and `_configured` use `_ConfigurableModel` and its `_model`."""
    model = init_chat_model(model_provider="openai", base_url=server.url, api_key="key")
    assert type(model).__name__ == "_ConfigurableModel"
    assert model._model({"configurable": {"model": "gpt-4o-mini"}}).model_name == "gpt-4o-mini"
    with pytest.raises(TypeError):
        model._model({"configurable": {}})


@pytest.mark.parametrize(
    ("base", "required", "async_default"),
    [
        (BaseChatModel, "_generate", "_agenerate"),
        (BaseLLM, "_generate", "_agenerate"),
        (SimpleChatModel, "_call", "_agenerate"),
        (LLM, "_call", "_acall"),
    ],
)
def test_the_methods_that_a_custom_model_implements(base, required, async_default):
    """`_takes_a_limit` reads their signatures, and `_has_async_api` looks for overrides."""
    assert required in base.__abstractmethods__
    assert async_default in vars(base)
    assert base.__module__ in _BASE_MODULES


def test_an_openai_models_longest_reply_is_found_by_its_name():
    assert largest_output(Request("", "gpt-4o")) == 16_384
    assert largest_output(Request("", "no-such-model")) is None


@pytest.mark.parametrize("name", ["_client", "_async_client"])
def test_anthropics_model_caches_its_clients(name):
    """`Anthropic.without_retries` replaces them."""
    from langchain_anthropic import ChatAnthropic

    assert isinstance(getattr(ChatAnthropic, name), cached_property)


def test_each_client_is_in_the_table_by_its_class_and_by_its_trace(service):
    """`Provider.classes` and `traced_as` name them, and `http_clients` reads private names."""
    model = service.default_model
    provider = provider_of(model)
    assert provider is traced_provider(model._get_ls_params()) is not UNKNOWN
    client = provider.http_clients(model)[0]
    assert hasattr(client, "event_hooks") or client.meta.events


def test_an_openai_model_says_which_api_it_will_call(server):
    """`OpenAI.with_schema` calls `_use_responses_api`."""
    assert server.model(use_responses_api=True)._use_responses_api({}) is True
    assert server.model()._use_responses_api({}) is False
