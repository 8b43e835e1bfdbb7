"""Opens a monitor's database, and migrates it to the current schema."""

import threading
from pathlib import Path

import sqlalchemy as sa

from react_agent.errors import SetupError
from react_agent.monitoring.database import INSUFFICIENT_PRIVILEGE, READ_ONLY, Database, sqlstate
from react_agent.monitoring.schema import VERSION, VERSION_TABLE

_MIGRATING = threading.Lock()  # Alembic uses globals, so only one thread may migrate at a time.


def open_monitor_database(target: str | Path) -> Database:
    """Open and migrate a database. One that cannot be written to is read in the schema it has."""
    database = Database(target)
    try:
        with database.explaining_errors("open"):
            # Check the version first, so that another program's file is never written to.
            with database.reading("open") as connection:
                version = _version(database, connection)
            database.enable_wal()
            if version != VERSION and not (version and database.read_only):
                _migrate(database, is_new=version is None)
    except SetupError:
        database.close()
        raise
    return database


def _version(database: Database, connection: sa.Connection) -> str | None:
    tables = sa.inspect(connection).get_table_names()
    query = sa.text(f"SELECT * FROM {VERSION_TABLE}")
    version = str(connection.scalar(query) or "") if VERSION_TABLE in tables else None
    if version is None and tables and database.is_sqlite:
        problem = "it is not a react-agent database, but has other tables"
    elif not version or version in (f"{number:04}" for number in range(1, int(VERSION) + 1)):
        return version or None
    else:
        problem = f"its schema, {version}, is from a newer release. Upgrade react-agent"
    raise SetupError(f"Cannot open {database.name}: {problem}.")


def _migrate(database: Database, *, is_new: bool) -> None:
    from alembic import command
    from alembic.config import Config

    config = Config()
    config.set_main_option("script_location", "react_agent.monitoring:migrations")
    try:
        with _MIGRATING, database.changing_schema() as connection:
            # Another process may have migrated meanwhile, and be waiting to store its runs.
            if _version(database, connection) != VERSION:
                config.attributes["connection"] = connection
                command.upgrade(config, VERSION)
    except sa.exc.DBAPIError as error:
        if is_new or sqlstate(error) not in (READ_ONLY, INSUFFICIENT_PRIVILEGE):
            raise
