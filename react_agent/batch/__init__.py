"""Runs many questions under one budget, and resumes a batch that was interrupted."""
