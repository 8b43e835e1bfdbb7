"""A support agent behind a web service. `docs/serving.md` explains it."""
