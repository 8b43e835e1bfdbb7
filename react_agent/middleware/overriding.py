"""Changes how `create_agent` calls a model or a tool, without changing the user's object.

The graph makes the call itself, after all middleware has edited the request, so only the object
that it calls can limit the reply or choose the thread. A wrapper would not do, since `create_agent`
and other middleware go by the object's class, and a copy would lose what is written to it.
"""

import asyncio
import copy
from collections.abc import Callable
from functools import cache, partial, update_wrapper
from typing import Any, TypeVar, cast

from pydantic import BaseModel

from react_agent.runtime.threads import in_thread

T = TypeVar("T", bound=BaseModel)


def with_methods(original: T, **methods: Callable[..., Any]) -> T:
    """An instance of a subclass that has these methods, and that shares the original's fields.

    It equals the original, and a copy of it is a copy of the original.
    """
    for name, method in methods.items():  # `with_fallbacks` goes by a method's type hints.
        update_wrapper(method, getattr(original, name))
    changed: T = object.__new__(_subclass(type(original), tuple(methods)))
    shared = {name: getattr(original, name) for name in BaseModel.__slots__}
    for name, value in (shared | methods | {"__original__": original}).items():
        object.__setattr__(changed, name, value)
    return changed


def original_of(value: T) -> T:
    return getattr(value, "__original__", value)


async def on_own_thread(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """LangChain would use the event loop's threads, which `asyncio.run` waits for at its end."""
    return await asyncio.wrap_future(in_thread(partial(function, *args, **kwargs)))


@cache
def _subclass(base: type, methods: tuple[str, ...]) -> type[Any]:
    namespace = {
        "__module__": base.__module__,
        "__slots__": ("__original__", *methods),
        "__eq__": lambda self, other: original_of(self) == original_of(other),
        "__copy__": lambda self: copy.copy(original_of(self)),
        "__deepcopy__": lambda self, memo=None: copy.deepcopy(original_of(self), memo),
        "__reduce_ex__": lambda self, protocol: (original_of, (original_of(self),)),
        "model_config": {"defer_build": True},
    }
    subclass: Any = type(base.__name__, (base,), namespace)
    # Pydantic 2.12 does not build a deferred serializer when another model's dump comes to it.
    subclass.__pydantic_serializer__ = vars(base)["__pydantic_serializer__"]
    return cast(type[Any], subclass)
