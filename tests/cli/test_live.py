import re

from react_agent import ReActExecutor, calculator
from react_agent.cli.live import Terminal
from react_agent.testing import ScriptedModel, action, answer


def on_screen(written):
    """The lines that a terminal is left with, once it has moved up and erased as it was told."""
    lines, row = {}, 0
    for piece in re.split(r"(\n|\x1b\[[?\d;]*[A-Za-z])", written.replace("\r", "")):
        row += {"\n": 1, "\x1b[1A": -1}.get(piece, 0)
        if piece == "\x1b[2K":
            lines[row] = ""
        elif not piece.startswith(("\n", "\x1b")):
            lines[row] = lines.get(row, "") + piece
    return [line for _, line in sorted(lines.items()) if line]


def test_typing_a_reply_erases_no_earlier_step(capsys, monkeypatch):
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setenv("TERM", "xterm")
    terminal = Terminal()
    replies = [action("calculator", "1 + 1"), answer("2")]
    events = ReActExecutor.from_llm(ScriptedModel(replies), [calculator]).events("Add")

    def typed():
        for event in events:
            if event.type in ("action", "end"):
                terminal.show_token(replies.pop(0))
            yield event

    terminal.follow(typed())
    labels = [line.split(":")[0] for line in on_screen(capsys.readouterr().out)]
    assert labels[:3] == ["Thought", "Action", "Observation"]
    assert labels[-2:] == ["Answer", "Reason"]
