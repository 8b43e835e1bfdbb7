import asyncio
import threading
from contextlib import nullcontext
from decimal import Decimal

import pytest
from langchain.tools import ToolRuntime

from react_agent import (
    CallBasedTermination,
    CancelToken,
    Chat,
    SetupError,
    TerminationMonitor,
    run_batch,
)
from react_agent.chat.advice import advice_on
from react_agent.testing import ScriptedModel, action, answer, tool_calls
from tests.agents import echo, own, own_native, stock
from tests.server import Reply

IMAGE = {"type": "image", "base64": "iVBORw0KGgo=", "mime_type": "image/png"}
PICTURE = [{"type": "text", "text": "What is this?"}, IMAGE]


def whoami(runtime: ToolRuntime[dict]) -> str:
    """Say who is asking."""
    return runtime.context["user"]


def said(model, kind=None):
    return "\n".join(m.text for m in model.calls[-1] if kind in (None, m.type))


def reporting_the_user():
    def reply(messages):
        _, found, seen = messages[-1].text.rpartition("Observation: ")
        return answer(seen) if found else action("whoami", "{}")

    return own(ScriptedModel([reply]), [whoami])


def test_the_context_reaches_tools_and_is_not_saved(tmp_path):
    chat = Chat(reporting_the_user(), context={"user": "ada", "pin": "never-stored"})
    outputs = [chat.send("Who?", **o)["output"] for o in ({}, {"context": {"user": "bob"}}, {})]
    assert outputs == ["ada", "bob", "ada"]
    chat.save(tmp_path / "chat.json")
    assert "never-stored" not in (tmp_path / "chat.json").read_text()
    loaded = Chat.load(tmp_path / "chat.json", chat.executor, context={"user": "cy"})
    assert loaded.send("Who?")["output"] == "cy"


def test_a_batch_gives_its_context_to_rows_here_and_on_dask():
    from distributed import Client

    with Client(processes=False, dashboard_address=None, set_as_default=False) as client:
        for scheduler in (None, client):
            (row,) = run_batch(
                reporting_the_user, ["Who?"], context={"user": "ada"}, scheduler=scheduler
            )
            assert row["output"] == "ada"
        with pytest.raises(SetupError, match="context cannot be sent"):
            run_batch(reporting_the_user, ["Who?"], context=threading.Lock(), scheduler=client)


@pytest.mark.parametrize(
    ("limit", "reason"),
    [
        ({"max_iterations": 1}, "max_iterations"),
        ({"max_execution_time": 0}, "timeout"),
        ({"termination": CallBasedTermination(1)}, "max_calls"),
    ],
)
def test_a_limit_holds_for_one_turn(limit, reason):
    model = ScriptedModel([action("echo", "a"), answer("b")])
    chat = Chat(own(model, [echo], early_stopping_method="force"))
    assert chat.send("Why?", **limit).record.reason == reason
    assert chat.resume()["output"] == "b"


def test_an_image_is_sent_again_on_resuming_and_then_remembered_as_text(server):
    server.script = [action("echo", "a"), answer("A dot.")]
    chat = Chat(own(server.model(), [echo], early_stopping_method="force"))
    chat.send(PICTURE, max_iterations=1)
    chat.resume()
    chat.send([{"type": "text", "text": "Sure?"}])
    assert [IMAGE["base64"] in str(request) for request in server.requests] == [True, True, False]
    assert "What is this?" in str(server.requests[-1])
    with pytest.raises(SetupError, match="takes only text"):
        Chat(stock(server.model(), [echo])).send(PICTURE)
    with pytest.raises(SetupError, match="must be some text"):
        chat.send([1, 2])


@pytest.mark.parametrize("build", [own, own_native, stock])
@pytest.mark.parametrize("ending", ["stop", "raise", "limit"])
def test_the_model_learns_of_the_calls_of_an_unfinished_turn(tmp_path, build, ending):
    token = CancelToken()

    def pay(text: str) -> str:
        """Pay."""
        if ending == "stop":
            token.cancel()
            threading.Event().wait(5)
        return "Paid."

    failure = [OSError("down")] if ending == "raise" else []
    call = tool_calls(("pay", {"text": "Bob"})) if build is own_native else action("pay", "Bob")
    model = ScriptedModel([call, *failure, answer("Yes.")])
    chat = Chat(build(model, [pay], early_stopping_method="force", handle_model_errors=False))
    if failure:
        with pytest.raises(OSError, match="down"):
            chat.send("Settle up")
        assert (chat.turns, chat.can_resume) == ((), True)
    else:
        chat.send("Settle up", cancel=token, max_iterations=1)
    chat.save(tmp_path / "chat.json")
    for one in (chat, Chat.load(tmp_path / "chat.json", chat.executor)):
        one.send("Did you pay him?")
        outcome = "may have taken effect" if ending == "stop" else "Paid."
        assert all(text in said(model) for text in ("Settle up", "pay(", "Bob", outcome))
        assert ("stopped early" in said(model), "pay(" in said(model, "ai")) == (False, False)


