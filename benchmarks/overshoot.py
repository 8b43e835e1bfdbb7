"""How long after its time limit a stalled run returns: `python -m benchmarks.overshoot`."""

import logging
import time
from itertools import product
from statistics import median

from tests.agents import ENTRY_POINTS, enter, own, reasons, stock
from tests.server import Server
from tests.stalls import STALLS, stalled

LIMIT = 0.5


def main() -> None:
    # The HTTP client complains when it is collected after its event loop has closed.
    logging.getLogger("asyncio").disabled = True
    print(f"{'stall':18}{'runs':>6}{'median':>10}{'worst':>10}   (ms past a limit of {LIMIT} s)")
    for stall in STALLS:
        overshoots = []
        for build, entry, method in product((own, stock), ENTRY_POINTS, ("force", "generate")):
            with Server() as server:
                options = {"max_execution_time": LIMIT, "early_stopping_method": method}
                agent = build(server.model(), stalled(server, stall), **options)
                started = time.perf_counter()
                enter(agent, entry)
                overshoots.append(1000 * (time.perf_counter() - started - LIMIT))
                assert reasons(agent) == ["timeout"]
        print(f"{stall:18}{len(overshoots):6}{median(overshoots):10.1f}{max(overshoots):10.1f}")


if __name__ == "__main__":
    main()
