"""The loop, the drivers that run it, and `ReActExecutor`."""
