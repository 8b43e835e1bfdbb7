"""Extends a run's limits to the parts of the graph that the middleware's own hooks do not wrap."""

from collections.abc import Callable
from functools import partial
from typing import Any

from langchain_core.runnables import Runnable, RunnableConfig
from langgraph.errors import GraphInterrupt

from react_agent.execution.compat.graph_call import (
    Node,
    has_async_method,
    middleware_of,
)
from react_agent.middleware.agent_run import AgentRun, State
from react_agent.providers.connections import ConnectionGuard
from react_agent.providers.model import unwrap
from react_agent.records import Stop, StopReason
from react_agent.runtime.cancellation import CancelScope, PassiveToken
from react_agent.runtime.drivers import aresult_of, result_of
from react_agent.runtime.effects import Call, Flow, Perform
from react_agent.termination.halt import Halt

_NO_MODEL_CALLS = CancelScope(tokens=(PassiveToken(),))
_NO_MODEL_CALLS.tokens[0].cancel()


def guard_nodes(agent: AgentRun, own_name: str) -> None:
    """Wrap the model's node, the tools' node and the hooks of all middleware but `own_name`."""
    graph = agent.lifetime.graph
    wrappers: dict[str, Callable[[Node], Node]] = {}
    for name in graph.node_names:
        if name in ("model", "tools"):
            wrappers[name] = partial(_MainNode, agent, name)
        elif name.rpartition(".")[0] not in ("", own_name):
            wrappers[name] = partial(_HookNode, agent, name)
    graph.wrap_nodes(wrappers)


class _MainNode(Runnable[Any, Any]):
    """Meters the `wrap_` hooks that stand before ours, and stops the run if a cap refuses one."""

    def __init__(self, agent: AgentRun, name: str, node: Node) -> None:
        self._agent, self._lifetime, self._run = agent, agent.lifetime, agent.lifetime.run
        self._calls_tools = name == "tools"
        self._node = node

    def invoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        try:
            with self._run.scope.entered(), self._run.connections:
                update = self._node.invoke(input, config, **kwargs)
        except Halt as halt:
            update = result_of(self._stopped(halt.stop, input))
        self._lifetime.save_with_step()
        return update

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        try:
            with self._run.scope.entered(), self._run.connections:
                update = await self._node.ainvoke(input, config, **kwargs)
        except Halt as halt:
            update = await aresult_of(self._stopped(halt.stop, input))
        self._lifetime.save_with_step()
        return update

    def _stopped(self, stop: Stop, given: Any) -> Flow[dict[str, Any]]:
        tools = self._lifetime.tools
        tools.stop_for(stop)
        if self._calls_tools:
            return {"messages": [tools.leave_unfinished(call) for call in given]}
        return (yield from self._agent.forced_update(given))


class _HookNode(Runnable[Any, Any]):
    """Runs a `before_` or `after_` hook of other middleware within the run's limits."""

    def __init__(self, agent: AgentRun, name: str, node: Node) -> None:
        self._agent, self._name, self._node = agent, name, node
        self._owner, _, self._hook = name.rpartition(".")
        # Middleware may have a model of its own, whose client must not retry unmetered.
        parts = getattr(middleware_of(node), "__dict__", {}).values()
        models = (unwrap(part)[0] for part in parts if isinstance(part, Runnable))
        self._connections = ConnectionGuard(model for model in models if model is not None)

    def invoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        function = partial(self._node.invoke, input, config, **kwargs)
        return result_of(self._call(function, input, is_async=False))

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        is_async = has_async_method(self._node)
        method = self._node.ainvoke if is_async else self._node.invoke
        function = partial(method, input, config, **kwargs)
        return await aresult_of(self._call(function, input, is_async=is_async))

    def _call(self, function: Callable[[], Any], state: State, *, is_async: bool) -> Flow[Any]:
        lifetime = self._agent.lifetime
        run = lifetime.run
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
            self._agent.ended_by = self._owner
        elif jump and self._agent.lifetime.run.closing:
            return update | {"jump_to": None}
        return update

    def _skip(self, stop: Stop, state: State) -> Flow[Any]:
        """The hook may be a guardrail, so what it did not check is neither sent nor given out."""
        if self._owner == "SummarizationMiddleware" and "error" not in stop.details:
            return None  # The model's own call may still fit, without the summary.
        self._agent.stop_unchecked(stop)
        return (yield from self._agent.finish(state)) if self._hook == "after_agent" else None
