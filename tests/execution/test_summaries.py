"""What a long run still knows after its older steps have folded."""

import re

import pytest

from react_agent import CallBasedTermination
from react_agent.testing import ScriptedModel, action, answer
from tests.agents import own

FACT = re.compile(r"K\d+=V\d+")
WINDOW = 4096


def read(page: int) -> str:
    """Read a page."""
    return (
        f"{'This page has some words on it. ' * 12}Note K{page}=V{page}. {'The end of it. ' * 20}"
    )


def keep_facts(messages):
    return " ".join(FACT.findall(messages[0].text))


def long_run(**options):
    model = ScriptedModel([*(action("read", n) for n in range(60)), answer("done")])
    agent = own(model, [read], context_window=WINDOW, **{"max_iterations": None, **options})
    record = agent.invoke("Read all.").record
    prompts = ["\n".join(message.text for message in call) for call in model.calls]
    assert max(map(len, prompts)) < 3 * WINDOW
    return record, prompts, agent


def test_a_summarizer_keeps_every_fact_and_is_metered():
    summarizer = ScriptedModel([keep_facts])
    record, prompts, _ = long_run(summarizer=summarizer)
    assert len(set(FACT.findall(prompts[-1]))) == 60
    assert 1 < len(summarizer.calls) < 20
    assert (record.iterations, record.usage.model_calls) == (61, 61 + len(summarizer.calls))


def test_without_one_the_room_in_the_window_is_used():
    def brief_read(page: int) -> str:
        """Read a page."""
        return f"Note K{page}=V{page}. " + " ".join(f"word{page}x{n}" for n in range(60))

    model = ScriptedModel([*(action("brief_read", n) for n in range(60)), answer("done")])
    own(model, [brief_read], context_window=WINDOW, max_iterations=None).invoke("Read all.")
    prompt = "\n".join(message.text for message in model.calls[-1])
    assert len(set(FACT.findall(prompt))) == 60 and len(prompt) < 3 * WINDOW


@pytest.mark.parametrize("reply", [OSError("down"), ""])
def test_a_failing_summarizer_falls_back_to_a_line_for_each_step(reply, caplog):
    record, prompts, _ = long_run(summarizer=ScriptedModel([reply]))
    assert record.reason == "final_answer" and "- read(3" in prompts[-1]
    assert "summarizer gave no summary" in caplog.text


def test_a_summarizer_stays_within_the_runs_caps():
    summarizer = ScriptedModel([keep_facts])
    cap = CallBasedTermination(max_model_calls=30)
    record, prompts, _ = long_run(summarizer=summarizer, termination=cap)
    assert (record.reason, len(prompts) + len(summarizer.calls)) == ("max_calls", 30)
    assert summarizer.calls


def test_a_resumed_run_does_not_pay_for_the_same_summaries_again():
    summarizer = ScriptedModel([keep_facts])
    record, _, agent = long_run(
        summarizer=summarizer, max_iterations=60, early_stopping_method="force"
    )
    before = len(summarizer.calls)
    assert agent.invoke("Read all.", resume=record).record.finished
    assert len(summarizer.calls) - before <= 1
