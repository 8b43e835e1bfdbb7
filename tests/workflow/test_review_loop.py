import asyncio
import random
import threading
from decimal import Decimal

import pytest
from langchain_core.output_parsers import StrOutputParser
from langchain_core.prompts import PromptTemplate
from langchain_core.runnables import RunnableLambda

from react_agent import IterationConfig, Review, ReviewLoop, TerminationMonitor
from react_agent.testing import ScriptedModel, answer
from react_agent.workflow.reviews import UnreadableReply, read_review
from tests.agents import own
from tests.server import prompt_of

LONG = {"max_reviews": 9, "max_rewrites": 9, "max_consecutive_failures": 9}


def loop_of(reviews, rewrite=None, **config):
    """Its drafts are "1", "2" and so on."""

    def review(task, text):
        given = reviews[int(text) - 1]
        return given if isinstance(given, Review) else Review(given)

    rewrite = rewrite or (lambda task, text, review: str(int(text) + 1))
    return ReviewLoop(lambda task: "1", review, rewrite, IterationConfig(**config))


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize(
    ("reviews", "config", "reason", "best"),
    [
        ([8], {}, "quality_met", "1"),
        ([5, 9], {}, "quality_met", "2"),
        ([7.5, 7, 7], {}, "quality_met_relaxed", "3"),
        ([5, 6.5, 6], {}, "consecutive_failures", "2"),
        ([5, 6], {"max_reviews": 2}, "max_reviews", "2"),
        ([5, 4], {"max_rewrites": 1}, "max_rewrites", "1"),
        ([5], {"max_rewrites": 0}, "max_rewrites", "1"),
        ([6, 5], {"stop_on_regression": True, "max_reviews": 2}, "regression", "1"),
        ([5, 5, 5, 5, 6], LONG, "quality_met_relaxed", "5"),
        ([4, 4, 5], {"target_quality_score": 5}, "quality_met", "3"),
        ([Review(9, outcome="needs_revision"), 8], {}, "quality_met", "2"),
        (
            [Review(9, "", "Non-Compliant"), Review(3, "", "compliant"), 2],
            {},
            "consecutive_failures",
            "2",
        ),
    ],
)
def test_the_exit_rules(reviews, config, reason, best, is_async):
    loop = loop_of(reviews, **config)
    result = asyncio.run(loop.arun("task")) if is_async else loop.run("task")
    assert (result.reason, result.best) == (reason, best)
    assert result.best_score == result.reviews[int(best) - 1].score
    assert (result.status.review_count, result.status.rewrite_count) == (
        len(reviews),
        len(reviews) - 1,
    )
    assert loop.monitor.get_termination_summary()["by_reason"] == {reason: 1}


def test_the_threshold_falls_to_its_minimum():
    assert loop_of([1] * 5, **LONG | {"max_reviews": 5}).run("task").thresholds == (8, 8, 7, 6, 6)


@pytest.mark.parametrize("seed", range(150))
def test_no_sequence_of_reviews_passes_a_limit_or_loses_the_best(seed):
    rng = random.Random(seed)
    statuses = [None, None, "compliant", "needs_minor_revision", "non_compliant"]
    reviews = [Review(rng.randint(0, 20) / 2, "", rng.choice(statuses)) for _ in range(7)]
    limits = {name: rng.randint(1, 6) for name in LONG}
    result = loop_of(reviews, stop_on_regression=rng.random() < 0.3, **limits).run("task")
    status, made = result.status, result.reviews
    assert status.review_count == len(made) == len(result.drafts) <= limits["max_reviews"]
    assert status.rewrite_count == len(made) - 1 <= limits["max_rewrites"]
    assert status.consecutive_failures <= limits["max_consecutive_failures"]
    fine = [review for review in made if review.compliance_status in (None, "compliant")]
    passes = [r in fine and r.score >= t for r, t in zip(made, result.thresholds, strict=True)]
    assert not any(passes[:-1])
    assert result.record.finished == passes[-1]
    best = made[-1] if passes[-1] else max(fine or made, key=lambda review: review.score)
    assert made[int(result.best) - 1] is best


def test_the_status_is_readable_while_it_runs():
    seen = []

    def rewrite(task, text, review):
        seen.append(loop.status)
        return str(int(text) + 1)

    loop = loop_of([1] * 5, rewrite, max_reviews=5, max_rewrites=9, max_consecutive_failures=4)
    assert loop.status.phase == "initial"
    assert loop.run("task").status.warnings == ("reviews", "failures")
    assert [(s.phase, s.remaining_reviews, s.threshold, s.warnings) for s in seen[2:]] == [
        ("rewrite_cycle", 2, 6, ()),
        ("rewrite_cycle", 1, 6, ("reviews",)),
    ]


