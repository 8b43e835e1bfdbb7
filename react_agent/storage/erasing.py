"""Removes the saved state of deleted runs, and what SQLite's files would still hold of it."""

import json
import logging
import time
from collections.abc import Callable, Collection, Iterable, Iterator
from itertools import islice
from typing import TypeVar

import sqlalchemy as sa

from react_agent.storage.database import Database
from react_agent.storage.schema import (
    journal_entries,
    journal_requests,
    journals,
    leases,
    processes,
)
from react_agent.storage.scratch import scratch_name

logger = logging.getLogger("react_agent")

T = TypeVar("T")

_WRITTEN_AT_ONCE, _READ_AT_ONCE = 200, 5000
_LOCK_WAIT = 30.0
_LARGEST_BUSY_VACUUM = 64 * 2**20  # Rebuilding this much holds up other writers for under a second.
READER_WAIT = 5.0

_NAMING_A_JOURNAL = (
    leases.c.name,
    journals.c.name,
    journal_entries.c.journal,
    journal_requests.c.journal,
)
_OLD_STATUSES, _OLD_PAUSES = "react_agent.logbooks", "react_agent.pauses"
_OLD_STORE = sa.table("store", sa.column("prefix"), sa.column("key"))
_OLD_TABLES = {
    "sqlite": ("checkpoints", "writes"),
    "postgresql": ("checkpoints", "checkpoint_blobs", "checkpoint_writes"),
}


def pages(items: Iterable[T], size: int = _READ_AT_ONCE) -> Iterator[list[T]]:
    remaining = iter(items)
    while page := list(islice(remaining, size)):
        yield page


def in_turns(
    database: Database, items: Iterable[T], write: Callable[[sa.Connection, list[T]], object]
) -> None:
    """Write each page of items in a short transaction, and then leave as long to other writers."""
    for page in pages(items, _WRITTEN_AT_ONCE):
        with database.writing(_LOCK_WAIT, "delete from") as connection:
            began = time.monotonic()
            write(connection, page)
        time.sleep(time.monotonic() - began)


def delete_saved_work(database: Database, ids: Collection[str]) -> set[str]:
    """Delete what would let these runs resume, and return the ids of those that had any.

    A worker that is resuming one loses its lease, and so can store no more of it.
    """
    with database.reading() as connection:
        found = dict(_journals_of(connection, ids))
        old = [run_id for run_id in _old_workflows(connection) if run_id in ids]
    in_turns(database, found, _delete_journals)
    in_turns(database, old, _delete_old_workflows)
    return {*found.values(), *old}


def delete_batch_answers(database: Database, batch: str, ids: Collection[str]) -> None:
    """Delete these runs' answers and steps from a batch. What a row was charged stays."""
    _delete_batch_steps(database, scratch_name(f"batch {batch}"), ids)
    query = journal_entries.select().where(journal_entries.c.journal == f"batch {batch}")
    emptied = []
    with database.reading() as connection:
        for name, position, document in connection.execute(query.execution_options(yield_per=500)):
            entry = json.loads(document)
            if entry["answer"] and entry["answer"]["run_id"] in ids:
                document = json.dumps(entry | {"answer": None})
                emptied.append({"of": name, "at": position, "document": document})
    columns = journal_entries.c
    this = (columns.journal == sa.bindparam("of")) & (columns.position == sa.bindparam("at"))
    update = journal_entries.update().where(this)
    in_turns(database, emptied, lambda connection, page: connection.execute(update, page))


def _delete_batch_steps(database: Database, name: str, ids: Collection[str]) -> None:
    """A row's later attempts build on its earlier ones, so they are all deleted together."""
    columns = journal_entries.c
    query = sa.select(columns.position, columns.document).where(columns.journal == name)
    with database.reading() as connection:
        entries = {at: json.loads(text) for at, text in connection.execute(query)}
    keys = {entry["key"] for entry in entries.values() if entry["run_id"] in ids}
    positions = [at for at, entry in entries.items() if entry["key"] in keys]
    delete = journal_entries.delete().where(columns.journal == name)
    in_turns(
        database, positions, lambda on, page: on.execute(delete.where(columns.position.in_(page)))
    )


def scrub(database: Database, *, rebuild: bool) -> None:
    """Clear SQLite's write-ahead log, which holds earlier versions of each page.

    Deleting overwrites a row with zeros, but a row that SQLite had moved can have left a copy in
    a page's unused space. Only a `rebuild` removes those. It locks out all other writers, so a
    large file is rebuilt only while no run is in progress.
    """
    if not database.is_sqlite or database.in_memory:
        return
    if rebuild and _can_be_rebuilt(database):
        database.maintain("VACUUM", _LOCK_WAIT)
    deadline = time.monotonic() + READER_WAIT
    while database.maintain("PRAGMA wal_checkpoint(TRUNCATE)", 0.05)[0][0]:
        if time.monotonic() >= deadline:
            message = "Deleted text stays in %s-wal until its other readers have finished."
            logger.warning(message, database.name)
            return
        time.sleep(0.1)


def _can_be_rebuilt(database: Database) -> bool:
    size = sa.text("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size")
    in_use = (sa.exists().where(table.c.expires > database.now) for table in (leases, processes))
    with database.reading() as connection:
        is_small = connection.execute(size).scalar_one() <= _LARGEST_BUSY_VACUUM
        return is_small or not connection.scalar(sa.select(sa.or_(*in_use)))


def _journals_of(connection: sa.Connection, ids: Collection[str]) -> Iterator[tuple[str, str]]:
    """The name of each journal that these runs have, with the run's id."""
    name = journals.c.name
    for page in pages(f"{kind} {run_id}" for run_id in ids for kind in ("run", "workflow")):
        for found in connection.scalars(sa.select(name).where(name.in_(page))):
            yield found, found.partition(" ")[2]
    turns = sa.select(name, journals.c.progress).where(name.startswith("turn "))
    for found, progress in connection.execute(turns):  # A graph's turn is not named after its run.
        if (run_id := json.loads(progress).get("id")) in ids:
            yield found, run_id


def _delete_journals(connection: sa.Connection, names: list[str]) -> None:
    for column in _NAMING_A_JOURNAL:
        connection.execute(column.table.delete().where(column.in_(names)))


def _old_workflows(connection: sa.Connection) -> list[str]:
    """The ids of the runs that releases before 0.3 kept in LangGraph's own tables."""
    if not sa.inspect(connection).has_table("store_migrations"):
        return []
    query = sa.select(_OLD_STORE.c.key).where(_OLD_STORE.c.prefix == _OLD_STATUSES)
    return list(connection.scalars(query))


def _delete_old_workflows(connection: sa.Connection, ids: list[str]) -> None:
    ours = _OLD_STORE.c.prefix.in_([_OLD_STATUSES, _OLD_PAUSES])
    connection.execute(_OLD_STORE.delete().where(ours, _OLD_STORE.c.key.in_(ids)))
    for name in _OLD_TABLES[connection.dialect.name]:
        table = sa.table(name, sa.column("thread_id"))
        connection.execute(table.delete().where(table.c.thread_id.in_(ids)))
