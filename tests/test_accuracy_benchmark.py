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
