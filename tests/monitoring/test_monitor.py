import csv
import json
import pickle
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pytest

from react_agent import (
    MaxIterationsCallback,
    Price,
    RepetitionTermination,
    RunRecord,
    SetupError,
    TerminationMonitor,
    Usage,
)
from react_agent.testing import ScriptedModel, action, answer
from tests.agents import echo, enter, own

PRICES = {"scripted": Price(1, 2)}


def fail(text: str) -> str:
    """Fail."""
    raise OSError("no route")


def run(monitor, *replies, question="Why?", **options):
    agent = own(ScriptedModel(replies), [echo, fail], monitor=monitor, prices=PRICES, **options)
    return enter(agent, question=question).record


def hundred(monitor):
    for n in range(1, 101):
        monitor.add(
            RunRecord(
                reason="final_answer" if n <= 90 else "timeout",
                iterations=n,
                elapsed=n / 10,
                usage=Usage(10, 1, Decimal(n) / 100),
                model="small" if n % 2 else "large",
                tags=("a", "b") if n <= 10 else (),
                name="support" if n <= 20 else None,
                preset="quick" if n <= 5 else None,
                timestamp=datetime(2026, 3, 1, 12, tzinfo=UTC) + timedelta(days=n // 51),
            )
        )


def test_with_no_runs(monitor):
    summary = monitor.get_termination_summary()
    assert (summary["total_runs"], summary["by_reason"], summary["average_iterations"]) == (
        0,
        {},
        0,
    )
    assert monitor.to_dataframe().empty
    assert monitor.limit_curve().recommended is None
    assert "No runs" in monitor.to_html()


def test_a_record_comes_back_whole(monitor):
    record = run(
        monitor, action("fail", "x"), action("echo", {"text": "中"}), answer("b"), tags=["t"]
    )
    assert list(monitor.runs()) == [record] == [monitor.get(record.id[:20])]
    assert monitor.get_termination_summary()["tool_failures"] == {"fail": 1}
    assert list(monitor.to_dataframe("steps")["status"]) == ["failed", "ok", "answer"]


def test_log_termination(monitor):
    monitor.log_termination("mine", {"iterations": 4})
    monitor.log_termination("timeout", "too slow")
    first, second = monitor.termination_reasons
    assert (first["reason"], second["details"]) == ("mine", "too slow")
    assert first["timestamp"] <= second["timestamp"]
    assert monitor.get_termination_summary()["average_iterations"] == 2


def test_the_summary(monitor):
    hundred(monitor)
    summary = json.loads(json.dumps(monitor.get_termination_summary()))
    assert summary["shares"] == {"final_answer": 0.9, "timeout": 0.1}
    assert summary["percentiles"]["iterations"] == {
        "p50": 50,
        "p90": 90,
        "p95": 95,
        "p99": 99,
        "max": 100,
    }
    assert [summary["percentiles"][name]["p90"] for name in ("elapsed", "cost")] == [9, 0.9]
    assert (summary["total_cost"], summary["input_tokens"]) == (50.5, 1000)
    assert summary["unanswered"] == {"runs": 10, "tokens": 110, "cost": 9.55}


@pytest.mark.parametrize(
    ("filters", "runs"),
    [
        ({"model": "small"}, 50),
        ({"reason": ["timeout", "cost"], "model": "large"}, 5),
        ({"tag": ["a", "b"]}, 10),
        ({"preset": "quick"}, 5),
        ({"name": "support"}, 20),
        ({"since": "2026-03-02T00:00Z"}, 50),
        ({"until": datetime(2026, 3, 2, tzinfo=UTC)}, 50),
        ({"model": "'; DROP TABLE x"}, 0),
    ],
)
def test_filters(monitor, filters, runs):
    hundred(monitor)
    assert monitor.get_termination_summary(**filters)["total_runs"] == runs
    assert len(monitor.to_dataframe(**filters)) == runs


@pytest.mark.parametrize(
    ("key", "groups"),
    [
        ("model", {"large": 50, "small": 50}),
        ("tag", {"(none)": 90, "a": 10, "b": 10}),
        ("name", {"(none)": 80, "support": 20}),
        ("preset", {"(none)": 95, "quick": 5}),
        ("reason", {"final_answer": 90, "timeout": 10}),
        ("day", {"2026-03-01": 50, "2026-03-02": 50}),
    ],
)
def test_groups(monitor, key, groups):
    hundred(monitor)
    found = monitor.get_termination_summary(group_by=key)["groups"]
    assert {name: group["total_runs"] for name, group in found.items()} == groups


def test_memory_is_bounded_and_the_summary_is_still_right(caplog):
    small, large = TerminationMonitor(max_runs=7), TerminationMonitor()
    hundred(small)
    hundred(large)
    assert len(small.termination_reasons) == 7
    for options in ({}, {"group_by": "model"}, {"reason": "timeout"}):
        assert small.get_termination_summary(**options) == large.get_termination_summary(**options)
    assert not caplog.messages
    small.get_termination_summary(tag="a")
    assert "latest 7 runs only" in caplog.text


def test_a_nested_runs_cost_is_counted_once(monitor):
    def delegate(text: str) -> str:
        """Ask another agent."""
        return run(monitor, answer("inner")).output

    model = ScriptedModel([action("delegate", "x"), answer("outer")])
    outer = enter(own(model, [delegate], monitor=monitor, prices=PRICES)).record
    (inner,) = monitor.runs(parent_id=outer.id)
    assert (inner.usage.model_calls, outer.usage.model_calls) == (1, 3)
    assert monitor.get_termination_summary()["total_cost"] == float(outer.usage.cost)


def test_a_priced_run_with_an_unpriced_child_counts_its_own_spending(monitor):
    def delegate(text: str) -> str:
        """Ask an agent whose model has no price."""
        unpriced = ScriptedModel([answer("inner")], model_name="unpriced")
        return enter(own(unpriced, [], monitor=monitor))["output"]

    model = ScriptedModel([action("delegate", "x"), answer("outer")])
    outer = enter(own(model, [delegate], monitor=monitor, prices=PRICES)).record
    (inner,) = monitor.runs(parent_id=outer.id)
    used = outer.usage - inner.usage
    bill = pytest.approx((used.input_tokens + 2 * used.output_tokens) / 1e6)
    assert (outer.usage.cost, used.model_calls) == (None, 2)
    assert monitor.get_termination_summary()["total_cost"] == bill
    assert monitor.to_dataframe()["own_cost"].sum() == bill
    assert float(monitor.get(outer.id).usage.known_cost) == bill


def test_an_unpriced_parent_from_an_earlier_release_adds_no_negative_cost(monitor, tmp_path):
    parent = {"reason": "a", "usage": {"cost": None}, "nested_usage": {"cost": "0.5"}}
    child = {"reason": "a", "usage": {"cost": "0.5"}}
    (tmp_path / "runs.jsonl").write_text(f"{json.dumps(child)}\n{json.dumps(parent)}")
    monitor.import_jsonl(tmp_path / "runs.jsonl")
    assert monitor.get_termination_summary()["total_cost"] == 0.5


def test_odd_values_are_stored(monitor, tmp_path, caplog):
    odd, loop = "a\0b\ud800c\u2028", []
    loop.append(loop)
    details = {"set": {1}, (1, 2): object(), "nan": float("nan"), "loop": loop, odd: b"\xff"}
    monitor.log_termination(odd, details)
    record = run(monitor, action("echo", odd), answer(odd + "."), question=odd, tags=[odd])
    assert monitor.get(record.id) == record
    assert monitor.get_termination_summary(tag=odd)["total_runs"] == 1
    assert len(monitor.to_dataframe()) == 2
    monitor.export(tmp_path / "runs.csv")
    assert monitor.to_html().encode()
    assert not caplog.messages


def test_text_can_be_kept_out(target, tmp_path):
    with TerminationMonitor(target, store_text=False) as monitor:
        replies = [action("fail", "SECRET", "SECRET")] * 3 + [answer("SECRET")]
        record = run(monitor, *replies, question="SECRET")
        stored = monitor.get(record.id)
        assert (record.output, len(stored.steps)) == ("SECRET\n\nNote: A call to fail failed.", 3)
        assert "SECRET" not in repr((stored, stored.steps))
        assert len(monitor.replay(MaxIterationsCallback(1)).stopped) == 1
        with pytest.raises(SetupError, match="store_text=False"):
            monitor.replay(RepetitionTermination())
        with pytest.raises(ValueError, match="store_text=False"):
            own(ScriptedModel(["x"]), []).invoke("Why?", resume=stored)
    assert not any(b"SECRET" in file.read_bytes() for file in tmp_path.glob("runs.db*"))


def test_marks(monitor):
    first, second = run(monitor, answer("a")), run(monitor, answer("b"))
    monitor.mark(first.id)
    monitor.mark(second.id, False)
    assert monitor.get_termination_summary()["accuracy"] == 0.5
    monitor.mark(second.id, None)
    assert [record.correct for record in monitor.runs()] == [True, None]
    with pytest.raises(SetupError, match="No run"):
        monitor.mark("nope")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_an_export_imports_once(monitor, tmp_path, encoding):
    source, path = TerminationMonitor(), tmp_path / "runs.jsonl"
    record = run(source, action("echo", "你好\u2028!"), answer("b"))
    source.mark(record.id)
    source.export(path)
    path.write_text(f"\n{path.read_text('utf-8')}\n", encoding, newline="\r\n")
    assert [monitor.import_jsonl(path), monitor.import_jsonl(path)] == [1, 0]
    assert list(monitor.runs()) == [replace(record, correct=True)]


@pytest.mark.parametrize("written", ["2026-05-01T15:30:00+05:30", "2026-05-01 10:00:00"])
def test_an_imported_time_is_in_utc(monitor, tmp_path, written):
    (tmp_path / "runs.jsonl").write_text(f'{{"reason": "a", "timestamp": "{written}"}}')
    monitor.import_jsonl(tmp_path / "runs.jsonl")
    assert str(next(monitor.runs()).timestamp) == "2026-05-01 10:00:00+00:00"


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('{"reason": "a"', "line 2: this is not one whole JSON"),
        ('{"iterations": 2}', "line 2: reason"),
        ('{"reason": "a", "format": 99}', "newer release"),
        ('{"reason": "a", "format": "1"}', "whole number"),
        ("[" * 100_000, "line 2"),
    ],
    ids=["cut off", "no reason", "newer", "format as text", "deep"],
)
def test_a_bad_import_names_its_line_and_adds_nothing(monitor, tmp_path, line, cause):
    (tmp_path / "bad.jsonl").write_text('{"reason": "a"}\n' + line)
    with pytest.raises(SetupError, match=cause):
        monitor.import_jsonl(tmp_path / "bad.jsonl")
    assert monitor.termination_reasons == []


def test_a_csv_holds_no_formulas(monitor, tmp_path):
    run(monitor, answer("-5"), question='=HYPERLINK("x")')
    run(monitor, answer("@SUM(A1)"), question=" +1+1")
    monitor.export(tmp_path / "runs.csv")
    rows = csv.DictReader((tmp_path / "runs.csv").read_text("utf-8-sig").splitlines())
    assert [(row["input"], row["output"]) for row in rows] == [
        ('\'=HYPERLINK("x")', "-5"),
        ("' +1+1", "'@SUM(A1)"),
    ]


def test_a_pickled_monitor_opens_the_same_file(db):
    with TerminationMonitor(db) as monitor, pickle.loads(pickle.dumps(monitor)) as copy:
        copy.log_termination("mine")
        assert monitor.get_termination_summary()["total_runs"] == 1
