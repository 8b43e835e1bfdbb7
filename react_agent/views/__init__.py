"""Renders records for terminals and as HTML, escaping all text from users, models and tools."""
