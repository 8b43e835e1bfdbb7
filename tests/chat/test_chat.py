import asyncio
import json
import sys
from decimal import Decimal
from html import escape
from pathlib import Path

import pytest

from react_agent import CancelToken, Chat, SetupError
from react_agent.testing import ScriptedModel, action, answer
from tests.agents import echo, own, stock, stock_native
from tests.server import Reply


def said(model):
    return "\n".join(message.text for message in model.calls[-1])


@pytest.mark.parametrize("build", [own, stock, stock_native])
async def test_every_form_remembers_inside_a_running_loop(build):
    model = ScriptedModel([answer("Noted.")])
    chat = Chat(build(model, [echo]), tags="demo")
    chat.send("first")
    await chat.asend("second")
    list(chat.stream("third"))
    chunks = [chunk async for chunk in chat.astream("fourth")]
    assert all(word in said(model) for word in ("first", "second", "third", "Noted."))
    assert [turn.input for turn in chat.turns] == ["first", "second", "third", "fourth"]
    assert set(chunks[-1].record.tags) == {"demo", f"chat:{chat.id}"}
    chat.reset()
    chat.send("fifth")
    assert "first" not in said(model)


async def test_send_calls_an_async_tool_inside_a_running_loop():
    async def shout(text: str) -> str:
        """Shout."""
        await asyncio.sleep(0)
        return text.upper()

    tokens = []
    chat = Chat(own(ScriptedModel([action("shout", "a"), answer("b c")]), [shout]))
    assert chat.send("Why?", on_token=tokens.append).record.steps[0].observation == "A"
    assert tokens[-2:] == [" b", " c"]


@pytest.mark.parametrize("build", [own, stock_native])
def test_the_history_is_bounded(build):
    model = ScriptedModel([answer("y" * 300)])
    chat = Chat(build(model, [echo]), max_history_chars=4000)
    for turn in range(60):
        chat.send(f"turn {turn}: " + "x" * 300)
    assert len(said(model)) < 12_000
    assert "turn 58: " + "x" * 300 in said(model)
    assert "more before these" in said(model)


def test_a_failed_interrupted_or_cancelled_turn_leaves_it_usable():
    model = ScriptedModel([answer("a"), OSError("down"), KeyboardInterrupt(), answer("b")])
    chat, token = Chat(own(model, [])), CancelToken()
    chat.send("kept")
    for error in (OSError, KeyboardInterrupt):
        with pytest.raises(error):
            chat.send("dropped")
    token.cancel()
    assert chat.send("dropped", cancel=token).record.reason == "cancelled"
    assert chat.send("again")["output"] == "b"
    assert ("kept" in said(model), "dropped" in said(model)) == (True, False)


def test_a_saved_chat_resumes_a_stopped_turn_without_repeating_it(tmp_path):
    model = ScriptedModel([answer("Hello"), action("echo", "found"), answer("It is found")])
    agent = own(model, [echo], max_iterations=1, early_stopping_method="force")
    chat = Chat(agent)
    chat.send("你好")
    with pytest.raises(SetupError, match="nothing to resume"):
        chat.resume()
    chat.send("Find it")
    chat.save(tmp_path / "chat.json")
    loaded = Chat.load(tmp_path / "chat.json", agent)
    assert (loaded.id, loaded.turns, loaded.usage) == (chat.id, chat.turns, chat.usage)
    assert loaded.resume()["output"] == "It is found"
    assert [turn.input for turn in loaded.turns] == ["你好", "Find it"]
    assert (loaded.usage.tool_calls, said(model).count("Find it")) == (1, 1)


def test_a_chat_saved_in_the_first_format_opens():
    chat = Chat.load(Path(__file__).with_name("chat_1.json"), own(ScriptedModel(["x"]), []))
    (turn,) = chat.turns
    assert (turn.input, turn.output, turn.steps[0].observation) == ("你好", "Hello", "a")
    assert chat.usage.model_calls == 2


def test_a_stopped_turn_saved_in_the_first_format_is_remembered_by_its_calls():
    model = ScriptedModel([answer("Yes.")])
    chat = Chat.load(Path(__file__).with_name("stopped_chat_1.json"), own(model, [echo]))
    assert chat.can_resume
    chat.send("Did you?")
    assert ("echo(Paid.) -> Paid." in said(model), "stopped early" in said(model)) == (True, False)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[]", "not a saved chat"),
        ('{"kind": "react-agent chat", "format": 9}', "newer"),
        ("{", "line 1"),
    ],
)
def test_another_file_is_refused_with_the_cause(tmp_path, text, cause):
    (tmp_path / "chat.json").write_text(text)
    with pytest.raises(SetupError, match=cause):
        Chat.load(tmp_path / "chat.json", own(ScriptedModel(["x"]), []))


