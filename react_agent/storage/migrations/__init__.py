"""Alembic migrations. Add a script for each schema change, and never edit a released one."""
