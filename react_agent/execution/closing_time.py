"""Keeps the last part of a time limit free for the closing call."""

import math

from react_agent.runtime.clock import Clock

_LARGEST_SHARE = 0.2


def set_closing_time_aside(clock: Clock, chosen: float | None, slowest_reply: float) -> None:
    """Set aside the `chosen` seconds, or else what the replies so far suggest is needed."""
    if clock.limit == math.inf:
        return
    if chosen is None or chosen >= clock.limit:  # A call's own limit may leave no room for it.
        chosen = clock.limit * _LARGEST_SHARE
        if slowest_reply:
            chosen = min(chosen, _closing_call_time(slowest_reply))
    clock.set_aside = float(chosen)


def time_limit_for(work: float, chosen: float | None, slowest_reply: float) -> float:
    """The lowest time limit that leaves `work` seconds once the closing time is set aside."""
    if chosen is not None:
        return work + float(chosen)
    limit = work / (1 - _LARGEST_SHARE)
    return min(limit, work + _closing_call_time(slowest_reply)) if slowest_reply else limit


def _closing_call_time(slowest_reply: float) -> float:
    return 3 * slowest_reply + 0.25  # An answer tends to be longer than a step, hence the margin.
