"""The plots, as matplotlib figures that are legible on a light or a dark page."""

import io
import math
import warnings
from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from functools import partial
from itertools import accumulate
from typing import Any, NamedTuple

import matplotlib
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from react_agent.analysis.limits import LIMITS, LimitCurve
from react_agent.analysis.summary import Tally
from react_agent.records import FINISHED
from react_agent.views.colours import GREEN, GREY, reason_colours
from react_agent.views.text import counted, measured, percent, plain

_UNITS = {"max_iterations": "iterations", "max_execution_time": "seconds", "max_cost": "dollars"}
_MAX_BARS, _MAX_LEGEND_ENTRIES, _MAX_LABEL_LENGTH = 30, 10, 24
_OUTLIER_FACTOR = 4


class _Series(NamedTuple):
    """A reason to draw, or all the rare reasons together."""

    label: str
    colour: str
    reasons: list[str]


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
    axes.set_title(title, color=GREY, loc="left", fontweight="bold")
    axes.set_xlabel(x, color=GREY)
    axes.set_ylabel(y, color=GREY)
    axes.tick_params(colors=GREY)
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[:].set_color(GREY)
    return figure, axes


def plot_reasons(by_reason: dict[str, Tally]) -> Plot:
    figure, axes = _new_plot("Why runs stopped", x="runs")
    runs = {reason: tally.runs for reason, tally in by_reason.items()}
    series = _series(runs, _MAX_BARS)[::-1]
    figure.set_figheight(max(figure.get_figheight(), 1 + 0.22 * len(series)))
    counts = [sum(runs[reason] for reason in one.reasons) for one in series]
    bars = axes.barh(range(len(series)), counts, color=[one.colour for one in series], height=0.6)
    axes.set_yticks(range(len(series)), [one.label for one in series])
    axes.bar_label(bars, fmt="{:,.0f}", padding=3, color=GREY)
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
    for label, colour, reasons in _series(totals, _MAX_LEGEND_ENTRIES):
        heights = [sum(counts[start, reason] for reason in reasons) for start in starts]
        options = {"align": "edge", "color": colour, "label": label}
        axes.bar(moments, heights, 0.9 * width / 86400, bottoms, **options)
        bottoms = [a + b for a, b in zip(bottoms, heights, strict=True)]
    if starts:
        ends = (starts[0] - 3 * width, starts[-1] + 4 * width)
        axes.set_xlim(*(datetime.fromtimestamp(end, UTC) for end in ends))
        axes.set_ylim(0, 1.05 * max(bottoms))
        axes.xaxis.set_major_locator(locator := AutoDateLocator(UTC, 3, 7))
        axes.xaxis.set_major_formatter(ConciseDateFormatter(locator, UTC))
    axes.yaxis.set_major_locator(MaxNLocator(5, integer=True))
    _legend(axes)
    return figure


def plot_iterations(by_reason: dict[str, Tally]) -> Plot:
    figure, axes = _new_plot("Iterations per run", x="iterations", y="runs")
    everything = sum((tally.iterations for tally in by_reason.values()), Counter[float]())
    edge = _last_ordinary_value(everything)
    below: Counter[float] = Counter()
    for label, colour, finished in (("finished", GREEN, True), ("stopped", GREY, False)):
        chosen = (t.iterations for r, t in by_reason.items() if (r in FINISHED) is finished)
        runs = Counter({k: n for k, n in sum(chosen, Counter[float]()).items() if k <= edge})
        if runs:
            bottoms = [below[value] for value in runs]
            axes.bar(list(runs), list(runs.values()), bottom=bottoms, color=colour, label=label)
            below += runs
    if beyond := everything.total() - below.total():
        _note(axes, f"Off the axis: {counted(beyond, 'run')}, at up to {max(everything):,}.")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(8, integer=True, min_n_ticks=1))
    _legend(axes)
    return figure


