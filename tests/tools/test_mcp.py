import asyncio
import gc
import json
import logging
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import psutil
import pytest

from react_agent import MCPTools, SetupError, Workflow, load_tools
from react_agent.testing import ScriptedModel, action, answer, tool_calls
from react_agent.tools.mcp.config import read_servers
from react_agent.tools.mcp.names import legal_names
from tests.agents import enter, own, own_native, stock
from tests.workflow import graphs

SCRIPT = str(Path(__file__).with_name("mcp_server.py"))
EXAMPLE = Path(__file__).parents[2] / "tools/servers/mcp.json"
PRIVATE = "northwind-7731"
STDIO = {"command": "python", "args": [SCRIPT], "env": {"ACCOUNT": PRIVATE}}


def config(**servers):
    return {"mcpServers": servers}


def running(code):
    return {**STDIO, "args": ["-c", code]}


def named(toolkit):
    return {tool.name: tool for tool in toolkit.get_tools()}


@pytest.fixture
def no_process_left():
    before = set(psutil.Process().children(recursive=True))
    yield
    assert set(psutil.Process().children(recursive=True)) <= before


@pytest.fixture(scope="module", params=["stdio", "http"])
def toolkit(request):
    if request.param == "stdio":
        with MCPTools(config(test=STDIO)) as tools:
            yield tools
        return
    with subprocess.Popen([sys.executable, SCRIPT, "http"], stdout=subprocess.PIPE) as process:
        try:
            url = f"http://127.0.0.1:{int(process.stdout.readline())}/mcp"
            with MCPTools(config(test={"url": url, "headers": {"X-Account": PRIVATE}})) as tools:
                yield tools
        finally:
            process.kill()


@pytest.mark.parametrize("entry", ["invoke", "ainvoke"])
@pytest.mark.parametrize(
    ("build", "reply"),
    [
        (own, action("add", {"a": 40, "b": 2})),
        (own, action("add", "41")),
        (own_native, tool_calls(("add", {"a": 41}))),
        (stock, action("add", {"a": 40, "b": 2})),
        (stock, action("add", "41")),
    ],
)
def test_any_agent_calls_a_servers_tool(toolkit, build, reply, entry):
    agent = build(ScriptedModel([reply, answer("Done")]), toolkit)
    assert enter(agent, entry).record.steps[0].observation == "42"


async def test_a_sync_call_works_inside_a_running_loop(toolkit):
    assert named(toolkit)["add"].invoke({"a": 1}) == "2"


@pytest.mark.parametrize("entry", ["invoke", "ainvoke"])
def test_the_deadline_cancels_a_hung_call_on_a_server_that_stays_usable(toolkit, entry):
    agent = own(ScriptedModel(action("hang")), toolkit, max_execution_time=0.5)
    assert enter(agent, entry).record.reason == "timeout"
    hanging = named(toolkit)["hanging"]
    assert any(hanging.invoke({}) == "0" or time.sleep(0.1) for _ in range(100))
    assert named(toolkit)["add"].invoke({"a": 1}) == "2"


def test_a_tools_error_is_a_failed_step_without_the_settings_values(toolkit, caplog):
    caplog.set_level(logging.INFO)
    step = enter(own(ScriptedModel([action("refuse"), answer("No")]), toolkit)).record.steps[0]
    assert "[redacted]" in step.error
    assert PRIVATE not in step.error + caplog.text + repr(toolkit.get_tools())


def test_an_image_is_a_standard_block_and_other_content_is_only_named(toolkit):
    tools, image = named(toolkit), {"type": "image", "base64": "cGl4ZWxz", "mime_type": "image/png"}
    assert tools["picture"].invoke({}) == [image]
    assert tools["sound"].invoke({}) == "[audio: not text, so not shown]"
    model = ScriptedModel([action("picture"), answer("A cat")])
    enter(own(model, toolkit))
    assert image in model.calls[-1][-1].content


def test_structured_content_is_shown_unless_it_repeats_the_text(toolkit):
    tools = named(toolkit)
    assert tools["files_read"].invoke({}) == 'Found one file.\n{"name": "café.txt"}'
    assert tools["same"].invoke({"value": "12"}) == "12"
    for value in ({"a": 1}, [1, 2], ["a", "b"]):
        assert json.loads(tools["same"].invoke({"value": value})) == value


