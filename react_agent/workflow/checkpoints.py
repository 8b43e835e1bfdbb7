"""Stores workflow runs: LangGraph's checkpoints, each run's status, and pause requests."""

from __future__ import annotations

import sqlite3
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from langgraph.checkpoint.memory import InMemorySaver
from langgraph.store.memory import InMemoryStore
from pydantic import TypeAdapter

from react_agent.documents import check_format
from react_agent.errors import SetupError, require
from react_agent.processes import Process, is_alive, this_process
from react_agent.records import NO_USAGE, Usage
from react_agent.redaction import redact_result
from react_agent.serialising import jsonable
from react_agent.workflow.masking_saver import MaskingSaver

Status = Literal["running", "suspended", "paused", "interrupted", "finished"]
NodeState = Literal["pending", "running", "completed", "failed", "suspended"]

_FORMAT = 1
# These namespaces are part of the stored format.
_STATUSES, _PAUSES = ("react_agent", "logbooks"), ("react_agent", "pauses")


@dataclass
class WorkflowStatus:
    """A run's progress and spending.

    It is stored apart from the checkpoints because it changes while a node runs, and checkpoints
    are written only between nodes.
    """

    id: str
    fingerprint: str
    nodes: dict[str, NodeState]
    source: str | None = None
    status: Status = "running"
    reason: str | None = None
    message: str | None = None
    usage: Usage = NO_USAGE
    elapsed: float = 0.0
    output: str | None = None
    score: float | None = None
    process: Process = field(default_factory=this_process)

    def mark_interrupted(self) -> None:
        """Record that the run was cut off. The node that was running will run again."""
        self.status = "interrupted"
        self.nodes = {n: "pending" if s == "running" else s for n, s in self.nodes.items()}


class Checkpoints:
    """The storage of workflow runs: a SQLite file, a PostgreSQL database, or memory."""

    def __init__(self, db: str | Path | None) -> None:
        self._open = ExitStack()
        self._saver: Any = InMemorySaver()
        self._store: Any = InMemoryStore()
        if db is not None:
            self._connect(db)
        self.saver = MaskingSaver(self._saver)

    def write(self, status: WorkflowStatus) -> None:
        """Store a status, with keys masked in its text. Ids and paths are needed to resume."""
        text = jsonable({"message": status.message, "output": status.output}, redact_result)
        self._store.put(_STATUSES, status.id, {"format": _FORMAT, **jsonable(status, str), **text})

    def stored_state(self, run_id: str) -> dict[str, Any]:
        """The values of a run's latest checkpoint as they are stored, with keys masked."""
        checkpoint = self._saver.get({"configurable": {"thread_id": run_id}})
        return checkpoint["channel_values"] if checkpoint else {}

    def has(self, run_id: str) -> bool:
        return self._store.get(_STATUSES, run_id) is not None

    def read(self, run_id: str) -> WorkflowStatus:
        if (item := self._store.get(_STATUSES, run_id)) is None:
            raise SetupError(f"There is no workflow run {run_id!r} in these checkpoints.")
        check_format(item.value.get("format"), _FORMAT)
        status = TypeAdapter(WorkflowStatus).validate_python(item.value)
        if status.status == "running" and not is_alive(*status.process):
            status.mark_interrupted()
        return status

    def request_pause(self, run_id: str) -> None:
        self._store.put(_PAUSES, run_id, {"asked": True})

    def consume_pause_request(self, run_id: str) -> bool:
        """Whether a pause was requested. The request is deleted, so it pauses the run once."""
        if requested := self._store.get(_PAUSES, run_id) is not None:
            self._store.delete(_PAUSES, run_id)
        return requested

    def close(self) -> None:
        self._open.close()

    def _connect(self, db: str | Path) -> None:
        from react_agent.monitoring.database import cause, database_url

        url = database_url(db)
        is_sqlite = url.get_backend_name() == "sqlite"
        try:
            if is_sqlite:
                from langgraph.checkpoint.sqlite import SqliteSaver
                from langgraph.store.sqlite import SqliteStore

                address = _checkpoint_file(Path(url.database or ""))
                kinds: Any = (SqliteSaver, SqliteStore)
            else:
                address = url.set(drivername="postgresql").render_as_string(hide_password=False)
                saver = require("langgraph.checkpoint.postgres", extra="postgres").PostgresSaver
                kinds = (saver, require("langgraph.store.postgres", extra="postgres").PostgresStore)
            self._saver, self._store = (
                self._open.enter_context(kind.from_conn_string(address)) for kind in kinds
            )
            self._saver.setup()
            self._store.setup()
        except Exception as error:
            self.close()
            name = url.database if is_sqlite else url.render_as_string()
            raise SetupError(f"Cannot open {name}: {cause(error)}") from None


def _checkpoint_file(path: Path) -> str:
    """The path of a SQLite file for checkpoints. A database with other data is refused."""
    path.parent.mkdir(parents=True, exist_ok=True)
    connection = sqlite3.connect(path)
    try:
        tables = {name for (name,) in connection.execute("SELECT name FROM sqlite_master")}
    finally:
        connection.close()
    if tables and "checkpoints" not in tables:
        raise SetupError("it holds other data. Give the checkpoints a file of their own.")
    return str(path)
