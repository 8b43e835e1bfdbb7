"""Summaries, advice and plots, from records alone."""

from typing import Any

from react_agent.errors import require

KEEP = 0.99
"""The share of finished runs that a recommended limit keeps."""


def plotting() -> Any:
    """The `plots` module, which needs an extra."""
    require("matplotlib", extra="notebook")
    from react_agent.analysis import plots

    return plots
