"""Controls a provider's HTTP client, so that a call can be cut off and never retries unmetered.

This takes event hooks on the client, which belongs to the user and which LangChain shares between
models. So the hooks are installed only while one of a run's calls is in progress, and they ignore
requests made outside such a call. A private copy of the client would not do: a model inside a tool
or an opaque agent sends its requests through the shared one.
"""

import socket
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

from langchain_core.language_models import BaseLanguageModel

from react_agent.forking import fork_safe_lock
from react_agent.metering.meter import current_meter
from react_agent.runtime.cancellation import current_cancel_scope
from react_agent.termination.halt import Halt

M = TypeVar("M", bound=BaseLanguageModel[Any])

_GRACE = 0.2  # The driver gives up first. The socket's timeout only closes the connection later.
_LONGEST_TIMEOUT = 1e6  # Sockets refuse an infinite timeout.

_calls_in_progress: Counter[int] = Counter()
"""How many calls need the hooks, by the `id` of the HTTP client."""
_lock = fork_safe_lock()  # Reentrant, because garbage collection can end an abandoned coroutine.


@dataclass(frozen=True, slots=True)
class _HttpxHooks:
    """Our hooks for one httpx client, by event name."""

    client: Any
    hooks: Mapping[str, Callable[[Any], Any]]

    def install(self) -> None:
        for event, hook in self.hooks.items():
            self.client.event_hooks[event].append(hook)

    def remove(self) -> None:
        for event, hook in self.hooks.items():
            with suppress(ValueError):  # The user has replaced the client's hooks meanwhile.
                self.client.event_hooks[event].remove(hook)


class ConnectionGuard:
    """A context manager that keeps our hooks on these models' HTTP clients during its block.

    Blocks may nest, and overlap across threads and runs. The last one to end removes the hooks.
    """

    def __init__(self, models: Iterable[Any] = ()) -> None:
        self._hooks = {id(hooks.client): hooks for model in models for hooks in _hooks_for(model)}

    def __enter__(self) -> None:
        with _lock:
            for client_id, hooks in self._hooks.items():
                _calls_in_progress[client_id] += 1
                if _calls_in_progress[client_id] == 1:
                    hooks.install()

    def __exit__(self, *exception: object) -> None:
        with _lock:
            for client_id, hooks in self._hooks.items():
                _calls_in_progress[client_id] -= 1
                if not _calls_in_progress[client_id]:
                    del _calls_in_progress[client_id]
                    hooks.remove()

    def wrap(self, function: Callable[[], Any], *, is_async: bool) -> Callable[[], Any]:
        """Guard `function` for as long as it runs, which is longer than its run if abandoned."""
        if not self._hooks:
            return function

        def guarded() -> Any:
            with self:
                return function()

        async def aguarded() -> Any:
            with self:
                return await function()

        return aguarded if is_async else guarded


def sdk_client(model: Any, resource: str = "client") -> Any:
    """The OpenAI-style SDK client behind a model, if it has one."""
    owner = getattr(model, resource, None)
    client = getattr(owner, "_client", None) or getattr(model, f"_{resource}", None)
    return client if hasattr(client, "with_options") else None


def without_retries(model: M) -> M:
    """A copy of the model whose client tries once, or the model itself if it has no retries."""
    fields = type(model).model_fields
    if "max_retries" not in fields:
        return model
    update: dict[str, Any] = {"max_retries": 0}
    for resource in ("client", "async_client"):
        if resource in fields and (client := sdk_client(model, resource)):
            once = client.with_options(max_retries=0)
            update[resource] = type(getattr(model, resource))(once)
            if f"root_{resource}" in fields:
                update[f"root_{resource}"] = once
    copy = model.model_copy(update=update)
    for name in list(vars(copy)):  # Other providers build their client lazily, from max_retries.
        if isinstance(getattr(type(copy), name, None), cached_property):
            del vars(copy)[name]
    return copy


def _hooks_for(model: Any) -> Iterable[_HttpxHooks]:
    """An async client needs fewer hooks, because cancelling its task closes the connection."""
    by_resource: dict[str, dict[str, Callable[[Any], Any]]] = {
        "client": {"request": _limit_to_deadline, "response": _on_response},
        "async_client": {"response": _on_async_response},
    }
    for resource, hooks in by_resource.items():
        client = getattr(sdk_client(model, resource), "_client", None)
        if hasattr(client, "event_hooks"):
            yield _HttpxHooks(client, hooks)


def _limit_to_deadline(request: Any) -> None:
    """Refuse a request of an abandoned call, and make any other time out with its call."""
    scope = current_cancel_scope.get()
    if scope is None or not scope.bounded:
        return
    if stop := scope.interruption():
        raise Halt(stop)
    timeouts = dict(request.extensions.get("timeout", {}))
    left = scope.clock.remaining() + _GRACE
    for phase, seconds in timeouts.items():
        if left < (seconds or _LONGEST_TIMEOUT):
            timeouts[phase] = left
    request.extensions["timeout"] = timeouts


def _on_response(response: Any) -> None:
    _forbid_retry(response)
    _close_when_abandoned(response)


async def _on_async_response(response: Any) -> None:
    _forbid_retry(response)


def _close_when_abandoned(response: Any) -> None:
    """A reply that keeps dripping never times out, so its socket has to be shut down."""
    scope, stream = current_cancel_scope.get(), response.extensions.get("network_stream")
    if scope is None or stream is None:
        return
    if response.http_version == "HTTP/2":  # Other calls share that socket.
        return

    def hang_up() -> None:
        if not response.is_closed:
            with suppress(OSError):
                stream.get_extra_info("socket").shutdown(socket.SHUT_RDWR)

    scope.on_abandon(hang_up)


def _forbid_retry(response: Any) -> None:
    """Under a cap, a tool's own model that shares this client must not retry unmetered."""
    meter = current_meter.get()
    if meter is not None and meter.budget.caps:
        response.headers["x-should-retry"] = "false"
