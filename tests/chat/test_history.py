"""What a long conversation still knows, and what each of its turns costs."""

import re

import pytest

from react_agent import Chat
from react_agent.execution.planning.folding import History
from react_agent.metering import sizing
from react_agent.testing import ScriptedModel, answer
from tests.agents import own, own_native, stock_native

FACT = re.compile(r"K\d+=V\d+")
SMALL = [({"context_window": 4096}, {}), ({}, {"max_history_chars": 8000})]


def keep_facts(messages):
    return " ".join(FACT.findall(messages[0].text))


def prompt_of(model):
    return "\n".join(message.text for message in model.calls[-1])


def tell_facts(chat, numbers=range(60)):
    for n in numbers:
        chat.send(f"Note K{n}=V{n}. " + " ".join(f"word{n}x{k}" for k in range(40)))


@pytest.mark.parametrize(("agent_options", "chat_options"), SMALL)
def test_a_summary_is_kept_between_turns_and_in_a_saved_chat(tmp_path, agent_options, chat_options):
    model, summarizer = ScriptedModel([answer("Noted.")]), ScriptedModel([keep_facts])
    chat = Chat(own(model, [], summarizer=summarizer, **agent_options), **chat_options)
    tell_facts(chat)
    assert chat.usage.model_calls == 60 + len(summarizer.calls)
    chat.save(tmp_path / "chat.json")
    tell_facts(Chat.load(tmp_path / "chat.json", chat.executor), range(60, 90))
    assert len(set(FACT.findall(prompt_of(model)))) == 90
    assert len(prompt_of(model)) < 3 * 4096
    summarized = re.findall(r"word\d+x0", "".join(call[0].text for call in summarizer.calls))
    assert len(summarized) == len(set(summarized)) > 60
    assert len(summarizer.calls) < 12


@pytest.mark.parametrize(("agent_options", "chat_options"), SMALL)
@pytest.mark.parametrize("summarizer", [None, ScriptedModel([OSError("down")])])
def test_with_no_summary_each_old_turn_keeps_a_line(agent_options, chat_options, summarizer):
    model = ScriptedModel([answer("Noted.")])
    tell_facts(Chat(own(model, [], summarizer=summarizer, **agent_options), **chat_options))
    assert len(set(FACT.findall(prompt_of(model)))) == 60
    assert len(prompt_of(model)) < 3 * 4096 + 1000 * bool(chat_options)


@pytest.mark.parametrize("build", [own, own_native, stock_native])
def test_each_turn_is_added_once_and_most_prompts_extend_the_last(monkeypatch, build):
    added, append = [], History.append
    monkeypatch.setattr(History, "append", lambda *a: (added.append(1), append(*a)))
    model = ScriptedModel([answer("Noted.")])
    tell_facts(Chat(build(model, []), max_history_chars=8000))
    assert len(added) == 59
    pairs = zip(model.calls, model.calls[1:], strict=False)
    assert sum(after[: len(before)] != before for before, after in pairs) <= 5


def test_a_turn_measures_only_the_messages_that_are_new(monkeypatch):
    model, measured, flat = ScriptedModel([answer("Noted.")]), [], sizing._flat_message
    chat = Chat(own(model, []), max_tokens=10**9)
    tell_facts(chat, range(20))
    monkeypatch.setattr(sizing, "_flat_message", lambda one: measured.append(one) or flat(one))
    chat.send("And now?")
    assert 0 < len(measured) < 5
