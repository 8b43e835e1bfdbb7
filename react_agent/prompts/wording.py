"""Loads the packaged prompts and messages of one language."""

import tomllib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Any

from react_agent.errors import SetupError
from react_agent.known_secrets import head, secret_across

LANGUAGES = ("en", "zh")
_BRIEF_LENGTH = 100


@dataclass(frozen=True)
class Wording:
    """One language's message templates by name."""

    language: str
    texts: dict[str, str]

    def say(self, key: str, /, **values: Any) -> str:
        """The text named `key`, with its placeholders filled in from `values`."""
        return self.texts[key].format(**values)

    def cut(self, text: str, limit: int) -> str:
        """Shorten `text` to `limit` characters by replacing its middle with a marker."""
        if len(text) <= limit:
            return text
        kept = max(limit - len(self.say("cut", count=len(text))) - 2, 0)
        start, _ = secret_across(text, kept - kept // 4)
        _, end = secret_across(text, len(text) - kept // 4)
        mark = self.say("cut", count=end - start)
        return f"{text[:start]}\n{mark}\n{text[end:]}"

    def summary(self, heading: str, lines: Sequence[str], room: int) -> str:
        """List the last `room` lines under the text named `heading`, and count the omitted ones."""
        omitted = [self.say("omitted", count=len(lines) - room)] if len(lines) > room else []
        return "\n".join([self.say(heading), *omitted, *(f"- {line}" for line in lines[-room:])])


def brief(text: str) -> str:
    """Shorten `text` to one line of about 100 characters."""
    line = " ".join(head(text, 4 * _BRIEF_LENGTH).split())
    return line if len(line) <= _BRIEF_LENGTH else f"{head(line, _BRIEF_LENGTH)}..."


def read_packaged(name: str) -> dict[str, Any]:
    """Parse the file `NAME.toml` in this package."""
    return tomllib.loads(files(__package__).joinpath(f"{name}.toml").read_text("utf-8"))


@cache
def wording(language: str) -> Wording:
    """Load all the packaged texts of a language."""
    if language not in LANGUAGES:
        raise SetupError(f"language must be one of {', '.join(LANGUAGES)}, not {language!r}.")
    texts = read_packaged(language) | read_packaged("notes")[language]
    texts |= read_packaged("workflows")[language]
    return Wording(language, texts)
