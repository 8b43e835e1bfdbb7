"""A person's decisions: which draft is the result, and which review a decision reaches."""

from pathlib import Path

import pytest

from react_agent import SetupError, Workflow
from react_agent.testing import ScriptedModel, answer
from tests.dumps import restored
from tests.workflow.graphs import HUMAN, agent, drafts, line, looping, vote, voter

APPROVE, BACK, STOP, EDIT = ("approve",), ("send_back", "Wrong."), ("stop",), ("edit", "mine")
SHIPPED = Path(__file__).parents[2] / "workflows" / "checked_answer.yaml"


def decided(workflow, decisions, inputs="Write"):
    result = workflow.run(inputs)
    for decision in decisions:
        result = workflow.resume(result.id, *decision, review=result.review)
    return result


def without_target(graph):
    del next(node for node in graph["nodes"] if node["type"] == "loop")["exit_on_score"]
    return graph


@pytest.mark.parametrize(
    ("scores", "decisions", "reason", "output"),
    [
        ([95, 60], [BACK, APPROVE], "max_rounds", "draft 2"),
        ([95, 60], [BACK, EDIT], "max_rounds", "mine"),
        ([95, 60], [BACK, STOP], "human_stop", "draft 2"),
        ([95, 60], [BACK, BACK], "max_rounds", "draft 1"),
        ([60, 95], [APPROVE, BACK], "max_rounds", "draft 1"),
        ([60, 95], [EDIT, STOP], "human_stop", "mine"),
        ([80, 60], [APPROVE, APPROVE], "max_rounds", "draft 2"),
    ],
)
def test_a_person_outranks_a_score(scores, decisions, reason, output):
    graph = looping(agent(), vote([voter(*scores)], pass_score=70), HUMAN, max_rounds=2)
    result = decided(Workflow(graph, model=drafts()), decisions)
    assert (result.reason, result.output, result.record.output) == (reason, output, output)


@pytest.mark.parametrize(("last", "output"), [(APPROVE, "draft 2"), (EDIT, "mine")])
@pytest.mark.parametrize("votes", [False, True])
def test_approval_ends_a_loop_that_has_no_target(last, output, votes):
    graph = looping(agent(), *[vote([voter(95, 10)], pass_score=70)] * votes, HUMAN)
    result = decided(Workflow(without_target(graph), model=drafts()), [BACK, last])
    assert (result.reason, result.output) == ("quality_met", output)
    assert [one.decision for one in result.rounds] == ["send_back", last[0]]


def test_a_decision_follows_its_text_to_the_loop():
    graph = without_target(looping(agent(), HUMAN, vote([voter(10)])))
    assert decided(Workflow(graph, model=drafts()), [APPROVE]).reason == "quality_met"


def test_approving_a_plan_does_not_approve_what_is_written_from_it():
    graph = without_target(looping(agent(id="plan"), HUMAN, agent()))
    assert decided(Workflow(graph, model=drafts()), [APPROVE]).review == 2


@pytest.mark.parametrize(("first", "output"), [(BACK, "draft 2"), (APPROVE, "draft 1")])
def test_a_run_cut_short_prefers_an_unscored_draft_only_to_one_sent_back(first, output):
    graph = looping(agent(), vote([voter(80)]), HUMAN) | {"limits": {"max_calls": 3}}
    result = decided(Workflow(graph, model=drafts()), [first])
    assert (result.reason, result.output) == ("max_calls", output)


def test_a_draft_that_is_sent_back_after_the_loop_gives_way_to_another():
    graph = looping(agent(), vote([voter(60, 95)]))
    graph["nodes"] += [HUMAN, {"id": "rejected", "type": "end"}]
    next(edge for edge in graph["edges"] if edge["to"] == "end")["to"] = "person"
    graph["edges"] += [
        {"from": "person", "to": "end"},
        {"from": "person", "to": "rejected", "name": "send_back"},
    ]
    assert decided(Workflow(graph, model=drafts()), [BACK]).output == "draft 1"


def test_a_draft_that_was_sent_back_under_the_first_release_stays_so(tmp_path):
    file = restored(__file__, "sent_back_1.sql", tmp_path)
    graph = looping(agent(), vote(pass_score=70), HUMAN)
    with Workflow(graph, model=drafts(), checkpoints=file) as workflow:
        result = workflow.resume("kept", "stop", review=2)
    assert (result.output, result.usage.model_calls) == ("Right", 4)


