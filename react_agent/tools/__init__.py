"""Built-in tools, and the ways to plug in your own."""
