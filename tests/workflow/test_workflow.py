import asyncio
import threading
from decimal import Decimal

import pytest
from langchain.agents import create_agent
from langchain_core.messages import AIMessage

from react_agent import ReviewLoop, SetupError, Workflow, register_node
from react_agent.testing import ScriptedModel, action, answer
from tests.agents import echo
from tests.dumps import restored
from tests.server import Reply, prompt_of
from tests.workflow.graphs import HUMAN, agent, drafts, line, looping, vote, voter


@pytest.mark.parametrize(
    ("scores", "options", "reason", "best"),
    [
        ([75, 85, 80], {}, "max_rounds", 2),
        ([75, 92], {}, "quality_met", 2),
        ([75, 80, 90.0], {}, "quality_met", 3),
        ([80, 70, 75, 60, 50], {"max_rounds": 9}, "regression", 1),
    ],
)
def test_the_loops_exits(scores, options, reason, best):
    workflow = Workflow(looping(agent(), vote([voter(*scores)]), **options), model=drafts())
    result = workflow.run("Write")
    assert (result.reason, result.output, result.score) == (
        reason,
        f"draft {best}",
        scores[best - 1],
    )
    assert [one.score for one in result.rounds] == scores
    summary = workflow.monitor.get_termination_summary()
    assert summary["by_reason"] == {"final_answer": 2 * len(scores), reason: 1}
    assert summary["input_tokens"] == result.usage.input_tokens


def test_the_context_keeps_the_last_round_whole_and_stays_bounded():
    model = ScriptedModel([f"draft {n} " + "x" * 500 for n in range(1, 21)])
    Workflow(looping(agent(), vote([voter(50)]), max_rounds=20), model=model).run("Write")
    prompt = model.calls[-1][-1].text
    assert f"draft 19 {'x' * 500}\nFeedback: at 50" in prompt
    assert len(prompt) < 1000


@pytest.mark.parametrize(
    ("scores", "options", "passed"),
    [
        ([90, 80, 10], {}, True),
        ([90, 10], {}, False),
        ([90, 10], {"tie": "accept"}, True),
        ([90, 80, 10], {"threshold": 1}, False),
        ([90, 80], {"threshold": 1}, True),
        ([90, "unsure", "unsure"], {}, False),
    ],
)
def test_votes(scores, options, passed):
    node = vote(map(voter, scores), **{"pass_score": 70, **options})
    assert Workflow(line(node)).run({"output": "text"}).values["passed"] is passed


def test_voters_vote_at_the_same_time():
    together = threading.Barrier(3, timeout=20)
    model = ScriptedModel([lambda _: f"Score: {together.wait() * 0 + 80}"])
    assert Workflow(line(vote([{}] * 3)), model=model).run("x").values["votes"] == [80] * 3


def test_a_fact_check_gives_a_verdict_and_evidence_for_each_claim():
    def checker(messages):
        last = messages[-1].text
        if not last.startswith("Observation"):
            return action(
                "echo", "Refuted: it is 4." if "is 5" in last else "Supported. Pi says so."
            )
        return answer(last.removeprefix("Observation: "))

    graph = line({"id": "check", "type": "fact_check", "tools": ["echo"]})
    workflow = Workflow(graph, model=ScriptedModel([checker]), tools=[echo])
    values = workflow.run({"output": "Pi is 3.14. Two and two is 5.", "score": 100}).values
    assert values["claims"] == [
        {"claim": "Pi is 3.14.", "verdict": "supported", "evidence": "Pi says so."},
        {"claim": "Two and two is 5.", "verdict": "refuted", "evidence": "it is 4."},
    ]
    assert (values["score"], values["passed"]) == (50, False)


def test_a_fact_check_with_no_tools_reads_a_verdict_that_is_labelled_as_the_final_answer():
    graph = line({"id": "check", "type": "fact_check"})
    workflow = Workflow(graph, model=ScriptedModel(["Final Answer: Refuted: it is 4."]))
    (claim,) = workflow.run({"output": "Two and two is 5."}).values["claims"]
    assert (claim["verdict"], claim["evidence"]) == ("refuted", "it is 4.")


