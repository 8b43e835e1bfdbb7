from contextlib import closing

import pytest
import sqlalchemy as sa

from react_agent import TerminationMonitor
from react_agent.storage.errors import LeaseLostError
from react_agent.storage.storage import Storage
from tests.storage.samples import poems


@pytest.fixture
def storage(db):
    opened = Storage(db)
    with closing(opened.database):
        yield opened


@pytest.fixture
def journal(storage):
    claimed = storage.journal("run", "a")
    claimed.claim()
    yield claimed
    claimed.close()
    assert claimed.writer.wait(10)


def test_a_later_holder_goes_on_where_the_first_left_off(storage, journal):
    journal.write([{"n": 1}], header={"question": "a\0b\ud800"})
    journal.close()
    with pytest.raises(LeaseLostError):
        journal.write([{"n": "late"}]).result()
    with closing(storage.journal("run", "a")) as later:
        later.claim()
        later.read()
        later.write([{"n": 2}], progress={"steps": 2}).result(10)
    assert later.writer.wait(10)
    found = later.read()
    assert (found.entries, found.progress) == ([{"n": 1}, {"n": 2}], {"steps": 2})
    assert (found.header, found.is_leased) == ({"question": "a\0b\ud800"}, False)
    assert storage.journal("batch", "a").read() is None


def test_a_write_that_fails_stores_nothing_and_nothing_is_stored_after_it(journal):
    journal.write([{"n": 1}])
    journal.write([{"n": 2}], also=lambda connection: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        journal.write([{"n": 3}]).result(10)
    assert journal.is_lost
    assert journal.read().entries == [{"n": 1}]


def test_a_commit_whose_reply_was_lost_is_stored_once(storage, journal):
    def commit_and_fail(connection):
        connection.connection.commit()
        raise TimeoutError

    sa.event.listen(storage.database.engine, "commit", commit_and_fail, once=True)
    journal.write([{"n": 1}])
    journal.write([{"n": 2}]).result(10)
    assert journal.read().entries == [{"n": 1}, {"n": 2}]


def test_a_workflow_can_share_its_database_with_a_monitor(db):
    with TerminationMonitor(db) as monitor, poems(db, ["A poem"])[0] as workflow:
        monitor.log_termination("mine")
        assert workflow.resume(workflow.run("Write").id, "approve").reason == "final_answer"


def test_a_database_in_memory_survives_an_interrupted_statement():
    def interrupt(*_):
        raise KeyboardInterrupt

    storage = Storage(None)
    with closing(storage.journal("run", "a")) as journal:
        journal.claim()
        journal.write([{"n": 1}])
    assert journal.writer.wait(10)
    sa.event.listen(storage.database.engine, "do_execute", interrupt, once=True)
    with pytest.raises(KeyboardInterrupt):
        journal.read()
    assert journal.read().entries == [{"n": 1}]
