"""Tells callbacks of a sync tool call that was abandoned, since its thread cannot be stopped."""

import asyncio
from typing import Any
from uuid import UUID

from langchain_core.callbacks import (
    AsyncCallbackManagerForToolRun,
    BaseCallbackHandler,
    BaseCallbackManager,
    CallbackManager,
    CallbackManagerForToolRun,
)
from langchain_core.tools import BaseTool

from react_agent.execution.callbacks import METERS
from react_agent.records import Stop, StopReason
from react_agent.termination.halt import Halt


class ToolWatch(BaseCallbackHandler):
    """Gives a call one ending: its own, or else the error of `report`.

    `listeners` is the manager whose handlers get that error, together with the tool's own.
    """

    ignore_llm = ignore_chat_model = ignore_chain = ignore_retriever = ignore_custom_event = True

    def __init__(self, tool: BaseTool, listeners: BaseCallbackManager) -> None:
        self._tool, self._listeners = tool, listeners
        self._parents: dict[UUID, UUID | None] = {}
        """The parent of each call that has started and not ended."""

    def added_to(self, manager: BaseCallbackManager) -> BaseCallbackManager:
        """The manager, with this handler after the meters and ahead of the user's handlers."""
        manager.handlers = sorted(
            [self, *manager.handlers], key=lambda handler: not isinstance(handler, METERS)
        )
        return manager

    def on_tool_start(
        self, *args: Any, run_id: UUID, parent_run_id: UUID | None = None, **kwargs: Any
    ) -> None:
        self._parents[run_id] = parent_run_id

    def on_tool_end(self, *args: Any, run_id: UUID, **kwargs: Any) -> None:
        try:
            del self._parents[run_id]
        except KeyError:  # It has been reported, and raising keeps it from the later handlers.
            raise Halt(Stop(StopReason.CANCELLED)) from None

    on_tool_error = on_tool_end

    def report(self) -> Any:
        """Call `on_tool_error` for what is still running. In async code, await the result."""
        tool, is_async = self._tool, self._listeners.is_async
        handlers = CallbackManager.configure(self._listeners, tool.callbacks).handlers
        handlers = [one for one in handlers if not isinstance(one, (*METERS, ToolWatch))]
        manager = AsyncCallbackManagerForToolRun if is_async else CallbackManagerForToolRun
        error = TimeoutError(f"The run stopped waiting for {tool.name}, which may still finish.")
        told: list[Any] = []
        running, self._parents = self._parents, {}
        for run_id, parent in running.copy().items():
            run = manager(
                run_id=run_id, parent_run_id=parent, handlers=handlers, inheritable_handlers=[]
            )
            told.append(run.on_tool_error(error))
        return asyncio.gather(*told) if is_async else None
