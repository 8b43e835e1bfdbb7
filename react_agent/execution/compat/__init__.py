"""Stock `AgentExecutor`'s quirks, with each use of its private names."""
