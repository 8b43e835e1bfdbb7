"""Deletes runs from a database, with all that belongs to them."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import closing
from pathlib import Path

import sqlalchemy as sa

from react_agent.monitoring.selection import Selection
from react_agent.monitoring.sql import SqlStore
from react_agent.monitoring.sql_rows import indexable
from react_agent.storage.database import Database, workflow_file_beside
from react_agent.storage.erasing import (
    delete_batch_answers,
    delete_saved_work,
    in_turns,
    pages,
    scrub,
)
from react_agent.storage.schema import checkpoint_files, runs, tags

_BATCH_TAG = "batch:"


def delete_runs(
    store: SqlStore,
    selection: Selection,
    waiting: Iterable[str],
    checkpoints: Collection[Database],
    *,
    rebuild: bool,
) -> int:
    """Delete the selected runs, the `waiting` ones, which have no record, and all nested in them.

    The records go last, and parents after their children, so that a deletion which is cut short
    selects all that is left of it when it is repeated.
    """
    database, unrecorded = store.database, set(waiting)
    named = selection.names.get("id", ()) if selection.is_only_by_id else ()
    ids = _with_descendants(database, [*store.ids(selection), *unrecorded, *named])
    if not ids:
        return 0
    for batch in _batches_of(database, ids):
        delete_batch_answers(database, batch, ids)
    for other in _checkpoint_databases(database, checkpoints):
        if found := delete_saved_work(other, ids):
            unrecorded |= found
            scrub(other, rebuild=rebuild)
    deleted = unrecorded | delete_saved_work(database, ids)

    def delete(connection: sa.Connection, page: list[str]) -> None:
        deleted.update(store.delete_rows(connection, page))
        store.delete_live(connection, [indexable(run_id) for run_id in page])

    in_turns(database, reversed(ids), delete)
    scrub(database, rebuild=rebuild)
    return len(deleted)


def _with_descendants(database: Database, ids: Iterable[str]) -> dict[str, None]:
    """The ids in order, with each after its parent if that is how it was found."""
    found = dict.fromkeys(ids)
    parents = list(found)
    with database.reading() as connection:
        while parents:
            above, parents = parents, []
            for page in pages(map(indexable, above)):
                children = connection.scalars(
                    sa.select(runs.c.id).where(runs.c.parent_id.in_(page))
                )
                parents += (child for child in children if child not in found)
            found |= dict.fromkeys(parents)
    return found


def _batches_of(database: Database, ids: Iterable[str]) -> set[str]:
    query = sa.select(tags.c.tag).distinct().join(runs, runs.c.number == tags.c.run)
    with database.reading() as connection:
        return {
            tag.removeprefix(_BATCH_TAG)
            for page in pages(ids)
            for tag in connection.scalars(query.where(runs.c.id.in_(page)))
            if tag.startswith(_BATCH_TAG)
        }


def _checkpoint_databases(database: Database, opened: Collection[Database]) -> Iterator[Database]:
    """The other databases in which this one's workflows are known to keep their checkpoints."""
    seen = {database.location}
    for other in opened:
        if other.location not in seen:
            seen.add(other.location)
            yield other
    with database.reading() as connection:
        files = set(connection.scalars(checkpoint_files.select()))
    if database.is_sqlite:
        files.add(workflow_file_beside(database.name))
    for file in sorted(files):
        if Path(file).is_file():
            with closing(Database(file, adopts="checkpoints")) as other:
                if other.location not in seen:
                    yield other
