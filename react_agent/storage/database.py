"""Opens and migrates a database, and provides transactions on it."""

import os
import sqlite3
import threading
import time
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import Any
from uuid import uuid4

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite

from react_agent.errors import SetupError, require
from react_agent.forking import fork_safe_lock
from react_agent.known_secrets import remember_secrets
from react_agent.redaction import redact
from react_agent.storage.errors import StoreError
from react_agent.storage.forking import PerProcess, fork_guard
from react_agent.storage.schema import VERSION, VERSION_TABLE, metadata

# PostgreSQL's SQLSTATE codes. The last is the prefix of a class of them.
_READ_ONLY, _INSUFFICIENT_PRIVILEGE, _TOO_LARGE = "25006", "42501", "54"
_OUTAGES = sa.exc.OperationalError, sa.exc.InterfaceError, sqlite3.OperationalError, TimeoutError

LOCK_WAIT = 2.0
_OPENING_WAIT = 30.0
_UNIX_EPOCH_AS_JULIAN_DAY = 2440587.5
_SCHEMA_LOCK = 0x5265416374
_MIGRATING = threading.Lock()  # Alembic uses globals, so only one thread may migrate at a time.
_CREATING = fork_safe_lock()  # Closing a file drops the locks that other threads have on it.


class Database(PerProcess):
    """A SQLite file, a PostgreSQL URL or, for `None`, memory. Safe across threads and `fork`.

    Opening migrates it, but one that cannot be written to is read in the schema that it has. A
    SQLite file with other tables than ours is refused, unless one of them is named `adopts`.
    """

    def __init__(self, target: str | Path | None, *, adopts: str | None = None) -> None:
        super().__init__()
        self.in_memory = target is None
        url = sa.URL.create("sqlite") if target is None else _url_of(target)
        self.is_sqlite = url.get_backend_name() == "sqlite"
        self.name = (url.database or "memory") if self.is_sqlite else url.render_as_string()
        self.dialect: Any = sqlite if self.is_sqlite else postgresql
        self.now: Any = (
            (sa.func.julianday("now", type_=sa.Double) - _UNIX_EPOCH_AS_JULIAN_DAY) * 86400
            if self.is_sqlite
            else sa.cast(sa.extract("epoch", sa.func.clock_timestamp()), sa.Double)
        )
        """The SQL expression for the seconds since 1970, by the database's clock."""
        self.read_only = False
        """Whether this is a SQLite file that we may not write to."""
        self.is_outdated = False
        """Whether it could not be migrated, and so lacks the latest tables."""
        self.target: str | None = None
        """A target for this database that works from any directory."""
        self.location = f"memory:{uuid4()}"
        """What identifies the database, whichever path or URL led to it."""
        with self._explaining_errors("open"):
            self.engine = self._create_engine(url)
            if self.in_memory:
                metadata.create_all(self.engine, checkfirst=False)
                return
            fork_guard.watch(self.engine)
            try:
                self._upgrade(adopts)
                self.target, self.location = self._locate()
            except BaseException:
                self.close()
                raise

    @contextmanager
    def reading(self, action: str = "read") -> Iterator[sa.Connection]:
        """Open a transaction whose queries see one snapshot. Failures raise `StoreError`."""
        turn = self._lock if self.in_memory else nullcontext()  # It has only one connection.
        with self._explaining_errors(action), turn, self._connect() as connection:
            if self.is_sqlite:
                connection.exec_driver_sql("BEGIN")
            else:
                connection.execution_options(isolation_level="REPEATABLE READ")
            yield connection

    @contextmanager
    def writing(self, wait: float = LOCK_WAIT, action: str = "write to") -> Iterator[sa.Connection]:
        """Open a write transaction, waiting at most `wait` seconds for locks. See `reading`."""
        with self._explaining_errors(action):
            if not self.is_sqlite:
                with self.engine.begin() as connection:
                    connection.exec_driver_sql(f"SET LOCAL lock_timeout = {int(wait * 1000)}")
                    yield connection
                return
            deadline, lock = time.monotonic() + wait, self._lock
            # Threads of this process queue on a lock, which is fairer than polling the file.
            if not lock.acquire(timeout=wait):
                raise TimeoutError("database is locked")
            try:
                with self._connect() as connection, connection.begin():
                    _execute_when_unlocked(connection, "BEGIN IMMEDIATE", deadline)
                    yield connection
            finally:
                lock.release()

    def maintain(self, statement: str, wait: float) -> list[Any]:
        """Run a statement of SQLite's that cannot be in a transaction, and return its rows."""
        with self._explaining_errors("clean"), self._connect() as connection:
            driver: Any = connection.connection.driver_connection
            with _waiting_for_locks(driver, wait):
                return list(driver.execute(statement))

    def close(self) -> None:
        """Close the idle connections. Using the database again opens new ones."""
        if not self.in_memory:
            self.engine.pool.dispose()

    def _reset(self) -> None:
        self._lock = threading.Lock()

    def _create_engine(self, url: sa.URL) -> sa.Engine:
        if self.is_sqlite:
            return sa.create_engine(url, hide_parameters=True, **self._sqlite_options(url))
        from react_agent.storage import postgres

        return postgres.create_engine(url)

    def _sqlite_options(self, url: sa.URL) -> dict[str, Any]:
        if self.in_memory:
            connection = sqlite3.connect(":memory:", check_same_thread=False, factory=_KeptOpen)
            weakref.finalize(self, sqlite3.Connection.close, connection).atexit = False
            return {"creator": lambda: connection, "poolclass": sa.StaticPool}
        path = Path(url.database or "").resolve()
        path.parent.mkdir(parents=True, exist_ok=True)
        with _CREATING, suppress(FileExistsError):
            path.touch(0o600, exist_ok=False)  # SQLite gives its -wal and -shm files the same mode.
        if path.exists() and not all(os.access(p, os.W_OK) for p in (path, path.parent)):
            self.read_only = True
            return {"creator": partial(_connect_to_read, path), "poolclass": sa.NullPool}
        return {"max_overflow": -1, "connect_args": {"timeout": LOCK_WAIT}}

    @contextmanager
    def _connect(self) -> Iterator[sa.Connection]:
        guard = fork_guard.postponing_forks() if self.is_sqlite else nullcontext()
        with guard, self.engine.connect() as connection:
            yield connection

    @contextmanager
    def _explaining_errors(self, action: str) -> Iterator[None]:
        try:
            yield
        except (sa.exc.SQLAlchemyError, sqlite3.Error, OSError, UnicodeDecodeError) as error:
            original = getattr(error, "orig", error)  # This leaves out the SQL statement.
            state = getattr(original, "sqlstate", None) or ""
            is_outage = state == _READ_ONLY or (  # A server can be read-only during a failover.
                isinstance(error, _OUTAGES) and not (self.read_only or state.startswith(_TOO_LARGE))
            )
            message = f"Cannot {action} {self.name}: {' '.join(redact(str(original)).split())}."
            raise StoreError(message, is_temporary=is_outage, sqlstate=state) from None

    def _upgrade(self, adopts: str | None) -> None:
        # Check the version first, so that another program's file is never written to.
        with self.reading("open") as connection:
            version = self._version(connection, adopts)
        if self.is_sqlite and not self.read_only:
            self._enable_wal()
        if version == VERSION or self.read_only:
            self.is_outdated = version != VERSION
            return
        try:
            with _MIGRATING, self.writing(_OPENING_WAIT, "open") as connection:
                if not self.is_sqlite:
                    from react_agent.storage.postgres import lift_time_limit

                    lift_time_limit(connection)
                    connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_SCHEMA_LOCK)))
                # Another process may have migrated meanwhile, and be waiting to store its runs.
                if self._version(connection, adopts) != VERSION:
                    _migrate(connection)
        except StoreError as error:
            if version is None or error.sqlstate not in (_READ_ONLY, _INSUFFICIENT_PRIVILEGE):
                raise
            self.is_outdated = True

    def _version(self, connection: sa.Connection, adopts: str | None) -> str | None:
        tables = sa.inspect(connection).get_table_names()
        query = sa.text(f"SELECT * FROM {VERSION_TABLE}")
        version = str(connection.scalar(query) or "") if VERSION_TABLE in tables else None
        if version is None and tables and self.is_sqlite and adopts not in tables:
            problem = "it is not a react-agent database, but has other tables"
        elif not version or version in (f"{number:04}" for number in range(1, int(VERSION) + 1)):
            return version or None
        else:
            problem = f"its schema, {version}, is from a newer release. Upgrade react-agent"
        raise SetupError(f"Cannot open {self.name}: {problem}.")

    def _enable_wal(self) -> None:
        """In WAL mode, SQLite's commits survive a killed process without fsync."""
        sa.event.listen(self.engine, "connect", _set_pragmas)
        with self._connect() as connection:
            deadline = time.monotonic() + _OPENING_WAIT
            _execute_when_unlocked(connection, "PRAGMA journal_mode = WAL", deadline)
            _set_pragmas(connection.connection)

    def _locate(self) -> tuple[str, str]:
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


