import sys
import threading

from react_agent import Chat
from react_agent.testing import ScriptedModel, tool_calls
from tests.agents import own_native


def test_calls_that_run_together_each_keep_their_own_prints(capsys):
    both_started, stdout = threading.Barrier(3, timeout=30), sys.stdout

    def greet(name: str) -> str:
        """Greet somebody."""
        both_started.wait()
        print(f"10%\rHello, {name}")
        return "Done."

    calls = tool_calls(("greet", {"name": "Ada"}), ("greet", {"name": "Bob"}))
    chat = Chat(own_native(ScriptedModel([calls, "Done."]), [greet]))
    widget = chat._widget_if_installed()
    widget._page.receive({"type": "send", "text": "Greet them", "request": "1"})
    ended = threading.Event()
    widget._page.observe(lambda change: "turn" in change.new or ended.set(), "status")
    print("From a cell")
    both_started.wait()
    assert ended.wait(30)
    first, second = chat._repr_html_().split('class="ra-step"')[1:3]
    assert ("Hello, Ada" in first, "Hello, Bob" in second, "10%" in first) == (True, True, False)
    assert (capsys.readouterr().out, sys.stdout) == ("From a cell\n", stdout)
