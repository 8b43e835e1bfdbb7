"""The `react-agent` command. Commands import what they need when run, so `--help` is instant."""

import typer

from react_agent.cli.ask import ask
from react_agent.cli.batch import batch, compare
from react_agent.cli.chat import chat
from react_agent.cli.report import report
from react_agent.cli.workflow import workflow

app = typer.Typer(
    help="Run tool-using agents that end on time and within budget, and see why they stop.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.callback()(lambda: None)
app.command()(ask)
app.command()(chat)
app.command()(report)
app.command()(batch)
app.command()(compare)
app.add_typer(workflow, name="workflow")


def main() -> None:
    app(prog_name="react-agent")
