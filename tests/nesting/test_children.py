"""A child's own protocol, token or monitor changes nothing about what its parent enforces."""

from decimal import Decimal

import pytest

from react_agent import CancelToken, TerminationMonitor
from tests.nesting.work import KINDS, TAKES_NO_TOKEN, Work, assert_counted_once

TAKES_A_TOKEN = [kind for kind in KINDS if kind not in TAKES_NO_TOKEN]


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize("max_cost", [None, Decimal(1)])
def test_a_child_with_native_tool_calls_is_metered_once(server, is_async, max_cost):
    child = Work("tools_run", is_async=is_async)
    parent = Work("text_run", [child], is_async=is_async, max_cost=max_cost).run_on(server).join()
    usage = parent.result.record.usage
    assert (usage.model_calls, usage.tool_calls, len(server.requests)) == (4, 2, 4)
    assert (usage.cost, usage.total_tokens) == (server.bill, server.tokens)


@pytest.mark.parametrize("kind", TAKES_A_TOKEN)
def test_a_child_with_its_own_token_obeys_its_parents_too(server, kind):
    token = CancelToken()
    child = Work(kind, steps=14, cancel=CancelToken(), on_step=token.cancel)
    Work("text_run", [child], cancel=token).run_on(server).join()
    assert (child.result.record.reason, len(server.requests)) == ("cancelled", 2)
    assert not child.cancel.cancelled  # The user may give that token to other work.


@pytest.mark.parametrize("kind", TAKES_A_TOKEN)
def test_cancelling_a_child_leaves_its_parent_running(server, kind):
    token = CancelToken()
    child = Work(kind, steps=14, cancel=token, on_step=token.cancel)
    parent = Work("text_run", [child], cancel=CancelToken()).run_on(server).join()
    assert (child.result.record.reason, len(child.charges)) == ("cancelled", 1)
    assert parent.result.record.reason == "final_answer"


@pytest.mark.parametrize("stored", [False, True])
def test_a_child_on_a_batchs_monitor_is_summed_once(server, stored, tmp_path):
    with TerminationMonitor(tmp_path / "runs.db" if stored else None) as monitor:
        children = [Work("text_run", monitor=monitor) for _ in range(2)]
        batch = Work("batch", children, concurrency=2, monitor=monitor).run_on(server).join()
        assert monitor.get_termination_summary()["total_runs"] == 4
        assert_counted_once(batch)
