"""Prepares the call to one tool: sync or async, on which thread, and with what input."""

import inspect
import json
import types
from collections.abc import Callable, Coroutine, Generator, Mapping
from contextlib import suppress
from contextvars import Context, copy_context
from functools import cached_property, partial
from typing import Any
from uuid import uuid4

from langchain_core.runnables.config import var_child_runnable_config
from langchain_core.tools import BaseTool, InjectedToolCallId, StructuredTool, Tool

from react_agent.execution.callbacks import RunCallbacks
from react_agent.execution.run import Run
from react_agent.metering.meter import Meter
from react_agent.prompts.signatures import parameters
from react_agent.providers.callback import NOT_REAL_TOOLS
from react_agent.providers.tools import tool_methods
from react_agent.runtime.effects import Call
from react_agent.termination.halt import Halt
from react_agent.termination.limits import check_limit

_Function = Callable[[], Any]


class NotStarted(Halt):
    """A cap refused a tool call, so the tool did not run at all."""


class ToolCaller:
    """With `stock_options`, it calls the tool just as `AgentExecutor` does."""

    def __init__(
        self, tool: BaseTool, color: str | None, stock_options: Mapping[str, Any] | None
    ) -> None:
        self.tool = tool
        self._color = color
        self._stock_options = stock_options
        metadata = tool.metadata or {}
        self._inline = bool(metadata.get("inline"))
        self._timeout = metadata.get("timeout")
        check_limit(f"The timeout of the tool {tool.name}", self._timeout)
        self._has_sync, self._has_async = tool_methods(tool)

    def call(
        self, run: Run, callbacks: RunCallbacks, given: Any, call_id: str | None = None
    ) -> Call:
        tool = self.tool
        timeout = run.options.tool_timeout if self._timeout is None else self._timeout
        if not run.is_async:
            is_async = self._has_sync is False
        else:  # `arun` puts a sync tool on the loop's own threads, which cannot be abandoned.
            unbounded = not run.scope.cancellation.bounded and timeout is None
            as_stock = self._stock_options is not None and unbounded and not self._inline
            is_async = self._has_async or as_stock

        if isinstance(given, str) and callbacks.is_silent and self._is_bare:
            function = self._direct(callbacks, given, is_async)
        else:
            usual = partial(self._usual, run, callbacks, given, call_id)
            function = usual(is_async)
            if self._has_sync is None and not is_async:
                function = partial(self._sync_or_async, function, usual(True))
        if tool.name not in NOT_REAL_TOOLS:
            function = partial(_counted, run.scope.meter, function)
        return Call(tool.name, function, is_async, self._inline and not is_async, timeout)

    def _usual(
        self, run: Run, callbacks: RunCallbacks, given: Any, call_id: str | None, is_async: bool
    ) -> _Function:
        tool, options = self.tool, dict(self._stock_options or {})
        if tool.return_direct:
            options["llm_prefix"] = ""
        if self._stock_options is None:
            given = self._arguments(given)
            # A tool that takes `config` can pass the meter on, even to a thread with no context.
            options["config"] = callbacks.config(is_async=is_async)
            if self._needs_call_id:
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
            self._has_sync = False
            return run_async()
        self._has_sync = True
        return value

    def _direct(self, callbacks: RunCallbacks, text: str, is_async: bool) -> _Function:
        """The tool's own function. Models that it calls still find the run's meter."""
        tool: Any = self.tool
        config = callbacks.config(is_async=is_async)

        def call() -> Any:
            context = copy_context()
            context.run(var_child_runnable_config.set, config)
            if is_async:
                return _in_context(context, tool.coroutine(text))
            return context.run(tool.func, text)

        return call

    @property
    def _is_bare(self) -> bool:
        """Whether `run` would only hand text to the function, which takes it most of a step."""
        tool = self.tool
        if self._stock_options is not None or type(tool) is not StructuredTool:
            return False
        extras = tool.callbacks or tool.verbose or tool.tags or tool.metadata or self._needs_call_id
        is_plain = tool.coroutine is None or inspect.iscoroutinefunction(tool.coroutine)
        return (
            self._takes_bare_text and is_plain and not extras and tool.response_format == "content"
        )

    @cached_property
    def _needs_call_id(self) -> bool:
        """With an id, a tool that handles its own errors says whether it met one."""
        tool = self.tool
        fields = getattr(tool.args_schema, "model_fields", {}).values()
        marks = [mark for field in fields for mark in field.metadata]
        injected = any(m is InjectedToolCallId or isinstance(m, InjectedToolCallId) for m in marks)
        return bool(tool.handle_tool_error or tool.handle_validation_error or injected)

    @cached_property
    def _first_argument(self) -> tuple[str, dict[str, Any]] | None:
        schema = parameters(self.tool)
        properties = schema.get("properties", {})
        name = next(iter(schema.get("required") or properties), None)
        return None if name is None else (name, properties.get(name, {}))

    @cached_property
    def _takes_bare_text(self) -> bool:
        """Whether its one argument is any string, which LangChain passes on at less cost."""
        tool: Any = self.tool
        schema = tool.args_schema
        if not isinstance(tool, StructuredTool) or not hasattr(schema, "__pydantic_decorators__"):
            return schema is None and isinstance(tool, Tool)
        fields, checks = schema.model_fields, schema.__pydantic_decorators__
        function: Any = tool.func or tool.coroutine
        given = inspect.signature(function).parameters
        return (
            [(name, f.annotation, f.metadata) for name, f in fields.items()]
            == [(name, str, []) for name, p in given.items() if p.kind is p.POSITIONAL_OR_KEYWORD]
            and len(given) == 1
            and not (checks.field_validators or checks.model_validators)
            and not any(setting.startswith("str_") for setting in schema.model_config)
        )

    def _arguments(self, given: Any) -> Any:
        """Bare text goes to the first argument, by name, so that it is converted and checked."""
        if not isinstance(given, str):
            return dict(given)  # LangChain may write into it.
        if self._takes_bare_text:
            return given
        if self._first_argument is None:
            return {}
        name, schema = self._first_argument
        kinds = [option.get("type", "string") for option in schema.get("anyOf", [schema])]
        if "string" not in kinds:
            with suppress(ValueError, RecursionError):
                return {name: json.loads(given)}
        return {name: given}


@types.coroutine
def _in_context(context: Context, coroutine: Coroutine[Any, Any, Any]) -> Generator[Any, Any, Any]:
    """Await it in a context of its own. A task would do that too, for two turns of the loop."""
    resume: Callable[[Any], Any] = coroutine.send
    value = None
    while True:
        try:
            awaited = context.run(resume, value)
        except StopIteration as done:
            return done.value
        try:
            resume, value = coroutine.send, (yield awaited)
        except BaseException as error:
            resume, value = coroutine.throw, error


def _counted(meter: Meter, function: _Function) -> Any:
    try:
        meter.open_tool_call()
    except Halt as halt:
        raise NotStarted(halt.stop) from None
    return function()
