"""Stores each secret as a reference to its name, and puts it back when that is read.

A reference is `[secret:NAME:CHECK]`, with the names of any escapes before its closing bracket.
The check tells whether a secret still has the value that it had. Other text that starts like a
reference gets a second colon.
"""

import hashlib
import operator
import re
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

from react_agent.errors import SetupError
from react_agent.known_secrets import (
    ESCAPES,
    UNNAMED,
    Secret,
    find_secrets,
    known_secrets,
    remember_secrets,
    replace_secrets,
)

Document = dict[str, Any]

DEFAULT_PASSWORDS = ("postgres", "password", "changeme", "rabbitmq", "minioadmin", "12345678")
"""Everybody knows these, so they can always be put back."""

_MARK = "has_references"
_REFERENCE = re.compile(rf"\[secret:(?::|(\w+):([0-9a-f]+)((?::(?:{'|'.join(ESCAPES)}))*)\])")
_TOO_LONG_TO_GUESS = 20

_unnamed: dict[str, str] = {}
"""The keys that this process has stored and knows only by their shape, by their checks."""


class MissingSecretError(SetupError):
    """Stored text refers to a secret that this process does not have."""


def to_stored(document: Document) -> Document:
    """A JSON object with references in place of its secrets. One that has none is unchanged."""
    remember_secrets()
    if not _has_secrets(document):
        return document
    stored: Document = with_references(document)
    return stored | {_MARK: True}


def from_stored(document: Document, title: str) -> Document:
    """The inverse of `to_stored`. `title` says in an error what the document belongs to."""
    if not document.get(_MARK):
        return document
    restored: Document = with_secrets({k: v for k, v in document.items() if k != _MARK}, title)
    return restored


def with_references(value: Any) -> Any:
    """Text, or plain containers of it, with a reference in place of each secret."""
    return map_texts(lambda text: replace_secrets(text, _reference, _escaped), value)


def with_secrets(value: Any, title: str) -> Any:
    """The inverse of `with_references`. Raises `MissingSecretError`."""
    remember_secrets()
    return map_texts(partial(_REFERENCE.sub, partial(_put_back, title)), value)


def map_texts(change: Callable[[str], str], value: Any) -> Any:
    """A copy with each text changed, keys too, or the value itself if that changes nothing."""
    if isinstance(value, str):
        text = change(value)
        return value if text == value else text
    if not isinstance(value, dict | list | tuple):
        return value
    items = [*value, *value.values()] if isinstance(value, dict) else value
    parts = [*map(partial(map_texts, change), items)]
    if all(map(operator.is_, parts, items)):
        return value
    if isinstance(value, dict):
        return dict(zip(parts[: len(value)], parts[len(value) :], strict=True))
    return parts if isinstance(value, list) else tuple(parts)


def _has_secrets(value: Any) -> bool:
    return map_texts(lambda text: "" if find_secrets(text) else text, value) is not value


def _escaped(text: str) -> str:
    return text.replace("[secret:", "[secret::")


def _reference(secret: Secret) -> str:
    check = _check(secret.value)
    if secret.name == UNNAMED:
        _unnamed[check] = secret.value
    name = re.sub(r"\W", "_", secret.name)
    return f"[{':'.join(['secret', name, check, *secret.escapes])}]"


def _put_back(title: str, reference: re.Match[str]) -> str:
    name, check, escapes = reference.groups()
    if name is None:
        return "[secret:"
    text = _unnamed.get(check) or _value_of(name, check, title)
    for escape in escapes.split(":")[1:]:
        text = ESCAPES[escape](text)
    return text


def _value_of(name: str, check: str, title: str) -> str:
    """The secret may go by another name in this process, so all are tried, its own name first."""
    known = sorted(known_secrets(), key=lambda secret: secret.name != name)
    for value in (*(secret.value for secret in known), *DEFAULT_PASSWORDS):
        if _check(value) == check:
            return value
    if name.isupper():
        what, fix = f"the secret from {name}, which is not set here or has changed", name
    else:
        what, fix = "a key or a password that this process has not been given", "OLD_SECRET"
    raise MissingSecretError(
        f"The text of {title} holds {what}. Secrets are not stored, so to go on, "
        f"set the environment variable {fix} to the value that it had."
    )


@lru_cache(maxsize=4096)
def _check(value: str) -> str:
    """That of a short secret is slow to compute and short itself, to hinder guessing."""
    rounds, size = (1, 8) if len(value) >= _TOO_LONG_TO_GUESS else (20_000, 3)
    data = value.encode(errors="surrogatepass")
    return hashlib.pbkdf2_hmac("sha256", data, b"react-agent", rounds, size).hex()
