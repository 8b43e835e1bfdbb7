"""A real MCP server: over stdio, or with `http` on a loopback port that it prints."""

import asyncio
import os
import socket
import sys

import uvicorn
from fastmcp import FastMCP
from fastmcp.exceptions import ToolError
from fastmcp.server.dependencies import get_http_headers
from fastmcp.utilities.types import Image

server = FastMCP("test")


@server.tool
def add(a: int, b: int = 1) -> int:
    """Add two numbers."""
    return a + b


@server.tool
def pid() -> int:
    """This process."""
    return os.getpid()


@server.tool
def refuse() -> str:
    """Fail, and quote the caller's settings."""
    raise ToolError(f"Bad {os.environ.get('ACCOUNT')} {get_http_headers().get('x-account')}")


@server.tool
def picture() -> Image:
    """Not text."""
    return Image(data=b"pixels", format="png")


@server.tool
async def hang() -> str:
    """Never return."""
    await asyncio.Event().wait()


@server.tool
def crash() -> str:
    """End this process."""
    os._exit(1)


if sys.argv[1:] == ["http"]:
    listener = socket.create_server(("127.0.0.1", 0))
    print(listener.getsockname()[1], flush=True)
    uvicorn.Server(uvicorn.Config(server.http_app(), log_level="critical")).run([listener])
else:
    server.run(show_banner=False)
