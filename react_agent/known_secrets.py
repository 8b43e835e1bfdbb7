"""Knows which values are secrets, and finds them in text, however they were escaped."""

import html
import json
import os
import re
from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from typing import NamedTuple
from urllib.parse import quote, quote_plus, unquote

UNNAMED = "key"
"""The name of a secret that is known only by its shape."""

ESCAPES: dict[str, Callable[[str], str]] = {
    "json": lambda text: json.dumps(text, ensure_ascii=False)[1:-1],
    "ascii": lambda text: json.dumps(text)[1:-1],
    "repr": lambda text: repr(f'"{text}')[2:-1],
    "repr2": lambda text: "'".join(repr(part)[1:-1] for part in text.split("'")),
    "bytes": lambda text: repr(text.encode(errors="replace"))[2:-1],
    "csv": lambda text: text.replace('"', '""'),
    "sql": lambda text: text.replace("'", "''"),
    "html": html.escape,
    "url": partial(quote, safe="", errors="replace"),
    "path": partial(quote, errors="replace"),
    "form": partial(quote_plus, errors="replace"),
    "js": partial(quote, safe="!*'()", errors="replace"),
    "userinfo": partial(quote, safe="!$&'()*+,;=", errors="replace"),
}
"""The ways in which programs write a value into text. Stored references use these names."""
_NESTING = ("json", "ascii", "repr", "repr2")  # Text that is escaped is often escaped again.

_SECRET_NAME = re.compile(
    r"(PASSWORD|PASSWD|PASSPHRASE|APIKEY|_PWD|(^|_)(PASS|SECRET|TOKEN|KEY))(_(\d+|BASE|PROD))?$"
)
_SETTING_NAME = re.compile(
    r"(^|_)((PARTITION|SORT|RANGE|PRIMARY|FOREIGN|UNIQUE|SHARD|ROW|INDEX|CACHE|ROUTING|OBJECT"
    r"|IDEMPOTENCY|PROJECT|FEATURE|PUBLIC|PUBLISHABLE)_KEY|(BOS|EOS|PAD|SEP|UNK|STOP)_TOKEN)$"
)
_SAYS_SECRET = re.compile(
    r"API|ACCESS|AUTH|CRYPT|MASTER|PASS|PRIVATE|SECRET|SIGN|TOKEN", re.IGNORECASE
)
_WORD = r"(?:[A-Z]?[a-z]{1,14}(?:[A-Z][a-z]{1,14}){0,3}|[A-Z]{1,14}|[a-z]?\d{1,4})"
_NAME_OR_PATH = re.compile(rf"[~_./]*{_WORD}(?:[_.:/]+{_WORD})*")
_PASSWORD_INSIDE = re.compile(
    r"://[^\s:/@]*:(?!\d+[/?])([^\s@]+(?:@[^\s@/]*)*)@"
    r"|(?:\bpassword|;\s*pwd)=(?:'([^']+)'|([^\s;&]+))",
    re.IGNORECASE,
)
# Shorter values, such as "none", would blank out ordinary text.
_SHORTEST, _SHORTEST_WORD, _SHORTEST_LINE = 6, 8, 20

_KEY_SHAPE = re.compile(r"sk-(?:(?<![\w-]sk-)|(?<=\\[nrt]sk-)|(?<=%\w\wsk-))[\w*-]{16,}", re.ASCII)
_RANDOM_START = re.compile(r"sk-((\w{1,10}-){0,2}(?=[a-z]*[\d*])[a-z\d*]{16}|[a-z]{20})", re.I)
_ODD_CAPITAL = re.compile(r"(?=[a-z\d][A-Z]|[A-Z][A-Z\d][a-z])")
_LONGEST_KEY = 400


class Secret(NamedTuple):
    name: str
    value: str
    escapes: tuple[str, ...] = ()
    """The names of the `ESCAPES` that were applied to the value, in order."""


_by_spelling: dict[str, Secret] = {}


def remember_secrets(*values: str, name: str = "api_key") -> None:
    """From now on, treat these values as secrets, and those that the environment has now."""
    for variable in list(os.environ):
        for value in _secrets_of(variable, os.environ.get(variable, "")):
            _remember(variable, value)
    for value in values:
        _remember(name, value)