def test_the_budget_holds_across_turns_and_saves(server, tmp_path):
    server.script = [answer("Noted. " * 30)]
    chat = Chat(own(server.model(), []), max_cost=0.02)
    reasons = []
    for _ in range(15):
        reasons.append(chat.send("Remember this. " * 10).record.reason)
        chat.save(tmp_path / "chat.json")
        chat = Chat.load(tmp_path / "chat.json", chat.executor)
    assert (reasons[0], reasons[-1]) == ("final_answer", "cost")
    assert chat.usage.cost == server.bill <= Decimal("0.02")


def test_markup_and_escape_codes_stay_text_in_every_view():
    nasty = "<script>x</script>\x1b[2J"
    chat = Chat(own(ScriptedModel([action("echo", nasty, nasty), answer(nasty)]), [echo]))
    result = chat.send(nasty)
    for view in (result, chat, chat.executor.monitor):
        html = view._repr_html_()
        assert ("<script>" in html, "\x1b" in html) == (False, False)
        assert escape("<script>x</script>") in html


def test_a_stopped_run_is_shown_as_stopped():
    agent = own(ScriptedModel([action("echo", "a"), answer("b")]), [echo], max_iterations=1)
    html = agent.invoke("Why?")._repr_html_()
    assert ("stopped: max_iterations" in html, "✓" in html) == (True, False)


def test_without_ipywidgets_it_shows_the_transcript(monkeypatch):
    monkeypatch.setitem(sys.modules, "ipywidgets", None)
    chat = Chat(own(ScriptedModel([answer("Hello there")]), []))
    chat.send("Hi")
    bundle = chat._repr_mimebundle_()
    assert set(bundle) == {"text/html", "text/plain"}
    assert "Hello there" in bundle["text/html"]


@pytest.mark.parametrize("build", [own, stock, stock_native])
def test_a_lone_surrogate_fails_no_turn(server, tmp_path, build):
    server.script = [answer("Noted.")]
    chat = Chat(build(server.model(), [echo]))
    chat.send("Half an emoji: \ud83d!")
    chat.send("Next")
    chat.save(tmp_path / "chat.json")
    loaded = Chat.load(tmp_path / "chat.json", chat.executor)
    assert loaded.send("Last").record.finished
    assert "Half an emoji: \ufffd!" in str(server.requests[-1])
    assert "Half an emoji" in loaded._repr_html_().encode().decode()


def test_an_outage_uses_none_of_the_budget(server):
    server.script = [Reply("Down", status=503, headers={"Retry-After": "0"})]
    chat = Chat(own(server.model(), []), max_cost=0.02)
    for _ in range(3):
        with pytest.raises(Exception, match="Down"):
            chat.send("Hello?")
    server.script = [answer("Back.")]
    assert (chat.send("Hello?")["output"], chat.usage.cost) == ("Back.", server.bill)


def test_a_stopped_turn_saved_without_its_own_steps_resumes_from_its_record(tmp_path):
    model, path = ScriptedModel([action("echo", "tea"), answer("Done.")]), tmp_path / "chat.json"
    chat = Chat(own(model, [echo], max_iterations=1, early_stopping_method="force"))
    chat.send("What?")
    chat.save(path)
    document = json.loads(path.read_text())
    path.write_text(json.dumps(document | {"last_steps": [{"format": 1}]}))
    with pytest.raises(SetupError, match="last_steps are damaged"):
        Chat.load(path, chat.executor)
    del document["last_steps"]
    path.write_text(json.dumps(document))
    assert Chat.load(path, chat.executor).resume()["output"] == "Done."
    assert "Observation: tea" in said(model)


@pytest.mark.parametrize("build", [own, stock_native])
@pytest.mark.parametrize("method", ["send", "asend"])
async def test_an_async_on_token_is_awaited(build, method):
    tokens, loops = [], set()

    async def on_token(token):
        await asyncio.sleep(0)
        tokens.append(token)
        loops.add(asyncio.get_running_loop())

    chat = Chat(build(ScriptedModel([answer("b c")]), [echo]))
    sent = getattr(chat, method)("Why?", on_token=lambda token: on_token(token))
    if method == "asend":
        await sent
        assert loops == {asyncio.get_running_loop()}
    assert "".join(tokens) == answer("b c")


def test_a_turn_is_not_resumed_until_the_conversations_cap_has_room():
    chat = Chat(own(ScriptedModel([answer("Hi")]), [echo]), max_calls=2)
    chat.send("One")
    stopped = chat.send("Two")
    assert (stopped.record.reason, chat.can_resume) == ("max_calls", False)
    with pytest.raises(SetupError, match="raise its cap"):
        chat.resume()
    assert chat.turns[-1].output == stopped["output"]
    chat.max_calls = 10
    assert chat.can_resume and chat.resume().record.finished


def test_a_resumed_turn_is_not_told_of_the_limits_that_it_had():
    steps = [action("echo", str(number)) for number in range(4)]
    model = ScriptedModel([*steps, answer("So far"), answer("Done")])
    chat = Chat(own(model, [echo]))
    chat.send("Go", max_iterations=4)
    assert "replies left: 1" in said(model) and "replies left: 0" not in said(model)
    chat.resume()
    assert "Observation: 3" in said(model) and "near its limit" not in said(model)
