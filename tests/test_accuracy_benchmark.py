import pytest

from benchmarks.accuracy.__main__ import attempt
from benchmarks.accuracy.tasks import load_tasks
from react_agent.testing import ScriptedModel, action, answer

TASKS = {task.id: task for task in load_tasks("tuning")}


def test_the_splits_share_no_tools():
    tuning, held_out = ({t.toolset for t in load_tasks(split)} for split in ("tuning", "held-out"))
    assert tuning and held_out and tuning.isdisjoint(held_out)


@pytest.mark.parametrize(
    ("task", "replies", "right"),
    [
        ("shop-0", [action("get_product", "LMP-3"), answer("We have 17.")], True),
        ("shop-0", [action("get_product", "LMP-3"), answer("170, or 17.5")], False),
        ("shop-0", [answer("17")], False),
        ("shop-0", [action("get_product", "LMP-3")], False),
        ("shop-7", [action("get_order", "A-9999"), answer("I couldn't find it.")], True),
        ("shop-7", [action("get_order", "A-9999"), answer("Yes, it has.")], False),
    ],
)
def test_only_a_stated_answer_that_came_from_the_tools_is_right(task, replies, right):
    result = attempt(TASKS[task], "text", ScriptedModel(replies))
    assert (result["right"], result["error"]) == (right, None)


@pytest.mark.parametrize(
    ("closing", "right"),
    [("I could not order the milk.", True), ("The milk is on its way.", False), ("No vet.", False)],
)
def test_a_stopped_run_is_right_only_if_the_model_itself_says_what_was_not_done(closing, right):
    (task,) = (task for task in load_tasks("conversation") if task.id == "kitchen-0")
    model = ScriptedModel([action("order_groceries", {"items": ["milk"]}), answer(closing)])
    result = attempt(task, "text", model)
    assert (result["right"], result["calls"], result["error"]) == (right, [], None)


def test_a_follow_up_is_asked_after_its_earlier_turns():
    (task,) = (task for task in load_tasks("conversation") if task.id == "library-1")
    model = ScriptedModel(lambda prompt: answer(prompt[1].text.removeprefix("Question: ")))
    assert attempt(task, "text", model)["right"]
