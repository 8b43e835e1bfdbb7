"""Gives each stop reason a colour of its own, which is legible on a light or a dark page."""

import math
from collections.abc import Iterator, Mapping
from colorsys import hls_to_rgb
from itertools import count

from react_agent.records import StopReason

GREY, GREEN = "#7d8590", "#2da44e"

_FINISHED: dict[str, str] = {
    StopReason.FINAL_ANSWER: GREEN,
    StopReason.QUALITY_MET: "#8ccf6b",
    StopReason.QUALITY_MET_RELAXED: "#1b6e4b",
}
_STOPPED = (
    *("#e08a00", "#d9433f", "#3b82e0", "#9467d8", "#22b5c4", "#ee7fbf"),
    *("#96603a", "#d6c52b", "#a3267a", "#4a4fb0", "#f5a88a", "#9fc0f5"),
)
_GOLDEN_RATIO = 0.618034


def reason_colours(runs: Mapping[str, int]) -> dict[str, str]:
    """Return a colour for each reason, most common first. Only finished runs are green."""
    unused = _stop_colours()
    reasons = sorted(runs, key=lambda reason: (-runs[reason], reason))
    return {reason: _FINISHED.get(reason) or next(unused) for reason in reasons}


def _stop_colours() -> Iterator[str]:
    yield from _STOPPED
    # Irrational steps never repeat. The hues run from cyan through red to yellow, avoiding green.
    for step in count():
        hue = 0.5 + 0.66 * (step * _GOLDEN_RATIO % 1)
        channels = hls_to_rgb(hue % 1, 0.4 + 0.3 * (step * math.sqrt(2) % 1), 0.5)
        yield "#" + "".join(f"{round(255 * channel):02x}" for channel in channels)
