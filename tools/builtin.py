"""Import a built-in tool to offer it to the command line. web_search works the same way."""

from react_agent import current_time

__all__ = ["current_time"]