def test_a_decision_that_names_its_node_cannot_reach_the_next():
    workflow = Workflow(line(agent(), HUMAN, HUMAN | {"id": "legal"}), model=drafts())
    first = workflow.run("Write")
    second = workflow.resume(first.id, "approve", node=first.waiting_at)
    with pytest.raises(SetupError, match=r"for node 'person'.*review 2 at node 'legal'"):
        workflow.resume(first.id, "approve", node=first.waiting_at)
    assert workflow.status(first.id).waiting_at == second.waiting_at == "legal"


def test_a_decision_that_names_no_review_is_only_for_the_first():
    workflow = Workflow(line(agent(), HUMAN, HUMAN | {"id": "legal"}), model=drafts())
    run_id = workflow.resume(workflow.run("Write").id, "approve").id
    with pytest.raises(SetupError, match="names no review"):
        workflow.resume(run_id, "approve")
    assert workflow.resume(run_id, "approve", node="legal").status == "finished"

    workflow = Workflow(without_target(looping(agent(), HUMAN)), model=drafts())
    run_id = workflow.resume(workflow.run("Write").id, *BACK, node="person").id
    with pytest.raises(SetupError, match="names no review"):
        workflow.resume(run_id, *BACK, node="person")


def test_an_edit_on_the_continue_edge_is_shown_to_the_agent_and_is_the_result():
    graph, model = looping(agent(), vote([voter(60, 70)]), max_rounds=2), drafts()
    graph["nodes"].append(HUMAN)
    next(edge for edge in graph["edges"] if edge["to"] == "context")["to"] = "person"
    graph["edges"].append({"from": "person", "to": "context"})
    result = decided(Workflow(graph, model=model), [EDIT])
    assert (result.output, result.score) == ("mine", None)
    assert "mine" in model.calls[1][-1].text


@pytest.mark.parametrize("build", [line, looping])
def test_an_edit_cannot_be_empty_and_has_no_score(build):
    workflow = Workflow(build(agent(), vote([voter(95)]), HUMAN), model=drafts())
    waiting = workflow.run("Write")
    for empty in ("", " \n"):
        with pytest.raises(SetupError, match="empty"):
            workflow.resume(waiting.id, "edit", empty)
    result = workflow.resume(waiting.id, *EDIT)
    assert (result.output, result.score, result.values.get("score")) == ("mine", None, None)
    assert all(one.score is None for one in result.rounds)
    assert "mine" in result._repr_html_()


def test_a_decision_that_names_its_review_cannot_reach_the_next_round():
    workflow = Workflow(without_target(looping(agent(), HUMAN)), model=drafts())
    first = workflow.run("Write")
    workflow.resume(first.id, *BACK, review=first.review)
    with pytest.raises(SetupError, match=r"for review 1.*waiting for review 2"):
        workflow.resume(first.id, "approve", review=first.review)
    assert workflow.resume(first.id, "approve", node="person", review=2).output == "draft 2"


@pytest.mark.parametrize(
    ("score", "inputs", "decisions", "reason", "output"),
    [
        (95, {}, [], "quality_met", "It is 4."),
        (50, {"review": "never"}, [], "max_rounds", "It is 4."),
        (50, {}, [APPROVE], "quality_met", "It is 4."),
        (50, {}, [STOP], "human_stop", "It is 4."),
        (95, {"review": "always"}, [EDIT], "quality_met", "mine"),
        (95, {"review": "always"}, [BACK, APPROVE], "quality_met", "It is four."),
    ],
)
def test_the_shipped_workflow(score, inputs, decisions, reason, output):
    def reply(messages):
        last = messages[-1].text
        if "Review" in last:
            return f"Score: {score}"
        if "claim" in last:
            return answer("Supported: yes.")
        return answer("It is four." if "Wrong." in last else "It is 4.")

    workflow = Workflow(SHIPPED, model=ScriptedModel([reply]))
    result = decided(workflow, decisions, {"input": "What is 2 + 2?", **inputs})
    assert (result.reason, result.output) == (reason, output)
    assert 'n4 -->|"continue"| n5' in workflow.draw()
