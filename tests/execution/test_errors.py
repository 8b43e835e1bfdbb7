from itertools import pairwise

import pytest
from langchain_core.exceptions import ContextOverflowError
from langchain_core.messages import AIMessage
from langchain_openai import OpenAI

from react_agent.testing import ScriptedModel, action, answer
from tests.agents import echo, enter, own, reasons, stock
from tests.server import Reply, prompt_of


def cut_off(text):
    return AIMessage(text, response_metadata={"finish_reason": "length"})


def fail(text: str) -> str:
    """Fail."""
    raise OSError("no route")


def test_an_unusable_reply_goes_back_with_a_note():
    model = ScriptedModel(["Hmm.", "Hmm.", action("echo", "a"), "Hmm.", "Hmm.", answer("b")])
    assert enter(own(model, [echo])).record.reason == "final_answer"
    assert model.calls[1][-2].text == "Hmm."
    assert "Final Answer" in model.calls[1][-1].text


@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        ("Hmm.", "parse_error"),
        (action("nope", "x"), "parse_error"),
        (action("fail", "x"), "tool_error"),
    ],
)
def test_three_errors_in_a_row_stop_the_run(reply, reason):
    record = enter(own(ScriptedModel([reply]), [fail])).record
    assert (record.reason, record.iterations) == (reason, 3)


def test_round_a_stock_agent_handling_and_streaks_are_opt_in():
    raising = stock(ScriptedModel(["Hmm."]), [echo])
    with pytest.raises(ValueError, match="handle_parsing_errors"):
        enter(raising)
    handling = stock(ScriptedModel(["Hmm."]), [echo], handle_parsing_errors=True)
    stopping = stock(
        ScriptedModel(["Hmm."]), [echo], handle_parsing_errors=True, max_parse_errors=2
    )
    assert reasons(raising) == ["parse_error"]
    assert [enter(agent).record.iterations for agent in (handling, stopping)] == [15, 2]


def test_a_model_failure_raises_on_the_first_call_and_is_forced_later():
    first = own(ScriptedModel([OSError("down")]), [echo])
    with pytest.raises(OSError, match="down"):
        enter(first)
    assert reasons(first) == ["model_error"]
    later = enter(own(ScriptedModel([action("echo", "found"), OSError("down")]), [echo])).record
    assert (later.reason, later.answer_source) == ("model_error", "forced")
    assert "found" in later.output


def test_a_key_that_the_provider_echoes_reaches_no_record(server):
    server.script = [Reply("Incorrect key: test-key-123456", status=401)]
    agent = own(server.model(), [])
    with pytest.raises(Exception, match="Incorrect key"):
        enter(agent)
    assert "test-key" not in repr(agent.monitor.termination_reasons)


@pytest.mark.parametrize("build", [own, stock])
def test_a_cut_off_reply_is_neither_run_nor_a_whole_answer(build):
    acting = enter(build(ScriptedModel([cut_off(action("echo", "rm /tm"))]), [echo])).record
    assert (acting.reason, acting.usage.tool_calls) == ("truncated", 0)
    answering = enter(build(ScriptedModel([cut_off(answer("It was in"))]), [echo])).record
    assert (answering.reason, answering.output) == ("truncated", "It was in")


def test_an_action_that_was_complete_before_the_cut_is_run():
    model = ScriptedModel([cut_off(action("echo", "a") + "\nObservation: and th"), answer("b")])
    assert enter(own(model, [echo])).record.steps[0].observation == "a"


@pytest.mark.parametrize("entry", ["invoke", "astream"])
@pytest.mark.parametrize("chat", [True, False])
def test_a_rejected_stop_word_is_applied_on_the_client(server, chat, entry):
    def script(request):
        if request.get("stop"):
            return Reply("Unsupported parameter: 'stop'", status=400)
        if "Observation: a" in prompt_of(request):
            return answer("done")
        return action("echo", "a") + "\nObservation: made up\nFinal Answer: wrong"

    server.script = script
    agent = (
        stock(server.model(), [echo])
        if chat
        else own(OpenAI(base_url=server.url, api_key="x"), [echo])
    )
    assert enter(agent, entry)["output"] == "done"
    assert len(server.requests) == 3


def page(text: str) -> str:
    """A page of this many characters."""
    return "start" + "x" * int(text) + "end"


@pytest.mark.parametrize(("window", "limit"), [(None, 20_000), (4096, 2048)])
def test_a_long_observation_is_cut_with_a_mark(window, limit):
    model = ScriptedModel([action("page", 50_000_000), answer("a")])
    seen = enter(own(model, [page], context_window=window)).record.steps[0].observation
    assert limit - 10 < len(seen) <= limit
    assert (seen[:5], seen[-3:], "characters cut" in seen) == ("start", "end", True)
    assert model.calls[1][-1].text.endswith(seen)


def test_a_long_history_folds_in_chunks():
    model = ScriptedModel([*(action("page", 600 + n) for n in range(60)), answer("a")])
    enter(own(model, [page], context_window=4096, max_iterations=None))
    prompts = [[message.text for message in call] for call in model.calls]
    assert max(len("".join(prompt)) for prompt in prompts) < 4096 * 3
    assert prompts[-1][-1] == "Observation: " + page("659")
    assert "Why?\n\nYour earlier steps, in short" in "".join(prompts[-1])
    refolded = sum(new[: len(old)] != old for old, new in pairwise(prompts))
    assert 0 < refolded <= 12


def test_an_overflow_folds_the_history_and_tries_again():
    steps = iter([action("page", 3000), action("page", 3001), action("page", 9000), answer("a")])

    def reply(messages):
        too_long = sum(len(message.text) for message in messages) > 6000
        return ContextOverflowError("too long") if too_long else next(steps)

    record = enter(own(ScriptedModel([reply]), [page])).record
    assert (record.reason, record.iterations) == ("final_answer", 4)
