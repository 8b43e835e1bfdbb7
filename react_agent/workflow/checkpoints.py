"""Stores workflow runs: each has a journal with its status and its latest checkpoint."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NoReturn

from langgraph.checkpoint.base import CheckpointTuple
from pydantic import TypeAdapter

from react_agent.documents import check_format
from react_agent.errors import SetupError
from react_agent.records import NO_USAGE, Usage
from react_agent.serialising import jsonable, well_formed
from react_agent.storage.errors import StoreError
from react_agent.storage.journal import Document, Journal
from react_agent.storage.storage import Storage
from react_agent.workflow.old_checkpoints import read_old_run
from react_agent.workflow.run_saver import from_entries, to_entries
from react_agent.workflow.state import State, full_state

Status = Literal["running", "suspended", "paused", "interrupted", "finished"]
NodeState = Literal["pending", "running", "completed", "failed", "suspended"]

_FORMAT = 1
_WAIT_FOR_OWN_WRITES = 5.0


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
    was_retried: bool = False
    """Whether the run once ended with a failed node, and so has a record already."""
    context_binding: str | None = None
    """`None` until a run from an earlier release is resumed."""

    def mark_interrupted(self) -> None:
        """Record that the run was cut off. The node that was running will run again."""
        self.status = "interrupted"
        self.nodes = {n: "pending" if s == "running" else s for n, s in self.nodes.items()}


def encode_status(status: WorkflowStatus) -> dict[str, Any]:
    encoded: dict[str, Any] = jsonable({"format": _FORMAT, **vars(status)}, str)
    return encoded


@dataclass(frozen=True)
class SavedRun:
    """What the database holds of one run."""

    encoded_status: dict[str, Any]
    checkpoint: CheckpointTuple | None
    is_leased: bool
    agent_entries: list[Document] = field(default_factory=list)
    """What the agents of the node that was cut off, or that failed, had done."""

    @property
    def checkpoint_id(self) -> str | None:
        return self.checkpoint.checkpoint["id"] if self.checkpoint else None

    @property
    def state(self) -> State:
        return full_state(self.checkpoint.checkpoint["channel_values"] if self.checkpoint else {})

    def status(self) -> WorkflowStatus:
        check_format(self.encoded_status.get("format"), _FORMAT)
        return TypeAdapter(WorkflowStatus).validate_python(self.encoded_status)


class Checkpoints:
    """The storage of workflow runs: a SQLite file, a PostgreSQL database, or memory.

    These methods wait for the database. A live run calls them through `WorkflowJournal`.
    """

    def __init__(self, db: str | Path | None) -> None:
        self._storage = Storage(db, adopts="checkpoints")
        self.database = self._storage.database

    def journal(self, run_id: str) -> Journal:
        if "\0" in run_id or well_formed(run_id) != run_id:
            raise SetupError(f"The run id {run_id!r} has a character that cannot be stored.")
        return self._storage.journal("workflow", run_id)

    def read(self, run_id: str) -> tuple[WorkflowStatus, State]:
        """A run's status and state as they are stored. Raises if there is no such run."""
        journal = self.journal(run_id)
        with suppress(StoreError):
            journal.wait_for_earlier_writes(_WAIT_FOR_OWN_WRITES)
        saved = self.load(run_id, journal) or self.raise_missing(run_id)
        status = saved.status()
        if status.status == "running" and not saved.is_leased:  # Its process has died.
            status.mark_interrupted()
        return status, saved.state

    def load(self, run_id: str, journal: Journal) -> SavedRun | None:
        """A run from an earlier release is moved into its journal once that has been claimed."""
        if not self._storage.database.is_outdated and (found := journal.read()):
            checkpoint = from_entries(run_id, [one for one in found.entries if "agent" not in one])
            of_agents = [one for one in found.entries if "agent" in one]
            return SavedRun(found.progress, checkpoint, found.is_leased, of_agents)
        with self._storage.database.reading() as connection:
            if (old := read_old_run(connection, run_id)) is None:
                return None
            saved = SavedRun(*old, self._storage.leases.is_held(connection, journal.name))
        if journal.lease:
            journal.write(to_entries(saved.checkpoint), progress=saved.encoded_status)
        return saved

    def raise_missing(self, run_id: str) -> NoReturn:
        raise SetupError(f"There is no workflow run {run_id!r} in these checkpoints.")

    def request_pause(self, run_id: str) -> None:
        self.journal(run_id).request("pause")

    def close(self) -> None:
        self._storage.database.close()
