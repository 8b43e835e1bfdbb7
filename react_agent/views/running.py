"""The table of the runs in progress, for a terminal and for a notebook."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from react_agent.known_secrets import head
from react_agent.records import NO_USAGE, RunRecord, details_of
from react_agent.views.text import counted, money, plain

_LONGEST_QUESTION = 80


class RunningTable(NamedTuple):
    caption: str
    headings: tuple[str, ...]
    rows: list[tuple[str, ...]]


def running_table(records: Sequence[RunRecord]) -> RunningTable:
    """A row for each run, with nested ones under their parents."""
    ids = {record.id for record in records}
    children: dict[str | None, list[RunRecord]] = defaultdict(list)
    for record in records:
        children[record.parent_id if record.parent_id in ids else None].append(record)

    def rows(parent: str | None, depth: int) -> Iterator[tuple[str, ...]]:
        for record in children[parent]:
            yield _row(record, depth)
            yield from rows(record.id, depth + 1)

    used = sum((record.usage for record in children[None]), NO_USAGE)
    caption = f"{counted(len(records), 'run')} in progress, {money(used.cost)} so far."
    headings = ("Run", "Agent", "Time", "Steps", "Cost", "Calling", "Question")
    return RunningTable(caption if records else "No runs in progress.", headings, [*rows(None, 0)])


def _row(record: RunRecord, depth: int) -> tuple[str, ...]:
    question = " ".join(head(record.input or "", 2 * _LONGEST_QUESTION).split())
    if len(question) > _LONGEST_QUESTION:
        question = f"{question[:_LONGEST_QUESTION]}…"
    minutes, seconds = divmod(int(record.elapsed), 60)
    cells = (
        record.id,
        "↳ " * depth + (record.name or record.kind),
        f"{minutes}:{seconds:02}",
        f"{len(record.steps):,}",
        "?" if record.usage.cost is None else money(record.usage.cost),
        ", ".join(dict.fromkeys(details_of(record).get("calling", ()))),
        question,
    )
    return tuple(map(plain, cells))
