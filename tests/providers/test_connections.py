"""A run controls its model's HTTP client during its calls, and leaves the client as it was."""

import gc
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import httpx2
import pytest
from langchain_classic.agents import ZeroShotAgent

from react_agent import CallBasedTermination, ReActExecutor
from react_agent.testing import action, answer
from react_agent.tools.adapt import as_tools
from tests.agents import echo, enter, own, stock
from tests.server import Reply, Server, prompt_of
from tests.stalls import stalled

NO_HOOKS = [{"request": [], "response": []}] * 2
BUSY = Reply("Busy", status=500, headers={"Retry-After": "0"})


def hooks_of(model):
    clients = (model.root_client._client, model.root_async_client._client)
    return [{event: list(hooks) for event, hooks in one.event_hooks.items()} for one in clients]


def eventually(is_true):
    deadline = time.monotonic() + 10
    while not is_true() and time.monotonic() < deadline:
        time.sleep(0.01)
    return is_true()


def limits():
    return {"max_execution_time": 30, "termination": CallBasedTermination(max_model_calls=9)}


def legacy(model, tools, **options):
    tools = as_tools(tools)
    agent = ZeroShotAgent.from_llm_and_tools(model, tools)
    return ReActExecutor(agent=agent, tools=tools, **options)


@pytest.mark.parametrize("build", [own, stock])
@pytest.mark.parametrize("entry", ["invoke", "ainvoke", "stream"])
def test_building_and_running_leave_the_model_and_its_clients_as_they_were(server, build, entry):
    server.script = [action("echo", "x"), answer("a"), "Still open"]
    model = server.model()
    fields = dict(vars(model))
    agent = build(model, [echo], **limits())
    assert hooks_of(model) == NO_HOOKS
    assert enter(agent, entry)["output"] == "a"
    assert hooks_of(model) == NO_HOOKS
    assert all(vars(model)[name] is value for name, value in fields.items())
    del agent
    gc.collect(0)
    assert model.invoke("Hello").text == "Still open"


def test_a_failed_call_leaves_no_hooks(server):
    server.script = [Reply("No", status=400)]
    model = server.model()
    with pytest.raises(Exception, match="400"):
        enter(own(model, [], **limits()))
    assert hooks_of(model) == NO_HOOKS


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize(
    ("build", "entry"), [(own, "invoke"), (own, "ainvoke"), (legacy, "invoke")]
)
@pytest.mark.parametrize("stall", ["silent model", "dripping model"])
def test_an_abandoned_call_is_closed_without_a_retry_and_leaves_no_hooks(
    server, build, entry, stall
):
    model = server.model()
    tools = stalled(server, stall)
    enter(build(model, tools, max_execution_time=0.5, early_stopping_method="force"), entry)
    assert server.hung_up.wait(10)
    assert eventually(lambda: hooks_of(model) == NO_HOOKS)
    assert len(server.requests) == 1


def test_a_fallback_models_connection_is_closed_too(server):
    server.script = [Reply("No", status=400)]
    with Server([Reply(stall="drip")]) as second:
        model = server.model().with_fallbacks([second.model()])
        enter(own(model, [], max_execution_time=0.5, early_stopping_method="force"))
        assert second.hung_up.wait(10)


def test_a_run_that_ends_does_not_remove_the_hooks_that_another_needs(server):
    first_is_done, second_has_started = threading.Event(), threading.Event()

    def ask(text: str) -> str:
        """Ask a model that shares the agent's client."""
        second_has_started.set()
        first_is_done.wait(10)
        return server.model(max_retries=3).invoke("NESTED").text

    def script(request):
        prompt = prompt_of(request)
        if prompt == "NESTED":
            return BUSY
        return answer("a") if "First?" in prompt else action("ask", "x")

    server.script = script
    model = server.model()
    agent = own(model, [ask], max_iterations=1, early_stopping_method="force", **limits())
    with ThreadPoolExecutor(1) as pool:
        second = pool.submit(agent.invoke, "Second?")
        assert second_has_started.wait(10)
        agent.invoke("First?")
        first_is_done.set()
        second.result()
    assert [prompt_of(request) for request in server.requests].count("NESTED") == 1
    assert hooks_of(model) == NO_HOOKS


def test_other_code_keeps_its_retries_while_a_capped_run_uses_the_client(server):
    server.script = [action("wait", "x"), BUSY, "Retried", answer("a")]
    model, replies = server.model(), []

    def wait(text: str) -> str:
        """Wait for a thread that is not part of the run."""
        other = threading.Thread(target=lambda: replies.append(model.invoke("Hello").text))
        other.start()
        other.join()
        return "done"

    assert enter(own(model, [wait], **limits()))["output"] == "a"
    assert replies == ["Retried"]


def test_the_users_client_is_used_with_its_hooks_proxy_and_connection_pool(server):
    server.script = [action("echo", "x"), answer("a")]
    streams = []

    def note(response):
        streams.append(response.extensions["network_stream"])

    with (
        Server() as origin,
        httpx2.Client(
            proxy=server.url.removesuffix("/v1"), event_hooks={"response": [note]}
        ) as client,
    ):
        model = origin.model(http_client=client)
        enter(own(model, [echo], **limits()))
        model.invoke("Hello")
    assert (len(server.requests), origin.requests) == (3, [])
    assert streams == [streams[0]] * 3
    assert client.event_hooks == {"request": [], "response": [note]}


def test_hooks_that_the_user_sets_during_a_run_are_kept(server):
    server.script = [action("set_hooks", "x"), answer("a")]
    model, seen = server.model(), []

    def set_hooks(text: str) -> str:
        """Replace the client's hooks."""
        model.root_client._client.event_hooks = {"request": [seen.append]}
        return "done"

    assert enter(own(model, [set_hooks], **limits()))["output"] == "a"
    assert hooks_of(model)[0] == {"request": [seen.append], "response": []}
    assert len(seen) == 1
