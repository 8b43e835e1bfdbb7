"""Keeps the records that a process could not store before it exited, for the next to take in."""

import hashlib
import logging
from collections.abc import Sequence
from pathlib import Path
from uuid import uuid4

from react_agent.documents import to_document
from react_agent.errors import SetupError
from react_agent.files import write_text
from react_agent.monitoring.exports import read_jsonl
from react_agent.monitoring.sql import SqlStore
from react_agent.records import RunRecord
from react_agent.serialising import dump
from react_agent.storage.database import Database
from react_agent.storage.errors import StoreError
from react_agent.views.text import counted

logger = logging.getLogger("react_agent")


def spool(database: Database, records: Sequence[RunRecord]) -> None:
    """Write the records to a file that only its owner can read."""
    file = _folder_of(database) / f"{uuid4().hex}.jsonl"
    file.parent.mkdir(0o700, parents=True, exist_ok=True)
    write_text(file, (dump(to_document(record)) for record in records), private=True)
    message = "%s could not be stored yet, and will be taken from %s when %s is next opened."
    logger.warning(message, counted(len(records), "run"), file, database.name)


def take_in(store: SqlStore) -> None:
    """Store what has been spooled. If the database is still unavailable, the files stay."""
    try:
        files = sorted(_folder_of(store.database).glob("*.jsonl"))
    except (SetupError, OSError):  # Nothing could have been spooled there either.
        return
    for file in files:
        try:
            store.add(read_jsonl(file))
            file.unlink(missing_ok=True)
        except StoreError:
            return
        except (SetupError, OSError) as error:
            if file.exists():  # Otherwise another process has just taken it in.
                logger.warning("Spooled runs were not stored. %s", error)


def _folder_of(database: Database) -> Path:
    if database.is_sqlite:
        return Path(f"{database.target}-spool")
    from react_agent.settings import load_settings

    name = hashlib.sha256(database.location.encode()).hexdigest()[:16]
    return load_settings().data_dir / "spool" / name
