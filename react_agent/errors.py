"""The errors that this package raises on purpose, and that its users raise at it."""

from importlib import import_module
from types import ModuleType
from typing import Any


class SetupError(ValueError):
    """A setting, file, key, extra or server is wrong. The message is one line with the fix."""


class MissingExtraError(SetupError, ImportError):
    """A feature's optional dependencies are not installed."""


class FatalToolError(Exception):
    """Raise this from a tool to end the run with `tool_error`, when retrying cannot help."""


def require(module: str, *, extra: str) -> ModuleType:
    """Import a module that one of our extras installs, or say which extra that is."""
    try:
        return import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f"This needs the '{extra}' extra ({error}). "
            f"In a clone of react-agent, run: pip install '.[{extra}]'"
        ) from error


def explain_invalid(error: Any) -> str:
    """A pydantic validation error as one line that names each faulty field."""
    return "; ".join(
        ": ".join(filter(None, [".".join(map(str, fault["loc"])), fault["msg"]]))
        for fault in error.errors()
    ).replace("Value error, ", "")
