from react_agent import TerminationMonitor
from tests.forks import output_of

FORKING = """
import os, sys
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
        monitor._store._writer.wait(30)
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


IN_AN_OUTAGE = """
import multiprocessing, subprocess, sys
from react_agent import TerminationMonitor
LOCKER = "import sqlite3, sys; (c := sqlite3.connect(sys.argv[1])).execute('BEGIN IMMEDIATE'); "
monitor = TerminationMonitor(sys.argv[1])
command = [sys.executable, "-uc", LOCKER + "print(); sys.stdin.readline()", sys.argv[1]]
locker = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)
locker.stdout.readline()
monitor.log_termination("parent")
child = multiprocessing.get_context("fork").Process(target=monitor.log_termination, args=["child"])
child.start()
locker.stdin.write(b"\\n")
child.join()
"""


def test_a_child_forked_while_a_record_is_queued_stores_its_own(tmp_path):
    output_of("-c", IN_AN_OUTAGE, tmp_path / "runs.db")
    with TerminationMonitor(tmp_path / "runs.db") as monitor:
        assert sorted(run.reason for run in monitor.runs()) == ["child", "parent"]


SPENDING = """
import multiprocessing, sys
from react_agent import Price, ReActExecutor, TerminationMonitor
from react_agent.testing import ScriptedModel
fork = multiprocessing.get_context("fork")
budget = TerminationMonitor(sys.argv[1]).budget("team", 1)
calling, leave = fork.Semaphore(0), fork.Event()

def reply(messages):
    calling.release()
    leave.wait(30)
    return "Final Answer: yes"

options = {"prices": {"scripted": Price(10, 10)}, "termination": budget}
agent = ReActExecutor.from_llm(ScriptedModel([reply]), [], **options)
children = [fork.Process(target=agent.invoke, args=["Why?"]) for _ in range(2)]
for child in children:
    child.start()
    calling.acquire(timeout=30)
    print(budget.spent)
leave.set()
"""


def test_forked_children_do_not_overwrite_each_others_reservations(tmp_path):
    one, both = map(float, output_of("-c", SPENDING, tmp_path / "runs.db").split())
    assert both > 1.5 * one > 0
