"""A real MCP server: over stdio, or with `http` on a loopback port that it prints."""

import asyncio
import os
import socket
import sys

import uvicorn
from fastmcp import FastMCP
from fastmcp.exceptions import ToolError
from fastmcp.server.dependencies import get_http_headers
from fastmcp.tools import ToolResult
from fastmcp.utilities.types import Audio, Image

server = FastMCP("test")
hung = []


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
    """An image."""
    return Image(data=b"pixels", format="png")


@server.tool
def sound() -> Audio:
    """Neither text nor an image."""
    return Audio(data=b"noise", format="wav")


@server.tool(name="files.read")
def read() -> ToolResult:
    """Give a summary as text, and the facts as structured content."""
    return ToolResult("Found one file.", structured_content={"name": "café.txt"})


@server.tool
def same(value: str | list | dict) -> str | list | dict:
    """Give the value back, both as text and as structured content."""
    return value


@server.tool
def hanging() -> int:
    """How many calls of `hang` are under way."""
    return len(hung)


@server.tool
async def hang() -> str:
    """Never return."""
    hung.append(None)
    try:
        await asyncio.Event().wait()
    finally:
        hung.pop()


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
