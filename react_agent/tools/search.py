"""The built-in web search, which needs no key."""

from langchain_core.tools import StructuredTool, ToolException

from react_agent.errors import require
from react_agent.redaction import describe_error

MAX_RESULTS = 5
MAX_SNIPPET = 400


def _search(query: str) -> str:
    """Search the web. Gives the title, address and a snippet of each result."""
    ddgs = require("ddgs", extra="search")
    try:
        results = ddgs.DDGS().text(query, max_results=MAX_RESULTS)
    except Exception as error:
        if not str(error).startswith("No results"):  # ddgs raises when it finds nothing.
            raise ToolException(f"The search failed. {describe_error(error)}") from error
        results = []
    return "\n\n".join(map(_describe, results)) or "No results. Try other words."


def _describe(result: dict[str, str]) -> str:
    title, address, snippet = (result.get(key) or "" for key in ("title", "href", "body"))
    return f"{title}\n{address}\n{snippet[:MAX_SNIPPET]}"


web_search = StructuredTool.from_function(_search, name="web_search", handle_tool_error=True)
"""A tool that searches the web without an API key. It needs the `search` extra."""