def test_the_best_draft_survives_a_stage_that_raises():
    result = loop_of([6], lambda *_: 1 / 0).run("task")
    assert (result.reason, result.best, result.best_score) == ("stage_error", "1", 6)
    assert "ZeroDivisionError" in result.record.details["error"]


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize("limit", ["total_timeout", "stage_timeout"])
def test_the_best_draft_survives_a_hung_stage(limit, is_async):
    release = threading.Event()
    loop = loop_of([6], lambda *_: release.wait(), **{limit: 0.5})
    result = asyncio.run(loop.arun("task")) if is_async else loop.run("task")
    release.set()
    assert (result.reason, result.best, result.record.abandoned) == ("timeout", "1", ("rewrite",))


def test_conditions_and_resource_limits_stop_it():
    assert loop_of([1], max_memory_mb=1).run("task").reason == "resources"
    loop = ReviewLoop(str, lambda *_: 1, lambda *_: "x", termination=lambda p: p.iteration == 2)
    assert loop.run("task").status.review_count == 2


def test_ctrl_c_is_recorded_and_propagates():
    def interrupted(*_):
        raise KeyboardInterrupt

    loop = loop_of([6], interrupted)
    with pytest.raises(KeyboardInterrupt):
        loop.run("task")
    assert [(run.reason, run.output) for run in loop.monitor.runs()] == [("cancelled", "1")]


def test_a_model_alone_makes_the_stages_and_an_unreadable_review_is_asked_again():
    model = ScriptedModel(
        ["first", "Lovely!", "Score: 4\nFeedback: More.", "second", "Score: 9/10"]
    )
    result = ReviewLoop.from_llm(model).run("Write")
    assert (result.best, result.status.review_count) == ("second", 2)
    assert "could not be read" in model.calls[2][-1].text
    assert "More." in model.calls[3][-1].text
    assert ReviewLoop.from_llm(ScriptedModel(["Perfect!"])).run("Write").reason == "stage_error"


async def test_stages_may_be_executors_runnables_and_async_functions():
    async def rewrite(task, text, review):
        return text + review.feedback

    review = RunnableLambda(lambda given: {"score": len(given["text"]), "feedback": "efgh"})
    loop = ReviewLoop(own(ScriptedModel([answer("abcd")]), []), review, rewrite)
    assert (await loop.arun("task")).best == loop.run("task").best == "abcdefgh"


@pytest.mark.parametrize("is_async", [False, True])
def test_a_cost_cap_holds_over_every_kind_of_stage_and_is_counted_once(server, is_async):
    server.script = lambda request: "Score: 2" if "Review" in prompt_of(request) else "Words. " * 90
    monitor = TerminationMonitor()
    loop = ReviewLoop(
        draft=lambda task: server.model(max_tokens=200).invoke(task),
        review=server.model(),
        rewrite=PromptTemplate.from_template("Redo {text}") | server.model() | StrOutputParser(),
        config=IterationConfig(max_cost=0.015, **LONG),
        monitor=monitor,
    )
    result = asyncio.run(loop.arun("task")) if is_async else loop.run("task")
    assert (result.reason, result.best_score) == ("cost", 2)
    assert Decimal("0.008") < server.bill == result.record.usage.cost <= Decimal("0.015")
    assert len(list(monitor.runs(parent_id=result.record.id))) > 3
    assert monitor.get_termination_summary()["total_cost"] == float(server.bill)


@pytest.mark.parametrize(
    ("reply", "review"),
    [
        ("**Score:** 7.5/10\n**Feedback:** a\nb", Review(7.5, "a\nb")),
        ("Too long.\nscore: 85%", Review(8.5, "Too long.")),
        ("1. Rating: 4 out of 5.", Review(8)),
        ("评分：6\n反馈：太短", Review(6, "太短")),
        (
            '```json\n{"score": 9, "outcome": "Needs revision"}\n```',
            Review(9, "", None, "needs_revision"),
        ),
        ("Score: 9\nCompliance status: Non-compliant", Review(9, "", "non_compliant")),
        ("<think>Score: 1</think>Score: 0", Review(0)),
    ],
)
def test_reviews_as_models_write_them(reply, review):
    assert read_review(reply, 10) == review


@pytest.mark.parametrize(
    "reply",
    [
        "",
        "Great, 10 points",
        "Score: 85",
        "Score: -9",
        "Score: 8-9",
        "Score: 9\nScore: 2",
        None,
        True,
        '{"score": NaN}',
        "Score: 9\nCompliance: not really",
    ],
)
def test_what_has_no_one_reading_is_unreadable(reply):
    with pytest.raises(UnreadableReply):
        read_review(reply, 10)
