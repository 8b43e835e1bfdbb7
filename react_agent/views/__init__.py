"""Records as terminal text and as HTML. Whatever a user, model or tool wrote stays text."""
