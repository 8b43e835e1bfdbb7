"""Conversations: `Chat`, its history, its file and its notebook widget."""
