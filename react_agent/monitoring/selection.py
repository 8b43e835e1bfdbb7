"""Parses the monitor's filters into a selection of runs."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from typing import Any, TypedDict

from react_agent.errors import SetupError
from react_agent.records import RunRecord

GROUPS = ("name", "model", "tag", "preset", "reason", "kind", "day")
COLUMNS = ("name", "model", "preset", "reason", "kind", "parent_id")
_AGE = re.compile(r"(\d{1,6}) ?([mhdw])")
_UNITS = {"m": "minutes", "h": "hours", "d": "days", "w": "weeks"}

Moment = datetime | date | timedelta | str
Names = str | Iterable[str]


class Filters(TypedDict, total=False):
    """Names may be one or several. A moment is a date, a time, or an age such as `"7d"`."""

    since: Moment | None
    until: Moment | None
    name: Names | None
    model: Names | None
    tag: Names | None
    preset: Names | None
    reason: Names | None
    kind: Names | None
    parent_id: Names | None


@dataclass(frozen=True)
class Selection:
    """Validated filters, with times in UTC."""

    since: datetime | None
    until: datetime | None
    names: dict[str, frozenset[str]]
    """The allowed values for each filtered field: one of `COLUMNS`, or `tag`."""
    excluded_ids: frozenset[str] = frozenset()

    @classmethod
    def of(cls, filters: Filters) -> "Selection":
        if unknown := filters.keys() - Filters.__annotations__.keys():
            known = ", ".join(Filters.__annotations__)
            raise TypeError(f"There is no filter {min(unknown)!r}. Choose from: {known}.")
        given: dict[str, Any] = {name: filters.get(name) for name in (*COLUMNS, "tag")}
        names = {
            name: frozenset(map(str, [values] if isinstance(values, str) else values))
            for name, values in given.items()
            if values is not None
        }
        return cls(_parse_moment(filters.get("since")), _parse_moment(filters.get("until")), names)

    def matches(self, record: RunRecord) -> bool:
        return (
            record.id not in self.excluded_ids
            and (self.since is None or record.timestamp >= self.since)
            and (self.until is None or record.timestamp < self.until)
            and not any(
                wanted.isdisjoint(group_values(record, n)) for n, wanted in self.names.items()
            )
        )


def group_values(record: RunRecord, name: str | None) -> Iterable[str | None]:
    """Return the run's values for a filter or grouping. Only `tag` can have more than one."""
    if name == "tag":
        return set(record.tags) or [None]
    if name == "day":
        return [record.timestamp.astimezone(UTC).date().isoformat()]
    return [name and getattr(record, name)]


def _parse_moment(given: Moment | None) -> datetime | None:
    if given is None:
        return None
    if isinstance(given, str) and (age := _AGE.fullmatch(given.strip().lower())):
        given = timedelta(**{_UNITS[age[2]]: int(age[1])})
    if isinstance(given, timedelta):
        return datetime.now(UTC) - given
    try:
        return datetime.fromisoformat(str(given).strip()).astimezone(UTC)
    except ValueError:
        raise SetupError(
            f"{given!r} is not a time. Write it as 2026-03-01, 2026-03-01T14:30 or an age like 7d."
        ) from None
