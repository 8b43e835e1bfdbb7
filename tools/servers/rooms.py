"""An example MCP server: react-agent ask --tools tools/servers/mcp.json "Where is Ada?" """

from fastmcp import FastMCP

ROOMS = {"ada": "B12", "grace": "C7"}
server = FastMCP("rooms")


@server.tool
def find_room(person: str) -> str:
    """The room that a person works in."""
    room = ROOMS.get(person.strip().lower())
    return f"{person} works in room {room}." if room else f"Nobody here is called {person}."


if __name__ == "__main__":
    server.run(show_banner=False)