def test_registered_nodes_passthrough_and_conditional_edges():
    async def measure(values, *, times=1):
        return {"size": times * len(values["input"])}

    register_node("measure", measure)
    graph = line({"id": "m", "type": "measure", "times": 2, "passthrough": ["user"]})
    graph["nodes"].append({"id": "long", "type": "end"})
    graph["edges"].append({"from": "m", "to": "long", "when": {"key": "size", "above": 6}})
    short, long = (
        Workflow(graph).run({"input": text, "user": 1, "x": 2}) for text in ("abc", "abcd")
    )
    assert (short.values, short.reason) == ({"input": "abc", "user": 1, "size": 6}, "final_answer")
    assert (long.nodes["long"], long.nodes["end"]) == ("completed", "pending")
    with pytest.raises(SetupError, match=r"'m'.*'twice'"):
        Workflow(line({"id": "m", "type": "measure", "twice": True}))


def test_events_stream_with_the_agents_steps():
    model = ScriptedModel([action("calculator", "1 + 1", "Add."), answer("2")])
    *events, result = Workflow(line(agent(tools=["calculator"])), model=model).stream("Add")
    assert [event.text or event.state for event in events if event.node == "write"] == [
        "running",
        "Add.",
        "calculator(1 + 1)",
        "2",
        "completed",
    ]
    assert result.output == "2"


async def test_a_node_that_fails_ends_it_with_the_best_round():
    model = ScriptedModel(["first", OSError("down")])
    result = await Workflow(looping(agent(), vote([voter(60)])), model=model).arun("Write")
    assert (result.reason, result.output, result.nodes["write"]) == (
        "stage_error",
        "first",
        "failed",
    )


@pytest.mark.parametrize(
    ("decisions", "reason", "output"),
    [
        ([("approve", None)], "quality_met", "draft 1"),
        ([("edit", "mine")], "quality_met", "mine"),
        ([("send_back", "Shorter."), ("approve", None)], "quality_met", "draft 2"),
        ([("stop", None)], "human_stop", "draft 1"),
    ],
)
def test_a_persons_decisions(db, decisions, reason, output):
    model = drafts()

    def reopened():
        return Workflow(looping(agent(), vote([voter(95)]), HUMAN), model=model, checkpoints=db)

    with reopened() as workflow:
        result = workflow.run("Write")
    for decision in decisions:
        assert (result.status, result.nodes["person"]) == ("suspended", "suspended")
        with reopened() as workflow:
            with pytest.raises(SetupError, match="approve, edit, send_back, stop"):
                workflow.resume(result.id)
            result = workflow.resume(result.id, *decision, review=result.review)
    assert (result.reason, result.output, result.nodes["end"]) == (reason, output, "completed")
    assert result.usage.model_calls == 2 * len(model.calls) == 2 * len(decisions)
    assert ("Shorter." in model.calls[-1][-1].text) == (len(decisions) == 2)


def test_pausing_and_what_cannot_be_resumed(db):
    graph, model = line(agent(), vote([voter(80)])), drafts()
    with Workflow(graph, model=model, checkpoints=db) as workflow:
        paused = workflow.run(
            "Write", on_event=lambda e: e.node == "write" and workflow.pause(e.run_id)
        )
        assert (paused.status, paused.nodes["write"], paused.nodes["vote"]) == (
            "paused",
            "completed",
            "pending",
        )
        edited = line(agent(max_iterations=2), graph["nodes"][2])
        changed = Workflow(edited, model=model, checkpoints=db)
        with changed, pytest.raises(SetupError, match="definition has changed"):
            changed.resume(paused.id)
        assert (workflow.resume(paused.id).score, len(model.calls)) == (80, 1)
        with pytest.raises(SetupError, match="it is finished"):
            workflow.resume(paused.id)
        with pytest.raises(SetupError, match="no workflow run"):
            workflow.status("nope")


def test_a_cost_cap_holds_across_concurrent_voters(server):
    server.bytes_per_token = 1
    server.script = [Reply("Score: 50\nFeedback: " + "more " * 30, delay=0.01)]
    graph = looping(agent(), vote([{}] * 4), max_rounds=50) | {"limits": {"max_cost": 0.06}}
    result = Workflow(graph, model=server.model()).run("Write")
    assert (result.reason, result.score) == ("cost", 50)
    assert Decimal("0.04") < server.bill == result.usage.cost <= Decimal("0.06")


