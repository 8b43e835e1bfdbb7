"""The `batch` and `compare` commands, which answer a file of questions and compare two results."""

import os
import sys
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from react_agent.cli.exits import STOPPED_EARLY, plain_errors
from react_agent.cli.options import AgentOptions, Json, with_agent_options
from react_agent.errors import SetupError
from react_agent.serialising import dump
from react_agent.views.text import counted, money

if TYPE_CHECKING:
    from react_agent.execution.executor import ReActExecutor

Column = Annotated[str | None, typer.Option(help="The column of questions.")]
_MAX_CHANGES_SHOWN = 50


@with_agent_options
def batch(
    agent: AgentOptions,
    questions: Annotated[Path, typer.Argument(help="CSV, TSV, JSON Lines, xlsx or text.")],
    out: Annotated[
        Path | None, typer.Option(help="The .jsonl or .csv file to write. Default: NAME.out.jsonl.")
    ] = None,
    column: Column = None,
    encoding: Annotated[
        str | None, typer.Option(help="The file's encoding, such as cp1252. Default: detected.")
    ] = None,
    expected: Annotated[str | None, typer.Option(help="The column of right answers.")] = None,
    name: Annotated[
        str | None,
        typer.Option(help="The name that identifies the batch. Default: the file's name."),
    ] = None,
    concurrency: Annotated[int, typer.Option(help="How many rows run at once.")] = 8,
    budget: Annotated[
        float | None, typer.Option(help="Dollars for the whole batch. Needs --max-cost.")
    ] = None,
    rate: Annotated[float | None, typer.Option(help="The most model calls per minute.")] = None,
    rerun: Annotated[list[str] | None, typer.Option(help="Restart rows with this reason.")] = None,
    resume: Annotated[
        list[str] | None,
        typer.Option("--continue", help="Resume rows with this reason from their last step."),
    ] = None,
    scheduler: Annotated[str | None, typer.Option(help="A Dask scheduler's address.")] = None,
    json: Json = False,
) -> None:
    """Answer a file of questions; run it again to resume. Exits with 3 if the budget ran out."""
    with plain_errors():
        from react_agent.batch.batch import run_batch
        from react_agent.cli.store import default_db
        from react_agent.monitoring.monitor import TerminationMonitor
        from react_agent.settings import load_settings

        settings, out = load_settings(), out or questions.with_suffix(".out.jsonl")
        portable = agent.portable(settings.model)
        monitor = TerminationMonitor(agent.db or default_db(), store_text=agent.store_text)
        with monitor, redirect_stdout(sys.stderr):  # Keep a tool's prints out of the summary.
            result = run_batch(
                partial(_build_executor, portable, settings.openai_base_url),
                questions,
                out=out,
                monitor=monitor,
                name=name,
                column=column,
                encoding=encoding,
                expected=expected,
                concurrency=concurrency,
                budget=budget,
                rate=rate,
                rerun=rerun or (),
                resume=resume or (),
                scheduler=scheduler,
            )
        if json:
            print(dump({"id": result.id, "stopped": result.stopped, **result.summary}))
        else:
            _print_summaries({result.id: result.summary})
            typer.echo(f"\nWrote {out}.", err=True)
        undone = counted(result.summary["by_reason"].get("not_run", 0), "row")
        if result.stopped == "budget":
            typer.echo(f"The budget left {undone} undone. Raise --budget and run again.", err=True)
            raise typer.Exit(STOPPED_EARLY)
        if result.stopped:
            raise SetupError(
                f"The batch stopped with {undone} undone. {result.stopped} "
                "Check the key, the model's name and the server, and run it again to resume."
            )


def compare(
    first: Annotated[Path, typer.Argument(help="The output file of one batch.")],
    second: Annotated[Path, typer.Argument(help="The output file of another batch.")],
    column: Column = None,
    json: Json = False,
) -> None:
    """Show two batches side by side. Lists the questions whose outcome changed."""
    from rich.console import Console

    from react_agent.batch.results import compare_batches
    from react_agent.views.summary import print_table

    with plain_errors():
        comparison = compare_batches(first, second, column=column)
    if json:
        print(dump(comparison))
        return
    names = [f"1: {first}", f"2: {second}"]
    _print_summaries(dict(zip(names, comparison["summaries"], strict=True)))
    changed = comparison["changed"]
    heading = f"{counted(len(changed), 'question')} changed"
    print_table(
        Console(), (heading, *names), (row.values() for row in changed[:_MAX_CHANGES_SHOWN])
    )


def _build_executor(agent: AgentOptions, base_url: str | None) -> "ReActExecutor":
    """Build the executor, here or on a Dask worker, where the worker's own key and server win."""
    if base_url:
        os.environ.setdefault("OPENAI_BASE_URL", base_url)
    return agent.build()


def _print_summaries(summaries: dict[str, dict[str, Any]]) -> None:
    from rich.console import Console

    from react_agent.views.summary import print_table

    columns = list(summaries.values())
    reasons = dict.fromkeys(reason for summary in columns for reason in summary["by_reason"])
    rows = [
        ["rows", *(s["rows"] for s in columns)],
        *([f"  {reason}", *(s["by_reason"].get(reason, 0) for s in columns)] for reason in reasons),
        ["iterations a row", *(f"{s['average_iterations']:.1f}" for s in columns)],
        ["seconds a row", *(f"{s['average_elapsed']:.1f}" for s in columns)],
        ["cost", *(money(s["total_cost"], "estimated_rows" in s) for s in columns)],
        ["right", *("-" if s["accuracy"] is None else f"{s['accuracy']:.1%}" for s in columns)],
    ]
    if any("average_score" in summary for summary in columns):
        scores = (summary.get("average_score") for summary in columns)
        rows.append(["score", *("-" if score is None else f"{score:.3g}" for score in scores)])
    print_table(Console(), ("Batch", *summaries), rows)
