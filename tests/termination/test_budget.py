from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import pytest

from react_agent import Usage
from react_agent.metering.budget import Budget
from react_agent.termination.halt import Halt
from react_agent.termination.limits import Limits


def cents(amount):
    return Usage(cost=Decimal(amount) / 100)


def test_a_reservation_holds_room_until_it_is_settled():
    budget = Budget(Limits(max_cost=0.10))
    held = budget.reserve(cents(8))
    with pytest.raises(Halt):
        budget.reserve(cents(3))
    assert budget.committed().estimated
    budget.settle(held, cents(2))
    budget.settle(budget.reserve(cents(8)), cents(8))
    assert budget.committed() == cents(10)


def test_children_on_many_threads_never_pass_their_parents_cap():
    parent = Budget(Limits(max_cost=1))

    def spend(_):
        child = Budget(Limits(max_cost=0.30), parent)
        with pytest.raises(Halt):
            while True:
                child.settle(child.reserve(cents(2)), cents(1))
        return child.spent.cost

    with ThreadPoolExecutor(8) as pool:
        spent = list(pool.map(spend, range(8)))
    assert max(spent) <= Decimal("0.30")
    assert Decimal("0.9") <= sum(spent) == parent.spent.cost <= 1
