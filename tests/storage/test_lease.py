import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import pytest

from react_agent.storage import schema
from react_agent.storage.database import Database
from react_agent.storage.errors import LeaseHeldError, LeaseLostError
from react_agent.storage.lease import Leases
from tests.forks import Fork

DURATION = "react_agent.storage.lease.LEASE_SECONDS"
HOLDER = """
import sys
from react_agent.storage import lease, storage
lease.LEASE_SECONDS = 1
storage.Storage(sys.argv[1]).leases.acquire("work")
print(flush=True)
sys.stdin.readline()
"""


@pytest.fixture
def database(db):
    with closing(Database(db)) as opened:
        yield opened


def cancellation_of(lease):
    cancelled = threading.Event()
    lease.watch(cancelled.set)
    return cancelled


def is_held(database):
    with database.reading() as connection:
        return Leases(database).is_held(connection, "work")


def fence(database, lease):
    with database.writing() as connection:
        lease.fence(connection)


def test_a_lease_has_one_holder_until_it_is_released(database):
    for one in (database, Database(None)):
        leases = Leases(one)
        lease = leases.acquire("work")
        leases.release(leases.acquire("other work"))
        fence(one, lease)
        assert is_held(one)
        with pytest.raises(LeaseHeldError, match="is running work already"):
            leases.acquire("work")
        leases.release(lease)
        assert not (is_held(one) or lease.cancelled)
        later = leases.acquire("work")
        with pytest.raises(LeaseLostError):
            fence(one, lease)
        leases.release(later)


def test_one_of_many_rivals_gets_the_lease(database):
    def attempt(leases):
        with suppress(LeaseHeldError):
            return leases, leases.acquire("work")

    with ThreadPoolExecutor(6) as pool:
        ((leases, lease),) = filter(None, pool.map(attempt, [Leases(database) for _ in range(6)]))
    leases.release(lease)


def test_a_live_holder_keeps_its_lease_and_a_killed_one_loses_it(db, database):
    leases = Leases(database)
    with Fork("-c", HOLDER, db) as holder:
        holder.stdout.readline()
        time.sleep(1.1)
        with pytest.raises(LeaseHeldError, match=str(holder.pid)):
            leases.acquire("work", wait=True)
    fence(database, lease := leases.acquire("work", wait=True))
    leases.release(lease)


def test_a_holder_that_was_replaced_is_cancelled_and_cannot_write(database, monkeypatch):
    monkeypatch.setattr(DURATION, 2)
    leases = Leases(database)
    cancelled = cancellation_of(lease := leases.acquire("work"))
    with database.writing() as connection:
        connection.execute(schema.leases.update().values(holder="rival", expires=1e12))
    assert cancelled.wait(10)
    with pytest.raises(LeaseLostError):
        fence(database, lease)
    leases.release(lease)
    assert is_held(database)


def test_a_holder_that_cannot_renew_is_cancelled(database, monkeypatch):
    monkeypatch.setattr(DURATION, 0.8)
    leases = Leases(database)
    cancelled = cancellation_of(lease := leases.acquire("work"))
    with database.writing() as connection:
        connection.execute(schema.leases.update().values(pid=0))  # This locks the row.
        assert cancelled.wait(10)
    leases.release(lease)
