"""The `react-agent` command.

Each subcommand imports LangChain and other slow modules only when it runs, so `--help` is fast.
"""

import signal

import typer

from react_agent.cli.approvals import approve, deny, pending
from react_agent.cli.ask import ask
from react_agent.cli.batch import batch
from react_agent.cli.chat import chat
from react_agent.cli.compare import compare
from react_agent.cli.exits import raise_terminated
from react_agent.cli.help import GroupedHelpCommand
from react_agent.cli.operating import cancel, delete, top
from react_agent.cli.report import report
from react_agent.cli.workflow import workflow

app = typer.Typer(
    help="Run tool-using agents that end on time and within budget, and see why they stop.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,  # Importing Typer's Rich formatting would double the time of --help.
)
for command in (ask, chat, pending, approve, deny, top, cancel, report, delete, batch, compare):
    app.command(cls=GroupedHelpCommand)(command)
app.add_typer(workflow, name="workflow")


def main() -> None:
    signal.signal(signal.SIGTERM, raise_terminated)
    app(prog_name="react-agent")
