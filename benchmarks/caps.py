"""The lowest cost cap under which a run finishes, over its cost: `python -m benchmarks.caps`.

Each provider's real client talks to a loopback server that keeps a bill. It exits with 1 if any run
was billed past its cap.
"""

import logging
import os
import sys
from decimal import Decimal

from react_agent import CostBasedTermination
from tests.agents import echo
from tests.providers.apis import APIS
from tests.providers.service import OWN, Service, Turn

ANSWER = Turn("The report says that sales rose by a tenth.")
TASKS = {
    "short run": ("Why?", [Turn(call=("echo", '{"text": "sales"}')), ANSWER]),
    "12,000-token prompt": ("word " * 9600, [ANSWER]),
}
PRECISION = Decimal("0.005")
HIGHEST_RATIO = 64


def bill_under(service: Service, task: str, cap: Decimal) -> Decimal | None:
    """The run's bill, or `None` if the cap stopped it."""
    service.reset()
    question, service.script = TASKS[task]
    agent = OWN.agent(service, [echo], termination=CostBasedTermination(cap))
    finished = agent.invoke(question).record.finished
    if service.bill > cap:
        sys.exit(f"{service.api.name} billed ${service.bill} under a cap of ${cap}.")
    return service.bill if finished else None


def lowest_ratio(service: Service, task: str) -> Decimal:
    cost = bill_under(service, task, Decimal(100))
    assert cost is not None
    low, high = Decimal(1), Decimal(HIGHEST_RATIO)
    while high - low > PRECISION:
        middle = (low + high) / 2
        low, high = (low, middle) if bill_under(service, task, cost * middle) else (middle, high)
    return high


def main() -> None:
    logging.disable(logging.WARNING)
    os.environ |= {"AWS_EC2_METADATA_DISABLED": "true", "NO_GCE_CHECK": "true"}
    print(f"{'':12}{'counts':8}", *(f"{task:>20}" for task in TASKS))
    for name, api in APIS.items():
        with Service(api) as service:
            ratios = [lowest_ratio(service, task) for task in TASKS]
        print(f"{name:12}{'yes' if api.counts_at else 'no':8}", *(f"{r:20.2f}" for r in ratios))


if __name__ == "__main__":
    main()
