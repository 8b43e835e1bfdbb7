"""A LangGraph checkpointer that masks keys in what it stores, but not in a live run."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import replace
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import (
    BaseCheckpointSaver,
    ChannelVersions,
    Checkpoint,
    CheckpointMetadata,
    CheckpointTuple,
)
from langgraph.types import Interrupt

from react_agent.redaction import redact_result
from react_agent.serialising import jsonable


class MaskingSaver(BaseCheckpointSaver[Any]):
    """Wraps another saver, and masks keys in everything that is written to it.

    A run reloads its state from the latest checkpoint before every node, so the masks would reach
    the next node. To prevent that, the real values of a checkpoint that needed masking stay in
    memory, and are returned in place of the stored ones.
    """

    def __init__(self, stored: BaseCheckpointSaver[Any]) -> None:
        super().__init__(serde=stored.serde)
        self._stored = stored
        self._unmasked: dict[str, tuple[str, dict[str, Any]]] = {}
        """The latest checkpoint's id and real values, by run id."""

    def put(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        run_id, values = config["configurable"]["thread_id"], checkpoint["channel_values"]
        masked = checkpoint.copy()
        masked["channel_values"] = {channel: _mask(value) for channel, value in values.items()}
        saved = self._stored.put(config, masked, metadata, new_versions)
        if masked["channel_values"] == values:
            self.forget(run_id)
        else:
            self._unmasked[run_id] = (checkpoint["id"], values)
        return saved

    def put_writes(
        self,
        config: RunnableConfig,
        writes: Sequence[tuple[str, Any]],
        task_id: str,
        task_path: str = "",
    ) -> None:
        masked = [(channel, _mask(value)) for channel, value in writes]
        self._stored.put_writes(config, masked, task_id, task_path)

    def get_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        saved = self._stored.get_tuple(config)
        checkpoint_id, values = self._unmasked.get(config["configurable"]["thread_id"], ("", {}))
        # The ids differ if another process has continued the run since.
        if saved and saved.checkpoint["id"] == checkpoint_id:
            saved.checkpoint["channel_values"] = deepcopy(values)
        return saved

    def get_next_version(self, current: Any, channel: None) -> Any:
        return self._stored.get_next_version(current, channel)

    def forget(self, run_id: str) -> None:
        """Drop a run's real values from memory."""
        self._unmasked.pop(run_id, None)


def _mask(value: Any) -> Any:
    if isinstance(value, Interrupt):
        return replace(value, value=_mask(value.value))
    if isinstance(value, list | tuple):
        return [_mask(item) for item in value]
    return jsonable(value, redact_result)
