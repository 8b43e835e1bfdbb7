"""The `batch` command, which answers a file of questions."""

import os
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from react_agent.cli.exits import CHECK_FAILED, STOPPED_EARLY, plain_errors
from react_agent.cli.options import AgentOptions, Json, with_agent_options
from react_agent.errors import SetupError
from react_agent.serialising import dump
from react_agent.views.text import counted, money

if TYPE_CHECKING:
    from react_agent.execution.executor import ReActExecutor

Column = Annotated[str | None, typer.Option(help="The column of questions.")]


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
    repeats: Annotated[int, typer.Option(help="How many times each question runs.")] = 1,
    min_accuracy: Annotated[
        float | None, typer.Option(min=0, max=1, help="Exit with 5 under this share, such as 0.8.")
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
                repeats=repeats,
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
            print_summaries({result.id: result.summary})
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
        if min_accuracy is not None:
            _check_accuracy(result.summary["accuracy"], min_accuracy)


def _build_executor(agent: AgentOptions, base_url: str | None) -> "ReActExecutor":
    """Build the executor, here or on a Dask worker, where the worker's own key and server win."""
    if base_url:
        os.environ.setdefault("OPENAI_BASE_URL", base_url)
    return agent.build()


def _check_accuracy(accuracy: float | None, least: float) -> None:
    if accuracy is None:
        raise SetupError("--min-accuracy needs graded rows. Name the answers with --expected.")
    if accuracy < least:
        typer.echo(f"The accuracy, {accuracy:.1%}, is under {least:.1%}.", err=True)
        raise typer.Exit(CHECK_FAILED)


def print_summaries(summaries: dict[str, dict[str, Any]]) -> None:
    """Print batches side by side, each under its name."""
    from rich.console import Console

    from react_agent.views.summary import print_table

    columns = list(summaries.values())

    def line(label: str, key: str, show: Callable[[Any], str]) -> list[list[str]]:
        values = [summary.get(key) for summary in columns]
        shown = [label, *("-" if value is None else show(value) for value in values)]
        return [shown] if any(value is not None for value in values) else []

    def lines(key: str, indent: str, missing: Any) -> list[list[Any]]:
        names = dict.fromkeys(name for summary in columns for name in summary.get(key, ()))
        found = [[s.get(key, {}).get(name, missing) for s in columns] for name in names]
        shown = [[f"{v:.3g}" if isinstance(v, float) else v for v in values] for values in found]
        return [[indent + name, *values] for name, values in zip(names, shown, strict=True)]

    has_repeats = any(summary["pass_all"] != summary["accuracy"] for summary in columns)
    rows = [
        *line("rows", "rows", str),
        *lines("by_reason", "  ", 0),
        *line("reused", "reused", str),
        *line("iterations a row", "average_iterations", "{:.1f}".format),
        *line("seconds a row", "average_elapsed", "{:.1f}".format),
        ["cost", *(money(s["total_cost"], "estimated_rows" in s) for s in columns)],
        *line("  of grading", "grader_cost", money),
        *line("right", "accuracy", "{:.1%}".format),
        *line("  95% interval", "accuracy_interval", "{0[0]:.1%} to {0[1]:.1%}".format),
        *(line("  every time", "pass_all", "{:.1%}".format) if has_repeats else []),
        *line("ungraded", "ungraded", str),
        *line("score", "average_score", "{:.3g}".format),
        *lines("metrics", "", "-"),
    ]
    print_table(Console(), ("Batch", *summaries), rows)
