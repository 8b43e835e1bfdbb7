"""`TerminationMiddleware`: its settings, and the hooks that lead to the current run."""

from collections.abc import Awaitable, Callable, Coroutine, Mapping
from functools import partial
from importlib import import_module
from typing import Any, Literal
from weakref import WeakKeyDictionary

from langchain.agents.middleware.types import (
    AgentMiddleware,
    ModelRequest,
    ModelResponse,
    ToolCallRequest,
    omit_payload,
)
from langchain_core.messages import RemoveMessage
from langgraph.config import get_config
from langgraph.graph.message import REMOVE_ALL_MESSAGES
from langgraph.runtime import Runtime
from langgraph.types import TracePolicy

from react_agent.execution.settings import RunSettings
from react_agent.forking import fork_safe_lock
from react_agent.metering.prices import Price
from react_agent.middleware.agent_run import AgentRun, State
from react_agent.middleware.graph_state import SUSPENDED, SuspendedRun, TerminationState
from react_agent.middleware.history import question_in, with_every_result
from react_agent.middleware.lifetime import RunLifetime
from react_agent.middleware.nodes import guarded_node
from react_agent.monitoring.monitor import TerminationMonitor
from react_agent.runtime.drivers import aresult_of, result_of
from react_agent.runtime.effects import Flow
from react_agent.termination.presets import Preset

_lock = fork_safe_lock()


class TerminationMiddleware(AgentMiddleware[TerminationState, Any, Any]):
    """Makes a `create_agent` run end on time and within budget, with an answer and a reason.

    Put it first in `middleware=[...]`. The graph's result gains `stop_reason`, and the `record_id`
    of the run in `monitor`. One object can serve many agents and many runs at once.

    The arguments mean what they do on `ReActExecutor`. By default there is no limit on iterations
    or time, a stopped run makes a closing call (`early_stopping_method="generate"`), and a run that
    repeats itself is stopped. Arguments that are given beside a `preset` win over it.
    """

    state_schema = TerminationState
    trace_policy = TracePolicy(process_inputs=omit_payload, process_outputs=omit_payload)

    def __init__(
        self,
        *,
        max_iterations: int | None = None,
        max_execution_time: float | None = None,
        early_stopping_method: Literal["force", "generate"] | None = None,
        termination: Any = None,
        monitor: TerminationMonitor | None = None,
        prices: Mapping[str, Price] | None = None,
        tool_timeout: float | None = None,
        closing_time: float | None = None,
        preset: str | Preset | None = None,
        fallback: Any = None,
        repetition_guard: bool = True,
        output_ceiling: int = 4096,
        max_parse_errors: int | None = 3,
        max_tool_errors: int | None = None,
        warn_near_limit: bool = True,
    ) -> None:
        import_module("react_agent.middleware.private")  # This raises if LangGraph does not fit.
        arguments = {
            "max_iterations": max_iterations,
            "max_execution_time": max_execution_time,
            "early_stopping_method": early_stopping_method,
            "termination": termination,
            "monitor": monitor,
            "prices": prices,
            "tool_timeout": tool_timeout,
            "closing_time": closing_time,
            "preset": preset,
            "fallback": fallback,
            "output_ceiling": output_ceiling,
            "max_tool_errors": max_tool_errors,
            "warn_near_limit": warn_near_limit,
        }
        self._settings = RunSettings.guarded(
            {name: value for name, value in arguments.items() if value is not None},
            repetition_guard=repetition_guard,
            max_parse_errors=max_parse_errors,
            max_tool_errors=None,
            handle_model_errors=False,
        )
        self.monitor = self._settings.monitor
        """Takes every run's record. The default one counts them all and keeps the latest 100."""
        self._runs: WeakKeyDictionary[Any, AgentRun] = WeakKeyDictionary()

    def before_agent(self, state: TerminationState, runtime: Runtime[Any]) -> dict[str, Any]:
        return result_of(self._begin_turn(state, runtime.context))

    async def abefore_agent(self, state: TerminationState, runtime: Runtime[Any]) -> dict[str, Any]:
        return await aresult_of(self._begin_turn(state, runtime.context))

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ModelResponse[Any]:
        run = self._run(request.state, request.runtime.context)
        return result_of(run.call_model(request, handler))

    def wrap_tool_call(self, request: ToolCallRequest, handler: Callable[[Any], Any]) -> Any:
        run = self._run(request.state, request.runtime.context)
        return result_of(run.call_tool(request, handler))

    # These two return a coroutine, and are not `async def`. LangChain traces every `wrap_` hook,
    # and for an async one it does so on other threads, which takes a third of a step's CPU time.

    def awrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[Any], Awaitable[Any]]
    ) -> Coroutine[Any, Any, ModelResponse[Any]]:
        run = self._run(request.state, request.runtime.context)
        return aresult_of(run.call_model(request, handler))

    def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[Any], Awaitable[Any]]
    ) -> Coroutine[Any, Any, Any]:
        run = self._run(request.state, request.runtime.context)
        return aresult_of(run.call_tool(request, handler))

    def after_agent(self, state: TerminationState, runtime: Runtime[Any]) -> dict[str, Any]:
        return result_of(self._run(state, runtime.context).finish(state))

    async def aafter_agent(self, state: TerminationState, runtime: Runtime[Any]) -> dict[str, Any]:
        return await aresult_of(self._run(state, runtime.context).finish(state))

    def _begin_turn(self, state: State, context: Any) -> Flow[dict[str, Any]]:
        update: dict[str, Any] = {
            key: None for key in ("stop_reason", "record_id") if state.get(key)
        }
        if state.get(SUSPENDED):
            unbound = {**state, SUSPENDED: state[SUSPENDED] | {"context_binding": None}}
            yield from self._lifetime(unbound, context).record_as_abandoned()
            update[SUSPENDED] = None
        self._run({**state, **update}, context)
        messages = with_every_result(state["messages"], self._settings.words.say("no_result"))
        if len(messages) > len(state["messages"]):
            update["messages"] = [RemoveMessage(REMOVE_ALL_MESSAGES), *messages]
        return update

    def _run(self, state: State, context: Any) -> AgentRun:
        """The run of the graph's current call. After an interrupt, any hook may be its first."""
        from react_agent.middleware.private import current_loop

        loop = current_loop(get_config())
        if (run := self._runs.get(loop)) is None:
            with _lock:
                if (run := self._runs.get(loop)) is None:
                    lifetime = self._lifetime(state, context)
                    run = self._runs[loop] = AgentRun(lifetime)
                    lifetime.graph.on_exit(lifetime.on_exit)
                    lifetime.graph.wrap_nodes(partial(guarded_node, run, self.name))
        run.lifetime.meter(get_config().get("callbacks"))
        return run

    def _lifetime(self, state: State, context: Any) -> RunLifetime:
        from react_agent.middleware.private import GraphCall, current_loop

        graph = GraphCall(current_loop(get_config()))
        earlier = SuspendedRun.from_document(state[SUSPENDED]) if state.get(SUSPENDED) else None
        return RunLifetime(self._settings, graph, context, question_in(state["messages"]), earlier)


def settings_in(graph: Any) -> RunSettings | None:
    """The settings of this compiled graph's own `TerminationMiddleware`, if it has one."""
    if SUSPENDED not in graph.channels:
        return None
    hooks = import_module("react_agent.middleware.private").hooks_among(graph.nodes).values()
    return next((one._settings for one in hooks if isinstance(one, TerminationMiddleware)), None)
