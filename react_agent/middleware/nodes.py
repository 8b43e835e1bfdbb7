"""Runs a node of the graph through a flow, so that a run can guard other middleware's hooks."""

from collections.abc import Callable
from functools import partial
from typing import Any

from langchain_core.runnables import Runnable, RunnableConfig

from react_agent.execution.compat.graph_call import (
    Node,
    has_async_method,
    middleware_of,
    without_thread_pool,
)
from react_agent.providers.connections import ConnectionGuard
from react_agent.providers.model import unwrap
from react_agent.runtime.drivers import aresult_of, result_of
from react_agent.runtime.effects import Call, Flow


class GuardedNode(Runnable[Any, Any]):
    """`guard` gets the call of the node and the node's input, and returns the state update."""

    def __init__(self, guard: Callable[[Call, Any], Flow[Any]], name: str, node: Node) -> None:
        self._guard, self._name = guard, name
        self._node = without_thread_pool(node) if name == "tools" else node
        # Middleware may have a model of its own, whose client must not retry unmetered.
        parts = getattr(middleware_of(node), "__dict__", {}).values()
        models = (unwrap(part)[0] for part in parts if isinstance(part, Runnable))
        self._connections = ConnectionGuard(model for model in models if model is not None)

    def invoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        call = self._call(partial(self._node.invoke, input, config, **kwargs), is_async=False)
        return result_of(self._guard(call, input))

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        is_async = has_async_method(self._node)
        method = self._node.ainvoke if is_async else self._node.invoke
        call = self._call(partial(method, input, config, **kwargs), is_async=is_async)
        return await aresult_of(self._guard(call, input))

    def _call(self, function: Callable[[], Any], *, is_async: bool) -> Call:
        return Call(self._name, self._connections.wrap(function, is_async=is_async), is_async)
