"""Each kind of work inside each other kind, under a cost cap, a deadline and a cancel token."""

import threading
import time
from decimal import Decimal
from itertools import product

import pytest

from react_agent import CancelToken, TerminationMonitor
from tests.nesting.work import KINDS, PATIENCE, TAKES_NO_TOKEN, Work, assert_counted_once
from tests.server import Server, prompt_of

ENDLESS = 12
FORMS = list(product(["sync", "async"], repeat=2))


def pairings(turn):
    """Every pairing of kinds. They take turns at the four mixes of sync and async code.

    Each kind meets all four mixes in each test, and each pairing another mix in each test.
    """
    return pytest.mark.parametrize(
        ("outer", "inner", "outer_form", "inner_form"),
        [
            (outer, inner, *FORMS[(row + column + turn) % len(FORMS)])
            for (row, outer), (column, inner) in product(enumerate(KINDS), repeat=2)
        ],
    )


@pytest.fixture
def nest(outer, inner, outer_form, inner_form):
    """Builds the pairing on one monitor. Left alone, the inner work would go on for long."""

    def build(on_step=lambda: None, stopping="force", **limits):
        shared = {"monitor": TerminationMonitor(), "stopping": stopping}
        child = Work(inner, [], ENDLESS, inner_form == "async", on_step=on_step, **shared)
        return Work(outer, [child], 1, outer_form == "async", **limits, **shared), child

    return build


@pairings(0)
def test_inner_work_stays_under_the_outer_cost_cap(server, nest):
    parent, child = nest(max_cost=Decimal("0.04"), stopping="generate")
    parent.run_on(server).join()
    assert 0 < child.bill <= server.bill <= parent.max_cost
    assert_counted_once(parent)


@pairings(1)
def test_inner_work_ends_at_the_outer_deadline(nest):
    # On a busy machine a short deadline can pass before the inner work is under way.
    assert any(ends_at_deadline(nest, seconds) for seconds in (0.12, 0.3, 1, 3, 9))


def ends_at_deadline(nest, seconds):
    """Holds the inner work in a tool until the deadline. False if it did not get that far."""
    held, release = [], threading.Event()

    def sent():
        # A request that an outer batch's second row sent just before its own deadline may reach a
        # busy server after the batch has ended.
        second_row = f"{parent.question}, in row B"
        return sum(second_row not in prompt_of(request) for request in server.requests)

    def hold():
        if sent() == len(server.requests):  # So the held work is not in that second row.
            held.append(time.monotonic())
        release.wait(PATIENCE)

    parent, child = nest(hold, seconds=seconds)
    with Server() as server:
        parent.run_on(server)
        ended, requests, in_time = time.monotonic(), sent(), bool(held)
        release.set()
        parent.join()
        if not in_time:
            return False
        assert ended - held[0] < 2 * seconds + 1  # Each of a batch's two rows has that long.
        assert (len(child.charges), sent()) == (1, requests)
        assert "timeout" in parent.monitor.get_termination_summary()["by_reason"]
        if parent.kind != "batch":  # Its second row may be cut short in a model call.
            assert_counted_once(parent)
    return True


@pairings(2)
def test_inner_work_stops_when_the_outer_work_is_cancelled(server, nest):
    token, requests = CancelToken(), []

    def cancel():
        requests.append(len(server.requests))
        token.cancel()

    root, child = nest(cancel)
    if root.kind in TAKES_NO_TOKEN:
        root = Work("text_run", [root], monitor=root.monitor)
    root.cancel = token
    root.run_on(server).join()
    assert root.result.record.reason == "cancelled"
    assert (len(child.charges), requests) == (1, [len(server.requests)])
    assert_counted_once(root)
