"""The text and tool filters, weeks, and the order of runs, on every kind of store."""

from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pytest

from react_agent import RunRecord, SetupError, Step, TerminationMonitor, Usage
from react_agent.records import Action, StepStatus

NEW_YEAR = datetime(2027, 1, 1, tzinfo=UTC)


def call(tool, observation, status=StepStatus.OK, **fields):
    return Step(1, "a reply", Action(tool, "an argument"), observation, status, **fields)


RUNS = {
    "question": {"input": "Où est l'ÉCOLE de la Hauptstraße?"},
    "answer": {"output": 'It is 100% "done_ok" in C:\\new\nfolder', "name": "shop"},
    "observed": {"steps": (call("search", "Привет 你好 cafe\u0301"), call("pay", "paid"))},
    "recovered": {"steps": (call("search", "down", StepStatus.FAILED), call("search", "up"))},
    "raised": {"steps": (call("pay", None, StepStatus.FAILED, error="OSError: no route"),)},
}
SEARCHES = [
    ({"text": "école"}, ["question"]),
    ({"text": " HAUPTSTRASSE "}, ["question"]),
    ({"text": '100% "done_ok" in c:\\new\nfolder'}, ["answer"]),
    ({"text": "%"}, ["answer"]),
    ({"text": "_"}, ["answer"]),
    ({"text": "nfolder"}, []),
    ({"text": "пРИВЕТ 你好 café"}, ["observed"]),
    ({"text": "no route"}, ["raised"]),
    ({"text": "observation"}, []),
    ({"text": "an argument"}, []),
    ({"text": "\0\ud800'"}, []),
    ({"text": ""}, list(RUNS)),
    ({"text": "st", "name": "shop"}, []),
    ({"text": "paid", "tool": "search"}, ["observed"]),
    ({"tool": "search"}, ["observed", "recovered"]),
    ({"failed_tool": "search"}, ["recovered"]),
    ({"failed_tool": ["search", "pay"], "tool": "pay"}, ["raised"]),
]


def test_text_and_tool_filters(monitor):
    for run_id, fields in RUNS.items():
        monitor.add(RunRecord(id=run_id, reason="final_answer", **fields))
    for filters, ids in SEARCHES:
        assert [run.id for run in monitor.runs(**filters)] == ids, filters
        summary = monitor.get_termination_summary(group_by="tag", **filters)
        assert summary["total_runs"] == len(ids), filters
    failures = monitor.get_termination_summary(failed_tool="search")["tool_failures"]
    assert failures == {"search": 1}
    with pytest.raises(TypeError, match="one string"):
        monitor.runs(text=["a", "b"])


def test_weeks_are_iso_weeks_with_the_share_stopped_and_the_mean_cost(monitor):
    for day in range(-5, 5):  # From Sunday 27 December to Tuesday 5 January.
        reason = "timeout" if day == 4 else "final_answer"
        usage = Usage(cost=Decimal(day + 5) / 100)
        monitor.add(RunRecord(reason=reason, usage=usage, timestamp=NEW_YEAR + timedelta(day)))
    groups = monitor.get_termination_summary(group_by="week")["groups"]
    assert {
        w: (g["total_runs"], g["stopped_early"], g["mean_cost"]) for w, g in groups.items()
    } == {
        "2026-W52": (1, 0, 0),
        "2026-W53": (7, 0, 0.04),
        "2027-W01": (2, 0.5, 0.085),
    }


def add_out_of_order(monitor):
    for day in (3, 4, 1, 2):
        monitor.add(RunRecord(id=str(day), reason="a", timestamp=NEW_YEAR + timedelta(day)))


def test_runs_are_in_order_of_time_and_not_of_arrival(monitor):
    add_out_of_order(monitor)
    assert [run.id for run in monitor.runs()] == ["1", "2", "3", "4"]


def test_old_runs_that_arrive_late_do_not_evict_newer_ones(caplog):
    add_out_of_order(monitor := TerminationMonitor(max_runs=2))
    assert [run.id for run in monitor.runs()] == ["3", "4"]
    assert monitor.get_termination_summary()["total_runs"] == 4
    assert monitor.get_termination_summary(text="absent")["total_runs"] == 0
    assert "latest 2 runs only" in caplog.text


def test_name_filters_a_plot_by_agent():
    monitor = TerminationMonitor()
    monitor.add(RunRecord(reason="timeout", name="shop"))
    monitor.add(RunRecord(reason="cost", name="timeline"))

    def reasons(figure):
        return [label.get_text() for label in figure.axes[0].get_yticklabels()]

    assert "over time" in monitor.plot("timeline").axes[0].get_title("left")
    assert reasons(monitor.plot(name="shop")) == ["timeout"]
    assert reasons(monitor.plot(name="timeline")) == ["cost"]
    with pytest.raises(SetupError, match="Choose from: reasons"):
        monitor.plot("pie")
