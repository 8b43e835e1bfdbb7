"""Keeps keys out of records and logs."""

import os
import re

_SECRET_NAMES = ("_KEY", "_TOKEN", "_SECRET", "_PASSWORD")
_SHORTEST_SECRET = 8  # Shorter values, such as "none", would blank out ordinary words.
_KEY_SHAPE = re.compile(r"sk-(?<![\w-]sk-)[\w*-]{16,}")
_MASK = "[redacted]"

_secrets: frozenset[str] = frozenset()


def remember_secrets(*values: str) -> None:
    """Add these values, and those of the environment's secret variables, to what is redacted."""
    global _secrets
    named = [os.environ[name] for name in os.environ if name.endswith(_SECRET_NAMES)]
    _secrets |= {value for value in (*values, *named) if len(value) >= _SHORTEST_SECRET}


def redact(text: str) -> str:
    """Mask every remembered secret, and anything shaped like an API key."""
    for secret in _secrets:
        text = text.replace(secret, _MASK)
    return _KEY_SHAPE.sub(_MASK, text)


def describe_error(error: BaseException) -> str:
    """An exception's type and message, fit for a record."""
    remember_secrets()
    name, message = type(error).__name__, redact(str(error))
    return f"{name}: {message}" if message else name
