"""Reaches into a provider's HTTP client, so that a call can be cut off and never retries unseen.

The hooks stay on the client, and do nothing outside one of our calls.
"""

import socket
from contextlib import suppress
from functools import cached_property
from typing import Any, TypeVar

from langchain_core.language_models import BaseLanguageModel

from react_agent.execution.scope import current_scope
from react_agent.termination.halt import Halt

M = TypeVar("M", bound=BaseLanguageModel[Any])

_GRACE = 0.2  # The driver gives up first; the socket's timeout only tidies up after it.


def sdk_client(model: Any, resource: str = "client") -> Any:
    """The OpenAI-style SDK client behind a model, if it has one."""
    owner = getattr(model, resource, None)
    client = getattr(owner, "_client", None) or getattr(model, f"_{resource}", None)
    return client if hasattr(client, "with_options") else None


def watch_connections(model: Any) -> None:
    for resource, hooks in (
        ("client", {"request": _before_request, "response": _on_response}),
        ("async_client", {"response": _on_async_response}),
    ):
        http = getattr(sdk_client(model, resource), "_client", None)
        for event, installed in getattr(http, "event_hooks", {}).items():
            if event in hooks and hooks[event] not in installed:
                installed.append(hooks[event])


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


def _before_request(request: Any) -> None:
    scope = current_scope.get()
    if scope is None or not scope.bounded:
        return
    if stop := scope.interruption():
        raise Halt(stop)
    timeouts = dict(request.extensions.get("timeout", {}))
    left = scope.clock.remaining() + _GRACE
    for phase, seconds in timeouts.items():
        if left < (seconds or 1e6):
            timeouts[phase] = left
    request.extensions["timeout"] = timeouts


def _on_response(response: Any) -> None:
    _forbid_retry(response)
    scope, stream = current_scope.get(), response.extensions.get("network_stream")
    if scope is None or scope.cancel is None or stream is None:
        return
    if response.http_version == "HTTP/2":  # Other calls share that socket.
        return

    def hang_up() -> None:
        if not response.is_closed:
            with suppress(OSError):
                stream.get_extra_info("socket").shutdown(socket.SHUT_RDWR)

    scope.cancel.watch(hang_up)
    if scope.cancelled:
        hang_up()


async def _on_async_response(response: Any) -> None:
    _forbid_retry(response)


def _forbid_retry(response: Any) -> None:
    """Under a cap, a tool's own model that shares this client must not retry unmetered."""
    scope = current_scope.get()
    if scope is not None and scope.budget.caps:
        response.headers["x-should-retry"] = "false"
