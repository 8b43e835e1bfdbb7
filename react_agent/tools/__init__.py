"""Built-in tools, and the loading of users' own tools."""
