"""Controls a provider's HTTP client, so that a call can be cut off and never retries unmetered.

This takes event hooks on the client, which belongs to the user and which LangChain shares between
models. So the hooks are installed only while one of a run's calls is in progress, and they ignore
requests made outside such a call. A private copy of the client would not do: a model inside a tool
or an opaque agent sends its requests through the shared one.
"""

import json
import math
import socket
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from react_agent.forking import fork_safe_lock
from react_agent.metering.meter import current_meter
from react_agent.providers.failures import seconds_in
from react_agent.providers.retry_after import account_of, hold
from react_agent.providers.table import provider_of
from react_agent.runtime.cancellation import current_cancel_scope
from react_agent.termination.halt import Halt

_GRACE = 0.2  # The driver gives up first. The socket's timeout only closes the connection later.
_LONGEST_TIMEOUT = 1e6  # Sockets refuse an infinite timeout.

_calls_in_progress: Counter[int] = Counter()
"""How many calls need the hooks, by the `id` of the HTTP client."""
_installed: dict[int, "_HttpxHooks | _BotoHooks"] = {}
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


@dataclass(frozen=True, slots=True)
class _BotoHooks:
    """Our hooks for one boto3 client."""

    client: Any

    def install(self) -> None:
        for event, hook in self._hooks():
            self.client.meta.events.register_first(event, hook)

    def remove(self) -> None:
        for event, hook in self._hooks():
            self.client.meta.events.unregister(event, hook)

    def _hooks(self) -> Iterable[tuple[str, Callable[..., Any]]]:
        service = self.client.meta.service_model.service_id.hyphenize()
        yield f"request-created.{service}", _limit_boto_request
        yield f"needs-retry.{service}", _forbid_boto_retry


class ConnectionGuard:
    """A context manager that keeps our hooks on these models' HTTP clients during its block.

    Blocks may nest, and overlap across threads and runs. The last one to end removes the hooks.
    """

    def __init__(self, models: Iterable[Any] = ()) -> None:
        models = list(models)
        self.account = account_of(models[0]) if models else None
        """That of the first model, which each call goes to before any fallback."""
        self._hooks = {id(hooks.client): hooks for model in models for hooks in _hooks_for(model)}

    def __enter__(self) -> None:
        with _lock:
            for client_id, hooks in self._hooks.items():
                _calls_in_progress[client_id] += 1
                if _calls_in_progress[client_id] == 1:
                    _installed[client_id] = hooks
                    hooks.install()

    def __exit__(self, *exception: object) -> None:
        with _lock:
            for client_id in self._hooks:
                _calls_in_progress[client_id] -= 1
                if not _calls_in_progress[client_id]:
                    del _calls_in_progress[client_id]
                    _installed.pop(client_id).remove()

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


def _hooks_for(model: Any) -> Iterable[_HttpxHooks | _BotoHooks]:
    """An async client needs fewer hooks, because cancelling its task closes the connection."""
    provider, account = provider_of(model), account_of(model)
    client, async_client = provider.http_clients(model)

    def on_request(request: Any) -> None:
        _add_fields(request, provider.unsendable_fields)
        _limit_to_deadline(request)

    def on_response(response: Any) -> None:
        _share_retry_after(account, response)
        _forbid_retry(response)
        _close_when_abandoned(response)

    async def on_async_request(request: Any) -> None:
        _add_fields(request, provider.unsendable_fields)

    async def on_async_response(response: Any) -> None:
        _share_retry_after(account, response)
        _forbid_retry(response)

    if hasattr(client, "event_hooks"):
        yield _HttpxHooks(client, {"request": on_request, "response": on_response})
    elif hasattr(getattr(client, "meta", None), "events"):
        yield _BotoHooks(client)
    if hasattr(async_client, "event_hooks"):
        yield _HttpxHooks(
            async_client, {"request": on_async_request, "response": on_async_response}
        )


def _add_fields(request: Any, fields: Mapping[str, Any]) -> None:
    if fields and current_meter.get() and request.method == "POST":
        body = json.dumps({**fields, **json.loads(request.content)}).encode()
        request.stream = type(request.stream)(body)
        request.headers["Content-Length"] = str(len(body))


def _seconds_left() -> float:
    """The longest that a request may wait. Raises `Halt` if its call has been abandoned."""
    scope = current_cancel_scope.get()
    if scope is None or not scope.bounded:
        return math.inf
    if stop := scope.interruption():
        raise Halt(stop)
    return scope.clock.remaining() + _GRACE


def _limit_to_deadline(request: Any) -> None:
    left, timeouts = _seconds_left(), request.extensions.get("timeout", {})
    if left < _LONGEST_TIMEOUT:
        limited = {phase: min(left, seconds or left) for phase, seconds in timeouts.items()}
        request.extensions["timeout"] = limited


def _limit_boto_request(request: Any, **_: Any) -> None:
    left = _seconds_left()
    own = getattr(request.context.get("client_config"), "read_timeout", None)
    if left < (own or _LONGEST_TIMEOUT):
        request.context["read_timeout"] = left


def _forbid_boto_retry(**_: Any) -> bool | None:
    """botocore goes by the first answer that is not `None`."""
    meter = current_meter.get()
    return False if meter is not None and (meter.budget.caps or meter.is_throttled) else None


def _share_retry_after(account: Hashable, response: Any) -> None:
    """A client that retries by itself would never tell us of this."""
    if response.status_code in (429, 503, 529) and current_meter.get():
        hold(account, seconds_in(response.headers.get("retry-after", "")) or 0)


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
