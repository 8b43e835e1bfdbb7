"""The tools of Model Context Protocol servers."""

from react_agent.tools.mcp.toolkit import MCPTools

__all__ = ["MCPTools"]
