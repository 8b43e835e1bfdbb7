"""Shows this process's runs to the others on its database, and records those of the dead."""

from __future__ import annotations

import json
import logging
import os
import re
import time
from collections import defaultdict
from collections.abc import Callable, Container, Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import timedelta
from functools import partial
from typing import Any, NamedTuple
from uuid import uuid4
from weakref import WeakValueDictionary

import sqlalchemy as sa
from pydantic_core import to_json

from react_agent.documents import from_document, to_document
from react_agent.forking import fork_safe_lock
from react_agent.known_secrets import find_secrets, remember_secrets
from react_agent.monitoring.live import LiveRun, LiveRuns
from react_agent.monitoring.sql import SqlStore
from react_agent.monitoring.sql_rows import explaining_damage, indexable, microseconds
from react_agent.records import RunRecord, Step, StopReason, details_of
from react_agent.redaction import MASK, describe_error, redact_record
from react_agent.serialising import dump
from react_agent.storage.database import Database
from react_agent.storage.errors import StoreError
from react_agent.storage.heartbeat import Heartbeat
from react_agent.storage.schema import live_runs, live_steps, processes, runs
from react_agent.storage.writer import FLUSH_WAIT, Writer

logger = logging.getLogger("react_agent")

INTERVAL = 0.9
"""The seconds between a process's writes, which leaves what others read under a second old."""
LOST_AFTER = 7.0
"""No longer than a lease lasts, so a run that is resumed finds its nested runs recorded."""

_CHANGING = ("iterations", "elapsed", "usage", "nested_usage", "model", "details", "timestamp")
_RARE_ESCAPE = re.compile(r'\\[^n"]')
_HOLDER = sa.bindparam("holder", type_=sa.Text)
_SEPARATOR = "\x1f"  # A key has no control characters.
_OF_HOLDER = (
    sa.select(live_runs.c.cancelled, sa.func.aggregate_strings(live_runs.c.id, _SEPARATOR))
    .where(live_runs.c.holder == _HOLDER)
    .group_by(live_runs.c.cancelled)
)
# A write that was under way when its run ended leaves a row that is older than the run's record.
_IS_CURRENT = ~sa.exists().where(
    runs.c.id == live_runs.c.id,
    runs.c.microseconds >= live_runs.c.microseconds,
    runs.c.reason != StopReason.LOST.value,
)


class _Written(NamedTuple):
    key: str
    run: LiveRun
    version: object
    steps: tuple[Step, ...]
    has_masks: bool


@dataclass
class _Changes:
    new: list[dict[str, Any]] = field(default_factory=list)
    updated: list[dict[str, Any]] = field(default_factory=list)
    steps: list[dict[str, Any]] = field(default_factory=list)

    def add(self, run: LiveRun, version: object, before: _Written | None, **new: Any) -> _Written:
        """Add what has changed in a run since it was written `before`. Each step is sent once."""
        record = replace(run.record(), **new) if new else run.record()
        key = before.key if before else _key(run.source.id)
        known = len(before.steps) if before else 0
        if before and record.steps[:known] != before.steps:  # A workflow has begun another loop.
            before, known = None, 0
        steps = list(map(_dump, record.steps[known:]))
        head = "" if before else _dump(to_document(record) | {"steps": ()})
        has_masks = bool(before and before.has_masks) or any(MASK in t for t in (head, *steps))
        progress = {name: getattr(record, name) for name in _CHANGING} if before else {}
        if has_masks:  # With these, `resume=` can put the secrets back.
            progress["references"] = redact_record(record).references
        row = {"progress": _dump(progress), "microseconds": microseconds(record.timestamp)}
        if before:
            self.updated.append(row | {"id": key})
        else:
            self.new.append(row | {"id": key, "document": head})
        self.steps += (
            {"run": key, "position": at, "document": step} for at, step in enumerate(steps, known)
        )
        return _Written(key, run, version, record.steps, has_masks)

    def only(self, keys: Container[str]) -> _Changes:
        return _Changes(
            [row for row in self.new if row["id"] in keys],
            [row for row in self.updated if row["id"] in keys],
            [row for row in self.steps if row["run"] in keys],
        )