def plot_limit_curve(curve: LimitCurve) -> Plot:
    figure, axes = _new_plot(f"Runs that finish, by {curve.name}", x=_UNITS[curve.name])
    figure.set_figwidth(4.6)  # It has no legend beside it.
    shown = partial(measured, LIMITS[curve.name].measure)
    finished: Counter[float] = Counter()
    earlier = 0
    for point in curve.points:
        finished[point.limit], earlier = point.finished - earlier, point.finished
    edge = _last_ordinary_value(finished)
    points = [point for point in curve.points if point.limit <= edge]
    limits, shares = [point.limit for point in points], [point.share for point in points]
    marker = "o" if len(limits) < 30 else ""
    axes.step(limits, shares, where="post", color=GREEN, marker=marker, label="finished")
    if any(point.unknown for point in points):
        best = [point.share + point.unknown / curve.runs for point in points]
        style = {"step": "post", "color": GREY, "alpha": 0.25, "linewidth": 0}
        axes.fill_between(limits, shares, best, label="unknown", **style)
    notes = []
    if len(points) < len(curve.points):
        limit, share = shown(curve.points[-1].limit), percent(curve.points[-1].share)
        notes.append(f"Off the axis, the curve ends at {limit} and {share}.")
    if curve.recommended is not None and curve.recommended <= _OUTLIER_FACTOR * edge:
        axes.axvline(curve.recommended, color=GREY, linestyle=":", label="recommended")
    elif curve.recommended is not None:
        notes.append(f"The recommended limit, {shown(curve.recommended)}, is off the axis.")
    _note(axes, *notes)
    whole = curve.name == "max_iterations"
    axes.xaxis.set_major_locator(MaxNLocator(8 if whole else 4, integer=whole, min_n_ticks=1))
    axes.set_ylim(0, 1.04)
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    _legend(axes, inside=True)
    return figure


def plot_scores(scores: Sequence[float], thresholds: Sequence[float]) -> Plot:
    figure, axes = _new_plot("Scores by round", x="round", y="score")
    rounds = range(1, len(scores) + 1)
    axes.plot(rounds, scores, color=GREEN, marker="o", label="score")
    if thresholds:
        axes.plot(rounds, thresholds, color=GREY, linestyle=":", marker="_", label="to pass")
    axes.set_xticks(rounds)
    axes.set_ylim(0, 1.1 * max([1, *scores, *thresholds]))
    _legend(axes)
    return figure


def _series(runs: Mapping[str, int], most: int) -> list[_Series]:
    """Return at most `most` series, of which the last stands for any reasons that do not fit."""
    colours = reason_colours(runs)
    reasons = list(colours)
    rare = reasons[most - 1 :] if len(reasons) > most else []
    common = reasons[: len(reasons) - len(rare)]
    series = [_Series(_label(reason), colours[reason], [reason]) for reason in common]
    return [*series, _Series(f"{len(rare):,} other reasons", GREY, rare)] if rare else series


def _last_ordinary_value(runs: Counter[float]) -> float:
    """Return where to end an axis, so that outliers do not squeeze the other runs into a corner.

    That is the highest key of `runs` that is within a few times their 90th percentile.
    """
    rank = 0.9 * (runs.total() - 1)
    values = sorted(runs)
    seen = accumulate(runs[value] for value in values)
    typical = next((v for v, n in zip(values, seen, strict=True) if n > rank), 0)
    ceiling = _OUTLIER_FACTOR * typical or math.inf
    return max((value for value in values if value <= ceiling), default=0)


def _label(reason: str) -> str:
    text = plain(reason)
    if len(text) > _MAX_LABEL_LENGTH:  # Keep both ends, since either may tell reasons apart.
        half = _MAX_LABEL_LENGTH // 2
        text = f"{text[:half]}…{text[-half:]}"
    # Matplotlib leaves a label out of the legend if it starts with an underscore.
    return _literal(f" {text}" if text.startswith("_") else text)


def _note(axes: Any, *sentences: str) -> None:
    """Write sentences under the x axis."""
    axes.xaxis.label.set_text("\n".join([axes.get_xlabel(), *map(_literal, sentences)]))


def _literal(text: str) -> str:
    """Escape dollar signs, between which matplotlib would render a formula."""
    return text.replace("$", r"\$")


def _legend(axes: Any, *, inside: bool = False) -> None:
    place = {"loc": "best"} if inside else {"loc": "upper left", "bbox_to_anchor": (1, 1)}
    if axes.get_legend_handles_labels()[0]:
        axes.legend(frameon=False, labelcolor=GREY, **place)
