import asyncio
import dataclasses
import json
import random
import threading

import pytest
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage, AIMessageChunk
from langchain_core.outputs import ChatGenerationChunk

from react_agent import TerminationMonitor
from react_agent.parsing.streaming import AnswerScanner
from react_agent.testing import ScriptedModel, action, answer, tool_calls
from tests.agents import echo, own, own_native, reasons, stock
from tests.server import Reply

LONG = "It comes to 110, which is 25 times 4 and then 10 more. 答案是一百一十，没有别的了。"


def collect(agent, is_async=False):
    async def acollect():
        return [event async for event in agent.aevents({"input": "Why?"})]

    return asyncio.run(acollect()) if is_async else list(agent.events({"input": "Why?"}))


def shown(events):
    text = ""
    for event in events:
        text = "" if event.type == "answer_reset" else text + getattr(event, "text", "")
    return text


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize("build", [own, own_native, stock])
def test_a_run_is_actions_observations_deltas_and_an_end(build, is_async):
    native = build is own_native
    replies = (
        [tool_calls(("echo", {"text": "a"})), LONG]
        if native
        else [action("echo", "a"), answer(LONG)]
    )
    events = collect(build(ScriptedModel(replies), [echo]), is_async)
    types = [event.type for event in events]
    assert types == ["action", "observation", *["answer_delta"] * (len(types) - 3), "end"]
    assert len(types) > 10 or build is stock
    assert shown(events) == events[-1].result["output"] == LONG
    first, second, *_, last = json.loads(json.dumps([event.to_dict() for event in events]))
    assert (first["tool"], second["observation"], last["reason"]) == ("echo", "a", "final_answer")
    with pytest.raises(dataclasses.FrozenInstanceError):
        events[2].text = "changed"


@pytest.mark.parametrize(
    ("labelled", "reply", "expected"),
    [
        (True, answer(LONG, "SECRET. My final answer: is near"), LONG),
        (True, f"**Thought:** SECRET\n**Final Answer:** {LONG}", LONG),
        (True, f"<think>\nFinal Answer: SECRET\n</think>\nFinal Answer: {LONG}", LONG),
        (True, f"Confidence: 0.9\n思考：SECRET\n最终答案：{LONG}", LONG),
        (True, f"Final Answer: {LONG}\nThought: SECRET", LONG),
        (True, f"Final Answer: {LONG}\n**Action Input**: SECRET", LONG),
        (True, f"Final Answer: {LONG}\n思考：SECRET", LONG),
        (True, "Final Answer: Action: echo\nAction Input: SECRET", ""),
        (True, action("echo", "a") + "\nObservation: 1\nFinal Answer: SECRET words here", ""),
        (False, f"<think>SECRET and more</think>\n\n{LONG}", LONG),
        (False, f'{LONG}\n<tool_call>\n{{"name": "SECRET"}}', LONG),
        (False, '{"name": "echo", "arguments": {"text": "SECRET and more"}}', ""),
        (False, '[TOOL_CALLS] [{"name": "SECRET"}]', ""),
        (False, 'echo(text="SECRET and more words")', ""),
        (False, "Thought: SECRET\nAction: echo\nAction Input: a", ""),
    ],
)
def test_only_the_answer_gets_through_however_the_stream_is_split(labelled, reply, expected):
    rng = random.Random(0)
    for longest in (1, 2, 3, 5, 8, 13, 1000):
        scanner, rest, sent = AnswerScanner(labelled=labelled), reply, ""
        while rest:
            size = rng.randint(1, longest)
            sent, rest = sent + scanner.feed(rest[:size]), rest[size:]
        assert expected.startswith(sent)
        assert len(sent) >= len(expected) - 10


def test_text_before_a_native_call_is_withdrawn():
    first = AIMessage(
        "Let me look that up for you.", tool_calls=tool_calls(("echo", {"text": "a"})).tool_calls
    )
    events = collect(own_native(ScriptedModel([first, "Done"]), [echo]))
    types = [event.type for event in events]
    assert types[types.index("action") - 1] == "answer_reset"
    assert shown(events) == "Done"


@pytest.mark.parametrize("options", [{}, {"fallback": "Sorry"}, {"early_stopping_method": "force"}])
def test_the_deltas_join_to_the_output_of_a_stopped_run(options):
    for closing in (answer(LONG), LONG, answer(LONG) + "\n<tool_call>", OSError("down")):
        events = collect(
            own(ScriptedModel([action("echo", "a"), closing]), [echo], max_iterations=1, **options)
        )
        assert shown(events) == events[-1].result["output"]


class Pausing(ScriptedModel):
    """Streams the start of an answer, and then waits."""

    go_on: threading.Event
    ended: threading.Event

    def _stream(self, *args, **kwargs):
        try:
            for text in ("Final Answer: The first words are here", " and the rest."):
                yield ChatGenerationChunk(message=AIMessageChunk(content=text))
                self.go_on.wait(10)
        finally:
            self.ended.set()


def test_a_delta_arrives_while_the_model_writes_and_leaving_cancels_the_run():
    model = Pausing(["unused"], go_on=threading.Event(), ended=threading.Event())
    agent = own(model, [])
    events = agent.events("Why?")
    assert next(events).text.startswith("The first") and not model.ended.is_set()
    events.close()
    assert reasons(agent) == ["cancelled"]
    model.go_on.set()
    assert model.ended.wait(10)


async def test_an_async_consumer_that_goes_away_closes_the_connection(server):
    server.script = [Reply(stall="hang")]
    agent = own(server.model(), [])
    task = asyncio.ensure_future(anext(agent.aevents("Why?")))
    while not server.requests:
        await asyncio.sleep(0.01)
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert reasons(agent) == ["cancelled"]
    assert await asyncio.to_thread(server.hung_up.wait, 10)


@pytest.mark.parametrize("is_async", [False, True])
def test_the_deadline_holds_while_streaming(server, is_async):
    server.script = [Reply(stall="drip")]
    record = collect(own(server.model(), [], max_execution_time=0.3), is_async)[-1].result.record
    assert (record.reason, record.abandoned[0]) == ("timeout", "model")


@pytest.mark.parametrize("run_id", [None, "durable"])
def test_callbacks_are_told_when_the_consumer_leaves(run_id, tmp_path):
    errors = []

    class Listener(BaseCallbackHandler):
        def on_chain_error(self, error, **_):
            errors.append(error)

    model = ScriptedModel([action("echo", "a"), answer("a")])
    agent = own(model, [echo], monitor=TerminationMonitor(tmp_path / "runs.db"))
    events = agent.events("Why?", {"callbacks": [Listener()]}, run_id=run_id)
    next(events)
    events.close()
    assert [error.record.reason for error in errors] == ["cancelled"]


def test_events_with_a_lone_surrogate_can_be_sent_as_utf_8():
    model = ScriptedModel([tool_calls(("echo", {"text": "a\ud800"})), "It said a\ud800"])
    sent = [event.to_dict() for event in own_native(model, [echo]).events("Why?")]
    assert (
        json.loads(json.dumps(sent, ensure_ascii=False).encode())[-1]["output"] == "It said a\ufffd"
    )
