from decimal import Decimal

import pytest

from react_agent import RunRecord, TerminationMonitor, Usage
from react_agent.views.colours import reason_colours


def test_no_two_reasons_share_a_colour():
    reasons = ["final_answer", "quality_met", "quality_met_relaxed", *map(str, range(300))]
    assert len(set(reason_colours(dict.fromkeys(reasons, 1)).values())) == len(reasons)


@pytest.mark.parametrize(("plot", "note"), [("reasons", "11 other"), ("timeline", "31 other")])
def test_reasons_that_do_not_fit_are_counted_together(plot, note):
    monitor = TerminationMonitor()
    for number in range(40):
        monitor.log_termination(f"_mine {number}")
    (axes,) = monitor.plot(plot).axes
    is_timeline = plot == "timeline"
    labels = axes.get_legend().get_texts() if is_timeline else axes.get_yticklabels()
    assert sum(bar.get_height() if is_timeline else bar.get_width() for bar in axes.patches) == 40
    assert len({bar.get_facecolor() for bar in axes.patches}) == len(labels)
    assert f"{note} reasons" in [label.get_text() for label in labels]


@pytest.mark.parametrize("reason", ["final_answer", "timeout"])
@pytest.mark.parametrize("plot", ["iterations", "max_iterations", "max_execution_time", "max_cost"])
def test_an_outlier_is_noted_and_does_not_stretch_the_axis(plot, reason):
    monitor = TerminationMonitor()
    for size in (1, 2, 2, 3, 4, 900):
        usage, ending = Usage(cost=Decimal(size)), reason if size == 900 else "final_answer"
        monitor.add(RunRecord(reason=ending, iterations=size, elapsed=size, usage=usage))
    (axes,) = monitor.plot(plot).axes
    assert 4 <= axes.get_xlim()[1] < 100
    assert "Off the axis" in axes.get_xlabel()
