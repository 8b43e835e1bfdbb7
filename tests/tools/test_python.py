"""Real kernels in the real sandbox. Each takes a second to start, so a test makes many calls."""

import gc
import pickle
import shutil
import socket
import threading
import time

import pandas as pd
import psutil
import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from react_agent import (
    Approval,
    CancelToken,
    Chat,
    SetupError,
    TerminationMiddleware,
    TerminationMonitor,
    guard,
    python_tool,
)
from react_agent.artifacts import Picture, Table
from react_agent.testing import ScriptedModel, tool_calls
from react_agent.tools.python import kernel
from tests.agents import own_native
from tests.forks import Fork

pytestmark = pytest.mark.skipif(not shutil.which("bwrap"), reason="bubblewrap is not installed.")

QUESTION = {"messages": [("user", "Go")]}
STUBBORN = "import signal\nsignal.signal(signal.SIGINT, signal.SIG_IGN)\nwhile True: pass"


def calls(*codes):
    return tool_calls(*(("python", {"code": code}) for code in codes))


class Session:
    """A chat whose model runs the code that it is given, as the calls of one reply."""

    def __init__(self, tool, build=own_native):
        self.model = ScriptedModel(lambda _: next(self._replies))
        self.chat = Chat(build(self.model, [tool]))

    def __call__(self, *codes, **options):
        self._replies = iter([calls(*codes), "Done.", "Done."])
        self.result = self.chat.send("Go", **options)
        seen = [step.observation for step in self.result.record.steps if step.action]
        return seen if len(codes) > 1 else seen[0]


def processes_below(pid=None):
    family = psutil.Process(pid).children(recursive=True)
    return [one for one in family if "python.program" in command_of(one)]


def command_of(process):
    try:
        return " ".join(process.cmdline())
    except psutil.Error:
        return ""


def assert_they_end(processes):
    assert processes
    deadline = time.monotonic() + 30
    while any(map(command_of, processes)):
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.fixture(autouse=True)
def _no_kernels_of_other_tests():
    gc.collect()


def test_a_chat_analyses_a_data_frame_and_is_reminded_of_its_variables():
    sales = pd.DataFrame({"city": ["Oslo", "Rome", "Oslo"], "total": [0.1, 5.0, 0.2]})
    run = Session(python_tool({"sales": sales}))
    assert "sales: DataFrame of 3 rows, with the columns 'city' (" in (
        run.chat.executor.tools[0].description
    )
    seen = run("by_city = sales.groupby('city').total.sum()", "print('Sums')\nby_city")
    assert seen[1] == "Sums\ncity,total\nOslo,0.3\nRome,5"
    assert run.result.artifacts == [Table(("city", "total"), (("Oslo", "0.3"), ("Rome", "5")))]

    plots = ["by_city.plot.bar()", "fig, ax = plt.subplots()\nax.plot([1])\nfig"]
    plots += ["plt.plot([2])\nplt.show()", "plt.plot([3])\nplt.savefig('a.png')\nplt.close()"]
    assert set(run(*plots)) == {"[A picture was made, and the user can see it.]"}
    assert [type(one) for one in run.result.artifacts] == [Picture] * 4
    reminder = run.model.calls[-1][-6].text
    assert "by_city: Series" in reminder and "sales:" not in reminder
    assert [turn.input for turn in run.chat.turns] == ["Go", "Go"]

    assert run("print(sales.tail(1))", "sales.total.max()") == [",city,total\n2,Oslo,0.2", "5.0"]
    run("sales.drop(sales.index, inplace=True)")
    assert len(sales) == 3
    kernels = processes_below()
    run.chat.reset()
    assert_they_end(kernels)


