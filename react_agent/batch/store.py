"""Keeps each row's cost and answer in the batch's journal, so that the batch can resume."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import MISSING, asdict, fields
from decimal import Decimal
from typing import TYPE_CHECKING, Any

from react_agent.batch.attempts import Attempts
from react_agent.batch.rows import Answer, Row, digest
from react_agent.errors import SetupError
from react_agent.execution.context_binding import bind, digest_under, is_bound_to
from react_agent.monitoring.monitor import TerminationMonitor
from react_agent.records import RunRecord, StopReason
from react_agent.runtime.cancellation import CancelToken
from react_agent.serialising import jsonable
from react_agent.storage.errors import LeaseHeldError, LeaseLostError, StoreError

if TYPE_CHECKING:
    from sqlalchemy import Connection

    from react_agent.storage.journal import Journal
    from react_agent.storage.storage import Storage

_WRITE_TIMEOUT = 60.0  # Long, because a batch has to stop if it cannot write to its store.
_RELEASE_TIMEOUT = 2.0


class BatchStore:
    """If the monitor has no database, this keeps the records, but cannot resume the batch."""

    def __init__(self, monitor: TerminationMonitor, name: str, context: Any, setup: Any) -> None:
        self._monitor, self._store = monitor, monitor._sql_store
        self._setup, self._behaviour = digest(setup, 8), setup["digest"]
        self.attempts: Attempts | None = None
        """`None` until the batch is claimed, and if the monitor stores no text."""
        self.stale = 0
        """How many rows had answers, of which none was usable."""
        self._journal: Journal | None = None
        binding = _binding_of(self._store.storage, name, context) if self._store else bind(None)
        is_plain = is_bound_to(binding, context)
        self.id = name if is_plain else f"{name}-{digest_under(binding, context)[:16]}"
        """The same questions under another context are another batch."""
        if self._store:
            self._journal = self._store.storage.journal("batch", self.id)
        self.token = CancelToken()
        """Cancelled if another process may have taken the batch over."""

    def claim(self, rows: Sequence[Row], is_usable: Callable[[Answer], bool]) -> Decimal:
        """Take the batch, give each row its latest usable answer, and return the total charged."""
        if not (self._store and self._journal):
            return Decimal(0)
        self.token = _claim(self._journal)
        if self._monitor._store_text:
            scratch = self._store.storage.scratch(self._journal)
            self.attempts = Attempts(self._journal, scratch, self._behaviour)
        stored = self._journal.read()
        charged: dict[str, Decimal] = {}
        answers: dict[str, dict[str | None, Any]] = defaultdict(dict)
        for entry in stored.entries if stored else ():
            charged[entry["key"]] = Decimal(entry["charged"])
            # A row keeps its latest answer under each setup. One from an earlier release has no
            # setup, and belongs to the first that takes it up.
            by_setup, setup = answers[entry["key"]], entry.get("setup")
            by_setup.pop(setup, None)
            by_setup[setup] = entry["answer"]
            if setup and entry["answer"]:
                by_setup.pop(None, None)
        for row in rows:
            row.charged = charged.get(row.key, Decimal(0))
            earlier = [_parse_answer(one) for one in reversed(answers[row.key].values()) if one]
            row.answer = next(filter(is_usable, earlier), None)
            self.stale += bool(earlier) and row.answer is None
        return sum(charged.values(), Decimal(0))

    def write(self, rows: Sequence[Row], records: Sequence[RunRecord]) -> None:
        """Save the rows and the records in one transaction.

        Raises if the lease is lost. The dispatcher writes before it submits, so it stops too.
        """
        if not (rows and self._write(rows, records)):
            for record in records:
                self._monitor.add(record)
        if self.token.cancelled:
            raise LeaseLostError(
                "The batch stopped because it lost its lease: this process was paused, or could "
                "not reach the database. Run it again, unless another process has taken it over."
            )

    def mark(self, row: Row) -> None:
        """Give the row's grade to its stored record, unless the monitor has dropped that."""
        assert row.answer is not None
        with suppress(SetupError):
            self._monitor.mark(row.answer.run_id, row.answer.correct)

    def close(self) -> None:
        if self._journal:
            self._journal.close()
            self._journal.writer.wait(_RELEASE_TIMEOUT)

    def _write(self, rows: Sequence[Row], records: Sequence[RunRecord]) -> bool:
        """Return False if there is no journal, or another process owns it now."""
        if not (self._store and self._journal):
            return False
        entries = [self._entry(row) for row in {row.key: row for row in rows}.values()]
        store, stored = self._store, list(map(self._monitor._for_storage, records))
        # As in a durable run, a row whose model failed can go on from its last step.
        ended = {record.id for record in records if record.reason != StopReason.MODEL_ERROR}
        done = (row.key for row in rows if row.answer and row.answer.run_id in ended)
        delete_steps = self.attempts.forget(done) if self.attempts else None

        def also(connection: Connection) -> None:
            store.insert(connection, stored)
            if delete_steps:
                delete_steps(connection)

        try:
            self._journal.result(self._journal.write(entries, also=also), _WRITE_TIMEOUT)
        except LeaseLostError:
            return False
        except StoreError as error:
            raise SetupError(f"{error} The batch can be resumed once that is fixed.") from None
        return True

    def _entry(self, row: Row) -> dict[str, Any]:
        answer = row.answer and _dump_answer(row.answer, with_text=self._monitor._store_text)
        return {"key": row.key, "charged": str(row.charged), "setup": self._setup, "answer": answer}


def _claim(journal: Journal) -> CancelToken:
    try:
        return journal.claim()
    except LeaseHeldError as held:
        raise SetupError(f"Process {held.pid} is running this batch already.") from None


def _binding_of(storage: Storage, name: str, context: Any) -> str:
    """The binding of the batch with this plain name, whose key serves for every other context.

    That batch has no context. If an earlier release began it, it goes to the first that asks.
    """
    journal = storage.journal("batch", name)

    def stored_binding() -> str:
        return stored.identity if (stored := journal.ask(journal.read)) else ""

    try:
        if binding := stored_binding():
            return binding
        try:
            _claim(journal)
        except SetupError:
            if binding := stored_binding():  # Another call began at the same moment.
                return binding
            raise
        stored = journal.ask(journal.read)
        binding = (stored and stored.identity) or bind(context if stored else None)
        journal.result(journal.write(identity=binding), _WRITE_TIMEOUT)
        return binding
    finally:
        journal.close()


def _dump_answer(answer: Answer, *, with_text: bool) -> Any:
    stored = asdict(answer)
    stored["output"] = answer.output if with_text else None
    for field in fields(answer):
        if field.default is not MISSING and (not with_text or stored[field.name] == field.default):
            del stored[field.name]
    return jsonable(stored, str)


def _parse_answer(stored: dict[str, Any]) -> Answer:
    if stored["output"] is None:
        raise SetupError(
            "This batch cannot be resumed: it was run with store_text=False, so its answers were "
            "not kept. Give it another name to start again."
        )
    return Answer(**stored)
