"""The `react-agent report` command, which summarises, exports and marks stored runs."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from react_agent.cli import filters as by
from react_agent.cli.exits import plain_errors
from react_agent.cli.store import Db, open_existing
from react_agent.errors import SetupError
from react_agent.monitoring.selection import GROUPS, check_group_by
from react_agent.serialising import dump
from react_agent.views.text import counted

if TYPE_CHECKING:
    from react_agent.monitoring.monitor import TerminationMonitor


def report(
    context: typer.Context,
    run: Annotated[str | None, typer.Argument(help="Show the run with this id or prefix.")] = None,
    db: Db = None,
    json: Annotated[bool, typer.Option("--json", help="Print the summary as JSON.")] = False,
    html: Annotated[Path | None, typer.Option(help="Write the report to this page.")] = None,
    export: Annotated[Path | None, typer.Option(help="Write the runs to a .csv or .jsonl.")] = None,
    source: Annotated[Path | None, typer.Option("--import", help="Import a .jsonl first.")] = None,
    as_test: Annotated[Path | None, typer.Option(help="Write the run as a pytest file.")] = None,
    right: Annotated[bool | None, typer.Option("--right/--wrong", help="Mark the run.")] = None,
    group_by: Annotated[str | None, by.option(f"One of: {', '.join(GROUPS)}.")] = None,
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
    """Say why the recorded runs stopped, and which limits to set."""
    from react_agent.files import write_text

    filters = by.filters_in(context)
    with plain_errors(), open_existing(db, may_create=source is not None) as monitor:
        check_group_by(group_by)
        if html and db and html.resolve() == Path(db).resolve():
            raise SetupError("--html names the database itself. Give another file.")
        if source:
            typer.echo(f"Imported {counted(monitor.import_jsonl(source), 'run')}.", err=True)
        if right is not None:
            if not run:
                raise SetupError("Give the id of the run to mark.")
            monitor.mark(run, right)
        if html:
            write_text(html, [monitor.to_html(group_by=group_by, **filters)])
        if export:
            monitor.export(export, **filters)
        if as_test:
            _write_test(monitor, run, as_test)
        elif run:
            _show_run(monitor, run, json=json)
        elif json:
            analysis = monitor._analysis(filters)
            summary, budgets = analysis.summary(group_by), analysis.budgets()
            print(dump(summary | ({"budgets": budgets} if budgets else {})))
        elif written := [str(path) for path in (html, export) if path]:
            typer.echo(f"Wrote {' and '.join(written)}.", err=True)
        else:
            _show_summary(monitor, group_by, filters)


def _write_test(monitor: "TerminationMonitor", run: str | None, path: Path) -> None:
    from react_agent.testing.as_test import write_test

    if not run:
        raise SetupError("Give the id of the run to write as a test.")
    write_test(monitor.get(run), path)
    typer.echo(f"Wrote {path}. To test your own agent, return it from build_agent().", err=True)


def _show_run(monitor: "TerminationMonitor", run: str, *, json: bool) -> None:
    from rich.console import Console

    from react_agent.documents import to_document
    from react_agent.views.terminal import print_run

    if json:
        print(dump(to_document(monitor.get(run))))
    else:
        print_run(Console(), monitor.get(run))


def _show_summary(monitor: "TerminationMonitor", group_by: str | None, filters: Any) -> None:
    from rich.console import Console

    from react_agent.analysis.limits import LIMITS
    from react_agent.views.summary import print_budgets, print_summary, print_table
    from react_agent.views.terminal import print_line

    analysis = monitor._analysis(filters)
    console, summary = Console(), analysis.report_summary(group_by)
    if summary["total_runs"]:
        print_summary(console, summary)
    else:
        console.print("No runs.")
        print_line(console, "Filter", analysis.selection.in_words())
    print_budgets(console, analysis.budgets())
    if not summary["total_runs"]:
        return
    curves = [analysis.curve(name) for name in LIMITS]
    points = ((p.limit, p.finished, f"{p.share:.1%}", p.unknown) for p in curves[0].points[:30])
    print_table(console, ("max_iterations", "Finished", "Share", "Unknown"), points)
    bands = (
        (f"{b.low} to {b.high}", b.runs, f"{b.accuracy:.0%}", f"{b.accuracy_above:.0%}")
        for b in analysis.calibration()
    )
    print_table(console, ("Confidence", "Runs", "Right", "With all above"), bands)
    console.print()
    for curve in curves:
        print_line(console, curve.name, curve.advice)
