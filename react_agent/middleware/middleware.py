"""`TerminationMiddleware`: its settings, and the hooks that lead to the current run."""

from collections.abc import Awaitable, Callable, Coroutine, Mapping
from dataclasses import replace
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING, Any, Literal
from uuid import uuid4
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

from react_agent.errors import SetupError
from react_agent.execution.settings import RunSettings
from react_agent.forking import fork_safe_lock
from react_agent.metering.prices import Price
from react_agent.middleware.agent_run import AgentRun, State
from react_agent.middleware.graph_state import JOURNAL, SUSPENDED, SuspendedRun, TerminationState
from react_agent.middleware.history import question_in, with_every_result
from react_agent.middleware.journal import TurnJournal, can_keep_journals
from react_agent.middleware.lifetime import RunLifetime
from react_agent.middleware.nodes import guarded_node
from react_agent.monitoring.monitor import TerminationMonitor
from react_agent.runtime.drivers import aresult_of, result_of
from react_agent.runtime.effects import Flow
from react_agent.termination.presets import Preset

if TYPE_CHECKING:
    from react_agent.middleware.private import GraphCall

_lock = fork_safe_lock()


class TerminationMiddleware(AgentMiddleware[TerminationState, Any, Any]):
    """Makes a `create_agent` run end on time and within budget, with an answer and a reason.

    Put it first in `middleware=[...]`. The graph's result gains `stop_reason`, and the `record_id`
    of the run in `monitor`. One object can serve many agents and many runs at once.

    The arguments mean what they do on `ReActExecutor`. By default there is no limit on iterations
    or time, a stopped run makes a closing call (`early_stopping_method="generate"`), and a run that
    repeats itself is stopped. Arguments that are given beside a `preset` win over it.

    A `recursion_limit` that is too low even for the closing call is raised just enough for it.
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
        self._journals: WeakKeyDictionary[Any, TurnJournal | None] = WeakKeyDictionary()

    def before_agent(self, state: TerminationState, runtime: Runtime[Any]) -> dict[str, Any]:
        return result_of(self._begin_turn(state, runtime.context))

    async def abefore_agent(self, state: TerminationState, runtime: Runtime[Any]) -> dict[str, Any]:
        return await aresult_of(self._begin_turn(state, runtime.context))

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ModelResponse[Any]:
        return result_of(self._call_model(request, handler))

    def wrap_tool_call(self, request: ToolCallRequest, handler: Callable[[Any], Any]) -> Any:
        return result_of(self._call_tool(request, handler))

    # These two return a coroutine, and are not `async def`. LangChain traces every `wrap_` hook,
    # and for an async one it does so on other threads, which takes a third of a step's CPU time.

    def awrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[Any], Awaitable[Any]]
    ) -> Coroutine[Any, Any, ModelResponse[Any]]:
        return aresult_of(self._call_model(request, handler))

    def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[Any], Awaitable[Any]]
    ) -> Coroutine[Any, Any, Any]:
        return aresult_of(self._call_tool(request, handler))

    def after_agent(self, state: TerminationState, runtime: Runtime[Any]) -> dict[str, Any]:
        return result_of(self._finish(state, runtime.context))

    async def aafter_agent(self, state: TerminationState, runtime: Runtime[Any]) -> dict[str, Any]:
        return await aresult_of(self._finish(state, runtime.context))

    def _call_model(self, request: ModelRequest[Any], handler: Any) -> Flow[ModelResponse[Any]]:
        run = yield from self._run(request.state, request.runtime.context)
        return (yield from run.call_model(request, handler))

    def _call_tool(self, request: ToolCallRequest, handler: Any) -> Flow[Any]:
        run = yield from self._run(request.state, request.runtime.context)
        return (yield from run.call_tool(request, handler))

    def _finish(self, state: State, context: Any) -> Flow[dict[str, Any]]:
        run = yield from self._run(state, context)
        return (yield from run.finish(state))

    def _begin_turn(self, state: State, context: Any) -> Flow[dict[str, Any]]:
        of_a_turn = ("stop_reason", "record_id", SUSPENDED, JOURNAL)
        update: dict[str, Any] = dict.fromkeys(filter(state.get, of_a_turn))
        earlier = self._journal(state, is_new=False)
        yield from self._end_earlier_turn(state, context, earlier)
        if can_keep_journals(self._settings) and _graph_call().survives_a_crash:
            update[JOURNAL] = str(uuid4())
        run = yield from self._run({**state, **update}, context, is_new=True)
        run.lifetime.run.scope.clock.advance(earlier.waited if earlier else 0)
        no_result = self._settings.words.say("no_result")
        messages = with_every_result(state["messages"], no_result, earlier.calls if earlier else {})
        if len(messages) > len(state["messages"]):
            update["messages"] = [RemoveMessage(REMOVE_ALL_MESSAGES), *messages]
        return update

    def _end_earlier_turn(
        self, state: State, context: Any, journal: TurnJournal | None
    ) -> Flow[None]:
        """Record a run that was left unfinished."""
        try:
            yield from journal.load() if journal else ()
        except SetupError:  # Its process is still at work, or the database is down.
            return
        if (earlier := _earlier_run(state, journal)) and not earlier.has_raised:
            earlier = replace(earlier, context_binding=None)  # A new turn may have any context.
            lifetime = RunLifetime(self._settings, _graph_call(), context, None, earlier, None)
            yield from lifetime.record_as_abandoned()
        if journal:
            journal.delete()

    def _run(self, state: State, context: Any, *, is_new: bool = False) -> Flow[AgentRun]:
        """The run of the graph's current call. After an interrupt, any hook may be its first."""
        from react_agent.middleware.private import current_loop

        loop = current_loop(get_config())
        if (run := self._runs.get(loop)) is None:
            with _lock:
                if loop not in self._journals:
                    self._journals[loop] = self._journal(state, is_new=is_new)
            if journal := self._journals[loop]:
                yield from journal.load()
            with _lock:
                if (run := self._runs.get(loop)) is None:
                    run = self._runs[loop] = self._new_run(state, context, journal)
        run.lifetime.meter(get_config().get("callbacks"))
        return run

    def _new_run(self, state: State, context: Any, journal: TurnJournal | None) -> AgentRun:
        graph, question = _graph_call(), question_in(state["messages"])
        earlier = _earlier_run(state, journal)
        run = AgentRun(RunLifetime(self._settings, graph, context, question, earlier, journal))
        graph.on_exit(run.lifetime.on_exit)
        graph.wrap_nodes(partial(guarded_node, run, self.name))
        return run

    def _journal(self, state: State, *, is_new: bool) -> TurnJournal | None:
        """The journal that the state names. It is closed when this call of the graph ends."""
        if not (state.get(JOURNAL) and can_keep_journals(self._settings)):
            return None
        graph = _graph_call()
        journal = TurnJournal(self._settings, graph, state[JOURNAL], is_new=is_new)
        graph.on_exit(journal.close)
        return journal


def settings_in(graph: Any) -> RunSettings | None:
    """The settings of this compiled graph's own `TerminationMiddleware`, if it has one."""
    if SUSPENDED not in graph.channels:
        return None
    hooks = import_module("react_agent.middleware.private").hooks_among(graph.nodes).values()
    return next((one._settings for one in hooks if isinstance(one, TerminationMiddleware)), None)


def _graph_call() -> "GraphCall":
    from react_agent.middleware.private import GraphCall, current_loop

    return GraphCall(current_loop(get_config()))


def _earlier_run(state: State, journal: TurnJournal | None) -> SuspendedRun | None:
    """How far the run had got, by the journal or the graph's state, whichever knows more."""
    found = [journal.earlier] if journal and journal.earlier else []
    if state.get(SUSPENDED):
        found.append(SuspendedRun.from_document(state[SUSPENDED]))
    return max(found, key=lambda run: run.elapsed, default=None)
