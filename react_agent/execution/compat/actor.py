"""Calls a stock agent's tools, and tells its callbacks of faults, just as `AgentExecutor` does."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from langchain_classic.agents import AgentExecutor
from langchain_classic.agents.agent import ExceptionTool
from langchain_classic.agents.tools import InvalidTool
from langchain_core.agents import AgentAction
from langchain_core.exceptions import OutputParserException
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool
from langchain_core.utils.input import get_color_mapping

from react_agent.execution.acting.actor import Actor, Planned
from react_agent.execution.acting.arguments import ToolInput
from react_agent.execution.acting.tool_calls import Toolbox, ToolCaller
from react_agent.execution.callbacks import RunCallbacks
from react_agent.execution.compat.private import tool_logging_options
from react_agent.execution.judge import EmptyAnswer
from react_agent.execution.run import Run
from react_agent.execution.state import unusable_action
from react_agent.records import Approval, Stop, StopReason
from react_agent.runtime.effects import Call, Flow
from react_agent.termination.halt import Halt
from react_agent.tools.injection import with_opaque_runtime


class StockToolCaller(ToolCaller):
    """Calls `BaseTool.run`, with the `options` that the agent wants passed to it."""

    def __init__(self, tool: BaseTool, color: str, options: Mapping[str, Any]) -> None:
        super().__init__(tool)
        self._options = {**options, "color": color}
        if tool.return_direct:
            self._options["llm_prefix"] = ""

    def require_context(self, context: Any) -> None:
        if context is not None:
            super().require_context(context)

    def _is_async(self, run: Run, timeout: float | None) -> bool:
        """With nothing to abandon it for, even a sync tool is called through `arun`."""
        unbounded = not run.scope.cancellation.bounded and timeout is None
        as_stock = run.is_async and unbounded and not (self.is_inline or self.is_remote)
        return as_stock or super()._is_async(run, timeout)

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
        options: dict[str, Any] = {**self._options, "verbose": callbacks.verbose}
        options["run_id"] = config.pop("run_id")
        # The agent's own chain may inject arguments, so without a context we leave them be.
        sources = {one.source for one in self.arguments.injected.values()}
        if sources and (run.scope.context is not None or "runtime" in sources):
            given = self.arguments.complete(given, run.scope.context, call_id, config)
            if self.arguments.takes_call_id:
                options["tool_call_id"] = call_id
        if self.has_artifact:
            options["tool_call_id"] = call_id
        method = tool.arun if is_async else tool.run
        return method(given, callbacks=config["callbacks"], config=config, **options)


class StockToolbox(Toolbox):
    def __init__(self, executor: AgentExecutor) -> None:
        tools, self.options = executor.tools, tool_logging_options(executor)
        colors = get_color_mapping([tool.name for tool in tools], excluded_colors=["green", "red"])
        super().__init__(StockToolCaller(t, colors[t.name], self.options) for t in tools)


class StockActor(Actor):
    """Callbacks hear of an unknown tool or an unusable reply as a call to a tool that echoes."""

    _toolbox: StockToolbox

    def _next_actions(self) -> Sequence[AgentAction]:
        """A sync run makes its calls one by one. A durable run's decisions are saved together."""
        pending = super()._next_actions()
        return pending if self._run.is_async or self._run.journal else pending[:1]

    def _plan(self, action: AgentAction, earlier: Approval | None) -> Flow[Planned]:
        planned = yield from super()._plan(action, earlier)
        if action.tool not in (known := self._toolbox.callers):
            names = {"requested_tool_name": action.tool, "available_tool_names": [*known]}
            yield from self._echo(InvalidTool(), names)
        return planned

    def _send_back(self, text: str, error: OutputParserException) -> Flow[None]:
        """`AgentExecutor` would return an empty answer, so a program expects no exception here."""
        if isinstance(error, EmptyAnswer) and self._run.settings.handle_parsing_errors is False:
            self._run.add_step(None, self._run.judge.unusable(str(error)))
            raise Halt(Stop(StopReason.PARSE_ERROR, {"error": "The reply held no answer."}))
        yield from super()._send_back(text, error)

    def _action_for_fault(
        self, note: str, text: str, error: OutputParserException
    ) -> Flow[AgentAction]:
        is_sent = self._run.settings.handle_parsing_errors is True and error.send_to_llm
        # An agent with native calls shows its model the log alone, and no provider takes it empty.
        action = unusable_action(note, str(error.llm_output or note) if is_sent else str(error))
        if not self._run.is_async:  # Callbacks are told of this action in sync runs only.
            yield from self._callbacks.notify("on_agent_action", action, color="green")
        yield from self._echo(ExceptionTool(), note)
        return action

    def _echo(self, tool: BaseTool, given: Any) -> Flow[None]:
        is_async = self._run.is_async
        function = partial(
            tool.arun if is_async else tool.run,
            given,
            verbose=self._callbacks.verbose,
            color=None,
            callbacks=self._callbacks.child(is_async=is_async, metered=False),
            **self._toolbox.options,
        )
        call = Call(tool.name, function, is_async)
        yield from self._run.perform([call])
        if stop := self._run.stop_behind(call):
            raise Halt(stop)
        if call.error:
            raise call.error
