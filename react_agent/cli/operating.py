"""The `top`, `cancel` and `delete` commands, which act on the runs of any process."""

import sys
import time
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated

import typer

from react_agent.cli import filters as by
from react_agent.cli.exits import plain_errors
from react_agent.cli.store import Db, open_existing
from react_agent.errors import SetupError
from react_agent.records import RunRecord
from react_agent.serialising import dump
from react_agent.views.text import counted, plain

if TYPE_CHECKING:
    from rich.console import Console

_REFRESH = 0.5
_CANCEL_WAIT = 3.0


def top(
    context: typer.Context,
    db: Db = None,
    once: Annotated[bool, typer.Option("--once", help="Print the list once, and exit.")] = False,
    json: Annotated[bool, typer.Option("--json", help="Print each record as a line.")] = False,
    name: by.Name = None,
    model: by.Model = None,
    tag: by.Tag = None,
    text: by.Text = None,
) -> None:
    """Show the runs in progress, until Ctrl-C."""
    from rich.console import Console

    from react_agent.documents import to_document
    from react_agent.views.terminal import running_view

    console, filters = Console(), by.filters_in(context)
    with plain_errors(), open_existing(db) as monitor:
        if json:
            for record in monitor.running(**filters):
                print(dump(to_document(record)))
        elif once or not sys.stdout.isatty():
            console.print(running_view(monitor.running(**filters), console.width))
        else:
            _follow(console, lambda: monitor.running(**filters))


def _follow(console: "Console", running: Callable[[], list[RunRecord]]) -> None:
    from rich.live import Live
    from rich.text import Text

    from react_agent.storage.errors import StoreError
    from react_agent.views.terminal import running_view

    with (
        suppress(KeyboardInterrupt),
        Live(console=console, screen=True, auto_refresh=False) as live,
    ):
        while True:
            try:
                live.update(running_view(running(), *console.size), refresh=True)
            except StoreError as error:
                live.update(Text(f"{plain(str(error))} Trying again."), refresh=True)
            time.sleep(_REFRESH)


def cancel(
    run: Annotated[str, typer.Argument(help="The id of the run, or a prefix of it.")],
    db: Db = None,
) -> None:
    """Stop a run that is in progress in any process."""
    with plain_errors(), open_existing(db) as monitor:
        run_id, deadline = monitor.cancel(run), time.monotonic() + _CANCEL_WAIT
        while run_id in monitor._live.ids(run_id):
            if time.monotonic() >= deadline:
                typer.echo(f"Asked {plain(run_id)} to stop, but it has not yet.", err=True)
                return
            time.sleep(0.1)
        typer.echo(f"Stopped {plain(run_id)}.", err=True)


def delete(
    context: typer.Context,
    db: Db = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask at a terminal.")] = False,
    id: by.Id = None,
    since: by.Since = None,
    until: by.Until = None,
    name: by.Name = None,
    model: by.Model = None,
    tag: by.Tag = None,
    preset: by.Preset = None,
    reason: by.Reason = None,
    text: by.Text = None,
    tool: by.Tool = None,
    failed_tool: by.FailedTool = None,
) -> None:
    """Delete the runs that match the filters, with all that belongs to them."""
    with plain_errors(), open_existing(db) as monitor:
        if not (filters := by.filters_in(context)):
            raise SetupError("Say which runs to delete, with a filter such as --tag or --until.")
        if sys.stdin.isatty() and not yes:
            matching = counted(monitor.get_termination_summary(**filters)["total_runs"], "run")
            typer.echo(
                f"Delete {matching} and all that belongs to them? [y/N] ", nl=False, err=True
            )
            if sys.stdin.readline().strip().lower() not in ("y", "yes"):
                raise SetupError("Nothing was deleted.")
        typer.echo(f"Deleted {counted(monitor.delete(**filters), 'run')}.")
