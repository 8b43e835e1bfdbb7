"""Whether durable runs survive SIGKILL: `python -m benchmarks.crashes [RUNS] [SEED]`.

It runs on SQLite, and on PostgreSQL if that is installed. It exits with 1 if work was repeated.
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from react_agent.storage.lease import LEASE_SECONDS
from tests import postgres
from tests.crashes import kill_and_resume
from tests.server import Server


def check(url: str | None, runs: int = 50, seed: int = 0) -> bool:
    with TemporaryDirectory() as folder, Server() as server:
        db = url or Path(folder, "runs.db")
        broken, seen = kill_and_resume(db, server, folder, runs, seed, LEASE_SECONDS)
    print(f"{runs} runs killed with seed {seed}, on {'PostgreSQL' if url else 'SQLite'}")
    for name, count in (broken | seen).items():
        print(f"{count:7}  {name}")
    return not any(broken.values())


def main(*numbers: int) -> bool:
    passed = check(None, *numbers)
    if postgres.programs():
        with postgres.running() as server, postgres.new_database(server) as url:
            passed &= check(url, *numbers)
    return passed


if __name__ == "__main__":
    sys.exit(0 if main(*map(int, sys.argv[1:])) else 1)
