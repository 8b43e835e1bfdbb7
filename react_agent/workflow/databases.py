"""Provides LangGraph's saver and store, and leases, on SQLite, PostgreSQL or memory."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.store.base import BaseStore
from langgraph.store.memory import InMemoryStore
from langgraph.store.sqlite import SqliteStore

from react_agent.errors import SetupError, require
from react_agent.monitoring.database import Database, cause
from react_agent.monitoring.lease import Lease, Leases
from react_agent.monitoring.sql_leases import SqlLeases

_SETUP_ATTEMPTS = 5


class MemoryDatabase:
    """Checkpoints that last as long as this object."""

    def __init__(self) -> None:
        self.name = self.location = f"memory:{id(self)}"
        self.leases = Leases()
        self._saver, self._store = InMemorySaver(), InMemoryStore()

    @contextmanager
    def saver(self, lease: Lease | None = None) -> Iterator[BaseCheckpointSaver[Any]]:
        yield self._saver

    @contextmanager
    def store(self, lease: Lease | None = None) -> Iterator[BaseStore]:
        yield self._store

    def close(self) -> None:
        pass


class SqlDatabase:
    """Checkpoints in a SQLite file or a PostgreSQL database.

    LangGraph's classes keep one connection for life. Here they get one from the pool for each
    operation, so a connection that broke, or that was inherited through `fork`, is never used.
    Writes that are given a `lease` raise `LeaseLostError` if somebody else has taken it.
    """

    def __init__(self, target: str | Path) -> None:
        self._database = database = Database(target)
        self.name = database.name
        self._saver_type: Any = SqliteSaver
        self._store_type: Any = SqliteStore
        if not database.is_sqlite:
            self._saver_type = require(
                "langgraph.checkpoint.postgres", extra="postgres"
            ).PostgresSaver
            self._store_type = require("langgraph.store.postgres", extra="postgres").PostgresStore
        self.leases = SqlLeases(database)
        try:
            self._refuse_other_data()
            self._create_tables()
            _, self.location = database.locate()
        except BaseException:
            self.close()
            raise

    @contextmanager
    def saver(self, lease: Lease | None = None) -> Iterator[BaseCheckpointSaver[Any]]:
        with self._connection(lease) as connection:
            saver = self._saver_type(connection)
            saver.is_setup = True
            yield saver

    @contextmanager
    def store(self, lease: Lease | None = None) -> Iterator[BaseStore]:
        with self._connection(lease) as connection:
            if self._database.is_sqlite:
                connection.commit()  # SqliteStore insists on beginning its own transaction.
            store = self._store_type(connection)
            store.is_setup = True
            yield store
            connection.commit()

    def close(self) -> None:
        self._database.close()

    @contextmanager
    def _connection(self, lease: Lease | None) -> Iterator[Any]:
        transaction = self._database.writing() if lease else self._database.reading("use")
        with self._explaining_errors("use"), transaction as connection:
            if lease:
                lease.fence(connection)
            yield connection.connection.driver_connection

    @contextmanager
    def _explaining_errors(self, action: str) -> Iterator[None]:
        """LangGraph uses the driver directly, so its errors are not SQLAlchemy's."""
        try:
            yield
        except SetupError:
            raise
        except Exception as error:
            raise SetupError(f"Cannot {action} {self.name}: {cause(error)}.") from None

    def _refuse_other_data(self) -> None:
        with self._database.reading("open") as connection:
            tables = sa.inspect(connection).get_table_names()
        if self._database.is_sqlite and tables and "checkpoints" not in tables:
            raise SetupError(
                f"Cannot open {self.name}: it holds other data. "
                "Give the checkpoints a file of their own."
            )

    def _create_tables(self) -> None:
        with self._explaining_errors("open"):
            self._database.enable_wal()
            # LangGraph's migrations take no lock, so they can fail while another process runs them.
            for attempt in range(1, _SETUP_ATTEMPTS + 1):
                try:
                    self._run_migrations()
                    break
                except Exception:
                    if attempt == _SETUP_ATTEMPTS:
                        raise
                    time.sleep(0.1 * attempt)
        self.leases.create_table()

    def _run_migrations(self) -> None:
        with self._database.engine.connect() as connection:
            connection.execution_options(isolation_level="AUTOCOMMIT")
            for kind in (self._saver_type, self._store_type):
                kind(connection.connection.driver_connection).setup()
