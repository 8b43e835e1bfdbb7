"""The LangGraph checkpointer of one live run, which holds its state in memory."""

import threading
from collections.abc import Callable, Sequence
from copy import deepcopy
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import (
    ChannelVersions,
    Checkpoint,
    CheckpointMetadata,
    CheckpointTuple,
)
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Interrupt

from react_agent.serialising import jsonable

Entries = list[dict[str, Any]]


class RunSaver(InMemorySaver):
    """Keeps the latest checkpoint as it is, and passes journal entries to `write`.

    A run reloads its state before every node. Reading it from here means that an outage of the
    database cannot reach the run.

    A graph that a node or a tool invokes inherits this saver, under a namespace of its own. Those
    checkpoints are left to the base class, and are not persisted.
    """

    def __init__(self, latest: CheckpointTuple | None, write: Callable[..., object]) -> None:
        super().__init__()
        self.latest, self._write = latest, write
        self._lock = threading.Lock()  # LangGraph saves from several threads.
        self._pending: dict[str, dict[tuple[str, str], Any]] = {}
        """Writes by checkpoint id, then by task and channel. They may precede their checkpoint."""
        if latest:
            writes = {(task, channel): v for task, channel, v in latest.pending_writes or ()}
            self._pending[latest.checkpoint["id"]] = writes

    def get_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        if _is_nested(config):
            return super().get_tuple(config)
        with self._lock:
            latest = self._with_pending()
        return latest and latest._replace(checkpoint=deepcopy(latest.checkpoint))

    def put(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        if _is_nested(config):
            return super().put(config, checkpoint, metadata, new_versions)
        address = _address(config["configurable"]["thread_id"], checkpoint["id"])
        with self._lock:
            self.latest = CheckpointTuple(address, deepcopy(checkpoint), metadata)
            self._pending.pop(config["configurable"].get("checkpoint_id", ""), None)
            self._write(to_entries(self._with_pending()), replace=True)
        return address

    def put_writes(
        self,
        config: RunnableConfig,
        writes: Sequence[tuple[str, Any]],
        task_id: str,
        task_path: str = "",
    ) -> None:
        if _is_nested(config):
            super().put_writes(config, writes, task_id, task_path)
            return
        checkpoint_id = config["configurable"]["checkpoint_id"]
        with self._lock:
            pending = self._pending.setdefault(checkpoint_id, {})
            pending.update({(task_id, channel): value for channel, value in writes})
            if self.latest and self.latest.checkpoint["id"] == checkpoint_id:
                self._write([_write_entry(task_id, channel, value) for channel, value in writes])

    def _with_pending(self) -> CheckpointTuple | None:
        if self.latest is None:
            return None
        writes = self._pending.get(self.latest.checkpoint["id"], {})
        return self.latest._replace(pending_writes=[(*key, one) for key, one in writes.items()])


def to_entries(saved: CheckpointTuple | None) -> Entries:
    """A checkpoint, and then each write that a node has made since."""
    if saved is None:
        return []
    checkpoint = {**saved.checkpoint, "channel_values": as_json(saved.checkpoint["channel_values"])}
    first = {"checkpoint": checkpoint, "metadata": as_json(saved.metadata)}
    return [first, *(_write_entry(*write) for write in saved.pending_writes or ())]


def from_entries(run_id: str, entries: Entries) -> CheckpointTuple | None:
    if not entries:
        return None
    first, *rest = entries
    writes = [
        (one["task"], one["channel"], [Interrupt(**i) for i in one["interrupts"]] or one["value"])
        for one in rest
    ]
    address = _address(run_id, first["checkpoint"]["id"])
    return CheckpointTuple(address, first["checkpoint"], first["metadata"], pending_writes=writes)


def as_json(value: Any) -> Any:
    """A copy in JSON's types. Unlike `jsonable`, this keeps any depth."""
    if isinstance(value, list | tuple):
        return [as_json(item) for item in value]
    if isinstance(value, dict):
        return {str(key): as_json(item) for key, item in value.items()}
    return jsonable(value, str)


def _write_entry(task: str, channel: str, value: Any) -> dict[str, Any]:
    items = value if isinstance(value, list | tuple) else ()
    interrupts = [
        {"value": as_json(i.value), "id": i.id} for i in items if isinstance(i, Interrupt)
    ]
    value = None if interrupts else as_json(value)
    return {"task": task, "channel": channel, "value": value, "interrupts": interrupts}


def _is_nested(config: RunnableConfig) -> bool:
    return bool(config["configurable"].get("checkpoint_ns"))


def _address(run_id: str, checkpoint_id: str) -> RunnableConfig:
    return {
        "configurable": {"thread_id": run_id, "checkpoint_ns": "", "checkpoint_id": checkpoint_id}
    }
