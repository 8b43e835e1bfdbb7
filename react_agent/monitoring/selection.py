"""Parses the monitor's filters into a selection of runs."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from typing import Any, TypedDict

from react_agent.errors import SetupError
from react_agent.records import RunRecord, StepStatus

GROUPS = ("name", "model", "tag", "preset", "reason", "kind", "day", "week")
PERIODS = ("day", "week")
COLUMNS = ("id", "name", "model", "preset", "reason", "kind", "parent_id")
_NAME_FILTERS = (*COLUMNS, "tag", "tool", "failed_tool")
_PHRASES = {
    "name": "the agent's name is",
    "parent_id": "the parent run is",
    "tag": "a tag is",
    "tool": "a tool that was called is",
    "failed_tool": "a tool that failed is",
}
_AGE = re.compile(r"(\d{1,6}) ?([smhdw])")
_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}

Moment = datetime | date | timedelta | str
Names = str | Iterable[str]


class Filters(TypedDict, total=False):
    """The keywords that select runs. A run must match all that are given.

    `since` and `until` take a date, a time, or an age such as `"7d"`. `text` is searched for in
    questions, answers and observations, in any case. The others take one name or several.
    """

    since: Moment | None
    until: Moment | None
    id: Names | None
    name: Names | None
    model: Names | None
    tag: Names | None
    preset: Names | None
    reason: Names | None
    kind: Names | None
    parent_id: Names | None
    text: str | None
    tool: Names | None
    failed_tool: Names | None


@dataclass(frozen=True)
class Selection:
    """Validated filters, with times in UTC."""

    since: datetime | None
    until: datetime | None
    names: dict[str, frozenset[str]]
    """The allowed values, for each filter that takes names."""
    text: str = ""
    excluded_ids: frozenset[str] = frozenset()
    only_nested: bool = False

    @classmethod
    def of(cls, filters: Filters) -> "Selection":
        if unknown := filters.keys() - Filters.__annotations__.keys():
            known = ", ".join(Filters.__annotations__)
            raise TypeError(f"There is no filter {min(unknown)!r}. Choose from: {known}.")
        given: dict[str, Any] = {name: filters.get(name) for name in _NAME_FILTERS}
        names = {
            name: frozenset(map(str, [values] if isinstance(values, str) else values))
            for name, values in given.items()
            if values is not None
        }
        if not isinstance(text := filters.get("text"), str | None):
            raise TypeError(f"The text filter takes one string, not {text!r}.")
        since, until = _parse_moment(filters.get("since")), _parse_moment(filters.get("until"))
        return cls(since, until, names, (text or "").strip())

    @property
    def is_everything(self) -> bool:
        return not (self.since or self.until or self.names or self.text)

    @property
    def is_only_by_id(self) -> bool:
        return not (self.since or self.until or self.text) and self.names.keys() == {"id"}

    def matches(self, record: RunRecord) -> bool:
        return (
            record.id not in self.excluded_ids
            and not (self.only_nested and record.parent_id is None)
            and (self.since is None or record.timestamp >= self.since)
            and (self.until is None or record.timestamp < self.until)
            and not any(
                wanted.isdisjoint(group_values(record, n)) for n, wanted in self.names.items()
            )
            and (not self.text or self.finds_text_in(_searched_texts(record)))
        )

    def finds_text_in(self, texts: Iterable[str | None]) -> bool:
        wanted = folded(self.text)
        return any(wanted in folded(text) for text in texts if text)

    def in_words(self) -> str:
        """Return a sentence that describes the filters, or an empty string if there are none."""
        moments = (("at or after", self.since), ("before", self.until))
        parts = [f"the run ended {when} {at:%Y-%m-%d %H:%M} UTC" for when, at in moments if at]
        for name, wanted in self.names.items():
            values = " or ".join(f"“{value}”" for value in sorted(wanted)) or "in an empty list"
            parts.append(f"{_PHRASES.get(name, f'the {name} is')} {values}")
        if self.text:
            parts.append(f"the question, the answer or an observation contains “{self.text}”")
        return f"Only runs where {', and '.join(parts)}." if parts else ""


def folded(text: str) -> str:
    """Return text in a form that ignores case, and how its accented letters were encoded."""
    return unicodedata.normalize("NFC", text).casefold()


def check_group_by(group_by: str | None) -> None:
    if group_by not in (None, *GROUPS):
        raise SetupError(f"Cannot group by {group_by!r}. Choose from: {', '.join(GROUPS)}.")


def group_values(record: RunRecord, name: str | None) -> Iterable[str | None]:
    """Return the run's values for a filter or grouping. Tags and tools can be several."""
    if name == "tag":
        return set(record.tags) or [None]
    if name in ("tool", "failed_tool"):
        steps = (s for s in record.steps if name == "tool" or s.status is StepStatus.FAILED)
        return {step.action.tool for step in steps if step.action}
    if name in PERIODS:
        return [period_name(name, record.timestamp.astimezone(UTC).date())]
    return [name and getattr(record, name)]


def period_name(period: str, day: date) -> str:
    """Name the `day` (2026-12-27) or the ISO `week` (2026-W52) that a date is in."""
    return f"{day:%G-W%V}" if period == "week" else day.isoformat()


def _searched_texts(record: RunRecord) -> Iterator[str | None]:
    yield from (record.input, record.output)
    for step in record.steps:
        yield from (step.observation, step.error)


def parse_age(text: str) -> timedelta | None:
    """The length of time that text such as `7d` stands for, if it is written that way."""
    age = _AGE.fullmatch(text.strip().lower())
    return timedelta(**{_UNITS[age[2]]: int(age[1])}) if age else None


def _parse_moment(given: Moment | None) -> datetime | None:
    if given is None:
        return None
    if isinstance(given, str) and (age := parse_age(given)) is not None:
        given = age
    if isinstance(given, timedelta):
        return datetime.now(UTC) - given
    try:
        return datetime.fromisoformat(str(given).strip()).astimezone(UTC)
    except ValueError:
        raise SetupError(
            f"{given!r} is not a time. Write it as 2026-03-01, 2026-03-01T14:30 or an age like 7d."
        ) from None
