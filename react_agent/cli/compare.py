"""The `compare` command, which says whether one batch is better than another."""

from pathlib import Path
from typing import Annotated, Any

import typer

from react_agent.cli.batch import Column, print_summaries
from react_agent.cli.exits import CHECK_FAILED, plain_errors
from react_agent.cli.options import Json
from react_agent.errors import SetupError
from react_agent.serialising import dump
from react_agent.views.text import counted

_MAX_CHANGES_SHOWN = 50


def compare(
    first: Annotated[Path, typer.Argument(help="The output file of a batch before a change.")],
    second: Annotated[Path, typer.Argument(help="The output file of a batch after it.")],
    column: Column = None,
    group_by: Annotated[str | None, typer.Option(help="An input column to split by.")] = None,
    fail_if_worse: Annotated[
        bool, typer.Option("--fail-if-worse", help="Exit with 5 if the second is worse.")
    ] = False,
    json: Json = False,
) -> None:
    """Say whether the second batch is better than the first, and list what changed."""
    with plain_errors():
        from react_agent.batch.comparison import compare_batches

        comparison = compare_batches(first, second, column=column, group_by=group_by)
        if json:
            print(dump(comparison))
        else:
            _print_comparison(comparison, [f"1: {first}", f"2: {second}"], group_by)
        if fail_if_worse and not comparison["questions"]:
            raise SetupError("--fail-if-worse needs questions that are graded in both batches.")
    if fail_if_worse and comparison["verdict"] == "worse":
        raise typer.Exit(CHECK_FAILED)


def _print_comparison(comparison: dict[str, Any], names: list[str], group_by: str | None) -> None:
    from rich.console import Console

    from react_agent.views.summary import print_table

    console, changed = Console(), comparison["changed"]
    print_summaries(dict(zip(names, comparison["summaries"], strict=True)))
    order = ["broken", "fixed", None]
    shown = sorted(changed, key=lambda one: order.index(one["change"]))[:_MAX_CHANGES_SHOWN]
    print_table(
        console,
        (f"{counted(len(changed), 'question')} changed", *names, ""),
        ([value or "" for value in one.values()] for one in shown),
    )
    groups = (
        (
            name,
            one["questions"],
            one["fixed"],
            one["broken"],
            f"{one['p_value']:.2g}",
            one["verdict"],
        )
        for name, one in comparison.get("groups", {}).items()
    )
    print_table(console, (group_by or "", "Questions", "Fixed", "Broken", "p", "Verdict"), groups)
    counts = (
        "Verdict: {verdict}. {fixed} fixed and {broken} broken of {questions}, p = {p_value:.2g}."
    )
    typer.echo(f"\n{counts.format_map(comparison)}")
    if unpaired := comparison["unpaired"]:
        typer.echo(f"That leaves out {counted(unpaired, 'question')} not graded in both batches.")