def test_a_total_timeout_cuts_into_hung_voters(server):
    server.script = lambda request: Reply(
        "text", stall="hang" if "Review" in prompt_of(request) else None
    )
    graph = looping(agent(), vote([{}] * 3)) | {"limits": {"max_execution_time": 2}}
    result = Workflow(graph, model=server.model()).run("Write")
    assert (result.reason, result.output, result.usage.model_calls) == ("timeout", "text", 4)


def test_a_run_suspended_in_the_first_format_resumes(tmp_path):
    file = restored(__file__, "checkpoints_1.sql", tmp_path)
    with Workflow(looping(agent(), vote(), HUMAN), model=drafts(), checkpoints=file) as workflow:
        result = workflow.resume("kept", "approve")
    assert (result.reason, result.output, result.usage.model_calls) == ("quality_met", "A poem", 2)


def test_a_workflow_and_a_graph_inside_a_node_keep_their_own_state(tmp_path):
    inner = Workflow(line(agent()), model=drafts())
    graph = create_agent(ScriptedModel(["from a graph"]))

    def nested(values):
        reply = graph.invoke({"messages": ["Hello"]})["messages"][-1].content
        return {"output": f"{inner.run('Write', run_id='inner').output}, {reply}"}

    register_node("nested", nested)
    definition = line({"id": "n", "type": "nested"}, HUMAN)
    with Workflow(definition, checkpoints=tmp_path / "runs.db") as outer:
        assert outer.resume(outer.run("Go").id, "approve").output == "draft 1, from a graph"
    assert inner.status("inner").values["output"] == "draft 1"


def test_a_node_with_no_time_limit_runs_on_the_callers_thread(tmp_path):
    register_node("thread", lambda values: {"output": threading.current_thread().name})
    with Workflow(line({"id": "t", "type": "thread"}), checkpoints=tmp_path / "a.db") as workflow:
        assert workflow.run("Go").output == threading.current_thread().name


def test_a_refusal_ends_it_with_that_reason_and_the_best_round():
    refusal = AIMessage("Half a", response_metadata={"finish_reason": "content_filter"})
    model = ScriptedModel(["first", refusal])
    result = Workflow(looping(agent(), vote([voter(60)])), model=model).run("Write")
    assert (result.reason, result.output, len(model.calls)) == ("refusal", "first", 2)
    model = ScriptedModel(["first", refusal])
    reviewed = ReviewLoop.from_llm(model).run("Write")
    assert (reviewed.reason, reviewed.best, len(model.calls)) == ("refusal", "first", 2)


async def test_an_async_on_event_is_awaited():
    expected, heard, loops = [], [], []

    async def on_event(event):
        await asyncio.sleep(0)
        heard.append((event.node, event.state))
        loops.append(asyncio.get_running_loop())

    workflow = Workflow(line(agent()), model=drafts())
    workflow.run("Write", on_event=lambda event: expected.append((event.node, event.state)))
    await workflow.arun("Write", on_event=on_event)
    assert (heard, set(loops)) == (expected, {asyncio.get_running_loop()})
    workflow.run("Write", on_event=on_event)
    assert heard == expected * 2


def test_a_prompt_may_hold_a_json_example():
    model = drafts()
    Workflow(line(agent(prompt='{input} as {"a": {"b": 1}}')), model=model).run("Write")
    assert model.calls[0][-1].text == 'Write as {"a": {"b": 1}}'


def test_a_loop_ends_when_a_check_with_no_score_passes():
    register_node("is_second", lambda values: {"passed": values["output"] == "draft 2"})
    definition = looping(agent(), {"id": "check", "type": "is_second"})
    del definition["nodes"][3]["exit_on_score"]
    model = drafts()
    result = Workflow(definition, model=model).run("Write.")
    assert (result.reason, result.output, len(model.calls)) == ("quality_met", "draft 2", 2)
    assert [result.score, *(one.score for one in result.rounds)] == [None, None, None]


@pytest.mark.parametrize("settings", [{}, {"prompt": "Answer {input} for {audience}."}])
def test_a_run_without_the_input_that_a_prompt_needs_is_refused(settings):
    with pytest.raises(SetupError, match=r"uses \{input\}"):
        Workflow(line(agent(**settings)), model=drafts()).run({"audience": "admins"})