def test_output_errors_memory_and_time_are_bounded(monkeypatch):
    monkeypatch.setattr(kernel, "GRACE_SECONDS", 1.5)
    run = Session(python_tool({"n": 1}, timeout=3, memory_mb=1024))
    flood = run("x = 42\nprint('first', 'a' * 20_000_000, 'last')")
    assert (flood[:5], flood[-4:], len(flood) < 8100) == ("first", "last", True)
    assert run("import os\n_ = os.system('echo out; echo err >&2')\n'value'") == "out\nerr\n'value'"
    assert run("def f(k):\n    return {}[k]\nprint('before')\nf('a')") == (
        "before\nLine 4: f('a')\nLine 2: return {}[k]\nKeyError: 'a'"
    )
    assert run.result.record.steps[0].status == "failed"
    assert run("1 +") == "Line 1: 1 +\nSyntaxError: invalid syntax"
    assert "The variables are: n: int; x: int" in run("y")
    assert run("raise ValueError(chr(0xD800))").endswith("ValueError: ?")
    assert "StdinNotImplementedError" in run("input()")
    assert "may use 1,024 MB" in run("bytearray(2**31)")
    assert "The variables are still there" in run("import time\ntime.sleep(60)")
    run("while True: print('more')", max_execution_time=0.5)
    assert run.result.record.reason == "timeout"
    assert run("```python\nx\n```") == "42"

    kernels = processes_below()
    run(STUBBORN, max_execution_time=1)
    assert_they_end(kernels)
    news, _, rest = run("x").partition("\n")
    assert "was killed. The variables that you defined are gone" in news
    assert rest.endswith("The variables are: n: int.")
    assert "crashed" in run("import os\nos._exit(1)")


def test_the_code_reaches_only_its_folder(tmp_path, monkeypatch):
    folder, private = tmp_path / "folder", tmp_path / "private.txt"
    (folder / ".git").mkdir(parents=True)
    for path in (private, folder / "open.txt", folder / ".env", folder / ".git" / "config"):
        path.write_text("The text")
    (folder / "link").symlink_to(private)
    monkeypatch.setenv("MY_SETTING", "from-the-caller")
    run = Session(python_tool(folder=folder))
    assert run("open('made.txt', 'w').write(open('open.txt').read())") == "8"
    assert (folder / "made.txt").read_text() == "The text"
    for path in (private, "../private.txt", "link", ".env", ".git/config"):
        assert "The text" not in run(f"print(open({str(path)!r}).read())")
        run(f"open({str(path)!r}, 'w').write('Changed')")
        assert (folder / path).read_text() == "The text"
    assert run("import os\n'MY_SETTING' in os.environ") == "False"
    with socket.create_server(("127.0.0.1", 0)) as server:
        connect = f"import socket\nsocket.create_connection({server.getsockname()})"
        assert "ConnectionRefusedError" in run(connect)

    # An object that acts when it is unpickled comes back only as its text.
    acts = f"lambda _: (open, ({str(private)!r}, 'w'))"
    assert "Bomb" in run(f"type('Bomb', (), {{'__reduce__': {acts}}})()")
    assert private.read_text() == "The text"

    kernels = processes_below()
    del run
    gc.collect()
    assert_they_end(kernels)


def test_runs_share_nothing_and_end_their_kernels():
    both_started, kernels = threading.Barrier(2), []

    def reply(messages):
        if len(messages) == 2:
            return calls(f"seen.append({messages[-1].text[-1]!r})", "seen")
        kernels.extend(processes_below())
        both_started.wait(60)
        return messages[-1].text

    tool = pickle.loads(pickle.dumps(python_tool({"seen": []})))
    results = own_native(ScriptedModel(reply), [tool]).batch(["a", "b"])
    assert [result["output"] for result in results] == ["['a']", "['b']"]
    assert_they_end(kernels)


@pytest.mark.parametrize("sandbox", [True, False])
def test_no_kernel_outlives_a_killed_owner(sandbox, tmp_path):
    program = f"""
from react_agent import ReActExecutor, python_tool
from react_agent.testing import ScriptedModel, action
model = ScriptedModel(action("python", {{"code": "open('began', 'w')\\nsum(range(10**15))"}}))
tool = python_tool(folder={str(tmp_path)!r}, sandbox={sandbox})
ReActExecutor.from_llm(model, [tool], approver=lambda call: True).invoke("Go")
"""
    with Fork("-c", program) as owner:
        while not (tmp_path / "began").exists():
            assert owner.poll() is None, owner.stderr.read()
            time.sleep(0.02)
        kernels = processes_below(owner.pid)
    assert_they_end(kernels)


