"""Alembic's entry point. It migrates inside the transaction that `database.py` has opened."""

from alembic import context

from react_agent.storage.schema import VERSION_TABLE

context.configure(connection=context.config.attributes["connection"], version_table=VERSION_TABLE)
with context.begin_transaction():
    context.run_migrations()
