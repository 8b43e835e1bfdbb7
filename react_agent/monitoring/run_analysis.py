"""Builds summaries, advice and plots from the runs in a store."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace
from functools import cached_property
from typing import Any

from react_agent.analysis import KEEP, plotting
from react_agent.analysis.calibration import ConfidenceBand, calibration
from react_agent.analysis.limits import LIMITS, LimitCurve, limit_curve
from react_agent.analysis.replay import Replay, replay
from react_agent.analysis.summary import Tally, summarise
from react_agent.errors import SetupError
from react_agent.monitoring.selection import Filters, Selection, check_group_by
from react_agent.monitoring.store import GroupedTallies, Store
from react_agent.termination.conditions import Condition

PLOTS = ("reasons", "timeline", "iterations", *LIMITS)


class RunAnalysis:
    """Analyses the runs that match some filters. Its methods share one cached set of totals."""

    def __init__(self, store: Store, filters: Filters) -> None:
        self.store = store
        self.selection = Selection.of(filters)
        # Advice on limits uses complete agent runs only, which excludes workflows, review loops
        # and continuations.
        self._agent_runs = replace(
            self.selection, names={"kind": frozenset(["agent"]), **self.selection.names}
        )

    def summary(self, group_by: str | None = None) -> dict[str, Any]:
        check_group_by(group_by)
        summary = summarise(self._tallies)
        if group_by:
            summary["groups"] = self.groups(group_by)
        return summary

    def report_summary(self, group_by: str | None = None) -> dict[str, Any]:
        """The summary, with that of the `outermost` runs if nested ones would dilute its rates."""
        summary, tallies = self.summary(group_by), self._tallies
        nested = _by_reason(self.store.tally(replace(self.selection, only_nested=True), None))
        outer = {reason: tally - nested.get(reason, Tally()) for reason, tally in tallies.items()}
        outer = {reason: tally for reason, tally in outer.items() if tally.runs > 0}
        return summary | ({"outermost": summarise(outer)} if nested and outer else {})

    def groups(self, group_by: str) -> dict[str, dict[str, Any]]:
        """Return the summary of each group, in order of the groups' names."""
        groups: dict[str, dict[str, Tally]] = defaultdict(dict)
        for (group, reason), tally in self.store.tally(self.selection, group_by).items():
            groups[str(group or "(none)")][reason] = tally
        return {group: summarise(groups[group]) for group in sorted(groups)}

    def curve(self, limit: str, keep: float = KEEP) -> LimitCurve:
        tallies = self._agent_tallies
        others = sum(t.runs for t in self._tallies.values()) - sum(t.runs for t in tallies.values())
        return limit_curve(tallies, limit, keep, others)

    def replay(self, condition: Condition) -> Replay:
        return replay(self.store.records(self._agent_runs), condition)

    def calibration(self) -> list[ConfidenceBand]:
        return calibration(self.store.count_marks(self.selection))

    def budgets(self) -> list[dict[str, Any]]:
        """Return each shared budget in its latest period, most spent first. No filter applies."""
        statements = self.store.storage.ledger.statements()
        return [one.as_numbers() for one in sorted(statements, key=lambda s: (-s.spent, s.name))]

    def plot(self, name: str) -> Any:
        if name not in PLOTS:
            raise SetupError(f"There is no plot {name!r}. Choose from: {', '.join(PLOTS)}.")
        plots = plotting()
        if name == "reasons":
            return plots.plot_reasons(self._tallies)
        if name == "timeline":
            return plots.plot_timeline(*self.store.timeline(self.selection))
        if name == "iterations":
            return plots.plot_iterations(self._agent_tallies)
        return plots.plot_limit_curve(self.curve(name))

    @cached_property
    def _tallies(self) -> dict[str, Tally]:
        return _by_reason(self.store.tally(self.selection, None))

    @cached_property
    def _agent_tallies(self) -> dict[str, Tally]:
        return _by_reason(self.store.tally_with_needs(self._agent_runs))


def _by_reason(grouped: GroupedTallies) -> dict[str, Tally]:
    return {reason: tally for (_, reason), tally in grouped.items()}
