"""Prepares the call to one tool: sync or async, on which thread, and with what input."""

import logging
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any
from uuid import uuid4

from langchain_core.messages import ToolCall
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool
from langchain_core.utils.uuid import uuid7

from react_agent.execution.acting.abandoning import ToolWatch
from react_agent.execution.acting.arguments import Arguments, ToolInput
from react_agent.execution.acting.process_tools import in_worker_process
from react_agent.execution.acting.results import real_result
from react_agent.execution.callbacks import RunCallbacks
from react_agent.execution.run import Run
from react_agent.execution.watching import NestedLoopGuard
from react_agent.metering.meter import Meter
from react_agent.providers.tools import tool_methods
from react_agent.runtime.effects import Call
from react_agent.termination.halt import Halt, NotStarted
from react_agent.termination.limits import check_limit
from react_agent.tools.adapt import approval_reason, as_approved
from react_agent.tools.injection import with_opaque_runtime

logger = logging.getLogger("react_agent")

_WRONG_THREAD = "can only be used in that same thread"
_INLINE_HINT = (
    "Under a time limit or a cancel token, and in async code, tools run on other threads. "
    "Give this tool metadata={'inline': True} to keep it on the caller's."
)


class ToolCaller:
    """Calls one tool through its own `invoke` or `ainvoke`."""

    def __init__(self, tool: BaseTool) -> None:
        self.tool = in_worker_process(tool)
        self.is_remote = self.tool is not tool
        self.approval_reason = approval_reason(tool)
        """If this is set, `tool` may be called only once a person has allowed the call."""
        if self.approval_reason:
            self.tool = as_approved(self.tool)
        self.arguments = Arguments(tool)
        metadata = tool.metadata or {}
        self.is_idempotent = bool(metadata.get("idempotent"))
        self.is_sequential = bool(metadata.get("sequential"))
        self.is_inline = bool(metadata.get("inline"))
        self.has_artifact = tool.response_format == "content_and_artifact"
        """LangChain drops the artifact of a call that has no id."""
        self.timeout = metadata.get("timeout")
        check_limit(f"The timeout of the tool {tool.name}", self.timeout)
        self.has_sync, self.has_async = (True, False) if self.is_remote else tool_methods(tool)

    def require_context(self, context: Any) -> None:
        self.arguments.require_context(context)

    def call(
        self, run: Run, callbacks: RunCallbacks, given: ToolInput, call_id: str | None = None
    ) -> Call:
        timeout = run.settings.tool_timeout if self.timeout is None else self.timeout
        is_async = self._is_async(run, timeout)
        nested = NestedLoopGuard(run, inline=callbacks.meter.run_inline)
        watch = ToolWatch(self.tool, callbacks.child(is_async=run.is_async))

        def start(is_async: bool) -> Any:
            manager = nested.inside(callbacks.child(is_async=is_async).copy())
            config = RunnableConfig(
                # An async tool is cancelled, which LangChain reports by itself.
                callbacks=manager if is_async else watch.added_to(manager),
                configurable=callbacks.configurable,
                tags=manager.inheritable_tags.copy(),
                metadata=manager.inheritable_metadata.copy(),
                run_id=uuid7(),
            )
            run.scope.meter.note_charged(config["run_id"])
            return self._invoke(run, callbacks, given, call_id or str(uuid4()), config, is_async)

        function: Callable[[], Any] = partial(start, is_async)
        if self.has_sync is None and not is_async:
            function = partial(self._sync_or_async, start)
        # A `return_direct` tool's generator is for the caller, who may want to stream it.
        config, collect = callbacks.config(is_async=is_async), not self.tool.return_direct
        function = partial(real_result, function, config, collect=collect)
        function = partial(_counted, run.scope.meter, function)
        is_inline = self.is_inline and not is_async
        return Call(self.tool.name, function, is_async, is_inline, timeout, watch.report)

    def _is_async(self, run: Run, timeout: float | None) -> bool:
        """`ainvoke` would put a sync tool on the loop's own threads, which cannot be abandoned."""
        return self.has_async if run.is_async else self.has_sync is False

    def _invoke(
        self,
        run: Run,
        callbacks: RunCallbacks,
        given: ToolInput,
        call_id: str,
        config: RunnableConfig,
        is_async: bool,
    ) -> Any:
        tool = with_opaque_runtime(self.tool)
        sent: Any = self.arguments.complete(given, run.scope.context, call_id, _for_tool(config))
        # A whole `ToolCall` makes LangChain turn the result into text, so it is sent only at need.
        if self._needs_whole_call(sent):
            arguments = sent if isinstance(sent, dict) else {"__arg1": sent}
            sent = ToolCall(name=tool.name, args=arguments, id=call_id, type="tool_call")
        return (tool.ainvoke if is_async else tool.invoke)(sent, config, verbose=callbacks.verbose)

    def _needs_whole_call(self, arguments: ToolInput) -> bool:
        """With an id, a tool that handles its own errors says whether it met one."""
        handles_errors = self.tool.handle_tool_error or self.tool.handle_validation_error
        looks_like_one = isinstance(arguments, dict) and arguments.get("type") == "tool_call"
        needs_id = self.arguments.takes_call_id or self.has_artifact
        return bool(needs_id or handles_errors or looks_like_one)

    def _sync_or_async(self, start: Callable[[bool], Any]) -> Any:
        """`BaseTool` demands a sync method, so an async-only subclass has one that only raises."""
        try:
            value = start(False)
        except NotImplementedError:
            self.has_sync = False
            return start(True)
        self.has_sync = True
        return value


class Toolbox:
    """A run's tools, by name."""

    def __init__(self, callers: Iterable[ToolCaller]) -> None:
        self.callers = {caller.tool.name: caller for caller in callers}

    def require_context(self, context: Any) -> None:
        """Raise `SetupError` if the context lacks a value that one of the tools must be given."""
        for caller in self.callers.values():
            caller.require_context(context)


def hint_at_inline(error: BaseException | None) -> None:
    """Point from sqlite's wrong-thread error to its fix."""
    if isinstance(error, Exception) and _WRONG_THREAD in str(error):
        error.add_note(_INLINE_HINT)
        logger.warning(_INLINE_HINT)


def _for_tool(config: RunnableConfig) -> RunnableConfig:
    """The config that a tool may pass on. The id is that of its own call."""
    passed_on = config.copy()
    del passed_on["run_id"]
    return passed_on


def _counted(meter: Meter, function: Callable[[], Any]) -> Any:
    """Charging here, and not in a callback, tells a refused call from one that was cut short."""
    try:
        meter.charge_tool_call()
    except Halt as halt:
        raise NotStarted(halt.stop) from None
    return function()
