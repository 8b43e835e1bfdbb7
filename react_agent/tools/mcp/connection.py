"""Starts one MCP server, calls its tools and explains its failures."""

import asyncio
import os
import sys
from contextlib import AsyncExitStack, suppress
from tempfile import TemporaryFile
from typing import Any, TextIO, cast

from fastmcp import Client
from fastmcp.client.transports import ClientTransport, StdioTransport
from fastmcp.mcp_config import RemoteMCPServer
from langchain_core.tools import ToolException
from mcp import ConnectionClosedError, MCPError, SessionNotFoundError
from mcp.types import CallToolResult, Tool

from react_agent.errors import SetupError
from react_agent.redaction import describe_error
from react_agent.tools.mcp.config import Server
from react_agent.tools.mcp.results import Content, content_of, text_of

_CALL_TIMEOUT = 600  # Without a timeout, an abandoned sync call would block its thread forever.
_STDERR_TAIL_BYTES = 8000
_OUTCOME_UNKNOWN = "(The connection was lost, so the call may or may not have taken effect.)"


class Connection:
    """A client of one server. It must be used on the event loop that opened it."""

    def __init__(self, name: str, server: Server) -> None:
        self.name = name
        self.tools: list[Tool] = []
        self._server = server
        self._may_be_lost = False
        self._reconnecting = asyncio.Lock()

    async def open(self, stack: AsyncExitStack, timeout: float) -> None:
        """Connect and list the tools. Closing `stack` ends the server, even if this fails."""
        # The server does not share our stderr, which may be logged and in a notebook is not a file.
        stderr = stack.enter_context(TemporaryFile("a+", encoding="utf-8", errors="replace"))  # noqa: SIM115
        self._timeout = timeout
        try:
            self._client = Client(
                self._transport(cast(TextIO, stderr)), log_handler=_drop_log_message
            )
            stack.push_async_callback(self._close)
            async with asyncio.timeout(timeout):
                await self._client.__aenter__()
                self.tools = await self._client.list_tools()
        except Exception as error:
            cause = self._explain(error, timeout, _stderr_summary(cast(TextIO, stderr)))
            raise SetupError(f"The MCP server {self.name!r} did not start. {cause}") from None

    async def call(self, tool: str, arguments: dict[str, Any]) -> Content:
        try:
            try:
                result = await self._send(tool, arguments)
            except SessionNotFoundError:  # Only then is it certain that the call did not run.
                result = await self._send(tool, arguments)
        except Exception as error:
            notes = getattr(error, "__notes__", ())
            cause = self._server.mask(" ".join([describe_error(error), *dict.fromkeys(notes)]))
            raise ToolException(f"The MCP server {self.name!r} failed. {cause}") from None
        if result.is_error:
            raise ToolException(self._server.mask(text_of(result)) or "The tool failed.")
        return content_of(result)

    async def _send(self, tool: str, arguments: dict[str, Any]) -> CallToolResult:
        if self._server.url:
            await self._reconnect_if_lost()
        try:
            return await self._client.call_tool_mcp(tool, arguments, timeout=_CALL_TIMEOUT)
        except Exception as error:
            self._may_be_lost = True
            if isinstance(error, ConnectionClosedError) or not isinstance(error, MCPError):
                error.add_note(_OUTCOME_UNKNOWN)
            raise

    async def _reconnect_if_lost(self) -> None:
        """A session that still answers is kept, since the server may hold state for it."""
        async with self._reconnecting:
            if self._client.is_connected() and not self._may_be_lost:
                return
            try:
                async with asyncio.timeout(self._timeout):
                    await self._client.list_tools_mcp()
            except Exception:
                await self._close()
                self._client = self._client.new()
                async with asyncio.timeout(self._timeout):
                    await self._client.__aenter__()
            self._may_be_lost = False

    async def _close(self) -> None:
        with suppress(Exception):  # Closing a broken connection raises its last error again.
            await self._client.close()
        await self._client.transport.close()

    def _transport(self, stderr: TextIO) -> ClientTransport:
        server = self._server
        if server.url:
            remote = RemoteMCPServer(url=server.url, headers=server.headers, type=server.type)
            return remote.to_transport()
        # In a Jupyter kernel or an unactivated venv, the `python` on the PATH is not this one.
        command = sys.executable if server.command == "python" else server.command
        return StdioTransport(command, server.args, server.env, server.cwd, log_file=stderr)

    def _explain(self, error: BaseException, timeout: float, stderr_summary: str) -> str:
        server = self._server
        if isinstance(error, TimeoutError):
            cause = f"It gave no answer in {timeout:g} s. Raise start_timeout if it is only slow."
        elif isinstance(missing := error.__cause__ or error, FileNotFoundError):
            cause = f"{missing.filename} was not found. Install it, or give its full path."
        else:
            settings = "url and headers" if server.url else "command, args and env"
            cause = f"Check its {settings}. {server.mask(stderr_summary or describe_error(error))}"
        return " ".join(cause.split())[:500]


def _stderr_summary(stderr: TextIO) -> str:
    """Quote the last line that mentions an error, or else the last line.

    The very last line is not always the cause: Node ends a crash report with its version.
    """
    stderr.seek(max(0, os.fstat(stderr.fileno()).st_size - _STDERR_TAIL_BYTES))
    lines = [line for line in stderr.read().splitlines() if line.strip()]
    candidates = [line for line in lines if "error" in line.lower()] or lines
    return f"It said: {candidates[-1]}" if candidates else ""


async def _drop_log_message(message: Any) -> None:
    """Drop a server's log message, since it may contain keys."""
