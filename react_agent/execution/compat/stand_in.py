"""An object that passes for a model or a tool, even to `isinstance`.

`create_agent` chooses how to ask for structured output by the model's class, and middleware such as
Anthropic's prompt caching does nothing for a model of any other class. A plain wrapper would change
both without a word, and a copy of the model would lose its state. So `__class__` is the original's.
"""

from typing import Any


class StandIn:
    """Passes everything on to the original. A subclass replaces the methods that it needs to."""

    def __init__(self, original: Any) -> None:
        self._original = original

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._original)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._original, name)

    def __eq__(self, other: object) -> bool:
        return self is other or bool(self._original == other)

    def __repr__(self) -> str:
        return repr(self._original)

    def __or__(self, other: Any) -> Any:
        return self._original | other