def test_a_used_up_budget_is_explained_and_can_be_raised(server):
    server.script = [answer("Hello.")]
    chat = Chat(own(server.model(), []), max_cost=0.0001)
    assert chat.send("Hi").record.reason == "cost"
    (turn,) = chat._conversation.turns
    assert "budget of $0.0001" in advice_on(turn)
    assert not chat._continuable()
    chat.max_cost = 1
    assert chat._continuable()
    assert chat.resume()["output"] == "Hello."
    chat.max_cost = server.bill + Decimal("0.00001")
    assert (chat.send("Again").record.reason, chat.usage.cost) == ("cost", server.bill)
    with pytest.raises(ValueError, match="max_cost"):
        chat.max_cost = -1


@pytest.mark.parametrize(
    ("status", "said", "advice", "may_help"),
    [
        (503, "No", "is failing", True),
        (401, "No", "valid key", False),
        (403, "Not in your country", "Not in your country", False),
        (429, "No: insufficient_quota", "no credit left", True),
    ],
)
@pytest.mark.parametrize("handled", [True, False])
def test_a_failing_server_is_explained(server, status, said, advice, may_help, handled):
    server.script = [action("echo", "a"), Reply(said, status=status)]
    chat = Chat(own(server.model(max_retries=0), [echo], handle_model_errors=handled))
    with nullcontext() if handled else pytest.raises(Exception, match="No"):
        chat.send("Hi")
    (turn,) = chat._conversation.turns
    assert advice in advice_on(turn)
    assert ("key" in advice_on(turn)) is (status == 401)
    assert bool(chat._continuable()) is may_help
    server.script = [answer("Back.")]
    chat.resume()
    (turn,) = chat._conversation.turns
    assert turn.whole_record().usage.cost == server.bill > chat.turns[0].usage.cost


def test_a_tools_own_model_is_not_taken_for_the_agents(server):
    server.script = [Reply("No", status=401)]

    def ask(text: str) -> str:
        """Ask."""
        return server.model().invoke(text).text

    chat = Chat(own(ScriptedModel([action("ask", "a")]), [ask], handle_tool_errors=False))
    with pytest.raises(Exception, match="No"):
        chat.send("Hi")
    assert advice_on(chat._conversation.turns[-1]).startswith("A tool failed.")


@pytest.mark.filterwarnings("error")
def test_saving_during_a_turn_says_that_it_is_left_out(tmp_path):
    chat = Chat(own(ScriptedModel([action("echo", "a"), answer("b")]), [echo]))
    chunks = chat.stream("Why?")
    next(chunks)
    with pytest.warns(UserWarning, match="still under way"):
        chat.save(tmp_path / "chat.json")
    list(chunks)
    chat.save(tmp_path / "chat.json")


@pytest.mark.parametrize("cap", ["max_tokens", "max_calls"])
def test_the_other_caps_can_be_set_too(cap):
    chat = Chat(own(ScriptedModel([answer("Hello.")]), []))
    chat.send("Hi")
    setattr(chat, cap, 1)
    assert not chat.send("Again").record.finished
    assert f"chat.{cap}" in advice_on(chat._conversation.turns[-1])
    setattr(chat, cap, None)
    assert chat.resume().record.finished


def test_a_stream_that_is_closed_early_keeps_the_calls_that_ran():
    model = ScriptedModel([action("echo", "Paid."), answer("Yes.")])
    chat = Chat(own(model, [echo]))
    chunks = chat.stream("Settle up")
    next(chunk for chunk in chunks if "steps" in chunk)
    chunks.close()
    chat.send("Did you?")
    assert "echo(Paid.) -> Paid." in said(model)


def test_a_resume_that_raises_at_once_leaves_the_turn_as_it_was():
    model = ScriptedModel([action("echo", "a"), answer("So far, a."), OSError("down")])
    chat = Chat(own(model, [echo], max_iterations=1, handle_model_errors=False))
    chat.send("Why?")
    with pytest.raises(OSError, match="down"):
        chat.resume()
    assert ([turn.output for turn in chat.turns], chat.can_resume) == (["So far, a."], True)


async def test_turns_that_run_at_the_same_time_are_all_remembered():
    model = ScriptedModel([answer("Noted.")], delay=0.01)
    chat = Chat(own(model, []))
    await asyncio.gather(*(chat.asend(f"word{n}") for n in range(3)))
    chat.send("Last")
    assert [said(model).count(f"word{n}") for n in range(3)] == [1, 1, 1]


def test_a_used_up_shared_budget_is_named_and_offers_no_continuing(server, tmp_path):
    server.script = [answer("Hello.")]
    monitor = TerminationMonitor(tmp_path / "runs.db")
    chat = Chat(own(server.model(), [], monitor=monitor), max_cost=5)
    result = chat.send("Hi", termination=monitor.budget("team", max_cost=0.0001))
    (turn,) = chat._conversation.turns
    assert "shared budget team of $0.0001" in advice_on(turn)
    assert "shared budget team" in result._repr_html_()
    assert not chat._continuable()
