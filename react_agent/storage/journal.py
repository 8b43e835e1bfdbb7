"""The saved state of work that can resume: a durable run, a workflow, a batch or a graph's turn."""

from __future__ import annotations

import json
import logging
import math
import time
from collections.abc import Callable, Sequence
from concurrent import futures
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal, TypeVar

import sqlalchemy as sa

from react_agent.references import from_stored, to_stored
from react_agent.storage.database import Database
from react_agent.storage.errors import LeaseHeldError, LeaseLostError, StoreError
from react_agent.storage.lease import Lease, Leases
from react_agent.storage.schema import journal_entries, journal_requests, journals
from react_agent.storage.writer import RECORDS, Writer, busy_writers

logger = logging.getLogger("react_agent")

T = TypeVar("T")
Kind = Literal["run", "workflow", "batch", "turn"]
Document = dict[str, Any]

_LONGEST_ASK = _EXIT_WAIT = 10.0

_NAME: Any = sa.bindparam("of")
_READ = journals.select().where(journals.c.name == _NAME)
_CREATE, _UPDATE = journals.insert(), journals.update().where(journals.c.name == _NAME)
_DELETE = journals.delete().where(journals.c.name == _NAME)
_ENTRIES_FROM = (journal_entries.c.journal == _NAME) & (
    journal_entries.c.position >= sa.bindparam("start")
)
_READ_ENTRIES = (
    sa.select(journal_entries.c.document).where(_ENTRIES_FROM).order_by(journal_entries.c.position)
)
_ADD_ENTRIES = journal_entries.insert()
_DELETE_ENTRIES = journal_entries.delete().where(_ENTRIES_FROM)
_EMPTY = {"status": "running", "identity": "", "header": "{}", "progress": "{}"}


@dataclass(frozen=True)
class Contents:
    """A journal as one transaction saw it."""

    status: str
    identity: str
    """What a later call must match in order to go on with this work."""
    header: Document
    """How the work was started."""
    progress: Document
    """What it has used and made so far."""
    entries: list[Document]
    """What it has set out to do and what came of that, in order."""
    is_leased: bool = field(compare=False)


def encode(document: Document) -> str:
    return json.dumps(to_stored(document))


