"""The `--db` option, and the monitor in which the commands store their runs."""

import getpass
import logging
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from react_agent.errors import SetupError

if TYPE_CHECKING:
    from react_agent.monitoring.monitor import TerminationMonitor

Db = Annotated[
    str | None,
    typer.Option(help="A SQLite file or PostgreSQL URL. By default runs.db in your data folder."),
]


def default_db() -> Path:
    from react_agent.settings import load_settings

    return load_settings().data_dir / "runs.db"


def login_name() -> str:
    """Who a record says made a decision by command."""
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # A container's user may have no name.
        return "the user"


def open_monitor(db: str | None, *, store_text: bool = True) -> "TerminationMonitor":
    """Open `db`, or else the default database. If the default is unusable, record in memory."""
    from react_agent.monitoring.monitor import TerminationMonitor

    try:
        return TerminationMonitor(db or default_db(), store_text=store_text)
    except SetupError as error:
        if db:
            raise
        # The user did not choose this file, so failing to open it must not stop the command.
        logging.getLogger("react_agent").warning("%s Runs will not be stored.", error)
        return TerminationMonitor()


def open_existing(db: str | None, *, may_create: bool = False) -> "TerminationMonitor":
    from react_agent.monitoring.monitor import TerminationMonitor

    if db and "://" not in db and not may_create and not Path(db).expanduser().exists():
        raise SetupError(f"There is no file {db}.")
    return TerminationMonitor(db or default_db())
