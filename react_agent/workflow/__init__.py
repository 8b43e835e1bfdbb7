"""Outer loops on LangGraph: `ReviewLoop` and `Workflow`, under one set of exit rules."""
