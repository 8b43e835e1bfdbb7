import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import pytest

from react_agent import TerminationMonitor
from react_agent.monitoring import schema
from react_agent.monitoring.database import Database
from react_agent.monitoring.lease import LeaseHeldError, LeaseLostError
from react_agent.monitoring.sql_leases import SqlLeases
from tests.forks import Fork

HOLDER = """
import sys
from react_agent.monitoring.database import Database
from react_agent.monitoring.sql_leases import SqlLeases
with SqlLeases(Database(sys.argv[1]), 1).acquire("work"):
    print(flush=True)
    sys.stdin.readline()
"""


@pytest.fixture
def database(db):
    with closing(Database(db)) as opened:
        SqlLeases(opened).create_table()
        yield opened


def cancellation_of(lease):
    cancelled = threading.Event()
    lease.token.watch(cancelled.set)
    return cancelled


def test_a_lease_has_one_holder_until_it_is_released(monitor):
    leases = monitor._store.leases
    with leases.acquire("work") as lease, leases.acquire("other work"):
        lease.fence()
        assert leases.is_held("work")
        with pytest.raises(LeaseHeldError, match="is running work already"):
            leases.acquire("work")
    assert not leases.is_held("work")
    assert not lease.token.cancelled
    with leases.acquire("work"), pytest.raises(LeaseLostError):
        lease.fence()


def test_one_of_many_rivals_gets_the_lease(database):
    def attempt(_):
        with suppress(LeaseHeldError):
            return SqlLeases(database).acquire("work", wait=False)

    with ThreadPoolExecutor(6) as pool:
        (winner,) = filter(None, pool.map(attempt, range(6)))
    winner.release()


def test_a_live_holder_keeps_its_lease_and_a_killed_one_loses_it(db, database):
    leases = SqlLeases(database)
    with Fork("-c", HOLDER, db) as holder:
        holder.stdout.readline()
        time.sleep(1.1)
        with pytest.raises(LeaseHeldError, match=str(holder.pid)):
            leases.acquire("work")
        holder.kill()
        holder.wait()
    with leases.acquire("work") as lease:
        lease.fence()


def test_a_holder_that_was_replaced_is_cancelled_and_cannot_write(database):
    with SqlLeases(database, 2).acquire("work") as lease:
        cancelled = cancellation_of(lease)
        with database.writing() as connection:
            lease.fence(connection)
            connection.execute(schema.leases.update().values(holder="rival", expires=1e12))
        assert cancelled.wait(10)
        with pytest.raises(LeaseLostError), database.writing() as connection:
            lease.fence(connection)
    assert SqlLeases(database).is_held("work")


def test_a_holder_that_cannot_renew_is_cancelled(database):
    with SqlLeases(database, 0.8).acquire("work") as lease:
        cancelled = cancellation_of(lease)
        with database.writing() as connection:
            connection.execute(schema.leases.update().values(pid=0))  # This locks the row.
            assert cancelled.wait(10)


def test_a_monitor_opens_a_database_that_has_leases_already(postgres):
    with closing(Database(postgres)) as database:
        SqlLeases(database).create_table()
    with TerminationMonitor(postgres) as monitor, monitor._store.leases.acquire("work") as lease:
        lease.fence()
