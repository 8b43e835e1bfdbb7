"""Runs tool calls: their arguments, their approval and their observations."""
