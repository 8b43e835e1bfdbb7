"""Renders the report, as an interactive page or as a static view for a notebook."""

import heapq
from base64 import b64encode
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from hashlib import sha256
from importlib.resources import files
from typing import Any

from react_agent.records import RunRecord
from react_agent.views.colours import reason_colours
from react_agent.views.html import render
from react_agent.views.report import listing, terms
from react_agent.views.summary import MAX_BUDGETS, accuracy_text, headline_figures, reason_rows

# These are joined into one module, so each may use the names that those before it declare.
_SCRIPTS = ("elements.js", "search.js", "timeline.js", "run.js", "explorer.js")
_MAX_GROUPS = 50


@dataclass(frozen=True)
class Overview:
    """What the report says about all the selected runs together."""

    filters: str
    """The filters in words, or an empty string."""
    summary: dict[str, Any]
    curves: Sequence[Any]
    bands: Sequence[Any]
    budgets: Sequence[dict[str, Any]]
    plots: dict[str, str]
    """SVG drawings, by the plot's name."""
    why_no_plots: str | None


def render_page(
    overview: Overview,
    runs: listing.RunListing,
    groups: dict[str, dict[str, Any]],
    chosen: str | None,
) -> str:
    """`groups` holds, for each way of grouping, the summary of each group.

    The `chosen` way is shown whole, and the others have only their largest groups.
    """
    folder = files("react_agent.views") / "templates" / "report"
    script = "\n".join((folder / name).read_text("utf-8") for name in _SCRIPTS)
    return render(
        "report/page.html",
        **_overview_values(overview),
        interactive=True,
        groups={by: found if by == chosen else _largest(found) for by, found in groups.items()},
        group_counts={by: len(found) for by, found in groups.items()},
        accuracy_text=accuracy_text,
        group_filters=_group_filters,
        runs=runs,
        limits=listing,
        script=script,
        script_hash=b64encode(sha256(script.encode()).digest()).decode(),
    )


def render_notebook_view(overview: Overview, latest: Sequence[RunRecord]) -> str:
    values = _overview_values(overview)
    return render("report/notebook.html", **values, interactive=False, records=latest)


def _overview_values(overview: Overview) -> dict[str, Any]:
    by_reason = overview.summary["by_reason"]
    return vars(overview) | {
        "max_budgets": MAX_BUDGETS,
        "made": datetime.now(UTC),
        "reason_rows": reason_rows(overview.summary),
        "level": {"level": "outermost"} if "outermost" in overview.summary else {},
        "figures": headline_figures(overview.summary),
        "colours": reason_colours(by_reason),
        "meanings": {r: terms.REASONS.get(r, terms.CUSTOM_REASON) for r in by_reason},
    }


def _largest(groups: dict[str, Any]) -> dict[str, Any]:
    kept = heapq.nlargest(_MAX_GROUPS, groups, key=lambda name: groups[name]["total_runs"])
    return {name: groups[name] for name in sorted(kept)}


def _group_filters(group_by: str, group: str) -> dict[str, str]:
    """Return the values for the page's form that select one group's runs."""
    if group_by not in ("day", "week"):
        return {group_by: group}
    first = date.fromisoformat(group)  # For a week, this is its Monday.
    return {"from": str(first), "to": str(first + timedelta(6 if group_by == "week" else 0))}
