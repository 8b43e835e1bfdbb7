"""Loads the packaged text of one language."""

import tomllib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Any

from react_agent.errors import SetupError

LANGUAGES = ("en", "zh")
_BRIEF = 100


@dataclass(frozen=True)
class Wording:
    """Named pieces of text, and worked examples of the text protocol."""

    texts: dict[str, str]
    examples: list[dict[str, Any]]
    coaching: dict[str, Any]

    def say(self, key: str, /, **values: Any) -> str:
        return self.texts[key].format(**values)

    def cut(self, text: str, limit: int) -> str:
        """At most `limit` characters: both ends of the text, and a mark for what is between."""
        if len(text) <= limit:
            return text
        kept = max(limit - len(self.say("cut", count=len(text))) - 2, 0)
        tail = kept // 4
        mark = self.say("cut", count=len(text) - kept)
        return f"{text[: kept - tail]}\n{mark}\n{text[len(text) - tail :]}"

    def summary(self, heading: str, lines: Sequence[str], room: int) -> str:
        """The last `room` lines under a heading, and a count of those before them."""
        omitted = [self.say("omitted", count=len(lines) - room)] if len(lines) > room else []
        return "\n".join([self.say(heading), *omitted, *(f"- {line}" for line in lines[-room:])])


def brief(text: str) -> str:
    """The start of a text, on one line."""
    line = " ".join(text[: 4 * _BRIEF].split())
    return line if len(line) <= _BRIEF else f"{line[:_BRIEF]}..."


def read_packaged(name: str) -> dict[str, Any]:
    return tomllib.loads(files(__package__).joinpath(f"{name}.toml").read_text("utf-8"))


@cache
def wording(language: str) -> Wording:
    if language not in LANGUAGES:
        raise SetupError(f"language must be one of {', '.join(LANGUAGES)}, not {language!r}.")
    texts = read_packaged(language) | read_packaged("notes")[language]
    texts |= read_packaged("loops")[language]
    examples = texts.pop("examples")
    return Wording(texts, examples, read_packaged("coaching")[language])
