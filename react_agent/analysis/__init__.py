"""Computes summaries, advice and plots from run records, without calling a model."""

from typing import Any

from react_agent.errors import require

KEEP = 0.99
"""The share of finished runs that a recommended limit keeps."""


def plotting() -> Any:
    """Import and return the `plots` module, or raise if matplotlib is not installed."""
    require("matplotlib", extra="notebook")
    from react_agent.analysis import plots

    return plots
