"""Formats a summary's headline figures, and prints summaries as terminal tables."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from react_agent.views.text import counted, measured, money, percent, plain, summary_cost

MAX_BUDGETS = 50


class Figure(NamedTuple):
    """A headline figure. `outcome` names the page's filter that lists the runs it counts."""

    value: str
    label: str
    outcome: str | None = None


class ReasonRow(NamedTuple):
    reason: str
    runs: int
    share: float
    nested: int


def reason_rows(summary: dict[str, Any]) -> list[ReasonRow]:
    """Each reason's outermost runs and their share, and apart from them its nested runs."""
    outer = summary.get("outermost", summary)
    counts, shares = outer["by_reason"], outer["shares"]
    rows = (
        ReasonRow(
            reason, counts.get(reason, 0), shares.get(reason, 0), runs - counts.get(reason, 0)
        )
        for reason, runs in summary["by_reason"].items()
    )
    return sorted(rows, key=lambda row: -row.runs)


def headline_figures(summary: dict[str, Any]) -> list[Figure]:
    """Counts and rates are those of the outermost runs. Tokens and money are those of all."""
    outer = summary.get("outermost", summary)
    nested = summary["total_runs"] - outer["total_runs"]
    runs = ("run" if outer["total_runs"] == 1 else "runs") + (
        f", with {nested:,} nested" * bool(nested)
    )
    unanswered, unpriced = summary["unanswered"], summary["unpriced_runs"]
    at_least = "at least " if unpriced else ""
    lost = money(unanswered["cost"], bool(summary["estimated_runs"]))
    wasted = f", for {at_least}{lost}" if unanswered["cost"] and not nested else ""
    doubts = {"unpriced": unpriced, "estimated": summary["estimated_runs"]}
    notes = ", ".join(f"{counted(runs, 'run')} {doubt}" for doubt, runs in doubts.items() if runs)
    cost_label = f"({notes})" if notes else "spent"
    shown = [
        Figure(f"{outer['total_runs']:,}", runs, ""),
        Figure(percent(outer["stopped_early"]), "stopped early", "stopped"),
        Figure(f"{outer['average_iterations']:.1f}", "iterations on average"),
        Figure(f"{summary['input_tokens'] + summary['output_tokens']:,}", "tokens"),
        Figure(summary_cost(summary), cost_label),
        Figure(f"{outer['unanswered']['runs']:,}", f"gave no answer{wasted}", "unanswered"),
    ]
    if marked := summary["marked_runs"]:
        shown.append(Figure(percent(summary["accuracy"]), f"right, of {marked:,} marked", "right"))
    return shown


def accuracy_text(summary: dict[str, Any]) -> str:
    marked = summary["marked_runs"]
    return f"{percent(summary['accuracy'])} of {marked:,}" if marked else "-"


def print_table(console: Console, headings: Iterable[str], rows: Iterable[Iterable[Any]]) -> None:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for place, heading in enumerate(headings):
        table.add_column(
            Text(plain(heading)), justify="right" if place else "left", overflow="fold"
        )
    for row in rows:
        table.add_row(*(Text(plain(cell)) for cell in row))
    if table.row_count:
        console.print("", table)


def print_summary(console: Console, summary: dict[str, Any]) -> None:
    figures = (f"{figure.value} {figure.label}" for figure in headline_figures(summary))
    console.print(Text(" · ".join(figures), "bold"))
    headings = ("Reason", "Runs", "Share", "Nested")[: 4 if "outermost" in summary else 3]
    reasons = (
        (row.reason, f"{row.runs:,}", percent(row.share), f"{row.nested:,}")[: len(headings)]
        for row in reason_rows(summary)
    )
    print_table(console, headings, reasons)
    percentiles, about = summary["percentiles"], summary["estimated_runs"] > 0
    print_table(
        console,
        ("Per run", *percentiles["cost"]),
        (
            (name, *(measured(name, v, about) for v in row.values()))
            for name, row in percentiles.items()
        ),
    )
    print_table(console, ("Tool", "Failures"), summary["tool_failures"].items())
    print_groups(console, summary.get("groups", {}))


def print_groups(console: Console, groups: dict[str, dict[str, Any]]) -> None:
    """Print a table that compares several summaries, one in each row."""
    rows = (
        (
            name,
            f"{group['total_runs']:,}",
            percent(group["stopped_early"]),
            f"{group['average_iterations']:.1f}",
            summary_cost(group, "mean_cost"),
            summary_cost(group),
            accuracy_text(group),
            ", ".join(f"{reason} {share:.0%}" for reason, share in group["shares"].items()),
        )
        for name, group in groups.items()
    )
    headings = ("Group", "Runs", "Stopped early", "Iterations", "Mean cost", "Cost", "Right")
    print_table(console, (*headings, "Reasons"), rows)


def print_budgets(console: Console, budgets: list[dict[str, Any]]) -> None:
    amounts = ("max_cost", "spent", "remaining")
    rows = (
        (one["name"], one["period"] or "-", *(money(one[amount]) for amount in amounts))
        for one in budgets[:MAX_BUDGETS]
    )
    print_table(console, ("Budget", "Period", "Cap", "Spent", "Remaining"), rows)
    if len(budgets) > MAX_BUDGETS:
        console.print(f"--json lists all {len(budgets):,} budgets.")
