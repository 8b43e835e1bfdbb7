"""All that `AgentExecutor` and `create_agent` need of us, with each use of their private names."""
