"""The LangGraph checkpointer of one live run, which holds its state in memory."""

from collections.abc import Callable, Sequence
from copy import deepcopy
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import (
    BaseCheckpointSaver,
    ChannelVersions,
    Checkpoint,
    CheckpointMetadata,
    CheckpointTuple,
)
from langgraph.checkpoint.memory import InMemorySaver

from react_agent.workflow.storable import storable

SaverWrite = Callable[[BaseCheckpointSaver[Any]], object]


class RunSaver(InMemorySaver):
    """Keeps the latest checkpoint as it is, and passes a masked copy of each write to `persist`.

    A run reloads its state before every node. Reading it from here means that neither masks nor
    an outage of the database can reach the run.

    A graph that a node or a tool invokes inherits this saver, under a namespace of its own. Those
    checkpoints are left to the base class, and are not persisted.
    """

    def __init__(
        self, latest: CheckpointTuple | None, persist: Callable[[SaverWrite], object]
    ) -> None:
        super().__init__()
        self.latest, self._persist = latest, persist
        self._pending: dict[str, dict[tuple[str, str], Any]] = {}
        """Writes by checkpoint id, then by task and channel. They may precede their checkpoint."""
        if latest:
            writes = {(task, channel): v for task, channel, v in latest.pending_writes or ()}
            self._pending[latest.checkpoint["id"]] = writes

    def get_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        if _is_nested(config):
            return super().get_tuple(config)
        if (latest := self.latest) is None:
            return None
        writes = self._pending.get(latest.checkpoint["id"], {})
        return latest._replace(
            checkpoint=deepcopy(latest.checkpoint),
            pending_writes=[(task, channel, value) for (task, channel), value in writes.items()],
        )

    def put(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        if _is_nested(config):
            return super().put(config, checkpoint, metadata, new_versions)
        parent, checkpoint = _address(config), deepcopy(checkpoint)
        address = _address(config, checkpoint["id"])
        self.latest = CheckpointTuple(address, checkpoint, metadata)
        self._pending.pop(parent["configurable"]["checkpoint_id"], None)
        masked = checkpoint.copy()
        masked["channel_values"] = {k: storable(v) for k, v in checkpoint["channel_values"].items()}
        self._persist(lambda saver: saver.put(_address(parent), masked, metadata, new_versions))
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
        address = _address(config)
        pending = self._pending.setdefault(address["configurable"]["checkpoint_id"], {})
        pending.update({(task_id, channel): value for channel, value in writes})
        masked = [(channel, storable(value)) for channel, value in writes]
        self._persist(lambda saver: saver.put_writes(address, masked, task_id, task_path))


def _is_nested(config: RunnableConfig) -> bool:
    return bool(config["configurable"].get("checkpoint_ns"))


def _address(config: RunnableConfig, checkpoint_id: str | None = None) -> RunnableConfig:
    """Only the part of a config that names a checkpoint. The rest may hold the caller's data."""
    given = config["configurable"]
    checkpoint_id = checkpoint_id or given.get("checkpoint_id")
    names = {"thread_id": given["thread_id"], "checkpoint_ns": "", "checkpoint_id": checkpoint_id}
    return {"configurable": names}
