"""Nested spending is counted once in each record above it, and once in a monitor's summary."""

from contextlib import ExitStack

import pytest

from react_agent import TerminationMonitor
from tests.nesting.work import KINDS, Work, assert_counted_once


def around_every_kind(outer):
    return Work(outer, [Work(inner, steps=0) for inner in KINDS])


def assert_all_ran(root):
    assert all(work.charges for work in root.walk())


@pytest.mark.parametrize("outer", KINDS)
def test_with_one_monitor(server, outer):
    root = around_every_kind(outer)
    for work in root.walk():
        work.monitor = root.monitor
    assert_all_ran(root.run_on(server).join())
    assert_counted_once(root)


@pytest.mark.parametrize("outer", KINDS)
def test_with_a_monitor_each(server, outer):
    root = around_every_kind(outer)
    assert_all_ran(root.run_on(server).join())
    assert_counted_once(root)


@pytest.mark.parametrize("outer", KINDS)
def test_with_two_monitors_on_one_file(server, outer, tmp_path, monkeypatch, caplog):
    monkeypatch.chdir(tmp_path)
    root = around_every_kind(outer)
    with ExitStack() as stack:
        root.monitor = stack.enter_context(TerminationMonitor(tmp_path / "runs.db"))
        second = stack.enter_context(TerminationMonitor("runs.db"))
        for child in root.children:
            child.monitor = second
        assert_all_ran(root.run_on(server).join())
        assert_counted_once(root, store_of=lambda work: "runs.db")
    assert "was not stored" not in caplog.text


@pytest.mark.parametrize("middle", KINDS)
def test_with_another_monitor_in_between(server, middle):
    child = Work("text_run", steps=0)
    root = Work("text_run", [Work(middle, [child])], monitor=child.monitor)
    assert_all_ran(root.run_on(server).join())
    assert_counted_once(root)
