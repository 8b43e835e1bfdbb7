import asyncio
import json

import numpy
import pandas
import pytest

from react_agent import SetupError, TerminationMonitor, compare_batches, run_batch
from react_agent.batch.grading import contains_answer
from react_agent.testing import ScriptedModel, answer
from tests.agents import own

GSM8K = "She has 9 * 2 = <<9*2=18>>18 left.\n#### 18"
ROWS = [{"question": "a", "expected": "Paris"}, {"question": "b", "expected": "Rome"}]


def agent_saying(text, **options):
    return own(ScriptedModel([answer(text)]), [], **options)


def column(result, name):
    return [row[name] for row in result]


@pytest.mark.parametrize(
    ("expected", "right", "wrong"),
    [
        ("1200", ["It is 1,200.0 m."], []),
        ("Paris", ["It is PARIS!"], []),
        ("北京", ["答案是北京。"], []),
        ("110", [], ["1100", "110.5"]),
        ("5", [], ["-5"]),
        ("no", [], ["Nothing"]),
        (GSM8K, ["$18"], ["9", "180"]),
        (r"So we get $\boxed{\frac{1}{2}}$.", [r"\frac{1}{2}"], ["2"]),
        ('["Bombay", "Mumbai"]', ["Mumbai", "Bombay"], ["Delhi"]),
        ("['Bombay', 'Mumbai', '']", ["Mumbai"], ["Delhi"]),
        ("['Bombay' 'Mumbai']", ["Mumbai"], ["Delhi"]),
        ('{"text": ["Mumbai"], "answer_start": [7]}', ["Mumbai"], ["7"]),
        ("[1, 2, 3]", ["1, 2, 3"], ["3, 1, 2"]),
        (
            "A",
            ["A", "a", "(A) a lung", "**A**", "It's A, not B.", "A is correct.", "答案是A。"],
            ["It is a lung, so B.", "A lung. B", "A or B", "A, B or C", "The answer is a lung."],
        ),
        (
            "(B)",
            ["I think B.", "B, since A is a gill", "A is wrong, so the answer is B", "b, e.g. air"],
            ["B is tempting, but the answer is C.", "Not B", "Blood"],
        ),
        ("K", ["Its symbol is K."], ["Kelvin"]),
    ],
)
def test_the_default_grader(expected, right, wrong):
    assert [output for output in right + wrong if contains_answer(output, expected)] == right


def test_accepted_answers_come_in_any_collection(tmp_path):
    names = ["Bombay", "Mumbai"]
    cells = [names, tuple(names), numpy.array(names), {"text": numpy.array(names)}, GSM8K, []]
    frame = pandas.DataFrame({"question": list("abcdef"), "answer": cells})
    result = run_batch(agent_saying("Mumbai, 18"), frame)
    assert column(result, "correct") == [True] * 5 + [None]


async def test_an_async_grader_is_awaited():
    async def grader(output, expected):
        await asyncio.sleep(0)
        return numpy.bool_(output == expected)

    for given in (grader, lambda output, expected: grader(output, expected)):
        result = run_batch(agent_saying("Paris"), ROWS, grader=given)
        assert (column(result, "correct"), result.summary["accuracy"]) == ([True, False], 0.5)


@pytest.mark.parametrize("suffix", [".csv", ".jsonl"])
def test_a_number_is_a_score_and_not_a_pass(tmp_path, suffix):
    rows, outs = (
        [row | {"score": "high"} for row in ROWS],
        [tmp_path / f"{n}{suffix}" for n in "ab"],
    )
    scored = run_batch(agent_saying("Paris"), rows, grader=lambda o, e: 0.1, out=outs[0])
    assert (column(scored, "score"), column(scored, "correct")) == ([0.1] * 2, [None] * 2)
    assert column(scored, "input_score") == ["high"] * 2
    assert (scored.summary["average_score"], scored.summary["accuracy"]) == (0.1, None)
    run_batch(agent_saying("Paris"), rows, out=outs[1])
    comparison = compare_batches(*outs)
    assert [summary.get("average_score") for summary in comparison["summaries"]] == [0.1, None]
    assert comparison["changed"][0]["first"] == "final_answer, score 0.1"


def test_scores_of_zero_and_one_give_an_accuracy():
    result = run_batch(agent_saying("Paris"), ROWS, grader=lambda o, e: int(o == e))
    assert result.summary["accuracy"] == 0.5


@pytest.mark.parametrize("verdict", ["no", None, float("nan"), {"score": 1}])
def test_any_other_verdict_is_refused(verdict):
    result = run_batch(agent_saying("Paris"), ROWS, grader=lambda o, e: verdict)
    assert result.summary["accuracy"] is None
    assert all("True, False or a number" in error for error in column(result, "grader_error"))


@pytest.mark.parametrize("error", [KeyError("Rome"), KeyboardInterrupt()])
def test_a_grader_that_raises_loses_no_paid_row(tmp_path, caplog, error):
    def grader(output, expected):
        if expected == "Rome":
            raise error
        return True

    model, out = ScriptedModel([answer("Paris")]), tmp_path / "out.jsonl"
    with TerminationMonitor(tmp_path / "runs.db") as monitor:
        agent = own(model, [], monitor=monitor)
        if isinstance(error, Exception):
            run_batch(agent, ROWS, grader=grader, out=out)
            row = json.loads(out.read_text().splitlines()[1])
            assert (row["output"], row["correct"]) == ("Paris", None)
            assert row["grader_error"] == "KeyError: 'Rome'" in caplog.text
        else:
            with pytest.raises(KeyboardInterrupt):
                run_batch(agent, ROWS, grader=grader, concurrency=1)
        fixed = run_batch(agent, ROWS)
        assert (column(fixed, "correct"), len(model.calls)) == ([True, False], 2)
        assert ("grader_error" in next(iter(fixed)), len(list(monitor.runs()))) == (False, 2)


def test_a_grader_may_ask_for_the_row_and_the_record(tmp_path, caplog):
    def grader(output, expected, *, row, record):
        return output == row["gold"] and record.iterations == 1

    rows = [{"question": "a", "gold": "Paris"}, {"question": "b", "gold": "Rome"}]
    with TerminationMonitor(tmp_path / "runs.db") as monitor:
        for _ in range(2):
            result = run_batch(agent_saying("Paris", monitor=monitor), rows, grader=grader)
            assert column(result, "correct") == [True, False]
    assert "--expected" not in caplog.text


@pytest.mark.parametrize("grader", ["exact", lambda output: True, lambda o, e, other: True])
def test_a_grader_that_cannot_be_called_costs_nothing(grader):
    model = ScriptedModel([answer("Paris")])
    with pytest.raises(SetupError, match=r"must take \(output, expected\)"):
        run_batch(own(model, []), ROWS, grader=grader)
    assert model.calls == []


@pytest.mark.parametrize("name", ["Final answer", "Best Answer", "ground_truth"])
def test_a_likely_answer_column_is_pointed_out(caplog, name):
    rows = [{"question": "a", name: "Paris"}]
    assert run_batch(agent_saying("Paris"), rows, expected=name).summary["accuracy"] == 1
    assert "--expected" not in caplog.text
    run_batch(agent_saying("Paris"), rows)
    assert (repr(name) in caplog.text, "--expected" in caplog.text) == (True, True)
