"""Builds the callback manager for each call of a run."""

import asyncio
import inspect
from contextlib import suppress
from typing import Any

from langchain_core.callbacks import (
    AsyncCallbackManager,
    BaseCallbackHandler,
    BaseCallbackManager,
    CallbackManager,
)

from react_agent.execution.scope import current_scope
from react_agent.metering.meter import Meter


class RunCallbacks:
    """The run's own manager, and its children with this run's meter in place of any other's."""

    def __init__(self, manager: Any, meter: Meter, *, is_async: bool, is_chat: bool) -> None:
        self.manager = manager
        self._loop = asyncio.get_running_loop() if is_async else None
        # A nested run's budget draws on its parent's, so the parent's meter would count twice.
        self._theirs = [h for h in manager.inheritable_handlers if not isinstance(h, Meter)]
        self._meter = meter
        # In async code LangChain tells of a plain LLM's start to inline handlers alone, if there
        # is one. So the meter is inline only where that can silence nobody.
        meter.run_inline = any(h.run_inline for h in self._theirs) or (is_chat and not self._theirs)
        self._children: dict[tuple[bool, bool], BaseCallbackManager] = {}
        self.is_silent = not (manager.handlers or self._theirs)
        """Whether nobody listens: no handler of the user's, and no tracer."""
        self.wants_tokens = any(map(_listens_to_tokens, self._theirs))

    def child(self, *, is_async: bool, metered: bool = True) -> BaseCallbackManager:
        """For a call through an async API or a sync one. LangChain copies it for each use.

        The meter sees the calls inside this one in any case, and if `metered` this one too.
        """
        key = is_async, metered
        if key not in self._children:
            theirs: list[Any] = self._theirs
            if self._loop and not is_async:
                theirs = [_OnLoop(handler, self._loop) for handler in theirs]
            everyone = [self._meter, *theirs]  # First, so that nobody sees a refused call start.
            parent = self.manager
            self._children[key] = (AsyncCallbackManager if is_async else CallbackManager)(
                everyone if metered else theirs,
                everyone,
                parent.run_id,
                tags=parent.inheritable_tags,
                inheritable_tags=parent.inheritable_tags,
                metadata=parent.inheritable_metadata,
                inheritable_metadata=parent.inheritable_metadata,
            )
        return self._children[key]


class _OnLoop:
    """A handler whose async methods run on the caller's loop, though the call is on a thread."""

    def __init__(self, handler: BaseCallbackHandler, loop: asyncio.AbstractEventLoop) -> None:
        self._handler = handler
        self._loop = loop

    @property  # type: ignore[misc]
    def __class__(self) -> type:  # LangChain tells tracers and streaming handlers by their class.
        return self._handler.__class__

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._handler, name)
        if not inspect.iscoroutinefunction(found):
            return found

        def relay(*args: Any, **kwargs: Any) -> Any:
            with suppress(RuntimeError):
                if asyncio.get_running_loop() is self._loop:  # An inline tool: we cannot wait.
                    return found(*args, **kwargs)
            scope = current_scope.get()
            if self._loop.is_closed() or (scope and scope.cancelled):
                return None
            return asyncio.run_coroutine_threadsafe(found(*args, **kwargs), self._loop).result()

        return relay


def _listens_to_tokens(handler: BaseCallbackHandler) -> bool:
    """Tracers inherit a method for tokens too, but do not need the model to stream."""
    module = getattr(handler.on_llm_new_token, "__module__", None) or ""
    return not module.startswith(("langchain_core.callbacks.base", "langchain_core.tracers"))
