"""Entries that a journal's work needs only for a while, and that are deleted one by one."""

from __future__ import annotations

from collections.abc import Sequence
from concurrent.futures import Future
from itertools import count

import sqlalchemy as sa

from react_agent.storage.database import Database
from react_agent.storage.journal import Document, Journal, encode
from react_agent.storage.schema import journal_entries

_COLUMNS = journal_entries.c


class Scratch:
    """Read it once its journal is claimed. Writes share that journal's lease and order."""

    def __init__(self, database: Database, journal: Journal) -> None:
        self._database, self._journal = database, journal
        self._is_ours = _COLUMNS.journal == scratch_name(journal.name)
        self._positions = count()

    def read(self) -> dict[int, Document]:
        """The entries in order, by position."""
        query = sa.select(_COLUMNS.position, _COLUMNS.document).where(self._is_ours)
        with self._database.reading() as connection:
            found = connection.execute(query.order_by(_COLUMNS.position)).all()
        self._positions = count(found[-1][0] + 1 if found else 0)
        return {position: self._journal.decode(text) for position, text in found}

    def add(self, entry: Document) -> tuple[int, Future[None]]:
        """Queue an entry, and return its position with the write."""
        position, text = next(self._positions), encode(entry)
        row = {"journal": scratch_name(self._journal.name), "position": position, "document": text}
        # A write that is retried may have been committed already.
        insert = self._database.dialect.insert(journal_entries).on_conflict_do_nothing()
        return position, self._journal.write(also=lambda on: on.execute(insert, row))

    def delete(self, connection: sa.Connection, positions: Sequence[int]) -> None:
        if positions:
            this = self._is_ours & (_COLUMNS.position == sa.bindparam("at"))
            connection.execute(journal_entries.delete().where(this), [{"at": p} for p in positions])


def scratch_name(journal: str) -> str:
    return f"scratch {journal}"
