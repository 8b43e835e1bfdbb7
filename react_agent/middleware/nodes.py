"""Extends a run's limits to the parts of the graph that the middleware's own hooks do not wrap."""

from collections.abc import Callable
from functools import partial
from typing import Any

from langchain.agents.middleware import AgentMiddleware, SummarizationMiddleware
from langchain_core.runnables import Runnable, RunnableConfig
from langgraph.errors import GraphInterrupt
from langgraph.types import Command

from react_agent.middleware.agent_run import AgentRun, State
from react_agent.providers.connections import ConnectionGuard
from react_agent.providers.model import unwrap
from react_agent.records import Stop, StopReason
from react_agent.runtime.cancellation import CancelScope, PassiveToken
from react_agent.runtime.drivers import aresult_of, result_of
from react_agent.runtime.effects import Call, Do, Flow, Perform
from react_agent.termination.halt import Halt

Node = Runnable[Any, Any]

_NO_MODEL_CALLS = CancelScope(tokens=(PassiveToken(),))
_NO_MODEL_CALLS.tokens[0].cancel()


def guarded_node(agent: AgentRun, ours: str, name: str, node: Node) -> Node:
    """The node within the run's limits, unless it is a hook of the middleware named `ours`."""
    if name in ("model", "tools"):
        return _MainNode(agent, name, node)
    is_others = name in agent.lifetime.graph.hooks and name.rpartition(".")[0] != ours
    return _HookNode(agent, name, node) if is_others else node


class _MainNode(Runnable[Any, Any]):
    """Meters the `wrap_` hooks that stand before ours, and stops the run if a cap refuses one."""

    def __init__(self, agent: AgentRun, name: str, node: Node) -> None:
        self._agent, self._name, self._node = agent, name, node

    def invoke(self, input: Any, config: Any = None, **kwargs: Any) -> Any:
        return result_of(self._call(partial(self._node.invoke, **kwargs), input, config))

    async def ainvoke(self, input: Any, config: Any = None, **kwargs: Any) -> Any:
        return await aresult_of(self._call(partial(self._node.ainvoke, **kwargs), input, config))

    def _call(self, method: Callable[..., Any], given: Any, config: RunnableConfig) -> Flow[Any]:
        lifetime = self._agent.lifetime
        lifetime.meter(config.get("callbacks"))
        try:
            with lifetime.run.scope.entered(), lifetime.run.connections:
                update = yield Do(partial(method, given, config))
        except Halt as halt:
            lifetime.tools.stop_for(halt.stop)
            if self._name == "tools":
                update = {"messages": [lifetime.tools.leave_unfinished(call) for call in given]}
            else:
                update = yield from self._agent.forced_update(given)
        if not (saved := lifetime.step_update()):
            return update
        return [*(update if isinstance(update, list) else [update]), Command(update=saved)]


class _HookNode(Runnable[Any, Any]):
    """Runs a `before_` or `after_` hook of other middleware within the run's limits."""

    def __init__(self, agent: AgentRun, name: str, node: Node) -> None:
        self._agent, self._name, self._node = agent, name, node
        self._owner_name, _, self._hook = name.rpartition(".")
        self._owner = agent.lifetime.graph.hooks[name]
        # Middleware may have a model of its own, whose client must not retry unmetered.
        parts = getattr(self._owner, "__dict__", {}).values()
        models = (unwrap(part)[0] for part in parts if isinstance(part, Runnable))
        self._connections = ConnectionGuard(model for model in models if model is not None)

    def invoke(self, input: Any, config: Any = None, **kwargs: Any) -> Any:
        return result_of(self._call(input, config, is_async=False))

    async def ainvoke(self, input: Any, config: Any = None, **kwargs: Any) -> Any:
        # LangGraph would run a hook that has no async twin on the event loop.
        twin = f"a{self._hook}"
        is_async = getattr(type(self._owner), twin, None) is not getattr(AgentMiddleware, twin)
        return await aresult_of(self._call(input, config, is_async=is_async))

    def _call(self, state: State, config: RunnableConfig, *, is_async: bool) -> Flow[Any]:
        lifetime, run = self._agent.lifetime, self._agent.lifetime.run
        lifetime.meter(config.get("callbacks"))
        function = partial(self._node.ainvoke if is_async else self._node.invoke, state, config)
        call = Call(self._name, self._connections.wrap(function, is_async=is_async), is_async)
        # With nothing to abandon it for, a sync hook stays on the thread that LangGraph chose.
        call.inline = not (is_async or run.scope.cancellation.bounded)
        ended = lifetime.ending.stop if lifetime.ending and lifetime.is_recorded else None
        late = ended or run.scope.interruption()
        try:
            # A late hook still runs, since it may redact or clean up, but it can call no model.
            if late:
                call.inline = not is_async
                yield Perform([call], _NO_MODEL_CALLS)
            else:
                yield from run.perform([call])
        except Halt as halt:
            call.error = halt
        if call.abandoned or isinstance(call.error, Halt):
            stop = late or run.stop_behind(call) or Stop(StopReason.TIMEOUT)
            return (yield from self._skip(stop, state))
        if isinstance(call.error, GraphInterrupt):
            lifetime.save()
        if call.error:
            raise call.error
        return self._checked(call.value)

    def _checked(self, update: Any) -> Any:
        """The hook's update, less any jump that would put a stopped run back to work."""
        jump = update.get("jump_to") if isinstance(update, dict) else None
        if jump == "end":
            self._agent.ended_by = self._owner_name
        elif jump and self._agent.lifetime.run.closing:
            return update | {"jump_to": None}
        return update

    def _skip(self, stop: Stop, state: State) -> Flow[Any]:
        """The hook may be a guardrail, so what it did not check is neither sent nor given out."""
        if isinstance(self._owner, SummarizationMiddleware) and "error" not in stop.details:
            return None  # The model's own call may still fit, without the summary.
        self._agent.stop_unchecked(stop)
        return (yield from self._agent.finish(state)) if self._hook == "after_agent" else None
