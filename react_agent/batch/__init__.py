"""Many questions, resumable, under one budget."""
