"""`ReviewLoop` and `Workflow`: multi-stage runs on LangGraph that share their exit rules."""
