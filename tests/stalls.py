"""The ways in which a run can hang, each as a server script and tools."""

import asyncio

from react_agent.providers import retry_after
from react_agent.testing import action
from tests.server import Reply

STALLS = ("sync tool", "async tool", "silent model", "dripping model", "retrying client")


def stalled(server, stall, native=False):
    """Set the server up for this stall, and return the tools."""

    def sync_tool(text: str) -> str:
        """Hang."""
        server.closing.wait()
        return "late"

    async def async_tool(text: str) -> str:
        """Hang."""
        await asyncio.Event().wait()

    # Each try has a new event loop, and OpenAI's client fails on a connection from an earlier one.
    close = {"Connection": "close"}

    def call(name):
        if native:
            return Reply(calls=[(name, {"text": "x"})], headers=close)
        return Reply(action(name, "x"), headers=close)

    server.script = [
        {
            "sync tool": call("sync_tool"),
            "async tool": call("async_tool"),
            "silent model": Reply(stall="hang"),
            "dripping model": Reply(stall="drip"),
            "retrying client": Reply(
                "Slow down", status=429, headers=close | {"Retry-After": "30"}
            ),
        }[stall]
    ]
    return [sync_tool, async_tool]


def is_stalled(server, stall, record):
    """Whether the run had got as far as this stall when it was cut short."""
    hung = stall.replace(" ", "_") if stall.endswith("tool") else "model"
    return bool(server.requests) and hung in record.abandoned


def until_stalled(server, run):
    """Call `run(seconds)` with longer and longer limits, until it says that a call was cut short.

    On a busy machine a short limit can pass before the call has begun.
    """
    for seconds in (0.12, 0.4, 1.2, 4, 12):
        retry_after._held_until.clear()
        server.requests.clear()
        if run(seconds):
            return
    raise AssertionError("No call was under way at the deadline.")


def assert_takes_under(seconds, run):
    """`run` returns the time that it took. A pause of the machine spoils one try, but not three."""
    times = []
    while not times or times[-1] >= seconds:
        assert len(times) < 3, f"It took {times} s, and should take under {seconds} s."
        times.append(run())
