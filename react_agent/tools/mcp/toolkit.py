"""The toolkit that starts and stops MCP servers."""

import asyncio
import os
import threading
import weakref
from collections import Counter
from collections.abc import Mapping
from concurrent.futures import Future
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from langchain_core.tools import BaseTool, ToolException

from react_agent.errors import require
from react_agent.known_secrets import remember_secrets
from react_agent.tools.adapt import ALIAS
from react_agent.tools.mcp.config import read_servers
from react_agent.tools.mcp.names import legal_names
from react_agent.tools.mcp.tool import RemoteTool

if TYPE_CHECKING:
    from react_agent.tools.mcp.host import Host


class MCPTools:
    """The tools of the servers in an `mcpServers` file or dict, for sync and async code.

    The servers start on entering `with` or `async with`, or at the first `get_tools()`, and have
    `start_timeout` seconds to answer. They end on `close()`, when this object and its tools are
    dropped, or at exit. If your process is killed, they only see their input close. The tools
    cannot be sent to other processes.

    If one server fails to start, all are stopped, and the error quotes the last error line that it
    wrote to stderr. Errors mask any `env` or `headers` value of four characters or more.

    A hung call is cancelled on the server at the run's time limit, or else after ten minutes. A
    lost HTTP connection is opened again for the next call, and a call is sent again only if the
    server refused it for an expired session. A process that dies is not restarted.
    """

    def __init__(
        self, config: str | Path | Mapping[str, Any], *, start_timeout: float = 60
    ) -> None:
        self._servers = read_servers(config)
        require("fastmcp", extra="mcp")
        self._start_timeout = start_timeout
        self._host: Host | None = None
        self._lock = threading.RLock()
        remember_secrets(*(key for server in self._servers.values() for key in server.credentials))

    def get_tools(self) -> list[BaseTool]:
        """Every server's tools. A name that two servers share becomes `server_name`.

        A name that providers refuse, such as `files.read`, becomes `files_read`.
        `require_approval` and workflow nodes accept either.
        """
        host = self._start()
        try:
            host.started.result()
        except BaseException:
            self.close()
            raise
        offered = [(c.name, tool) for c in host.connections.values() for tool in c.tools]
        name_counts = Counter(tool.name for _, tool in offered)
        names = [
            tool.name if name_counts[tool.name] == 1 else f"{server}_{tool.name}"
            for server, tool in offered
        ]
        return [
            RemoteTool(
                name=legal,
                metadata={ALIAS: name} if name != legal else None,
                description=tool.description or "",
                args_schema={"properties": {}, **tool.input_schema},
                handle_tool_error=True,
                send=partial(self._send, server, tool.name),
            )
            for (server, tool), name, legal in zip(offered, names, legal_names(names), strict=True)
        ]

    def close(self) -> None:
        """Disconnect, and wait for the servers that were started to end."""
        with self._lock:
            host, self._host = self._host, None
        if host:
            host.close()

    def __enter__(self) -> Self:
        self.get_tools()
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        try:
            await asyncio.to_thread(self._start().started.result)
        except BaseException:
            await self.__aexit__()
            raise
        return self

    async def __aexit__(self, *error: object) -> None:
        await asyncio.to_thread(self.close)

    def _start(self) -> "Host":
        from react_agent.tools.mcp.connection import Connection
        from react_agent.tools.mcp.host import Host

        with self._lock:
            if self._host is None or self._host.pid != os.getpid():  # A fork needs its own.
                connections = [Connection(*entry) for entry in self._servers.items()]
                self._host = Host(connections, self._start_timeout)
                weakref.finalize(self, self._host.stop)
            return self._host

    def _send(self, server: str, tool: str, arguments: dict[str, Any]) -> Future[Any]:
        with self._lock:
            if self._host is None:
                raise ToolException(f"The MCP server {server!r} was closed.")
            return self._start().call(server, tool, arguments)
