"""Stores workflow runs: LangGraph's checkpoints, each run's status, and pause requests."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NoReturn

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import CheckpointTuple
from pydantic import TypeAdapter

from react_agent.documents import check_format
from react_agent.errors import SetupError
from react_agent.monitoring.lease import Lease
from react_agent.records import NO_USAGE, Usage
from react_agent.serialising import jsonable
from react_agent.workflow.databases import MemoryDatabase, SqlDatabase
from react_agent.workflow.operation_queue import wait_for_earlier_writes
from react_agent.workflow.run_saver import SaverWrite
from react_agent.workflow.state import State, full_state, reviews_in
from react_agent.workflow.storable import storable, storable_text

Status = Literal["running", "suspended", "paused", "interrupted", "finished"]
NodeState = Literal["pending", "running", "completed", "failed", "suspended"]

_FORMAT = 1
_WAIT_FOR_OWN_WRITES = 5.0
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
    was_retried: bool = False
    """Whether the run once ended with a failed node, and so has a record already."""

    def mark_interrupted(self) -> None:
        """Record that the run was cut off. The node that was running will run again."""
        self.status = "interrupted"
        self.nodes = {n: "pending" if s == "running" else s for n, s in self.nodes.items()}


def encode_status(status: WorkflowStatus) -> dict[str, Any]:
    """A status as it is stored. Its ids and path are needed to resume, so they are not masked."""
    text = storable({"message": status.message, "output": status.output})
    encoded: dict[str, Any] = jsonable({"format": _FORMAT, **vars(status), **text}, storable_text)
    return encoded


@dataclass(frozen=True)
class SavedRun:
    """What the database holds of one run."""

    encoded_status: dict[str, Any]
    checkpoint: CheckpointTuple | None
    is_leased: bool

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

    These methods wait for the database. A live run calls them through `StoredRun`, which does not.
    """

    def __init__(self, db: str | Path | None) -> None:
        self._database = MemoryDatabase() if db is None else SqlDatabase(db)
        self.name, self.location = self._database.name, self._database.location
        self._unmasked: dict[str, CheckpointTuple] = {}

    def read(self, run_id: str) -> tuple[WorkflowStatus, State]:
        """A run's status and state as they are stored. Raises if there is no such run."""
        wait_for_earlier_writes(run_id, self.location, _WAIT_FOR_OWN_WRITES)
        saved = self.load(run_id) or self.raise_missing(run_id)
        status = saved.status()
        if status.status == "running" and not saved.is_leased:
            # Either its process died, or it ended just before the lease was looked at.
            if self._get(_STATUSES, run_id) != saved.encoded_status:
                return self.read(run_id)
            status.mark_interrupted()
        return status, saved.state

    def load(self, run_id: str) -> SavedRun | None:
        if (encoded := self._get(_STATUSES, run_id)) is None:
            return None
        thread: RunnableConfig = {"configurable": {"thread_id": run_id}}
        with self._database.saver() as saver:
            checkpoint = saver.get_tuple(thread)
            state = checkpoint.checkpoint["channel_values"] if checkpoint else {}
            if "values" in state and "reviews" not in state:  # Release 0.1 did not list them.
                history = [one.checkpoint["channel_values"] for one in saver.list(thread)]
                state["reviews"] = reviews_in(history[::-1])
        return SavedRun(encoded, checkpoint, self._database.leases.is_held(_lease_name(run_id)))

    def raise_missing(self, run_id: str) -> NoReturn:
        raise SetupError(f"There is no workflow run {run_id!r} in these checkpoints.")

    def acquire(self, run_id: str) -> Lease:
        return self._database.leases.acquire(_lease_name(run_id))

    def write_status(self, run_id: str, encoded: dict[str, Any], lease: Lease | None) -> None:
        with self._database.store(lease) as store:
            store.put(_STATUSES, run_id, encoded)

    def write_checkpoint(self, write: SaverWrite, lease: Lease | None) -> None:
        with self._database.saver(lease) as saver:
            write(saver)

    def remember_unmasked(self, run_id: str, latest: CheckpointTuple | None) -> None:
        """Keep a waiting run's checkpoint in memory if its stored copy differs, as by a mask."""
        self._unmasked.pop(run_id, None)
        if latest and storable(values := latest.checkpoint["channel_values"]) != values:
            self._unmasked[run_id] = latest

    def unmasked(self, stored: CheckpointTuple | None) -> CheckpointTuple | None:
        """A stored checkpoint with its real values, if this object has remembered them."""
        kept = stored and self._unmasked.get(stored.config["configurable"]["thread_id"])
        if stored and kept and kept.checkpoint["id"] == stored.checkpoint["id"]:
            return stored._replace(checkpoint=kept.checkpoint)
        return stored

    def request_pause(self, run_id: str) -> None:
        with self._database.store() as store:
            store.put(_PAUSES, run_id, {"asked": True})

    def is_pause_requested(self, run_id: str) -> bool:
        return self._get(_PAUSES, run_id) is not None

    def clear_pause_request(self, run_id: str) -> None:
        with self._database.store() as store:
            store.delete(_PAUSES, run_id)

    def close(self) -> None:
        self._database.close()

    def _get(self, namespace: tuple[str, str], run_id: str) -> dict[str, Any] | None:
        with self._database.store() as store:
            item = store.get(namespace, run_id, refresh_ttl=False)
        return item.value if item else None


def _lease_name(run_id: str) -> str:
    return f"workflow {run_id}"