class SqlLiveRuns(LiveRuns):
    """One transaction a beat says that this process is alive, saves what its runs have done since
    the last one, and learns which of them to cancel. No run ever waits for it.

    Work that waits to be resumed and has no record, such as a suspended workflow, keeps its row
    with no holder, so that `delete` can select it.
    """

    is_shared = True

    def __init__(self, store: SqlStore) -> None:
        self._heartbeat = Heartbeat(INTERVAL, self._beat)
        self._writer: Writer[Callable[[], object]] = Writer(
            store.database.location,
            "live",
            lambda operations: operations[0](),
            lambda _: "The list of the runs in progress",
            batch_size=1,
        )
        self._writer.exit_wait = None
        self.use(store)
        super().__init__()

    def use(self, store: SqlStore) -> None:
        self._store = store
        self._database = database = store.database
        self._renew = self._upsert(
            processes,
            holder=_HOLDER,
            pid=sa.bindparam("pid", type_=sa.BigInteger),
            seen=database.now,
            expires=database.now + LOST_AFTER,
        )
        new = _unpacked(database, live_runs, "id", "document", "progress", "microseconds")
        ours = {"holder": _HOLDER, "cancelled": sa.literal(0), "written": database.now}
        self._add_runs = self._upsert(live_runs, **new, **ours)
        steps = _unpacked(database, live_steps, "run", "position", "document")
        self._add_steps = self._upsert(live_steps, **steps)
        changed = _unpacked(database, live_runs, "id", "progress", "microseconds")
        update = live_runs.update().where(live_runs.c.id == changed.pop("id"))
        self._update_runs = update.values(**changed, written=database.now)
        self._is_alive = processes.c.expires > database.now

    def add(self, run: LiveRun) -> None:
        super().add(run)
        with suppress(RuntimeError):  # A later run may find a thread to spare.
            self._heartbeat.start()

    def remove(self, run: LiveRun, waits_with: str | None = None) -> None:
        if waits_with:
            changes = _Changes()
            changes.add(run, None, None, reason=waits_with)
        super().remove(run)
        if waits_with:
            self.save_later(partial(self._save_waiting, changes))

    def save_later(self, write: Callable[[], object]) -> None:
        """Queue a write that, unlike a beat's, is retried and is waited for at the exit."""
        self._writer.exit_wait = FLUSH_WAIT
        self._writer.put(write)

    def records(self) -> list[RunRecord]:
        ours = super().records()
        with self._database.reading() as connection:
            theirs = self._load(connection, self._in_other_processes())
        return list({record.id: record for record in (*theirs, *ours)}.values())

    def waiting(self) -> list[RunRecord]:
        with self._database.reading() as connection:
            return self._load(connection, live_runs.c.holder.is_(None))

    def ids(self, prefix: str) -> list[str]:
        starts = live_runs.c.id.startswith(_key(prefix), autoescape=True)
        query = sa.select(live_runs.c.id).where(starts, self._in_other_processes(), _IS_CURRENT)
        with self._database.reading() as connection:
            return list({*super().ids(prefix), *connection.scalars(query)})

    def cancel(self, run_id: str) -> bool:
        if super().cancel(run_id):
            return True
        this = (live_runs.c.id == _key(run_id)) & self._in_other_processes()
        with self._database.writing() as connection:
            return bool(
                connection.execute(live_runs.update().where(this).values(cancelled=1)).rowcount
            )

    def record_lost(self) -> None:
        """Record the runs of processes that have stopped writing. A busy database defers this."""
        with self._database.reading() as connection:
            dead = connection.scalars(sa.select(processes.c.holder).where(~self._is_alive)).all()
        with suppress(StoreError):
            for holder in dead:
                with self._database.writing(0.2) as connection:
                    self._bury(connection, holder)

    def _reset(self) -> None:
        super()._reset()
        self._holder = str(uuid4())
        self._written: dict[LiveRun, _Written] = {}
        self._healthy_since = time.monotonic()

    def _in_other_processes(self) -> Any:
        alive = sa.select(processes.c.holder).where(self._is_alive).correlate(None)
        return live_runs.c.holder.in_(alive) & (live_runs.c.holder != self._holder)

    def _upsert(self, table: sa.Table, **values: Any) -> Any:
        rows = sa.select(*values.values()).where(sa.true())  # SQLite's grammar needs a WHERE.
        insert = self._database.dialect.insert(table).from_select(list(values), rows)
        changed = {c.name: insert.excluded[c.name] for c in table.c if not c.primary_key}
        return insert.on_conflict_do_update(index_elements=table.primary_key, set_=changed)

    def _beat(self) -> bool:
        has_work = bool(self._runs or self._written)
        if has_work and not len(self._writer):
            self._writer.put(self._save_or_skip)
        return has_work

    def _save_or_skip(self) -> None:
        try:
            self._save()
            # After an outage, the other processes need time to show that they are alive too.
            if time.monotonic() - self._healthy_since > LOST_AFTER:
                self._healthy_since = time.monotonic()
                self.record_lost()
        except Exception as error:
            logger.info("The runs in progress were not saved. %s", describe_error(error))
            self._healthy_since = time.monotonic()
            if not self._runs:
                self._written = {}

    def _save(self) -> None:
        changes, written = self._changes()
        with self._database.writing() as connection:
            connection.execute(self._renew, {"holder": self._holder, "pid": os.getpid()})
            found = connection.execute(_OF_HOLDER, {"holder": self._holder})
            keys = {flag: set(joined.split(_SEPARATOR)) for flag, joined in found}
            stored = set().union(*keys.values())
            self._store.delete_live(connection, list(stored - written.keys()))
            # If this process was paused and taken for dead, its rows are added again next time.
            present = (stored | {row["id"] for row in changes.new}) & written.keys()
            self._apply(connection, changes.only(present), self._holder)
        self._written = {written[key].run: written[key] for key in present}
        for key in present.intersection(keys.get(1, ())):
            written[key].run.source.token.cancel()

    def _changes(self) -> tuple[_Changes, dict[str, _Written]]:
        """What is to be written, and by its key what each run will then have in the database."""
        remember_secrets()
        changes, written = _Changes(), {}
        for run_id, run in self._runs.copy().items():
            known, version = self._written.get(run), run.source.version()
            if known is None or known.version != version:
                known = changes.add(run, version, known)
            if self._runs.get(run_id) is run:  # Otherwise its record may be older than this row.
                written[known.key] = known
        return changes, written

    def _save_waiting(self, changes: _Changes) -> None:
        with self._database.writing() as connection:
            self._apply(connection, changes, None)

    def _apply(self, connection: sa.Connection, changes: _Changes, holder: str | None) -> None:
        if ids := [row["id"] for row in changes.new]:
            self._store.delete_lost(connection, ids)
            connection.execute(live_steps.delete().where(live_steps.c.run.in_(ids)))
            connection.execute(self._add_runs, {"holder": holder, "rows": _packed(changes.new)})
        if changes.updated:
            connection.execute(self._update_runs, {"rows": _packed(changes.updated)})
        if changes.steps:
            connection.execute(self._add_steps, {"rows": _packed(changes.steps)})

    def _bury(self, connection: sa.Connection, holder: str) -> None:
        this = (processes.c.holder == holder) & ~self._is_alive
        pid = connection.scalar(sa.select(processes.c.pid).where(this).with_for_update())
        if pid is None:  # It has come back, or another process has been quicker.
            return
        its = live_runs.c.holder == holder
        self._store.insert(
            connection, [_lost(record, pid) for record in self._load(connection, its)]
        )
        left = connection.scalars(sa.select(live_runs.c.id).where(its)).all()
        self._store.delete_live(connection, left)
        connection.execute(processes.delete().where(processes.c.holder == holder))

    def _load(self, connection: sa.Connection, chosen: Any) -> list[RunRecord]:
        """The chosen runs, as of the last time that their processes were seen."""
        steps = sa.select(live_steps.c.run, live_steps.c.document).where(chosen)
        steps = steps.join(live_runs, live_runs.c.id == live_steps.c.run)
        steps_of = defaultdict(list)
        for key, document in connection.execute(steps.order_by(*live_steps.primary_key)):
            steps_of[key].append(document)
        query = sa.select(live_runs, processes.c.seen).where(chosen, _IS_CURRENT)
        query = query.outerjoin(processes, processes.c.holder == live_runs.c.holder)
        return [self._parse(row, steps_of[row.id]) for row in connection.execute(query)]

    def _parse(self, row: Any, steps: Iterable[str]) -> RunRecord:
        with explaining_damage(self._database, row.id):
            document = json.loads(row.document) | json.loads(row.progress)
            record = from_document(document | {"steps": json.loads(f"[{','.join(steps)}]")})
        since = max((row.seen or 0) - row.written, 0)
        timestamp = record.timestamp + timedelta(seconds=since)
        return replace(record, elapsed=record.elapsed + since, timestamp=timestamp)


