"""Gathers what the HTML report shows from the runs in a store."""

from itertools import islice
from typing import Any

from react_agent.analysis.limits import LIMITS
from react_agent.errors import MissingExtraError
from react_agent.monitoring.run_analysis import RunAnalysis
from react_agent.monitoring.selection import Selection, check_group_by
from react_agent.monitoring.store import Store
from react_agent.views.report.listing import MAX_RUNS, RunListing
from react_agent.views.report.page import Overview, render_notebook_view, render_page

_RUNS_IN_A_NOTEBOOK = 10


def report_page(analysis: RunAnalysis, group_by: str | None) -> str:
    check_group_by(group_by)
    runs = RunListing(analysis.store.records(analysis.selection, newest_first=True))
    overview = _overview(analysis)
    left_out = runs.listed < overview.summary["total_runs"]
    if overview.filters or left_out:
        _add_descendants(analysis.store, runs)
    # Runs that were evicted from memory can still be grouped by name and model, but not otherwise.
    were_evicted = left_out and runs.listed < MAX_RUNS
    offered = ("name", "model") if were_evicted else ("name", "model", "tag", "week")
    return render_page(overview, runs, _groups(analysis, group_by, offered), group_by)


def notebook_view(analysis: RunAnalysis) -> str:
    newest = analysis.store.records(analysis.selection, newest_first=True)
    return render_notebook_view(_overview(analysis), list(islice(newest, _RUNS_IN_A_NOTEBOOK)))


def _overview(analysis: RunAnalysis) -> Overview:
    summary, curves = analysis.report_summary(), [analysis.curve(name) for name in LIMITS]
    names = ["timeline", "iterations", *(curve.name for curve in curves if curve.recommended)]
    plots, why_no_plots = {}, None
    try:
        plots = {name: analysis.plot(name)._repr_svg_() for name in names if summary["total_runs"]}
    except MissingExtraError as error:
        why_no_plots = str(error)
    filters = analysis.selection.in_words()
    bands, budgets = analysis.calibration(), analysis.budgets()
    return Overview(filters, summary, curves, bands, budgets, plots, why_no_plots)


def _groups(
    analysis: RunAnalysis, chosen: str | None, offered: tuple[str, ...]
) -> dict[str, dict[str, Any]]:
    """Return the `chosen` grouping, and then those of `offered` that have more than one group."""
    found = {chosen: analysis.groups(chosen)} if chosen else {}
    for name in offered:
        if name != chosen and len(groups := analysis.groups(name)) > 1:
            found[name] = groups
    return found


def _add_descendants(store: Store, runs: RunListing) -> None:
    """Complete the listed runs' trees with the children that were not selected themselves."""
    parents = set(runs.ids)
    while parents:
        parents = runs.add_children(store.records(Selection.of({"parent_id": parents})))
