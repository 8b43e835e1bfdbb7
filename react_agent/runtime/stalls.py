"""Tells whether an event loop on another thread is still running its callbacks."""

import asyncio
import math
import time
from weakref import WeakKeyDictionary

_unanswered_pings: WeakKeyDictionary[asyncio.AbstractEventLoop, float] = WeakKeyDictionary()


def running_loop() -> asyncio.AbstractEventLoop | None:
    """This thread's event loop, if one is running."""
    try:
        return asyncio.get_running_loop()
    except RuntimeError:
        return None


def stalled_for(loop: asyncio.AbstractEventLoop) -> float:
    """Ping the loop, and return for how many seconds it has left its oldest ping unanswered."""
    now = time.monotonic()
    sent = _unanswered_pings.setdefault(loop, now)
    if sent == now:
        try:
            loop.call_soon_threadsafe(_unanswered_pings.pop, loop, None)
        except RuntimeError:  # It is closed.
            return math.inf
    return math.inf if loop.is_closed() else now - sent
