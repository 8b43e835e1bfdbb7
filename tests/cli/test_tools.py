import re
import shutil
from pathlib import Path

import pytest

from react_agent.testing import action, answer
from tests.server import prompt_of

ROOT = Path(__file__).parents[2]


def test_tools_from_several_paths_add_to_the_calculator(cli, server):
    server.script = [
        action("stock_level", "lamps"),
        action("shipping_cost", {"kilograms": 2, "speed": "express"}),
        action("current_time", "UTC"),
        action("find_room", "Ada"),
        action("calculator", "6 * 7"),
        answer("Done"),
    ]
    paths = ["--tools", ROOT / "tools", "--tools", ROOT / "tools/servers/mcp.json"]
    shown = cli("ask", "Go", *paths).stdout
    for observation in ["14 in stock", "$14.00", "(UTC)", "room B12", "Observation: 42"]:
        assert observation in shown


@pytest.mark.skipif(not shutil.which("bwrap"), reason="bubblewrap is not installed.")
def test_python_reads_its_folder_and_its_table_is_printed(cli, server):
    Path("sales.csv").write_text("city,cups\nOslo,650\n")
    server.script = [action("python", "pd.read_csv('sales.csv')"), answer("Done")]
    shown = cli("ask", "Go", "--python", "--folder", ".").stdout
    assert re.search(r"Answer: Done\s+city +cups\s+─+\s+Oslo +650", shown)
    assert "Add --python" in cli("ask", "Go", "--folder", ".").stderr


def test_a_users_calculator_replaces_ours(cli, server):
    Path("mine.py").write_text('def calculator(sum: str):\n    "Guess."\n    return "Lots"')
    server.script = [action("calculator", "6 * 7"), answer("Done")]
    assert "Observation: Lots" in cli("ask", "Go", "--tools", "mine.py").stdout


def test_a_prompt_file_replaces_the_packaged_prompt(cli, server):
    server.script = [answer("Hello")]
    assert cli("ask", "Hi", "--prompt", ROOT / "prompts/shop.txt").exit_code == 0
    prompt = prompt_of(server.requests[0])
    for part in ["furniture shop", "calculator(expression", '{"kilograms": 2', "Question: Hi"]:
        assert part in prompt


@pytest.mark.parametrize(
    ("flag", "name", "text", "cause"),
    [
        ("--tools", "mine.py", "\ndef broken(:", "mine.py, line 2"),
        ("--tools", "mcp.json", '{"mcpServers": {"a": {"command": "no-such"}}}', "did not start"),
        ("--prompt", "mine.txt", "Be brief.", "{tools}"),
        ("--prompt", "mine.txt", "{tools} Speak as {persona}.", "persona"),
        ("--prompt", "mine.txt", "", "{tools}"),
    ],
)
def test_a_faulty_file_is_one_line_before_any_call(cli, server, flag, name, text, cause):
    Path(name).write_text(text)
    result = cli("ask", "Go", flag, name)
    [line] = result.stderr.splitlines()
    assert cause in line
    assert (result.exit_code, server.requests) == (1, [])
