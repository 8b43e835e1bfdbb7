"""Connects to a SQLite file or a PostgreSQL database, and provides transactions on it."""

import os
import sqlite3
import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite

from react_agent.errors import SetupError, require
from react_agent.monitoring.forking import fork_guard
from react_agent.redaction import redact, remember_secrets

# PostgreSQL's SQLSTATE codes. The last is the prefix of a class of them.
READ_ONLY, INSUFFICIENT_PRIVILEGE, PROGRAM_LIMIT_EXCEEDED = "25006", "42501", "54"

LOCK_WAIT = 2.0
_OPENING_WAIT = 30.0
_UNIX_EPOCH_AS_JULIAN_DAY = 2440587.5
_SCHEMA_LOCK = 0x5265416374
# Without these, a connection to a server that has vanished would hang for many minutes.
_POSTGRESQL_TIMEOUTS = {"connect_timeout": 2, "keepalives_idle": 10, "tcp_user_timeout": 20_000}


class Database:
    """Connections to one database, whatever its tables. Safe across threads and `fork`."""

    def __init__(self, target: str | Path) -> None:
        url = database_url(target)
        self.is_sqlite = url.get_backend_name() == "sqlite"
        self.name = url.database if self.is_sqlite else url.render_as_string()
        self.dialect: Any = sqlite if self.is_sqlite else postgresql
        self.now: Any = (
            (sa.func.julianday("now", type_=sa.Double) - _UNIX_EPOCH_AS_JULIAN_DAY) * 86400
            if self.is_sqlite
            else sa.cast(sa.extract("epoch", sa.func.clock_timestamp()), sa.Double)
        )
        """The SQL expression for the seconds since 1970, by the database's clock."""
        self.read_only = False
        """Whether this is a SQLite file that we may not write to."""
        # By process id, because a forked child may inherit a lock that is held.
        self._write_locks: dict[int, threading.Lock] = defaultdict(threading.Lock)
        with self.explaining_errors("open"):
            options: dict[str, Any] = {"max_overflow": -1}
            if self.is_sqlite:
                path = Path(url.database or "").resolve()
                path.parent.mkdir(parents=True, exist_ok=True)
                options["connect_args"] = {"timeout": LOCK_WAIT}
                if path.exists() and not all(os.access(p, os.W_OK) for p in (path, path.parent)):
                    self.read_only = True
                    options = {"creator": partial(_connect_to_read, path), "poolclass": sa.NullPool}
            else:
                options |= {"connect_args": _POSTGRESQL_TIMEOUTS, "pool_pre_ping": True}
            self.engine = sa.create_engine(url, hide_parameters=True, **options)
        fork_guard.watch(self.engine)

    @contextmanager
    def reading(self, action: str = "read") -> Iterator[sa.Connection]:
        """Open a transaction whose queries see one snapshot. Failures raise `SetupError`."""
        with self.explaining_errors(action), self._connect() as connection:
            if self.is_sqlite:
                connection.exec_driver_sql("BEGIN")
            else:
                connection.execution_options(isolation_level="REPEATABLE READ")
            yield connection

    @contextmanager
    def writing(self, wait: float = LOCK_WAIT) -> Iterator[sa.Connection]:
        """Open a write transaction, waiting at most `wait` seconds for locks."""
        if not self.is_sqlite:
            with self.engine.begin() as connection:
                connection.exec_driver_sql(f"SET LOCAL lock_timeout = {int(wait * 1000)}")
                yield connection
            return
        deadline = time.monotonic() + wait
        # Threads of this process queue on a lock, which is fairer than polling the file.
        lock = self._write_locks[os.getpid()]
        if not lock.acquire(timeout=wait):
            raise TimeoutError("database is locked")
        try:
            with self._connect() as connection, connection.begin():
                _execute_when_unlocked(connection, "BEGIN IMMEDIATE", deadline)
                yield connection
        finally:
            lock.release()

    @contextmanager
    def changing_schema(self) -> Iterator[sa.Connection]:
        """Open a write transaction that waits for any other process that is creating tables."""
        with self.writing(_OPENING_WAIT) as connection:
            if not self.is_sqlite:
                connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_SCHEMA_LOCK)))
            yield connection

    @contextmanager
    def explaining_errors(self, action: str) -> Iterator[None]:
        """Turn a failure of the database into `SetupError("Cannot {action} {name}: {cause}.")`."""
        try:
            yield
        except (sa.exc.SQLAlchemyError, sqlite3.Error, OSError, UnicodeDecodeError) as error:
            raise SetupError(f"Cannot {action} {self.name}: {cause(error)}.") from None

    def enable_wal(self) -> None:
        """Put a SQLite file in WAL mode, where commits survive a killed process without fsync."""
        if self.is_sqlite and not self.read_only:
            sa.event.listen(self.engine, "connect", _skip_fsync_on_commit)
            with self._connect() as connection:
                deadline = time.monotonic() + _OPENING_WAIT
                _execute_when_unlocked(connection, "PRAGMA journal_mode = WAL", deadline)
                _skip_fsync_on_commit(connection.connection)

    def locate(self) -> tuple[str, str]:
        """Return a target that works from any directory, and a name that identifies the database.

        The database itself is asked, because many paths and URLs can lead to the same one.
        """
        with self.reading() as connection:
            if self.is_sqlite:
                path = connection.exec_driver_sql("PRAGMA database_list").all()[0].file
                file = Path(path).stat()
                return path, f"sqlite:{file.st_dev}:{file.st_ino}"
            url = self.engine.url
            server = f"{url.host}:{url.port or 5432}"
            # An administrator may have revoked the function that identifies the server.
            if connection.scalar(sa.func.has_function_privilege("pg_control_system()", "execute")):
                query = sa.text("SELECT system_identifier FROM pg_control_system()")
                server = connection.execute(query).scalar_one()
            names = sa.select(sa.func.current_database(), sa.func.current_schema())
            database, schema = connection.execute(names).one()
        return url.render_as_string(hide_password=False), f"postgresql:{server}/{database}/{schema}"

    def close(self) -> None:
        """Close the idle connections. Using the database again opens new ones."""
        self.engine.pool.dispose()

    @contextmanager
    def _connect(self) -> Iterator[sa.Connection]:
        guard = fork_guard.postponing_forks() if self.is_sqlite else nullcontext()
        with guard, self.engine.connect() as connection:
            yield connection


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


