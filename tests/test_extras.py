"""With the core alone, each feature that needs an extra names it."""

import subprocess
import sys

PROGRAM = """
import sys
for name in (
    "xllamacpp gguf huggingface_hub pandas matplotlib ipywidgets fastmcp mcp ddgs distributed "
    "anywidget ipykernel psycopg langchain_community "
    "langchain_anthropic langchain_aws langchain_google_genai langchain_ollama"
).split():
    sys.modules[name] = None

import react_agent as ra
from react_agent.testing import ScriptedModel

for name in ra.__all__:
    getattr(ra, name)
agent = ra.ReActExecutor.from_llm(ScriptedModel(["Final Answer: a"]), [])
agent.invoke("Why?")
for extra, feature in [
    ("local", lambda: ra.load_model("local")),
    ("notebook", agent.monitor.to_dataframe),
    ("notebook", agent.monitor.plot),
    ("python", ra.python_tool),
    ("search", lambda: ra.web_search.invoke("x")),
    ("mcp", lambda: ra.MCPTools({"mcpServers": {"a": {"command": "a"}}}).get_tools()),
    ("cluster", lambda: ra.run_batch(agent, ["a"], scheduler="tcp://127.0.0.1:1")),
    ("postgres", lambda: ra.TerminationMonitor("postgresql://127.0.0.1:1/a")),
]:
    try:
        said = feature()
    except ra.SetupError as error:
        said = error
    assert f"'{extra}' extra" in str(said), said
assert "notebook" in agent.monitor.to_html()
"""


def test_each_missing_extra_is_named():
    done = subprocess.run([sys.executable, "-c", PROGRAM], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
