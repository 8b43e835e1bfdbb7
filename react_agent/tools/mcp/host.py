"""Keeps connections open on a thread of their own.

A connection belongs to the event loop that opened it. On the caller's loop it would stall whenever
the caller blocks, as a sync `invoke` in a notebook does.
"""

import asyncio
import atexit
import os
import threading
from collections.abc import Sequence
from concurrent.futures import Future
from contextlib import AsyncExitStack, suppress
from typing import Any

from langchain_core.tools import ToolException

from react_agent.errors import SetupError
from react_agent.tools.mcp.connection import Connection
from react_agent.tools.mcp.results import Content

_CLOSED = "The MCP server was closed."


class Host:
    """Runs the connections' event loop. `started` completes when all are open or one has failed."""

    def __init__(self, connections: Sequence[Connection], timeout: float) -> None:
        self.connections = {connection.name: connection for connection in connections}
        self.started: Future[None] = Future()
        self.pid = os.getpid()
        self._timeout = timeout
        self._loop = asyncio.new_event_loop()
        self._stopping = asyncio.Event()
        self._thread = threading.Thread(target=self._run, name="react-agent-mcp", daemon=True)
        atexit.register(self.close)
        self._thread.start()

    def call(self, server: str, tool: str, arguments: dict[str, Any]) -> Future[Content]:
        """Call a tool from any thread. Cancelling the returned future cancels the call."""
        return asyncio.run_coroutine_threadsafe(self._call(server, tool, arguments), self._loop)

    def stop(self) -> None:
        """Ask the loop to shut down, without waiting. This is safe from any thread."""
        with suppress(RuntimeError):  # The loop has closed already.
            self._loop.call_soon_threadsafe(self._stopping.set)

    def close(self) -> None:
        """Stop, and wait until the servers' processes have gone."""
        self.stop()
        self._thread.join()

    def _run(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(self._serve())
        atexit.unregister(self.close)

    async def _serve(self) -> None:
        async with AsyncExitStack() as stack:
            opening = asyncio.create_task(self._open(stack))
            await self._stopping.wait()
            opening.cancel()
            await asyncio.wait([opening])
            if not self.started.done():
                self.started.set_exception(SetupError(_CLOSED))

    async def _open(self, stack: AsyncExitStack) -> None:
        try:
            async with asyncio.TaskGroup() as group:
                for connection in self.connections.values():
                    group.create_task(connection.open(stack, self._timeout))
        except ExceptionGroup as failures:
            self.started.set_exception(failures.exceptions[0])
        else:
            self.started.set_result(None)

    async def _call(self, server: str, tool: str, arguments: dict[str, Any]) -> Content:
        try:
            if not self.started.done() or self.started.exception():
                await asyncio.shield(asyncio.wrap_future(self.started))
            return await self.connections[server].call(tool, arguments)
        except asyncio.CancelledError:
            # At shutdown, a CancelledError would look as if the caller's own task was cancelled.
            if self._stopping.is_set():
                raise ToolException(_CLOSED) from None
            raise