class _KeptOpen(sqlite3.Connection):
    """SQLAlchemy closes a connection that Ctrl-C interrupts, which would erase one in memory."""

    def close(self) -> None:
        self.rollback()


def workflow_file_beside(file: str | Path) -> str:
    """Where the commands keep the checkpoints of the workflows that they record in `file`."""
    return f"{str(file).removesuffix('.db')}.workflows.db"


def _migrate(connection: sa.Connection) -> None:
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", "react_agent.storage:migrations")
    command.upgrade(config, VERSION)


def _url_of(target: str | Path) -> sa.URL:
    """Return the URL for `target`, which is a SQLite file's path unless it contains `://`."""
    if "://" not in str(target):
        return sa.URL.create("sqlite", database=str(Path(target).expanduser().absolute()))
    try:
        url = sa.make_url(str(target))
    except (sa.exc.ArgumentError, ValueError):
        raise SetupError("Write the database URL as postgresql://USER@HOST/NAME.") from None
    remember_secrets(str(url.password or ""), str(url.query.get("password", "")), name="password")
    if url.get_backend_name() in ("postgres", "postgresql"):
        require("psycopg", extra="postgres")
        return url.set(drivername="postgresql+psycopg")
    if url.get_backend_name() != "sqlite" or url.database in (None, "", ":memory:"):
        raise SetupError("The database must be a SQLite file, or a postgresql:// URL.")
    return url


