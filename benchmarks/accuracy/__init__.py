"""How often an agent on a small model gets ordinary tasks right, with ordinary tools."""
