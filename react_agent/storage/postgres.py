"""Gives every wait for a PostgreSQL server a time limit.

The server's own timeouts cannot end a wait for a server that is frozen, and its kernel still
answers TCP's keepalives.
"""

from typing import Any

import psycopg
import sqlalchemy as sa

STATEMENT_WAIT, PING_WAIT = 30.0, 2.0
_CONNECT = {"connect_timeout": 2, "keepalives_idle": 10, "tcp_user_timeout": 20_000}


class _Connection(psycopg.Connection[Any]):
    patience: float | None = STATEMENT_WAIT
    """The seconds after which a statement fails, and the connection is closed."""

    def wait(self, gen: Any, *args: Any, **kwargs: Any) -> Any:
        kwargs.setdefault("timeout", self.patience)
        try:
            return super().wait(gen, *args, **kwargs)
        except psycopg.OperationalError as error:
            if self.info.transaction_status is not psycopg.pq.TransactionStatus.ACTIVE:
                raise
            self.close()
            raise psycopg.OperationalError(f"no answer within {self.patience:g} s") from error


def create_engine(url: sa.URL) -> sa.Engine:
    engine = sa.create_engine(url, hide_parameters=True, max_overflow=-1, connect_args=_CONNECT)
    sa.event.listen(engine, "do_connect", _connect)
    sa.event.listen(engine, "checkout", _ping)
    return engine


def lift_time_limit(connection: sa.Connection) -> None:
    """Let this transaction's statements take as long as they need."""
    driver: Any = connection.connection.driver_connection
    driver.patience = None


def _connect(_dialect: Any, _record: Any, args: Any, parameters: Any) -> _Connection:
    return _Connection.connect(*args, **parameters)


def _ping(connection: _Connection, *_: Any) -> None:
    """Have the pool replace a connection that does not answer at once."""
    connection.patience = PING_WAIT
    try:
        connection.autocommit = True
        connection.execute(";")
        connection.autocommit = False
    except psycopg.Error as error:
        raise sa.exc.DisconnectionError(str(error)) from None
    connection.patience = STATEMENT_WAIT