def _packed(rows: list[dict[str, Any]]) -> str:
    return to_json(rows).decode()


def _unpacked(database: Database, table: sa.Table, *names: str) -> dict[str, Any]:
    """These columns of the `_packed` rows in the parameter `rows`.

    SQLite's driver gives the GIL up for each row that it sends or gets. In a busy process, a write
    of many rows would therefore keep the file locked for seconds, unless they travel as one value.
    """
    packed: Any = sa.bindparam("rows", type_=sa.Text)
    if database.is_sqlite:
        rows = sa.func.json_each(packed)
    else:
        rows = sa.func.json_array_elements(sa.cast(packed, sa.JSON))
    row = rows.table_valued(sa.column("value", sa.JSON)).c.value
    return {name: sa.cast(row[name].as_string(), table.c[name].type) for name in names}


def _dump(value: Any) -> str:
    """`dump`, which is several times slower, is needed only for text that may hold a secret.

    A secret is known in its JSON spelling too, unless it had escapes of its own before.
    """
    with suppress(ValueError):
        text = to_json(value).decode()
        if not (find_secrets(text) or _RARE_ESCAPE.search(text)):
            return text
    return dump(value)


def _key(run_id: str) -> str:
    return indexable(run_id) or ""


def _lost(record: RunRecord, pid: int) -> RunRecord:
    calling = tuple(details_of(record).get("calling", ()))
    return replace(record, reason=StopReason.LOST, details={"pid": pid}, abandoned=calling)


_lock = fork_safe_lock()
_by_location: WeakValueDictionary[str, SqlLiveRuns] = WeakValueDictionary()


def live_runs_in(store: SqlStore) -> LiveRuns:
    """The one list that this process has for a database, however many monitors open it."""
    if store.database.read_only or store.database.is_outdated:
        return LiveRuns()
    with _lock:
        live = _by_location.get(store.database.location) or SqlLiveRuns(store)
        live.use(store)  # A new SQLite file can get the location of a deleted one.
        _by_location[store.database.location] = live
        return live