def known_secrets() -> list[Secret]:
    return [secret for secret in _by_spelling.copy().values() if not secret.escapes]


def find_secrets(text: str) -> list[tuple[int, int, Secret]]:
    """The start and end of each secret, in order. Of two that start together, the longer counts."""
    found: list[tuple[int, int, Secret]] = []
    if len(text) < _SHORTEST:
        return found
    for spelling in filter(text.__contains__, _by_spelling.copy()):
        secret = _by_spelling[spelling]
        found += [(*match.span(), secret) for match in re.finditer(re.escape(spelling), text)]
    if "sk-" in text:
        starts = {start for start, _, _ in found}
        keys = (m for m in _KEY_SHAPE.finditer(text) if m.start() not in starts and _is_key(m[0]))
        found += [(*key.span(), Secret(UNNAMED, key[0])) for key in keys]
    apart: list[tuple[int, int, Secret]] = []
    for one in sorted(found, key=lambda one: (one[0], -one[1])):
        if not apart or one[0] >= apart[-1][1]:
            apart.append(one)
    return apart


def replace_secrets(
    text: str, replacement: Callable[[Secret], str], between: Callable[[str], str] = str
) -> str:
    """The text with each secret replaced, and with `between` applied to the rest."""
    parts, done = [], 0
    for start, end, secret in find_secrets(text):
        parts += [between(text[done:start]), replacement(secret)]
        done = end
    return "".join([*parts, between(text[done:])])


def secret_across(text: str, position: int) -> tuple[int, int]:
    """The start and end of the secret that a cut here would split, or else `position` twice.

    Half of a secret can no longer be recognised, so cut at one of these instead.
    """
    reach = max([_LONGEST_KEY, *map(len, _by_spelling.copy())])
    offset = max(position - reach, 0)
    for start, end, _ in find_secrets(text[offset : position + reach]):
        if start < position - offset < end:
            return offset + start, offset + end
    return position, position


def head(text: str, length: int) -> str:
    """At most `length` characters from the start, without a part of any secret."""
    return text if len(text) <= length else text[: secret_across(text, length)[0]]


def _remember(name: str, value: str) -> None:
    value = value.strip()
    shortest = _SHORTEST_WORD if value.isalpha() or value.isdigit() else _SHORTEST
    known = _by_spelling.get(value)
    if len(value) < shortest or value in name or (known and not known.escapes):
        return
    spellings = {value: Secret(name, value)}
    for escapes in (ESCAPES, _NESTING, _NESTING):
        for spelling, secret in list(spellings.items()):
            for escape in escapes:
                escaped = secret._replace(escapes=(*secret.escapes, escape))
                spellings.setdefault(ESCAPES[escape](spelling), escaped)
    _by_spelling.update(spellings)
    if "\n" in value:  # A key of several lines may be indented, or shown only in part.
        for line in value.split("\n"):
            if len(line) >= _SHORTEST_LINE and not line.startswith("-----") and " " not in line:
                _remember(name, line)


@lru_cache(maxsize=4096)
def _secrets_of(variable: str, value: str) -> tuple[str, ...]:
    return (*([value] if _is_secret(variable.upper(), value) else ()), *_passwords_in(value))


def _is_secret(variable: str, value: str) -> bool:
    if not _SECRET_NAME.search(variable) or _SETTING_NAME.search(variable):
        return False
    if not variable.endswith("KEY") or _SAYS_SECRET.search(f"{variable} {value}"):
        return True
    return not _NAME_OR_PATH.fullmatch(value)  # KEY alone may as well name a column or a file.


def _passwords_in(value: str) -> Iterator[str]:
    """Those of a URL or a connection string."""
    for match in _PASSWORD_INSIDE.finditer(value):
        written = "".join(match.groups(""))
        yield from (unquote(written), written)


def _is_key(text: str) -> bool:
    """Whether what follows `sk-` is random, as opposed to the words of a slug."""
    return bool(_RANDOM_START.match(text)) or len(_ODD_CAPITAL.findall(text)) >= 5
