"""Objects that take the place of a model or a tool in a request, and change how it is called.

`create_agent` binds and calls the model itself, after all middleware has edited the request. So a
reply's limit can be worked out only by the object that it calls.
"""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

from langchain.agents.middleware.types import ModelRequest

from react_agent.execution.acting.tool_calls import ToolCaller
from react_agent.execution.compat.stand_in import StandIn
from react_agent.providers.guarded import GuardedModel
from react_agent.runtime.cancellation import CancelScope, current_cancel_scope
from react_agent.runtime.drivers import result_of
from react_agent.runtime.effects import Call, Flow, Perform
from react_agent.runtime.threads import in_thread
from react_agent.termination.halt import Halt


@dataclass(frozen=True, slots=True)
class CallRules:
    """What a model's stand-in, and those that are derived from it, need from their run."""

    guard: Callable[[Any, bool], GuardedModel]
    """Guards a model with its arguments bound. The flag says whether tools are forbidden."""
    on_call: Callable[[GuardedModel], object]
    closing_request: ModelRequest[Any] | None
    """The request, if this is the closing call, which may use none of its tools."""


class ModelStandIn(StandIn):
    """Whatever is bound to it, it is called through a `GuardedModel`."""

    def __init__(self, model: Any, rules: CallRules) -> None:
        super().__init__(model)
        self._rules = rules
        self._forbids_tools = rules.closing_request is not None
        self._latest_binding: tuple[Any, ModelStandIn] | None = None

    def for_model(self, model: Any) -> "ModelStandIn":
        return model if type(model) is ModelStandIn else ModelStandIn(model, self._rules)

    def bind(self, **arguments: Any) -> "ModelStandIn":
        return self._bound("bind", **arguments)

    def bind_tools(self, tools: Sequence[Any], **arguments: Any) -> "ModelStandIn":
        closing = self._rules.closing_request
        if not (closing and closing.response_format and arguments.get("tool_choice") == "any"):
            return self._bound("bind_tools", list(tools), **arguments)
        # The structured response comes as a call of a tool that `create_agent` has added.
        added = [tool for tool in tools if not any(tool is own for own in closing.tools)]
        bound = self._bound("bind_tools", added, **arguments)
        bound._forbids_tools = False
        return bound

    def invoke(self, input: Any, config: Any = None, **arguments: Any) -> Any:
        guarded = self._guarded
        self._rules.on_call(guarded)
        with guarded.model.connections:
            return guarded.invoke(input, config, **arguments)

    async def ainvoke(self, input: Any, config: Any = None, **arguments: Any) -> Any:
        guarded = self._guarded
        if not guarded.model.is_async:
            return await _on_own_thread(partial(self.invoke, input, config, **arguments))
        self._rules.on_call(guarded)
        with guarded.model.connections:
            return await guarded.ainvoke(input, config, **arguments)

    @cached_property
    def _guarded(self) -> GuardedModel:
        return self._rules.guard(self._original, self._forbids_tools)

    def _bound(self, method: str, *args: Any, **arguments: Any) -> "ModelStandIn":
        """Each step usually binds what the last one did, and then gets the same guarded model."""
        binding = method, args, arguments
        if self._latest_binding is None or self._latest_binding[0] != binding:
            bound = getattr(self._original, method)(*args, **arguments)
            self._latest_binding = binding, self.for_model(bound)
        return self._latest_binding[1]


class GuardedRequest(ModelRequest[Any]):
    """A request that keeps its model guarded when later middleware swaps it, as fallbacks do."""

    def override(self, **overrides: Any) -> ModelRequest[Any]:
        model: Any = self.model
        if "model" in overrides and type(model) is ModelStandIn:
            overrides["model"] = model.for_model(overrides["model"])
        return super().override(**overrides)


class ToolStandIn(StandIn):
    """Calls a tool from sync or async code, whichever kind of function it has."""

    def __init__(self, caller: ToolCaller) -> None:
        super().__init__(caller.tool)
        self._caller = caller

    def invoke(self, input: Any, config: Any = None) -> Any:
        if self._caller.has_sync is False:
            return result_of(_awaited(partial(self.ainvoke, input, config)))
        return self._original.invoke(input, config)

    async def ainvoke(self, input: Any, config: Any = None) -> Any:
        if not self._caller.has_async:
            return await _on_own_thread(partial(self.invoke, input, config))
        return await self._original.ainvoke(input, config)


async def _on_own_thread(function: Callable[[], Any]) -> Any:
    """LangChain would use the event loop's threads, which `asyncio.run` waits for at its end."""
    return await asyncio.wrap_future(in_thread(function))


def _awaited(function: Callable[[], Any]) -> Flow[Any]:
    """This has no deadline of its own, since the call around it is cancelled at its deadline."""
    around = current_cancel_scope.get() or CancelScope()
    call, scope = Call("", function, is_async=True), CancelScope(tokens=around.tokens)
    yield Perform([call], scope)
    if stop := scope.interruption() if call.abandoned else None:
        raise Halt(stop)
    if call.error:
        raise call.error
    return call.value
