"""Asks the model what to do next: the planners, the transcript and its folding."""
