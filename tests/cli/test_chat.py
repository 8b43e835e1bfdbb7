import os
import signal
import sys

import pytest

from react_agent.testing import action, answer
from tests.server import Reply, prompt_of


def test_commands_and_approval(cli, server):
    server.script = [action("calculator", "1 + 1"), answer("Four"), answer("Hello")]
    flags = ["--approve", "calculator", "--max-iterations", 1, "--early-stopping-method", "force"]
    lines = ["Add", "e", "2 + 2", "/continue", "/save c.json", "/reset", "/load c.json", "/x", "Hi"]
    result = cli("chat", *flags, input="\n".join(lines) + "\n")
    for shown in ("Observation: 4", "Answer: Four", "The commands are", "Answer: Hello"):
        assert shown in result.stdout
    assert "Four" in prompt_of(server.requests[-1])
    assert result.exit_code == 0


def test_ctrl_c_stops_the_turn_and_lines_can_be_edited(cli, server):
    pexpect = pytest.importorskip("pexpect")
    server.script = [Reply(stall="drip"), answer("Still here")]
    environment = os.environ | {"TERM": "xterm", "NO_COLOR": "1"}
    chat = pexpect.spawn(
        sys.executable,
        ["-m", "react_agent", "chat"],
        env=environment,
        timeout=90,
        # Tests run as a background job would hand down an ignored SIGINT.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    try:
        chat.expect("> ")
        chat.sendline("Hang")
        while not server.requests:
            chat.expect([pexpect.TIMEOUT], timeout=0.05)
        chat.sendintr()
        chat.expect("(?s)Stopped.*> ")
        chat.sendline("world\x01hello ")  # Ctrl-A goes to the start of the line.
        chat.expect("(?s)final_answer.*> ")
        chat.sendeof()
        chat.expect(pexpect.EOF)
    finally:
        chat.close()
    assert prompt_of(server.requests[-1]).endswith("hello world")
    assert chat.exitstatus == 0
