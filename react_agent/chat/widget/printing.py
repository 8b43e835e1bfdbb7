"""Catches what a tool prints, without touching what other cells and threads print."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TextIO

print_listener: ContextVar[Callable[[str], object] | None] = ContextVar(
    "react_agent_print_listener", default=None
)
"""Gets what is printed in this context, while `routing_prints` is in force."""


@contextmanager
def routing_prints() -> Iterator[None]:
    routers = {name: _Router(getattr(sys, name)) for name in ("stdout", "stderr")}
    for name, router in routers.items():
        setattr(sys, name, router)
    try:
        yield
    finally:
        for name, router in routers.items():
            if getattr(sys, name) is router:  # Otherwise somebody else has replaced it since.
                setattr(sys, name, router.stream)


class _Router:
    def __init__(self, stream: TextIO) -> None:
        self.stream = stream

    def write(self, text: str) -> int:
        listener = print_listener.get()
        if listener is None or not isinstance(text, str):
            return self.stream.write(text)
        listener(text)
        return len(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.stream, name)
