"""Makes a forked child open HTTP connections of its own.

A client's pool keeps connections alive between calls. Children that inherit it would all write to
the same sockets, and read each other's replies. Neither httpx nor boto3 looks out for that.
"""

from collections.abc import Iterator
from typing import Any
from weakref import WeakSet

from react_agent.forking import after_fork

# The attributes that lead from a model, through its SDK's client, to a connection pool.
_WAYS_DOWN = (
    *("client", "async_client", "_client", "_async_client", "sdk_configuration"),
    *("_api_client", "_httpx_client", "_async_httpx_client", "_transport", "_pool"),
    *("_endpoint", "http_session", "_manager"),
)
_DEEPEST = 6

_pools: WeakSet[Any] = WeakSet()


def reconnect_after_fork(model: Any) -> None:
    """Have this model's connection pools start empty in every child that is forked from now on."""
    _pools.update(_pools_under(model, _DEEPEST))


def _pools_under(owner: Any, depth: int) -> Iterator[Any]:
    if type(owner).__module__.startswith(("httpcore", "urllib3")):
        yield owner
    elif depth:
        # Through `vars`, so that a client that is built on first use is not built now.
        fields = {**getattr(owner, "__dict__", {}), **_private_fields(owner)}
        proxies = [*fields.get("_mounts", {}).values(), *fields.get("_proxy_managers", {}).values()]
        for part in (*map(fields.get, _WAYS_DOWN), *proxies):
            if part is not None:
                yield from _pools_under(part, depth - 1)


def _private_fields(owner: Any) -> dict[str, Any]:
    has_them = hasattr(type(owner), "__pydantic_private__")
    return (owner.__pydantic_private__ or {}) if has_them else {}


def _empty_pools() -> None:
    """The public `close` would hang the child if another thread held a pool's lock at the fork."""
    for pool in list(_pools):
        if hasattr(pool, "_connections"):  # httpcore's, behind httpx.
            pool._connections, pool._requests = [], []
            pool._optional_thread_lock = type(pool._optional_thread_lock)()
        elif hasattr(pool, "pools"):  # urllib3's, behind boto3.
            pool.pools = type(pool.pools)(pool.pools._maxsize)


after_fork(_empty_pools)
