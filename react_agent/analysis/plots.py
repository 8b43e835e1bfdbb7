"""The plots, as matplotlib figures that are legible on a light or a dark page."""

import io
import warnings
from collections import Counter
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

import matplotlib
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from react_agent.analysis.limits import LimitCurve
from react_agent.analysis.summary import Tally
from react_agent.records import FINISHED
from react_agent.views.text import plain

_GREY, _FINISHED = "#7d8590", "#2da44e"
_STOPPED = ("#d4880f", "#cf4b4b", "#8b6fd6", "#3b8eda", "#c65fa8", "#9c7b5a", "#2fa7a7")
_UNITS = {"max_iterations": "iterations", "max_execution_time": "seconds", "max_cost": "dollars"}
_MAX_REASONS = 15


class Plot(Figure):
    """A figure that a notebook can display, with or without pyplot."""

    def _repr_svg_(self) -> str:
        drawing = io.StringIO()
        # Keep labels as SVG text, since the browser may have fonts that matplotlib lacks.
        with matplotlib.rc_context({"svg.fonttype": "none"}), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph")
            self.savefig(drawing, format="svg", transparent=True, metadata={"Date": None})
        return drawing.getvalue()


def _new_plot(title: str, x: str = "", y: str = "") -> tuple[Plot, Any]:
    figure = Plot(figsize=(5.6, 3.1), layout="constrained")
    axes = figure.subplots()
    axes.set_title(title, color=_GREY, loc="left", fontweight="bold")
    axes.set_xlabel(x, color=_GREY)
    axes.set_ylabel(y, color=_GREY)
    axes.tick_params(colors=_GREY)
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[:].set_color(_GREY)
    return figure, axes


def plot_reasons(by_reason: dict[str, Tally]) -> Plot:
    figure, axes = _new_plot("Why runs stopped", x="runs")
    colours = _colours(Counter({reason: tally.runs for reason, tally in by_reason.items()}))
    reasons = list(colours)[::-1]
    counts = [by_reason[reason].runs for reason in reasons]
    bars = axes.barh(range(len(reasons)), counts, color=[colours[r] for r in reasons], height=0.6)
    axes.set_yticks(range(len(reasons)), map(_label, reasons))
    axes.bar_label(bars, fmt="{:,.0f}", padding=3, color=_GREY)
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    axes.margins(x=0.12)
    return figure


def plot_timeline(counts: Counter[tuple[int, str]], width: int) -> Plot:
    """`counts` holds the runs by (start of period, reason). A period lasts `width` seconds."""
    figure, axes = _new_plot("Reasons over time (UTC)", y="runs")
    totals: Counter[str] = Counter()
    for (_, reason), runs in counts.items():
        totals[reason] += runs
    starts = sorted({start for start, _ in counts})
    moments = [datetime.fromtimestamp(start, UTC) for start in starts]
    bottoms = [0] * len(starts)
    for reason, colour in _colours(totals).items():
        heights = [counts[start, reason] for start in starts]
        options = {"align": "edge", "color": colour, "label": _label(reason)}
        axes.bar(moments, heights, 0.9 * width / 86400, bottoms, **options)
        bottoms = [a + b for a, b in zip(bottoms, heights, strict=True)]
    if starts:
        ends = (starts[0] - 3 * width, starts[-1] + 4 * width)
        axes.set_xlim(*(datetime.fromtimestamp(end, UTC) for end in ends))
        axes.xaxis.set_major_locator(locator := AutoDateLocator(UTC, 3, 7))
        axes.xaxis.set_major_formatter(ConciseDateFormatter(locator, UTC))
    axes.yaxis.set_major_locator(MaxNLocator(5, integer=True))
    _legend(axes)
    return figure


def plot_iterations(by_reason: dict[str, Tally]) -> Plot:
    figure, axes = _new_plot("Iterations per run", x="iterations", y="runs")
    below: Counter[float] = Counter()
    for label, colour, finished in (("finished", _FINISHED, True), ("stopped", _STOPPED[0], False)):
        chosen = (t.iterations for r, t in by_reason.items() if (r in FINISHED) is finished)
        if runs := sum(chosen, Counter[float]()):
            bottoms = [below[value] for value in runs]
            axes.bar(list(runs), list(runs.values()), bottom=bottoms, color=colour, label=label)
            below += runs
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(8, integer=True, min_n_ticks=1))
    _legend(axes)
    return figure


def plot_limit_curve(curve: LimitCurve) -> Plot:
    figure, axes = _new_plot(f"Runs that finish, by {curve.name}", x=_UNITS[curve.name])
    limits, shares = [p.limit for p in curve.points], [p.share for p in curve.points]
    marker = "o" if len(limits) < 30 else ""
    axes.step(limits, shares, where="post", color=_FINISHED, marker=marker, label="finished")
    if any(point.unknown for point in curve.points):
        best = [point.share + point.unknown / curve.runs for point in curve.points]
        style = {"step": "post", "color": _GREY, "alpha": 0.25, "linewidth": 0}
        axes.fill_between(limits, shares, best, label="unknown", **style)
    if curve.recommended is not None:
        axes.axvline(curve.recommended, color=_GREY, linestyle=":", label="enough")
    whole = curve.name == "max_iterations"
    axes.xaxis.set_major_locator(MaxNLocator(8 if whole else 4, integer=whole, min_n_ticks=1))
    axes.set_ylim(0, 1.04)
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    _legend(axes)
    return figure


def plot_scores(scores: Sequence[float], thresholds: Sequence[float]) -> Plot:
    figure, axes = _new_plot("Scores by round", x="round", y="score")
    rounds = range(1, len(scores) + 1)
    axes.plot(rounds, scores, color=_FINISHED, marker="o", label="score")
    if thresholds:
        axes.plot(rounds, thresholds, color=_GREY, linestyle=":", marker="_", label="to pass")
    axes.set_xticks(rounds)
    axes.set_ylim(0, 1.1 * max([1, *scores, *thresholds]))
    _legend(axes)
    return figure


def _colours(counts: Counter[str]) -> dict[str, str]:
    """Assign colours to the most common reasons, so that every plot uses the same ones."""
    reasons = sorted(counts, key=lambda reason: (-counts[reason], reason))[:_MAX_REASONS]
    stops = iter(_STOPPED * _MAX_REASONS)
    return {reason: _FINISHED if reason in FINISHED else next(stops) for reason in reasons}


def _label(reason: str) -> str:
    # Matplotlib would render text between two dollar signs as a formula.
    return plain(reason)[:28].replace("$", r"\$")


def _legend(axes: Any) -> None:
    if axes.get_legend_handles_labels()[0]:
        axes.legend(frameon=False, labelcolor=_GREY, loc="upper left", bbox_to_anchor=(1, 1))
