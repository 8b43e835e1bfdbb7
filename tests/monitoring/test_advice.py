from decimal import Decimal

import pytest

from react_agent import (
    CallBasedTermination,
    ConfidenceBasedTermination,
    ContentBasedTermination,
    MaxIterationsCallback,
    Price,
    RepetitionTermination,
    RunRecord,
    Usage,
)
from react_agent.testing import ScriptedModel, action, answer
from tests.agents import echo, enter, own


def test_the_curve_stops_where_the_evidence_does(monitor):
    runs = [("final_answer", 1), ("final_answer", 3), ("max_iterations", 2), ("max_iterations", 4)]
    for reason, iterations in runs:
        usage = Usage(cost=Decimal(iterations) / 100)
        monitor.add(
            RunRecord(reason=reason, iterations=iterations, elapsed=iterations, usage=usage)
        )
    monitor.add(RunRecord(reason="quality_met", iterations=9, kind="review_loop"))
    curve = monitor.limit_curve()
    assert [(p.limit, p.finished, p.share, p.unknown) for p in curve.points] == [
        (1, 1, 0.25, 0),
        (2, 1, 0.25, 0),
        (3, 2, 0.5, 1),
        (4, 2, 0.5, 1),
    ]
    assert (curve.recommended, "cut off 2 runs" in curve.advice) == (3, True)
    assert monitor.limit_curve(keep=0.5).recommended == 1
    assert monitor.limit_curve("max_cost").recommended == 0.03
    assert monitor.limit_curve("max_execution_time").recommended == 4.4


SCRIPT = [
    "Confidence: 0.2\n" + action("echo", "a"),
    "Confidence: 0.9\n" + action("echo", "a", "Hmm."),
    action("echo", "a"),
    action("echo", "b"),
    answer("I don't know"),
]


def live(conditions, **options):
    conditions = [ConfidenceBasedTermination(1), *conditions]
    options = {"early_stopping_method": "force", "repetition_guard": False, **options}
    prices = {"scripted": Price(1, 2)}
    agent = own(ScriptedModel(SCRIPT), [echo], termination=conditions, prices=prices, **options)
    return enter(agent).record


@pytest.mark.parametrize(
    ("condition", "lost"),
    [
        (RepetitionTermination(), 1),
        (ConfidenceBasedTermination(0.8), 1),
        (ContentBasedTermination(["hmm"]), 1),
        (ContentBasedTermination(), 0),
        (MaxIterationsCallback(4), 1),
        (CallBasedTermination(max_model_calls=4), 1),
        (lambda progress: len(progress.steps) == 2, 1),
    ],
)
def test_replay_agrees_with_a_live_run(monitor, condition, lost):
    whole, stopped = live([], monitor=monitor), live([condition])
    monitor.mark(whole.id)
    replay = monitor.replay(condition)
    (run,) = replay.stopped
    assert (run.id, run.reason, run.iteration) == (whole.id, stopped.reason, stopped.iterations)
    saved = whole.usage - stopped.usage
    assert (replay.saved.model_calls, replay.saved.tool_calls) == (
        saved.model_calls,
        saved.tool_calls,
    )
    assert replay.saved.cost == sum(step.usage.cost for step in whole.steps[run.iteration :])
    assert replay.right_answers_lost == lost


def test_replay_spares_a_run_within_the_limits(monitor):
    live([], monitor=monitor)
    replay = monitor.replay([MaxIterationsCallback(5), RepetitionTermination(4)])
    assert (replay.runs, replay.stopped) == (1, ())


def test_calibration(monitor):
    for confidence, correct in [
        (0.6, False),
        (0.6, True),
        (0.99, True),
        (0.99, None),
        (None, True),
    ]:
        monitor.add(RunRecord(reason="final_answer", confidence=confidence, correct=correct))
    bands = [(b.low, b.runs, b.accuracy, b.runs_above) for b in monitor.calibration()]
    assert bands == [(0.5, 2, 0.5, 3), (0.95, 1, 1.0, 1)]
