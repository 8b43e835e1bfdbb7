from react_agent import TerminationMonitor
from tests.forks import output_of

FORKING = """
import os, sys, time
from react_agent import RunRecord, TerminationMonitor
monitor = TerminationMonitor(sys.argv[1])
monitor.log_termination("parent")
parent_closed, tell_children = os.pipe()
wrote_one, tell_parent = os.pipe()
children = []
for child in range(3):
    if pid := os.fork():
        children.append(pid)
        continue
    status = 1
    try:
        for number in range(10):
            record = RunRecord(reason=f"child {child}")
            monitor.add(record)
            assert monitor.get(record.id) == record
            if number == 0:
                os.write(tell_parent, b".")
                os.read(parent_closed, 1)
        monitor._store._queue.flush(time.monotonic() + 30)
        status = 0
    finally:
        os.write(tell_parent, b".")
        os._exit(status)
for _ in children:
    os.read(wrote_one, 1)
# If SQLite took this for the last connection, it would delete the log that the children write to.
monitor.close()
os.write(tell_children, b"...")
assert [os.waitpid(pid, 0)[1] for pid in children] == [0, 0, 0]
monitor.log_termination("parent")
"""


def test_forked_children_use_their_own_connections_and_lose_nothing(db):
    output_of("-c", FORKING, db)
    with TerminationMonitor(db) as monitor:
        by_reason = monitor.get_termination_summary()["by_reason"]
    assert by_reason == {"parent": 2, "child 0": 10, "child 1": 10, "child 2": 10}
