"""Opens and migrates the monitor's database, and provides transactions on it."""

import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from react_agent.errors import SetupError, require
from react_agent.monitoring.schema import VERSION, VERSION_TABLE
from react_agent.redaction import redact, remember_secrets

LOCK_WAIT = 2.0
_OPENING_WAIT = 30.0
_MIGRATING = threading.Lock()  # Alembic uses globals, so only one thread may migrate at a time.
_ADVISORY_LOCK = 0x5265416374


class Database:
    """A SQLite file or PostgreSQL database, migrated to the current schema when it is opened."""

    def __init__(self, target: str | Path) -> None:
        url = database_url(target)
        self.name = url.database if url.get_backend_name() == "sqlite" else url.render_as_string()
        self._is_sqlite = url.get_backend_name() == "sqlite"
        self._writer = threading.Lock()
        try:
            if self._is_sqlite:
                Path(url.database or "").parent.mkdir(parents=True, exist_ok=True)
            waits = {"timeout": LOCK_WAIT} if self._is_sqlite else {"connect_timeout": 2}
            self.engine = sa.create_engine(
                url,
                connect_args=waits,
                max_overflow=-1,
                pool_pre_ping=not self._is_sqlite,
                hide_parameters=True,
            )
        except (OSError, sa.exc.SQLAlchemyError) as error:
            raise SetupError(f"Cannot open {self.name}: {cause(error)}.") from None
        try:
            self._prepare()
            self.target, self.location = self._locate(str(target))
        except (sa.exc.SQLAlchemyError, SetupError) as error:
            self.engine.dispose()
            raise SetupError(f"Cannot open {self.name}: {cause(error)}.") from None

    @contextmanager
    def reading(self) -> Iterator[sa.Connection]:
        """Open a read transaction, in which every query sees the same snapshot."""
        with self.engine.connect() as connection:
            if self._is_sqlite:
                connection.exec_driver_sql("BEGIN")
            else:
                connection.execution_options(isolation_level="REPEATABLE READ")
            yield connection

    @contextmanager
    def writing(self, wait: float = LOCK_WAIT) -> Iterator[sa.Connection]:
        """Open a write transaction, waiting at most `wait` seconds for locks."""
        if not self._is_sqlite:
            with self.engine.begin() as connection:
                connection.exec_driver_sql(f"SET LOCAL lock_timeout = {int(wait * 1000)}")
                yield connection
            return
        deadline = time.monotonic() + wait
        # Threads of this process queue on a lock, which is fairer than polling the file.
        if not self._writer.acquire(timeout=wait):
            raise TimeoutError("database is locked")
        try:
            with self.engine.begin() as connection:
                _execute_when_unlocked(connection, "BEGIN IMMEDIATE", deadline)
                yield connection
        finally:
            self._writer.release()

    def _prepare(self) -> None:
        # Check the version first, so that another program's file is never written to.
        with self.reading() as connection:
            version = self._version(connection)
        if self._is_sqlite:
            # In WAL mode a commit survives a killed process without waiting for the disk.
            sa.event.listen(self.engine, "connect", _skip_fsync_on_commit)
            with self.engine.connect() as connection:
                deadline = time.monotonic() + _OPENING_WAIT
                _execute_when_unlocked(connection, "PRAGMA journal_mode = WAL", deadline)
                _skip_fsync_on_commit(connection.connection)
        if version != VERSION:
            self._migrate()

    def _locate(self, target: str) -> tuple[str, str]:
        """Return a target that works from any directory, and a name that identifies the database.

        The database itself is asked, because many paths and URLs can lead to the same one.
        """
        with self.reading() as connection:
            if self._is_sqlite:
                path = connection.exec_driver_sql("PRAGMA database_list").all()[0].file
                file = Path(path).stat()
                return path, f"sqlite:{file.st_dev}:{file.st_ino}"
            server = f"{self.engine.url.host}:{self.engine.url.port or 5432}"
            # An administrator may have revoked the function that identifies the server.
            if connection.scalar(sa.func.has_function_privilege("pg_control_system()", "execute")):
                query = sa.text("SELECT system_identifier FROM pg_control_system()")
                server = connection.execute(query).scalar_one()
            names = sa.select(sa.func.current_database(), sa.func.current_schema())
            database, schema = connection.execute(names).one()
            return target, f"postgresql:{server}/{database}/{schema}"

    def _version(self, connection: sa.Connection) -> str | None:
        tables = sa.inspect(connection).get_table_names()
        if VERSION_TABLE not in tables:
            if tables and self._is_sqlite:
                raise SetupError("it is not a react-agent database, but has other tables")
            return None
        version: str | None = connection.scalar(sa.text(f"SELECT * FROM {VERSION_TABLE}"))
        if version and not (len(version) == len(VERSION) and version <= VERSION):
            raise SetupError(f"its schema, {version}, is from a newer release. Upgrade react-agent")
        return version

    def _migrate(self) -> None:
        from alembic import command
        from alembic.config import Config

        config = Config()
        config.set_main_option("script_location", "react_agent.monitoring:migrations")
        with _MIGRATING, self.writing(_OPENING_WAIT) as connection:
            if not self._is_sqlite:
                connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_ADVISORY_LOCK)))
            config.attributes["connection"] = connection
            command.upgrade(config, VERSION)


def database_url(target: str | Path) -> sa.URL:
    """Return the URL for `target`, which is a SQLite file's path unless it contains `://`."""
    if "://" not in str(target):
        return sa.URL.create("sqlite", database=str(Path(target).expanduser().absolute()))
    try:
        url = sa.make_url(str(target))
    except (sa.exc.ArgumentError, ValueError):
        raise SetupError("Write the database URL as postgresql://USER@HOST/NAME.") from None
    remember_secrets(str(url.password or ""))
    if url.get_backend_name() in ("postgres", "postgresql"):
        require("psycopg", extra="postgres")
        return url.set(drivername="postgresql+psycopg")
    if url.get_backend_name() != "sqlite" or url.database in (None, "", ":memory:"):
        raise SetupError("The database must be a SQLite file, or a postgresql:// URL.")
    return url


def cause(error: BaseException) -> str:
    """Return the driver's error message, without the SQL statement that SQLAlchemy appends."""
    return redact(" ".join(str(getattr(error, "orig", error)).split()))


def _execute_when_unlocked(connection: sa.Connection, statement: str, deadline: float) -> None:
    """Retry a statement until the SQLite file is unlocked or the deadline passes.

    SQLite's busy timeout is not enough. It sleeps longer after each attempt, so a writer can
    starve on a busy file, and it does not apply to every kind of lock.
    """
    connection.exec_driver_sql("PRAGMA busy_timeout = 0")
    try:
        while True:
            try:
                connection.exec_driver_sql(statement)
                return
            except sa.exc.OperationalError as error:
                busy = getattr(error.orig, "sqlite_errorcode", 0) & 0xFF == sqlite3.SQLITE_BUSY
                if not busy or time.monotonic() >= deadline:
                    raise
                time.sleep(0.002)
    finally:
        connection.exec_driver_sql(f"PRAGMA busy_timeout = {int(LOCK_WAIT * 1000)}")


def _skip_fsync_on_commit(raw: Any, *_: Any) -> None:
    raw.execute("PRAGMA synchronous = NORMAL")
