import subprocess
import sys

import pytest

PROGRAM = """
import sys, typer
before = set(sys.modules)
from react_agent.cli import app
app(sys.argv[1:], standalone_mode=False)
added = {name.partition(".")[0] for name in sys.modules.keys() - before}
print(*added - sys.stdlib_module_names, file=sys.stderr)
"""


def imported_by(*arguments):
    command = [sys.executable, "-c", PROGRAM, *arguments]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "Usage" in done.stdout
    return set(done.stderr.split())


def test_help_imports_no_library_but_typer_and_the_loader():
    assert imported_by("--help") <= {"react_agent", "lazy_loader", "typer"}


@pytest.mark.parametrize("command", ["ask", "workflow run"])
def test_a_commands_help_imports_no_slow_library(command):
    slow = {"langchain_core", "langgraph", "rich", "sqlalchemy"}
    assert not imported_by(*command.split(), "--help") & slow


def test_help_lists_options_in_groups(cli):
    agent, limits = cli("ask", "--help").stdout.split("\nAgent:\n")[1].split("\nLimits:\n")
    assert "--model" in agent and "--max-cost" in limits
