"""All that LangChain's `AgentExecutor` needs of us, with every use of its private names."""
