import pytest
from langchain_openai import ChatOpenAI

from react_agent import Stop
from react_agent.known_secrets import remember_secrets
from react_agent.redaction import redact
from react_agent.testing import ScriptedModel, action, answer, tool_calls
from tests.agents import echo, enter, own, own_native, stock

KEY = "sk-abcdefghijklmnop1234"


@pytest.mark.parametrize("build", [own, stock])
def test_a_key_reaches_the_model_and_the_caller_but_not_the_record(build, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", secret := "a-token-of-no-shape")
    model = ScriptedModel([action("echo", secret), answer(KEY)])
    agent = build(model, [echo])
    result = enter(agent, question=f"Is it {KEY}?")

    assert result["output"] == KEY
    assert f"Observation: {secret}" in model.calls[1][-1].text
    record = result.record
    assert (record.input, record.output) == ("Is it [redacted]?", "[redacted]")
    assert record.steps[0].action.tool_input == record.steps[0].observation == "[redacted]"
    assert [step.reply for step in record.steps] == [
        action("echo", "[redacted]"),
        answer("[redacted]"),
    ]
    assert [*agent.monitor.runs()] == [record]


def test_a_key_is_masked_in_arguments_and_details():
    def stop(progress):
        return progress.steps and Stop("seen", {"all": [progress.steps[0].observation, 1]})

    model = ScriptedModel([tool_calls(("echo", {"text": KEY})), "done"])
    result = enter(own_native(model, [echo], termination=stop, return_intermediate_steps=True))
    assert result.record.details == {"all": ["[redacted]", 1]}
    assert result.record.steps[0].action.tool_input == {"text": "[redacted]"}
    assert result["intermediate_steps"][0][0].tool_input == {"text": KEY}


def test_the_key_of_a_fallback_is_masked(server):
    spare = ChatOpenAI(base_url=server.url, api_key="the-spare-key")
    model = ScriptedModel(answer("the-spare-key")).with_fallbacks([spare])
    assert enter(own(model, [])).record.output == "[redacted]"


def test_a_secret_that_holds_another_is_masked_whole():
    remember_secrets("hunter-two", "hunter-two-and-more")
    assert redact("hunter-two-and-more") == "[redacted]"


def test_a_resumed_run_is_a_continuation():
    model = ScriptedModel([action("echo", "a"), answer("ok")])
    agent = own(model, [echo], max_iterations=1, early_stopping_method="force")
    first = agent.invoke("Why?").record
    second = agent.invoke("Why?", resume=first).record
    assert (first.kind, second.kind) == ("agent", "continuation")


def test_the_default_monitor_keeps_a_hundred_runs_and_counts_them_all():
    agent = own(ScriptedModel(answer("ok")), [])
    for _ in range(101):
        enter(agent)
    assert len(agent.monitor.termination_reasons) == 100
    assert agent.monitor.get_termination_summary()["total_runs"] == 101