class Journal:
    """One worker's use of a journal: `claim` it, `read` it, `write` to it, and `close` it.

    Writes go through `writer`, in order. Each is one transaction that the lease fences. Once one
    has failed for good, so do all later ones, and the journal therefore never has a gap.

    Give it real text. It stores each secret as a reference, and `read` puts the secret back.
    """

    def __init__(self, database: Database, leases: Leases, kind: Kind, work_id: str) -> None:
        self._database, self._leases = database, leases
        self.name, self._title = f"{kind} {work_id}", f"the {kind} {work_id!r}"
        self.writer: Writer[Callable[[], Any]] = Writer(
            database.location,
            self.name,
            lambda operations: operations[0](),
            lambda _: f"The latest progress of the {kind} {work_id!r}",
            batch_size=1,
        )
        self.writer.exit_wait = None
        self.lease: Lease | None = None
        self._length = 0
        self._failure: Exception | None = None
        self.waited = 0.0
        """The seconds that `ask` and `claim` have taken."""

    @property
    def is_lost(self) -> bool:
        """Whether the work must stop, because no more of it can be stored."""
        return bool(self._failure or (self.lease and self.lease.cancelled))

    def read(self) -> Contents | None:
        """Read the journal, waiting for the database. Pass this to `ask` to limit the wait."""
        with self._database.reading() as connection:
            if (row := connection.execute(_READ, {"of": self.name}).first()) is None:
                return None
            # If a missing secret raised beside an open cursor, SQLite would refuse later writes.
            found = connection.scalars(_READ_ENTRIES, {"of": self.name, "start": 0}).all()
            is_leased = self._leases.is_held(connection, self.name)
        entries = list(map(self.decode, found))
        self._length = len(entries)
        header, progress = self.decode(row.header), self.decode(row.progress)
        return Contents(row.status, row.identity, header, progress, entries, is_leased)

    def ask(self, operation: Callable[[], T], seconds: float = _LONGEST_ASK) -> T:
        """Run an operation after this process's earlier writes, or raise `StoreError` in time."""
        return self._ask(operation, min(seconds, _LONGEST_ASK))

    def claim(self, seconds: float = _LONGEST_ASK, *, time_left: float = math.inf) -> Lease:
        """Take the lease, or raise `LeaseHeldError`. Then `read` before the first `write`.

        If the holder has died, this waits for its lease to expire. It spends at most half of the
        work's `time_left` on that, since work that began any later would only time out.
        """
        patience = max(min(time_left / 2, self._leases.duration), 0)
        try:
            try:
                return self.ask(self._acquire, seconds)
            except LeaseHeldError:
                end, seconds = time.monotonic() + patience, min(seconds, _LONGEST_ASK) / 2
                wait = partial(self._acquire, wait=True, gives_up=partial(self._is_past, end))
                return self._ask(wait, patience + seconds)
        except LeaseHeldError as held:
            raise LeaseHeldError(
                f"Process {held.pid} is running {self._title} already. If that process has died, "
                "try again in a few seconds.",
                held.pid,
            ) from None

    def claim_unique(self) -> None:
        """Claim a new journal whose id is random. Nobody else can have it, so nothing waits."""
        self.writer.put(self._acquire)

    def write(
        self,
        entries: Sequence[Document] = (),
        *,
        replace: bool = False,
        also: Callable[[sa.Connection], object] | None = None,
        **fields: str | Document,
    ) -> futures.Future[None]:
        """Queue a write, which adds `entries` or, with `replace`, puts them in place of all others.

        `fields` are those of `Contents` that change. `also` is called in the same transaction.
        """
        if self.writer.is_closed:  # A call that was abandoned may still report what it has used.
            refused = futures.Future[None]()
            refused.set_exception(LeaseLostError(f"This process has let go of {self._title}."))
            return refused
        row = {key: one if isinstance(one, str) else encode(one) for key, one in fields.items()}
        documents = list(map(encode, entries))
        self.writer.exit_wait = _EXIT_WAIT
        return self.writer.put(partial(self._write, documents, replace, row, also))

    def follow_records(self) -> None:
        """Hold later writes back until the records that are queued for this database are stored.

        Nothing resumes finished work, so a crash must not find it finished and without its record.
        """
        for records in busy_writers(self._database.location, RECORDS):
            self.writer.put(partial(records.wait, _LONGEST_ASK))

    def delete(self) -> None:
        """Queue a last write, which removes the journal."""
        self.write(replace=True, also=lambda on: on.execute(_DELETE, {"of": self.name}))

    def result(self, outcome: futures.Future[T], seconds: float) -> T:
        """Wait for a write. If it takes too long this raises `StoreError`, and it goes on."""
        if not futures.wait([outcome], seconds).done:
            why = self.writer.error or f"{self._database.name} did not answer in time."
            raise StoreError(str(why))
        return outcome.result()

    def wait_for_earlier_writes(self, seconds: float) -> None:
        """Wait for what work that has returned in this process has yet to write here."""
        for writer in busy_writers(self._database.location, self.name):
            if writer.is_closed and not writer.wait(seconds):
                raise StoreError(writer.problem)

    def request(self, request: str) -> None:
        """Leave a request, such as `pause`, for whoever does the work. This needs no lease."""
        insert = self._database.dialect.insert(journal_requests).on_conflict_do_nothing()
        with self._database.writing() as connection:
            connection.execute(insert, {"journal": self.name, "request": request})

    def take_request(self, request: str) -> bool:
        """Remove a request, and return whether it had been made."""
        this = (journal_requests.c.journal == self.name) & (journal_requests.c.request == request)
        with self._database.writing() as connection:
            return bool(connection.execute(journal_requests.delete().where(this)).rowcount)

    def close(self) -> None:
        """Have the lease released after the last write. To wait for that, use `writer`."""
        if not self.writer.is_closed:
            self.writer.close()  # First, so that no claim can begin after the check below.
            if len(self.writer) or self.lease:
                self.writer.put(self._release)

    def _ask(self, operation: Callable[[], T], seconds: float) -> T:
        started = time.monotonic()

        def while_wanted() -> T:
            if self._is_past(started + seconds):
                raise StoreError(self.writer.problem, is_temporary=False)
            return operation()

        try:
            self.wait_for_earlier_writes(seconds)
            outcome: futures.Future[T] = self.writer.put(while_wanted)
            return self.result(outcome, started + seconds - time.monotonic())
        finally:
            self.waited += time.monotonic() - started

    def _is_past(self, deadline: float) -> bool:
        """Whether the caller has stopped waiting, at this time or by closing the journal."""
        return self.writer.is_closed or time.monotonic() >= deadline

    def decode(self, text: str) -> Document:
        return from_stored(json.loads(text), self._title)

    def _acquire(self, **waiting: Any) -> Lease:
        self.lease = self._leases.acquire(self.name, **waiting)
        return self.lease

    def _release(self) -> None:
        if self.lease:
            self._leases.release(self.lease)

    def _write(
        self,
        documents: list[str],
        replace: bool,
        row: dict[str, str],
        also: Callable[[sa.Connection], object] | None,
    ) -> None:
        if self._failure:
            raise self._failure
        start, this = 0 if replace else self._length, {"of": self.name}
        try:
            if self.lease is None:
                raise LeaseLostError(f"This process has no lease on {self._title}.")
            with self._database.writing() as connection:
                self.lease.fence(connection)
                if not connection.execute(_UPDATE, this | (row or {"name": self.name})).rowcount:
                    connection.execute(_CREATE, _EMPTY | row | {"name": self.name})
                # After an error, the entries may be there from a commit whose reply was lost.
                if replace or self.writer.error:
                    connection.execute(_DELETE_ENTRIES, this | {"start": start})
                if documents:
                    rows = [
                        {"journal": self.name, "position": position, "document": document}
                        for position, document in enumerate(documents, start)
                    ]
                    connection.execute(_ADD_ENTRIES, rows)
                if also:
                    also(connection)
        except Exception as error:
            if not (isinstance(error, StoreError) and error.is_temporary):
                self._failure = error
                logger.warning("No more of %s can be stored. %s", self._title, error)
            raise
        self._length = start + len(documents)
