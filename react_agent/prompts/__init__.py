"""Builds prompts from the packaged English and Chinese texts, or from the user's template."""
