import random
from decimal import Decimal

import pytest

from react_agent import TerminationMonitor
from tests.nesting.work import KINDS, Work, assert_counted_once


def random_tree(rng, monitors, depth):
    """Any part may have a cap, which may be tighter or looser than those above it."""
    width = rng.randint(1, 2) if depth > 1 else 0
    cap = Decimal(rng.randint(2, 5) * depth) / 100
    return Work(
        rng.choice(list(KINDS)),
        [random_tree(rng, monitors, depth - 1) for _ in range(width)],
        steps=rng.choice([0, 1] if width else [0, 1, 8]),
        is_async=rng.random() < 0.5,
        max_cost=cap if depth == 3 or rng.random() < 0.4 else None,
        stopping=rng.choice(["force", "generate"]),
        concurrency=rng.randint(1, 2),
        monitor=rng.choice(monitors),
    )


@pytest.mark.parametrize("seed", range(14))
def test_a_random_tree_passes_no_cap_and_sums_to_the_bill(server, seed):
    rng = random.Random(seed)
    root = random_tree(rng, [TerminationMonitor() for _ in range(rng.randint(1, 3))], depth=3)
    root.run_on(server).join()
    assert any(child.bill for child in root.children)
    for work in root.walk():
        assert work.max_cost is None or work.bill <= work.max_cost
    assert_counted_once(root)
