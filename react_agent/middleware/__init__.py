"""`TerminationMiddleware`: the executor's limits and records for LangChain's `create_agent`."""
