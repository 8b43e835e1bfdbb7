"""Tells LangChain's callbacks about a run, and builds a callback manager for its calls."""

import asyncio
import inspect
from functools import partial
from typing import Any

from langchain_core.agents import AgentAction, AgentFinish
from langchain_core.callbacks import (
    AsyncCallbackHandler,
    AsyncCallbackManager,
    BaseCallbackHandler,
    BaseCallbackManager,
    CallbackManager,
)
from langchain_core.runnables import RunnableConfig
from langchain_core.tracers.base import AsyncBaseTracer, BaseTracer

from react_agent.execution.scope import Scope, ScopeCallback
from react_agent.providers.callback import WaitingCallback
from react_agent.runtime.cancellation import current_cancel_scope
from react_agent.runtime.effects import Do, Flow
from react_agent.runtime.stalls import running_loop

METERS = (ScopeCallback, WaitingCallback)
_EVENTS = [name for name in dir(BaseCallbackHandler) if name.startswith("on_")]
_IGNORING_TOKENS = {
    kind.on_llm_new_token
    for kind in (BaseCallbackHandler, AsyncCallbackHandler, BaseTracer, AsyncBaseTracer)
}


class RunCallbacks:
    """The run's own manager, and managers for its calls that have the run's meter in front."""

    def __init__(
        self,
        manager: Any,
        scope: Scope,
        configurable: dict[str, Any],
        *,
        is_async: bool,
        is_chat: bool,
        verbose: bool = False,
    ) -> None:
        self.manager, self.verbose = manager, verbose
        self.configurable = configurable
        self.meter = ScopeCallback(scope)
        self._loop = asyncio.get_running_loop() if is_async else None
        handlers = [h for h in manager.inheritable_handlers if not isinstance(h, METERS)]
        self._handlers = handlers
        # In async code, if any handler is inline, LangChain reports a plain LLM's start to the
        # inline ones alone. So the meter is inline only where that keeps it from nobody.
        self.meter.run_inline = any(h.run_inline for h in handlers) or (is_chat and not handlers)
        self._children: dict[tuple[bool, bool], BaseCallbackManager] = {}
        self.wants_tokens = any(map(_listens_to_tokens, handlers))

    def notify(self, event: str, *args: Any, **kwargs: Any) -> Flow[None]:
        """Call this method of the run's own manager."""
        if self.manager.handlers:
            yield Do(partial(getattr(self.manager, event), *args, **kwargs))

    def announce(self, event: str, step: AgentAction | AgentFinish) -> Flow[None]:
        """`notify` of an action or an answer."""
        return self.notify(event, step, color="green", verbose=self.verbose)

    def config(self, *, is_async: bool) -> RunnableConfig:
        return {"callbacks": self.child(is_async=is_async), "configurable": self.configurable}

    def child(self, *, is_async: bool, metered: bool = True) -> BaseCallbackManager:
        """The manager for a call through an async API or a sync one. LangChain copies it.

        The meter sees the calls inside that one in any case, and if `metered` that one too.
        """
        key = is_async, metered
        if key not in self._children:
            handlers: list[Any] = self._handlers
            if self._loop and not is_async:
                handlers = [_on_loop(handler, self._loop) for handler in handlers]
            # The meter is first, so that nobody sees a refused call start.
            with_meter = [*self.meter.handlers(), *handlers]
            parent = self.manager
            self._children[key] = (AsyncCallbackManager if is_async else CallbackManager)(
                with_meter if metered else handlers,
                with_meter,
                parent.run_id,
                tags=parent.inheritable_tags,
                inheritable_tags=parent.inheritable_tags,
                metadata=parent.inheritable_metadata,
                inheritable_metadata=parent.inheritable_metadata,
            )
        return self._children[key]


def _on_loop(handler: BaseCallbackHandler, loop: asyncio.AbstractEventLoop) -> Any:
    """Only async handlers need this. That of `astream_events` is safe on any thread already."""
    is_async = any(inspect.iscoroutinefunction(getattr(handler, name, None)) for name in _EVENTS)
    is_thread_safe = not is_async or hasattr(handler, "tap_output_aiter")
    return handler if is_thread_safe else _OnLoop(handler, loop)


class _OnLoop:
    """A handler whose async methods run on the caller's loop, though the call is on a thread."""

    def __init__(self, handler: BaseCallbackHandler, loop: asyncio.AbstractEventLoop) -> None:
        self._handler = handler
        self._loop = loop

    def __eq__(self, other: object) -> bool:  # So that LangChain does not add the handler again.
        return self._handler == (other._handler if isinstance(other, _OnLoop) else other)

    def __hash__(self) -> int:
        return hash(self._handler)

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._handler, name)
        return partial(self._relay, found) if inspect.iscoroutinefunction(found) else found

    def _relay(self, method: Any, *args: Any, **kwargs: Any) -> Any:
        if running_loop() is self._loop:  # An inline tool, so we cannot wait.
            return method(*args, **kwargs)
        scope = current_cancel_scope.get()
        if self._loop.is_closed() or (scope and scope.cancelled):
            return None
        return asyncio.run_coroutine_threadsafe(method(*args, **kwargs), self._loop).result()


def _listens_to_tokens(handler: BaseCallbackHandler) -> bool:
    """Whether it has its own method for tokens, or streams them for `astream_events`."""
    method = handler.on_llm_new_token
    return getattr(method, "__func__", method) not in _IGNORING_TOKENS
