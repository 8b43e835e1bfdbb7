"""Alembic's scripts. They are append-only: a released one never changes."""
