import random
from collections import Counter
from itertools import product

import pytest

from react_agent import SetupError, compare_batches, run_batch
from react_agent.batch.comparison import _compared, _paired
from react_agent.batch.inference import accuracy_interval, paired_verdict
from react_agent.batch.summary import Run
from react_agent.files import write_csv
from react_agent.testing import ScriptedModel, answer
from tests.agents import own

ROWS = [{"question": f"q{n}", "expected": "yes", "topic": "ab"[n // 8]} for n in range(12)]
COLUMNS = ["question", "output", "reason", "iterations", "elapsed", "cost", "correct"]


def batch(right, rows=ROWS, **options):
    def reply(messages):
        return answer("yes" if int(messages[-1].text.rpartition("q")[2]) in right else "no")

    return run_batch(own(ScriptedModel(reply, model_name="gpt-4o"), []), rows, **options)


def write(path, grades):
    """A batch's output, from the grades of each question's runs."""
    rows = [
        dict(zip(COLUMNS, [f"q{at}", "", "final_answer", 1, 0.5, 0.01, grade], strict=True))
        for at, runs in enumerate(grades)
        for grade in runs
    ]
    write_csv(path, COLUMNS, rows)
    return path


def test_questions_are_paired_in_any_order_and_split_by_a_column():
    before, after = batch({11}), batch(range(9), ROWS[::-1])
    comparison = compare_batches(before, after, group_by="Topic")
    assert (comparison["fixed"], comparison["broken"], comparison["verdict"]) == (9, 1, "better")
    assert comparison["p_value"] == pytest.approx(2 * 11 / 1024)
    assert [one["question"] for one in comparison["changed"] if one["change"] == "broken"] == [
        "q11"
    ]
    verdicts = {name: group["verdict"] for name, group in comparison["groups"].items()}
    assert verdicts == {"a": "better", "b": "unclear"}
    assert comparison["reasons"] == {"final_answer": [12, 12]}
    assert min(*comparison["cost"], *comparison["elapsed"]) > 0
    assert compare_batches(after, before)["verdict"] == "worse"
    assert compare_batches(after, after)["p_value"] == 1
    with pytest.raises(SetupError, match=r"No input column is named 'level'.*topic"):
        compare_batches(before, after, group_by="level")


def test_repeats_of_a_question_are_not_independent_samples():
    before, after = batch((), ROWS[:3], repeats=8), batch({0, 1}, ROWS[:3], repeats=8)
    comparison = compare_batches(before, after)
    assert (comparison["fixed"], comparison["p_value"]) == (2, 0.5)
    assert (
        after.summary["accuracy_interval"] == batch({0, 1}, ROWS[:3]).summary["accuracy_interval"]
    )


def test_the_summary_says_how_many_were_right_every_time(tmp_path):
    path = write(tmp_path / "a.csv", [[True, True], [True, False], [False, True], [False, False]])
    summary = compare_batches(path, path)["summaries"][0]
    assert (summary["accuracy"], summary["pass_all"]) == (0.5, 0.25)
    assert accuracy_interval([[1]] * 8 + [[0]] * 2) == pytest.approx((0.4902, 0.9433), abs=1e-4)


def test_one_question_with_different_inputs_is_paired_by_them():
    rows = [{"question": "q0", "expected": said, "Reason": "x"} for said in ("yes", "no")]
    comparison = compare_batches(batch({0}, rows), batch((), rows[::-1]))
    assert (comparison["questions"], comparison["fixed"], comparison["broken"]) == (2, 1, 1)


def test_the_p_value_is_that_of_every_flip_of_the_signs():
    differences = [1, 2, 2, 3, -1, 1, 3, -2, 2, 1]
    totals = [abs(sum(signed)) for signed in product(*((d, -d) for d in differences))]
    exact = sum(total >= sum(differences) for total in totals) / len(totals)
    assert paired_verdict([d / 3 for d in differences])[1] == pytest.approx(exact)


@pytest.mark.parametrize("repeats", [(1, 1), (4, 4), (1, 4)])
def test_two_equal_agents_seldom_get_a_verdict(repeats):
    chance, verdicts = random.Random(1), Counter()
    runs = {
        (at, grade): Run(f"q{at}", {}, "final_answer", 1, 0, 0, 0, grade, None, {}, False)
        for at, grade in product(range(30), (True, False))
    }
    for _ in range(400):
        ease = list(enumerate(chance.betavariate(1.5, 0.5) for _ in range(30)))
        sides = [[runs[at, chance.random() < p] for at, p in ease * n] for n in repeats]
        verdicts[_compared(_paired(*sides))["verdict"]] += 1
    assert verdicts["better"] + verdicts["worse"] <= 0.05 * verdicts.total()


def test_a_file_that_a_spreadsheet_saved_again_gives_the_same_comparison(tmp_path):
    clean, saved = write(tmp_path / "a.csv", [[True], [False]]), tmp_path / "b.csv"
    saved.write_text(clean.read_text("utf-8-sig").upper().replace(",", ";").replace(".", ","))
    saved.write_text(
        saved.read_text().replace("\nQ", "\nq").replace("FINAL_ANSWER", "final_answer")
    )
    assert compare_batches(clean, saved) == compare_batches(clean, clean)


def test_an_earlier_output_can_be_the_input_of_a_batch():
    rows = [ROWS[0] | {"grader_error": "Old", "score": "high", "metric_x": "a", "Correct": "?"}]
    summary = batch({0}, rows).summary
    assert (summary["accuracy"], summary["ungraded"], "metrics" in summary) == (1, 0, False)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("True", "maybe", "Row 1 has 'maybe' under 'correct'"),
        ("0.01", "n/a", "Row 1 has 'n/a' under 'cost'"),
        ("reason", "why", "not the output of a batch"),
        ("q0", "other", "no question in common"),
    ],
)
def test_a_file_that_cannot_be_compared_is_refused_with_its_cause(tmp_path, old, new, cause):
    clean, broken = write(tmp_path / "a.csv", [[True]]), tmp_path / "b.csv"
    broken.write_text(clean.read_text().replace(old, new))
    with pytest.raises(SetupError, match=cause):
        compare_batches(clean, broken)
