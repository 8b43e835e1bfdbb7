"""Builds summaries, advice, plots and the HTML report from the runs in a store."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace
from functools import cached_property
from itertools import islice
from typing import Any

from react_agent.analysis import KEEP, plotting
from react_agent.analysis.calibration import ConfidenceBand, calibration
from react_agent.analysis.limits import LIMITS, LimitCurve, limit_curve
from react_agent.analysis.replay import Replay, replay
from react_agent.analysis.summary import Tally, summarise
from react_agent.errors import MissingExtraError, SetupError
from react_agent.monitoring.selection import Filters, Selection, check_group_by
from react_agent.monitoring.store import Store
from react_agent.termination.conditions import Condition

PLOTS = ("reasons", "timeline", "iterations", *LIMITS)
_RUNS_ON_A_PAGE, _RUNS_IN_A_NOTEBOOK = 1000, 10


class RunAnalysis:
    """Analyses the runs that match some filters. Its methods share one cached set of totals."""

    def __init__(self, store: Store, filters: Filters) -> None:
        self._store = store
        self._filters = {name: value for name, value in filters.items() if value is not None}
        self._all_runs = Selection.of(filters)
        # Advice on limits uses complete agent runs only, which excludes workflows, review loops
        # and continuations.
        self._agent_runs = replace(
            self._all_runs, names={"kind": frozenset(["agent"]), **self._all_runs.names}
        )

    def summary(self, group_by: str | None = None) -> dict[str, Any]:
        check_group_by(group_by)
        summary = summarise(self._tallies)
        if group_by:
            groups: dict[str, dict[str, Tally]] = defaultdict(dict)
            for (group, reason), tally in self._store.tally(self._all_runs, group_by).items():
                groups[str(group or "(none)")][reason] = tally
            summary["groups"] = {group: summarise(groups[group]) for group in sorted(groups)}
        return summary

    def curve(self, limit: str, keep: float = KEEP) -> LimitCurve:
        return limit_curve(self._agent_tallies, limit, keep)

    def replay(self, condition: Condition) -> Replay:
        return replay(self._store.records(self._agent_runs), condition)

    def calibration(self) -> list[ConfidenceBand]:
        return calibration(self._store.count_marks(self._all_runs))

    def plot(self, name: str) -> Any:
        if name not in PLOTS:
            raise SetupError(f"There is no plot {name!r}. Choose from: {', '.join(PLOTS)}.")
        plots = plotting()
        if name == "reasons":
            return plots.plot_reasons(self._tallies)
        if name == "timeline":
            return plots.plot_timeline(*self._store.timeline(self._all_runs))
        if name == "iterations":
            return plots.plot_iterations(self._agent_tallies)
        return plots.plot_limit_curve(self.curve(name))

    def html(self, *, whole_page: bool) -> str:
        from react_agent.views.html import render
        from react_agent.views.summary import headline_figures

        summary, curves = self.summary(), [self.curve(name) for name in LIMITS]
        names = ["reasons", "timeline", "iterations", *(c.name for c in curves if c.recommended)]
        plots, no_plots = {}, None
        try:
            plots = {name: self.plot(name)._repr_svg_() for name in names if self._tallies}
        except MissingExtraError as error:
            no_plots = str(error)
        latest = _RUNS_ON_A_PAGE if whole_page else _RUNS_IN_A_NOTEBOOK
        return render(
            "page.html" if whole_page else "report.html",
            summary=summary,
            figures=headline_figures(summary),
            filters=self._filters,
            curves=curves,
            bands=self.calibration(),
            plots=plots,
            no_plots=no_plots,
            records=list(islice(self._store.records(self._all_runs, newest_first=True), latest)),
        )

    @cached_property
    def _tallies(self) -> dict[str, Tally]:
        return self._by_reason(self._all_runs)

    @cached_property
    def _agent_tallies(self) -> dict[str, Tally]:
        return self._by_reason(self._agent_runs)

    def _by_reason(self, selection: Selection) -> dict[str, Tally]:
        return {reason: tally for (_, reason), tally in self._store.tally(selection, None).items()}
