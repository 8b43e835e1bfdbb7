import os
import signal
import threading

import pytest

from react_agent import TerminationMonitor
from tests.forks import Fork, output_of
from tests.server import Reply


@pytest.mark.usefixtures("cli")
@pytest.mark.parametrize("command", [["ask", "Why?"], ["chat"], ["batch", "questions.txt"]])
def test_sigterm_ends_a_command_and_its_run_is_recorded(server, tmp_path, command):
    asked = threading.Event()
    server.script = lambda request: asked.set() or Reply(stall="hang")
    (tmp_path / "questions.txt").write_text("Why?\n")
    with Fork("-m", "react_agent", *command, "--db", tmp_path / "runs.db") as process:
        process.stdin.write("Why?\n")
        assert asked.wait(60)
        os.kill(process.pid, signal.SIGTERM)
        assert "Traceback" not in process.stderr.read()
        assert process.wait() == 130
    with TerminationMonitor(tmp_path / "runs.db") as monitor:
        assert [run.reason for run in monitor.runs()] == ["cancelled"]


def test_the_library_installs_no_signal_handler():
    program = """
import signal
from react_agent import ReActExecutor
from react_agent.testing import ScriptedModel, answer

ReActExecutor.from_llm(ScriptedModel([answer("a")]), max_execution_time=60).invoke("Why?")
print(signal.getsignal(signal.SIGTERM) == signal.SIG_DFL)
"""
    assert output_of("-c", program) == "True\n"
