"""A run's scope, state and loop, and `ReActExecutor`."""
