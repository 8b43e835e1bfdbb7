"""The main job of the core and of each extra. `python jobs.py NAME [URL]` runs one of them."""

import sys
from importlib import import_module
from pathlib import Path

import react_agent as ra
from react_agent.testing import ScriptedModel, action, answer

# Each command's arguments, exit status and a part of its output.
COMMANDS = [
    ("ask Why? --max-cost 1", 0, "42"),
    ("chat", 0, "42"),
    ("ask Why? --id a --approve calculator", 4, "calculator"),
    ("ask Why? --id b --approve calculator", 4, "calculator"),
    ("pending", 0, "6 * 7"),
    ("approve a", 0, "42"),
    ("deny b --reason 42", 0, "42"),
    ("batch questions.xlsx --out a.csv", 0, "100.0%"),
    ("compare a.csv a.csv", 0, "100.0%"),
    ("report --html runs.html --export runs.csv", 0, "Wrote"),
    ("top --once", 0, "in progress"),
    ("cancel a", 1, "already ended"),
    ("delete --id b", 0, "Deleted 1 run"),
    ("workflow validate flow.json", 0, "is valid"),
    ("workflow draw flow.json", 0, "flowchart"),
    ("workflow run flow.json Why? --id a", 4, "suspended"),
    ("workflow status a", 0, "suspended"),
    ("workflow pause a", 1, "not running"),
    ("workflow resume a approve", 0, "42"),
]
MCP_SERVER = """
from fastmcp import FastMCP
server = FastMCP("test")
server.tool(lambda text: text.upper(), name="shout")
server.run(show_banner=False)
"""


def agent(tools=(ra.calculator,), call=("calculator", "6 * 7"), **options):
    model = ScriptedModel([action(*call), answer("42")])
    return ra.ReActExecutor.from_llm(model, tools, **options)


def observe(tools, *call):
    return agent(tools, call).invoke("Why?").record.steps[0].observation


def ask_provider(name, **settings):
    model, cap = ra.load_model(name, **settings), ra.TokenBasedTermination(50_000)
    executor = ra.ReActExecutor.from_llm(model, [ra.calculator], protocol="tools", termination=cap)
    assert executor.invoke("Why?")["output"] == "42"


def core():
    """Runs every command. They share this interpreter, since each import takes seconds."""
    import openpyxl
    from typer.main import get_command
    from typer.testing import CliRunner

    from react_agent.cli import app

    for name, command in get_command(app).commands.items():
        for part in getattr(command, "commands", [""]):
            assert any(f"{line} ".startswith(f"{name} {part}") for line, *_ in COMMANDS), name
    for name in ra.__all__:
        getattr(ra, name)
    book = openpyxl.Workbook()
    book.active.append(["question", "expected"])
    book.active.append(["Why?", 42])
    book.save("questions.xlsx")
    for line, status, shown in COMMANDS:
        done = CliRunner().invoke(app, line, input="Why?\n", catch_exceptions=False)
        assert done.exit_code == status and shown in done.output, (line, done.output)


def anthropic(url):
    ask_provider("anthropic:claude-sonnet-4-5", base_url=url, api_key="test-key")


def bedrock(url):
    keys = {"aws_access_key_id": "test-id", "aws_secret_access_key": "test-key"}
    name = "bedrock_converse:amazon.nova-pro-v1:0"
    ask_provider(name, endpoint_url=url, region_name="us-east-1", **keys)


def gemini(url):
    ask_provider("google_genai:gemini-2.5-flash", base_url=url, api_key="test-key", vertexai=False)


def ollama(url):
    ask_provider("ollama:llama3.2", base_url=url)


def cluster():
    from distributed import LocalCluster

    options = {"host": "127.0.0.1", "dashboard_address": None, "protocol": "tcp://"}
    with LocalCluster(n_workers=1, processes=False, **options) as running:
        result = ra.run_batch(agent, ["Why?"], scheduler=running.scheduler_address)
    assert [row["output"] for row in result] == ["42"]


def community():
    from langchain_community.agent_toolkits import FileManagementToolkit

    Path("a.txt").write_text("Hello")
    assert observe(FileManagementToolkit(root_dir="."), "read_file", "a.txt") == "Hello"


def local():
    import_module("react_agent.models.download")  # A model that is in the cache would skip these.
    import_module("react_agent.models.conversion")
    assert ra.load_model("local:135M", max_tokens=3).invoke("Hello").text


def mcp():
    server = {"command": "python", "args": ["-c", MCP_SERVER]}
    with ra.MCPTools({"mcpServers": {"test": server}}) as tools:
        assert observe(tools, "shout", "hello") == "HELLO"


def middleware():
    from langchain.agents import create_agent

    graph = create_agent(ScriptedModel("42"), middleware=[ra.TerminationMiddleware()])
    assert graph.invoke({"messages": [("user", "Why?")]})["stop_reason"] == "final_answer"


def notebook():
    executor = agent()
    chat = ra.Chat(executor)
    chat.send("Why?")
    assert "application/vnd.jupyter.widget-view+json" in chat._repr_mimebundle_()
    assert len(executor.monitor.to_dataframe()) == 1
    executor.monitor.plot().savefig("runs.png")


def postgres(url):
    with ra.TerminationMonitor(url) as monitor:
        agent(monitor=monitor).invoke("Why?")
        assert monitor.get_termination_summary()["total_runs"] == 1
    with ra.Workflow("flow.json", model=ScriptedModel("42"), checkpoints=url) as workflow:
        assert workflow.resume(workflow.run("Why?").id, "approve").output == "42"


def python():
    code = "frame = pd.DataFrame({'a': [x * 7]})\nframe.plot()\nframe"
    tool = ra.python_tool({"x": 6})
    result = agent([tool], ("python", code), approver=lambda call: True).invoke("Why?")
    table, picture = result.artifacts
    assert table.rows == (("42",),) and picture.data.startswith(b"\x89PNG")


def search():
    import ddgs.engines

    class Offline:
        def text(self, query, max_results):
            return [{"title": query}]

    ddgs.DDGS = Offline
    assert observe([ra.web_search], "web_search", "Oslo").startswith("Oslo")


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