def _execute_when_unlocked(connection: sa.Connection, statement: str, deadline: float) -> None:
    """Retry a statement until the SQLite file is unlocked or the deadline passes.

    SQLite's busy timeout is not enough. It sleeps longer after each attempt, so a writer can
    starve on a busy file, and it does not apply to every kind of lock.
    """
    driver: Any = connection.connection.driver_connection  # This skips the overhead of SQLAlchemy.
    with _waiting_for_locks(driver, 0):
        while True:
            try:
                driver.execute(statement)
                return
            except sqlite3.OperationalError as error:
                busy = getattr(error, "sqlite_errorcode", 0) & 0xFF == sqlite3.SQLITE_BUSY
                if not busy or time.monotonic() >= deadline:
                    raise
                time.sleep(0.002)


@contextmanager
def _waiting_for_locks(driver: sqlite3.Connection, seconds: float) -> Iterator[None]:
    driver.execute(f"PRAGMA busy_timeout = {int(seconds * 1000)}")
    try:
        yield
    finally:
        driver.execute(f"PRAGMA busy_timeout = {int(LOCK_WAIT * 1000)}")


def _set_pragmas(raw: Any, *_: Any) -> None:
    raw.execute("PRAGMA synchronous = NORMAL")
    raw.execute("PRAGMA secure_delete = ON")


def _connect_to_read(path: Path) -> sqlite3.Connection:
    """Connect without creating SQLite's side files, which their owner could then not write to."""
    # With no write-ahead log, nobody has the file open and all of its data is in it.
    mode = "mode=ro" if Path(f"{path}-wal").exists() else "immutable=1"
    return sqlite3.connect(f"{path.as_uri()}?{mode}", uri=True, timeout=LOCK_WAIT)
