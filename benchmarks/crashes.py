"""Whether work survives SIGKILL: `python -m benchmarks.crashes [RUNS] [SEED]`.

It kills that many durable runs, workflows and graphs under the middleware, on SQLite, and on
PostgreSQL if that is installed. It exits with 1 if work was repeated or lost.
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from react_agent.storage.lease import LEASE_SECONDS
from tests import postgres
from tests.crashes import kill_and_resume
from tests.resumable import WAYS
from tests.server import Server


def check(way: str, url: str | None, runs: int = 12, seed: int = 0) -> bool:
    with TemporaryDirectory() as folder, Server() as server:
        db = url or Path(folder, "runs.db")
        broken, seen = kill_and_resume(way, db, server, folder, runs, seed, LEASE_SECONDS)
    print(f"{way}: {runs} runs with seed {seed}, on {'PostgreSQL' if url else 'SQLite'}")
    for name, count in (broken | seen).items():
        print(f"{count:7}  {name}")
    return not any(broken.values())


def main(*numbers: int) -> bool:
    passed = [check(way, None, *numbers) for way in WAYS]
    if postgres.programs():
        with postgres.running() as server:
            for way in WAYS:
                with postgres.new_database(server) as url:
                    passed.append(check(way, url, *numbers))
    return all(passed)


if __name__ == "__main__":
    sys.exit(0 if main(*map(int, sys.argv[1:])) else 1)
