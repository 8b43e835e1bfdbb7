"""Summaries, advice and plots, from records alone."""
