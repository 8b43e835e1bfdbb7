"""Binds stored work to its `context=` by a keyed digest, so that no other context can resume it."""

import hmac
import json
import logging
import re
import secrets
from collections import deque
from collections.abc import Mapping, Set
from dataclasses import fields, is_dataclass
from enum import Enum
from os import PathLike
from typing import Any
from uuid import UUID

from pydantic import BaseModel, Secret, SecretBytes, SecretStr

from react_agent.errors import SetupError

IDENTITY = "context_identity"
"""If a context has a key or an attribute of this name, the rest of it does not count."""

_DEEPEST = 32
_SCALARS = (str, int, float, type(None))
_CONTAINERS = (Mapping, Set, list, tuple, deque)
_RESOURCE_METHODS = ("__enter__", "__aenter__", "close", "connect")
_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")


def bind(context: Any) -> str:
    """What to store with new work: a random key, and the context's digest under that key."""
    key = secrets.token_hex(16)
    return f"{key}.{digest_under(key, context)}"


def digest_under(binding: str, context: Any) -> str:
    """The context's digest under the key of a stored binding."""
    if isinstance(context, Mapping):
        context = context.get(IDENTITY, context)
    else:
        context = getattr(context, IDENTITY, context)
    text = json.dumps(_described(context, 0, {}))
    return hmac.new(binding.partition(".")[0].encode(), text.encode(), "sha256").hexdigest()


def is_bound_to(binding: str, context: Any) -> bool:
    return binding.partition(".")[2] == digest_under(binding, context)


def checked_binding(binding: str | None, context: Any, work: str) -> str:
    """Raise unless this is the work's context. Work that has no binding yet gets one."""
    if binding and not is_bound_to(binding, context):
        raise SetupError(
            f"{work} was started with another context. Give the same context= again. If a part of "
            f"it changes between calls, put what stays the same under {IDENTITY!r} from the start."
        )
    return binding or bind(context)


def _described(value: Any, depth: int, seen: dict[int, Any]) -> Any:
    """JSON that is the same in every process. `seen` has the objects that were opened already."""
    if isinstance(value, Secret | SecretStr | SecretBytes):
        value = value.get_secret_value()
    if isinstance(value, _SCALARS):
        return value
    if isinstance(value, Enum | UUID | PathLike):
        return str(value)
    if depth > _DEEPEST or id(value) in seen or (depth and _is_resource(value)):
        return (value if isinstance(value, type) else type(value)).__name__
    # Equal values must have one description, whether or not they are one object.
    is_value = isinstance(value, (*_CONTAINERS, BaseModel)) or is_dataclass(value)
    parts = value if isinstance(value, _CONTAINERS) else _attributes(value)
    if parts is None:
        return _ADDRESS.sub("", repr(value))
    seen[id(value)] = value
    items = list(parts.items() if isinstance(parts, Mapping) else parts)  # It may be changing.
    described = [_described(item, depth + 1, seen) for item in items]
    if is_value:
        del seen[id(value)]
    return sorted(described, key=json.dumps) if isinstance(parts, Mapping | Set) else described


def _is_resource(value: Any) -> bool:
    """Whether it is a connection, a client, a lock or the like, whose state changes with use."""
    if is_dataclass(value) or isinstance(value, BaseModel):
        return False
    has_method = any(callable(getattr(type(value), name, None)) for name in _RESOURCE_METHODS)
    return has_method or callable(value) or isinstance(value, logging.Logger)


def _attributes(value: Any) -> dict[str, Any] | None:
    """An object's data, without the machinery that libraries keep in private attributes."""
    if is_dataclass(value):
        return {one.name: getattr(value, one.name, None) for one in fields(value) if one.compare}
    if isinstance(value, BaseModel):
        return dict(value)
    slots = [vars(kind).get("__slots__", ()) for kind in type(value).__mro__]
    names = [name for own in slots for name in ([own] if isinstance(own, str) else own)]
    found = {name: getattr(value, name, None) for name in names if not name.startswith("__")}
    found |= getattr(value, "__dict__", {})
    return {name: one for name, one in found.items() if name[0] != "_" or _is_data(one)} or None


def _is_data(value: Any) -> bool:
    has_attributes = hasattr(value, "__dict__") and not isinstance(value, (*_CONTAINERS, Enum))
    return not has_attributes or is_dataclass(value) or isinstance(value, BaseModel)
