"""A shared budget alerts once a period, however many processes spend from it."""

from contextlib import ExitStack
from decimal import Decimal

import pytest

from react_agent import Price, TerminationMonitor
from react_agent.storage.balances import BudgetId
from react_agent.testing import ScriptedModel, answer
from tests.agents import own
from tests.forks import Fork
from tests.monitoring.test_live_runs import until


def spend(budget):
    agent = own(ScriptedModel([answer("Yes")]), [], prices={"scripted": Price(10, 10)})
    return agent.invoke("Why?", termination=budget).record


def work(db):
    monitor = TerminationMonitor(db)
    budget = monitor.budget("team", 10, "month", alert_at=1e-9, on_alert=lambda b: print(b.name))
    spend(budget)
    spend(budget)


def test_one_process_gives_the_alert(db):
    TerminationMonitor(db).close()
    program = f"import sys; from {__name__} import work; work(sys.argv[1])"
    with ExitStack() as stack:
        workers = [stack.enter_context(Fork("-c", program, db)) for _ in range(3)]
        assert "".join(worker.stdout.read() for worker in workers) == "team\n"
        assert [worker.wait() for worker in workers] == [0, 0, 0]


def test_it_comes_when_the_share_is_spent_and_again_in_the_next_period(monitor, monkeypatch):
    alerts, cost = [], spend([]).usage.cost
    options = {"alert_at": cost * Decimal("0.15"), "on_alert": lambda b: alerts.append(b.spent)}
    for number, period in enumerate(("first", "second"), start=1):
        monkeypatch.setattr(BudgetId, "period", lambda _, period=period: period)
        for _ in range(2):
            spend(monitor.budget("team", 10, "day", **options))
        until(lambda number=number: len(alerts) == number)
        spend(monitor.budget("team", 10, "day", **options))
    monitor.close()
    assert len(alerts) == 2 and min(alerts) >= 2 * cost


@pytest.mark.parametrize(
    ("on_alert", "logged"), [(None, "'team' has spent"), (lambda _: 1 / 0, "ZeroDivisionError")]
)
def test_an_alert_with_no_function_or_a_failing_one_is_logged(caplog, on_alert, logged):
    budget = TerminationMonitor().budget("team", 10, alert_at=1e-9, on_alert=on_alert)
    assert spend(budget).finished
    until(lambda: logged in caplog.text)


@pytest.mark.parametrize("share", [0, 80, float("nan"), "0.8", True])
def test_alert_at_is_a_share(share):
    with pytest.raises(ValueError, match="alert_at"):
        TerminationMonitor().budget("team", 10, alert_at=share)