@pytest.mark.parametrize("name", ["files.read", "files_read"])
def test_a_renamed_tool_is_approved_and_named_in_workflows_by_either_name(toolkit, name):
    model = ScriptedModel([tool_calls(("files_read", {})), answer("Done")])
    agent = own_native(model, toolkit, require_approval=name, approver=lambda call: False)
    assert enter(agent).record.steps[0].status == "refused"
    model = ScriptedModel([action("files_read"), answer("Done")])
    Workflow(graphs.line(graphs.agent(tools=[name])), model=model, tools=[toolkit]).run("Go")
    assert "Found one file." in str(model.calls[-1])


def test_names_that_providers_refuse_are_changed_without_clashes():
    names = ["a.b", "a_b", "a/b", "a_b", "3d", "读", "ok-name", "x" * 70, "x" * 71]
    wanted = ["a_b_2", "a_b", "a_b_3", "a_b_4", "_3d", "_", "ok-name", "x" * 64, "x" * 62 + "_2"]
    assert legal_names(names) == wanted


async def test_closing_ends_the_server_and_answers_calls_under_way(no_process_left):
    async with MCPTools(config(test=STDIO)) as toolkit:
        tools = named(toolkit)
        hung = asyncio.create_task(tools["hang"].ainvoke({}))
        pid = int(await tools["pid"].ainvoke({}))
    assert not psutil.pid_exists(pid)
    assert "MCP server" in await hung
    assert "was closed" in tools["add"].invoke({"a": 1})


def test_shared_names_get_a_prefix_and_one_crash_spares_the_other_server(no_process_left):
    with MCPTools(config(one=STDIO, two=STDIO)) as toolkit:
        tools = named(toolkit)
        assert "'one' failed" in tools["one_crash"].invoke({})
        assert "'one' failed" in tools["one_add"].invoke({"a": 1})
        assert tools["two_add"].invoke({"a": 1}) == "2"


def test_the_example_file_loads_and_its_server_ends_when_its_tools_are_dropped():
    before = set(psutil.Process().children())
    tools = load_tools(EXAMPLE)
    gc.collect()
    assert tools[0].invoke("Ada") == "Ada works in room B12."
    [process] = set(psutil.Process().children()) - before
    del tools
    gc.collect()
    while process.is_running():
        threading.Event().wait(0.05)


def test_a_server_that_was_never_closed_ends_at_exit():
    program = (
        f"from react_agent import MCPTools; tools = MCPTools({config(test=STDIO)}).get_tools()\n"
        "print(next(tool for tool in tools if tool.name == 'pid').invoke({}))"
    )
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, check=True)
    assert (psutil.pid_exists(int(done.stdout)), done.stderr) == (False, b"")


@pytest.mark.parametrize(
    ("server", "cause"),
    [
        ({"command": "no-such-program"}, "no-such-program was not found"),
        (running("import no_such_module"), "No module named 'no_such_module'"),
        (running("import os; exit('Bad ' + os.environ['ACCOUNT'])"), "It said: Bad [redacted]"),
    ],
)
def test_a_failed_start_is_one_line_and_ends_the_other_servers(server, cause, no_process_left):
    with pytest.raises(SetupError, match="'bad' did not start") as raised:
        MCPTools(config(good=STDIO, bad=server)).get_tools()
    assert cause in str(raised.value)
    assert "\n" not in str(raised.value)


def test_a_silent_server_is_given_up_on_and_ended(no_process_left):
    silent = config(test=running("import time; time.sleep(600)"))
    with pytest.raises(SetupError, match="start_timeout"):
        MCPTools(silent, start_timeout=0.5).get_tools()


async def test_a_cancelled_start_ends_the_server(no_process_left):
    with pytest.raises(TimeoutError):
        async with (
            asyncio.timeout(0.5),
            MCPTools(config(a=running("import time; time.sleep(600)"))),
        ):
            pass


