"""The ways in which a run can hang, each as a server script and tools."""

import asyncio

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

    def call(name):
        return Reply(calls=[(name, {"text": "x"})]) if native else action(name, "x")

    server.script = [
        {
            "sync tool": call("sync_tool"),
            "async tool": call("async_tool"),
            "silent model": Reply(stall="hang"),
            "dripping model": Reply(stall="drip"),
            "retrying client": Reply("Slow down", status=429, headers={"Retry-After": "30"}),
        }[stall]
    ]
    return [sync_tool, async_tool]
