"""Prepares the call to one tool: sync or async, on which thread, and with what input."""

from collections.abc import Callable, Mapping
from functools import partial
from inspect import signature
from typing import Any
from uuid import uuid4

from langchain_core.tools import BaseTool, StructuredTool
from pydantic import BaseModel

from react_agent.execution.acting.arguments import Arguments, ToolInput
from react_agent.execution.acting.process_tools import in_worker_process
from react_agent.execution.acting.results import call_in_context
from react_agent.execution.callbacks import RunCallbacks
from react_agent.execution.run import Run
from react_agent.metering.meter import Meter
from react_agent.providers.callback import NOT_REAL_TOOLS
from react_agent.providers.tools import tool_methods
from react_agent.runtime.effects import Call
from react_agent.termination.halt import Halt
from react_agent.termination.limits import check_limit
from react_agent.tools.injection import with_opaque_runtime

_Function = Callable[[], Any]


class NotStarted(Halt):
    """A cap refused a tool call, so the tool did not run at all."""


class ToolCaller:
    """With `stock_options`, it calls the tool just as `AgentExecutor` does."""

    def __init__(
        self, tool: BaseTool, color: str | None, stock_options: Mapping[str, Any] | None
    ) -> None:
        self.tool = in_worker_process(tool)
        self._is_remote = self.tool is not tool
        self._runnable = with_opaque_runtime(self.tool)
        self.arguments = Arguments(tool)
        self._color = color
        self._stock_options = stock_options
        metadata = tool.metadata or {}
        self.is_idempotent = bool(metadata.get("idempotent"))
        self._inline = bool(metadata.get("inline"))
        self.timeout = metadata.get("timeout")
        check_limit(f"The timeout of the tool {tool.name}", self.timeout)
        self.has_sync, self.has_async = (True, False) if self._is_remote else tool_methods(tool)
        self._is_plain = stock_options is None and _is_plain_function(tool, self.arguments)

    def call(
        self, run: Run, callbacks: RunCallbacks, given: ToolInput, call_id: str | None = None
    ) -> Call:
        tool = self.tool
        timeout = run.options.tool_timeout if self.timeout is None else self.timeout
        if not run.is_async:
            is_async = self.has_sync is False
        else:  # `arun` puts a sync tool on the loop's own threads, which cannot be abandoned.
            unbounded = not run.scope.cancellation.bounded and timeout is None
            as_stock = self._stock_options is not None and unbounded and not self._inline
            is_async = self.has_async or (as_stock and not self._is_remote)

        config = callbacks.config(is_async=is_async)
        if self._fills_arguments(run):
            call_id = call_id or (str(uuid4()) if self.arguments.injected else "")
            given = self.arguments.complete(given, run.scope.context, call_id, config)
        if callbacks.is_silent and self.needs_no_langchain:
            function: _Function = partial(self.call_directly, given, is_async)
        else:
            through_langchain = partial(self._through_langchain, run, callbacks, given, call_id)
            function = through_langchain(is_async)
            if self.has_sync is None and not is_async:
                function = partial(self._sync_or_async, function, through_langchain(True))
        # A `return_direct` tool's generator is for the caller, who may want to stream it.
        function = partial(call_in_context, function, config, collect=not tool.return_direct)
        if tool.name not in NOT_REAL_TOOLS:
            function = partial(_counted, run.scope.meter, function)
        return Call(tool.name, function, is_async, self._inline and not is_async, timeout)

    def _fills_arguments(self, run: Run) -> bool:
        """A stock agent's own chain may inject arguments, so without a context we leave them be."""
        if self._stock_options is None:
            return True
        sources = {one.source for one in self.arguments.injected.values()}
        return bool(sources) and (run.scope.context is not None or "runtime" in sources)

    @property
    def needs_no_langchain(self) -> bool:
        """Whether `BaseTool.run` would only check the arguments, which it does at great cost."""
        tool = self.tool
        handles_errors = tool.handle_tool_error or tool.handle_validation_error
        extras = handles_errors or tool.callbacks or tool.verbose
        return self._is_plain and not extras and tool.response_format == "content"

    def call_directly(self, arguments: Any, is_async: bool) -> Any:
        tool: Any = self.tool
        checked = tool.args_schema.model_validate(arguments)
        return (tool.coroutine if is_async else tool.func)(**vars(checked))

    def _through_langchain(
        self, run: Run, callbacks: RunCallbacks, given: Any, call_id: str | None, is_async: bool
    ) -> _Function:
        tool, options = self._runnable, dict(self._stock_options or {})
        if tool.return_direct:
            options["llm_prefix"] = ""
        # A tool that takes `config` can pass the meter on, even to a thread with no context.
        options["config"] = callbacks.config(is_async=is_async)
        if self._fills_arguments(run):
            # With an id, a tool that handles its own errors says whether it met one.
            handles_errors = tool.handle_tool_error or tool.handle_validation_error
            if self.arguments.takes_call_id or (handles_errors and self._stock_options is None):
                options["tool_call_id"] = call_id or str(uuid4())
        return partial(
            tool.arun if is_async else tool.run,
            given,
            verbose=run.options.verbose,
            color=self._color,
            callbacks=callbacks.child(is_async=is_async, metered=False),
            **options,
        )

    def _sync_or_async(self, run_sync: _Function, run_async: _Function) -> Any:
        """`BaseTool` demands a sync method, so an async-only subclass has one that only raises."""
        try:
            value = run_sync()
        except NotImplementedError:
            self.has_sync = False
            return run_async()
        self.has_sync = True
        return value


def _is_plain_function(tool: BaseTool, arguments: Arguments) -> bool:
    """Whether the tool is a function whose parameters are exactly the fields of its schema."""
    schema = tool.args_schema
    if type(tool) is not StructuredTool or not isinstance(schema, type):
        return False
    if not issubclass(schema, BaseModel) or schema.model_config.get("extra") == "allow":
        return False
    functions = [function for function in (tool.func, tool.coroutine) if function]
    return not (arguments.injected or arguments.takes_config) and all(
        signature(function).parameters.keys() == schema.model_fields.keys()
        and not schema.model_fields.keys() & {"args", "kwargs"}
        for function in functions
    )


def _counted(meter: Meter, function: _Function) -> Any:
    try:
        meter.open_tool_call()
    except Halt as halt:
        raise NotStarted(halt.stop) from None
    return function()