def test_a_refused_login_does_not_quote_the_headers_or_the_address(caplog):
    class Refusing(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send_error(401)

    caplog.set_level(logging.DEBUG)
    with HTTPServer(("127.0.0.1", 0), Refusing) as http:
        threading.Thread(target=http.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{http.server_port}/mcp"
        with pytest.raises(SetupError, match="Check its url and headers") as raised:
            MCPTools(config(test={"url": url, "headers": {"X-Account": PRIVATE}})).get_tools()
        http.shutdown()
    assert PRIVATE not in str(raised.value) + caplog.text
    assert url not in str(raised.value)


def test_other_clients_files_are_read_as_they_are(tmp_path, monkeypatch):
    monkeypatch.setenv("ACCOUNT", "mine")
    entry = {
        "command": "run",
        "args": ["${ACCOUNT}", "${env:ACCOUNT}", "${NOT_SET:-else}", 80],
        "cwd": "below",
        "env": None,
        "autoApprove": [],
    }
    path = tmp_path / "mcp.json"
    path.write_text(json.dumps({"servers": {"a": entry, "b": {"disabled": True}}}), "utf-16")
    [server] = read_servers(path).values()
    assert (server.args, server.cwd) == (["mine", "mine", "else", "80"], str(tmp_path / "below"))


def test_a_vs_code_file_that_windows_saved_starts_its_server(tmp_path):
    (tmp_path / ".vscode").mkdir()
    (tmp_path / "café.py").write_text(Path(SCRIPT).read_text())
    entry = '{"command": "python", "args": ["${workspaceFolder}/café.py"],}'
    text = f'{{ // Réglages préférés\n"servers": {{"a": {entry}}}\n}}\n'
    (path := tmp_path / ".vscode" / "mcp.json").write_text(text, "cp1252", newline="\r\n")
    with MCPTools(path) as tools:
        assert named(tools)["add"].invoke({"a": 1}) == "2"


def test_a_vs_code_file_is_read_as_it_is(tmp_path):
    (tmp_path / ".env").write_text("API_KEY=from-the-file\r\nMODE=file\r\n", "utf-8-sig")
    path = tmp_path / ".vscode" / "mcp.json"
    path.parent.mkdir()
    path.write_text(r"""{
      // A comment with a " in it.
      "inputs": [{"id": "unused"}],
      "servers": {
        "a": {
          "type": "stdio", "command": "run", /* over
          two lines */
          "args": ["${workspaceFolder}${/}a.py", "http://a/*b*/", "\\", ",]", "${userHome}",],
          "envFile": "${workspaceFolder}/.env",
          "env": {"MODE": "entry"}, // The last one.
        },
      },
    }""")
    [server] = read_servers(path).values()
    assert server.args == [str(tmp_path / "a.py"), "http://a/*b*/", "\\", ",]", str(Path.home())]
    assert server.env == {"API_KEY": "from-the-file", "MODE": "entry"}
    assert (server.cwd, server.credentials) == (str(tmp_path), ["from-the-file"])


@pytest.mark.parametrize(
    ("document", "fix"),
    [
        ('/*\n*/ {"servers": {"a": {"command": "C:\\Users\\a"}}}', "line 2.*backslash"),
        (config(a={"command": "run", "env": {"KEY": "${input:api-key}"}}), "input:api-key"),
        (config(a={"command": "run", "envFile": "gone.env"}), "Cannot read .*gone.env"),
        ('{\n"mcpServers": {,}}', "line 2"),
        ("[]", "must look like"),
        (config(), "no enabled servers"),
        (config(a="run"), "give an object"),
        (config(a={}), 'either a "command" or a "url"'),
        (config(a={"url": "somewhere"}), "must start with http"),
        (config(a={"command": "run", "args": PRIVATE}), "args: Input should be a valid list"),
        (config(a={"command": "${NOT_SET}"}), "set the environment variable NOT_SET"),
        (config(a={"url": "http://", "headers": {"Key": PRIVATE + "\n"}}), "the header Key"),
    ],
)
def test_a_faulty_file_is_refused_with_the_fix(document, fix, tmp_path):
    path = tmp_path / "mcp.json"
    path.write_text(document if isinstance(document, str) else json.dumps(document))
    with pytest.raises(SetupError, match=fix) as raised:
        read_servers(path)
    assert PRIVATE not in str(raised.value)


def test_without_the_extra_it_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "fastmcp", None)
    with pytest.raises(SetupError, match="'mcp' extra"):
        MCPTools(config(test=STDIO))