def sqlstate(error: BaseException) -> str:
    """Return PostgreSQL's code for an error, or an empty string if it has none."""
    return getattr(getattr(error, "orig", None), "sqlstate", None) or ""


def _execute_when_unlocked(connection: sa.Connection, statement: str, deadline: float) -> None:
    """Retry a statement until the SQLite file is unlocked or the deadline passes.

    SQLite's busy timeout is not enough. It sleeps longer after each attempt, so a writer can
    starve on a busy file, and it does not apply to every kind of lock.
    """
    driver: Any = connection.connection.driver_connection  # This skips the overhead of SQLAlchemy.
    driver.execute("PRAGMA busy_timeout = 0")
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
        driver.execute(f"PRAGMA busy_timeout = {int(LOCK_WAIT * 1000)}")


def _skip_fsync_on_commit(raw: Any, *_: Any) -> None:
    raw.execute("PRAGMA synchronous = NORMAL")


def _connect_to_read(path: Path) -> sqlite3.Connection:
    """Connect without creating SQLite's side files, which their owner could then not write to."""
    # With no write-ahead log, nobody has the file open and all of its data is in it.
    mode = "mode=ro" if Path(f"{path}-wal").exists() else "immutable=1"
    return sqlite3.connect(f"{path.as_uri()}?{mode}", uri=True, timeout=LOCK_WAIT)