def with_middleware(model, tools, *others, **options):
    return create_agent(model, tools, middleware=[TerminationMiddleware(), *others], **options)


@pytest.mark.parametrize("build", [with_middleware, create_agent])
def test_a_chat_with_a_graph_keeps_variables_and_can_be_stopped(build):
    run, token = Session(python_tool(), build), CancelToken()
    run("x = 6")
    threading.Timer(0.5, token.cancel).start()
    run("import time\ntime.sleep(600)", cancel=token)
    assert run("x * 7") == "42"


@pytest.fixture
def unconfined(tmp_path, monkeypatch):
    """A tool on a machine with no bubblewrap. `ran` exists once `TOUCH` has run."""
    with monkeypatch.context() as patch:
        patch.setenv("PATH", str(tmp_path))
        return python_tool(folder=tmp_path)


TOUCH = "open('ran', 'w').close()"


@pytest.mark.parametrize(
    "ask",
    [
        lambda model, tools: own_native(model, tools).invoke("Go"),
        lambda model, tools: with_middleware(model, tools).invoke(QUESTION),
        lambda model, tools: guard(create_agent(model, tools)).invoke(QUESTION),
        lambda model, tools: create_agent(model, tools).invoke(QUESTION),
        lambda model, tools: with_middleware(
            model,
            tools,
            HumanInTheLoopMiddleware(
                {"python": {"allowed_decisions": ["approve"], "when": lambda _: False}}
            ),
        ).invoke(QUESTION),
    ],
    ids=["executor", "middleware", "guard", "plain graph", "a review that is skipped"],
)
def test_with_no_sandbox_nothing_runs_unapproved(ask, unconfined, tmp_path):
    model = ScriptedModel([calls(TOUCH), "Done."])
    ask(model, [unconfined])
    assert "no sandbox, because bubblewrap is not installed" in model.calls[-1][-1].text
    assert not (tmp_path / "ran").exists()


def test_a_chats_approver_is_told_why_and_may_edit_under_the_middleware(unconfined, tmp_path):
    run, reasons = Session(unconfined, with_middleware), []
    run(TOUCH, approver=lambda call: reasons.append(call.reason))
    assert "bubblewrap is not installed" in reasons[0]
    seen = run(TOUCH, approver=lambda call: Approval(True, {"code": "6 * 7"}))
    assert seen.startswith("42\n\nThe user changed the input")
    assert not (tmp_path / "ran").exists()


def test_variables_survive_the_wait_for_a_graphs_review(unconfined):
    model = ScriptedModel([calls("x = 6"), calls("x * 7"), "Done."])
    review = HumanInTheLoopMiddleware({"python": True})
    graph = with_middleware(model, [unconfined], review, checkpointer=InMemorySaver())
    config = {"configurable": {"thread_id": "1"}}
    graph.invoke(QUESTION, config)
    for _ in range(2):
        kernels = processes_below()
        graph.invoke(Command(resume={"decisions": [{"type": "approve"}]}), config)
    assert model.calls[-1][-1].text == "42"
    assert_they_end(kernels)


def test_variables_survive_a_durable_runs_wait(unconfined, tmp_path):
    model = ScriptedModel([calls("x = 6"), calls("x * 7"), "Done."])
    with TerminationMonitor(tmp_path / "runs.db") as monitor:
        agent = own_native(model, [unconfined], monitor=monitor)
        assert "no sandbox" in agent.invoke("Go", run_id="a").record.details["why"]
        agent.resume("a", True, review=1)
        assert agent.resume("a", True, review=2).record.steps[1].observation == "42"


def test_a_variable_that_the_kernel_cannot_load_ends_the_run():
    run = Session(python_tool({"helper": Session}))
    run("1")
    assert "variable helper cannot be loaded" in run.result.record.details["error"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"variables": {"my data": 1}}, "cannot be the name"),
        ({"variables": {"lock": threading.Lock()}}, "variable lock cannot be sent"),
        ({"variables": pd.DataFrame()}, "must be a dict"),
        ({"folder": "nowhere"}, "not a folder"),
        ({"memory_mb": 4}, "512 or more"),
    ],
)
def test_wrong_settings_are_named(options, message):
    with pytest.raises(SetupError, match=message):
        python_tool(**options)
