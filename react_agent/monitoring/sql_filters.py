"""Turns a selection of runs into a SQL condition."""

import json
from typing import Any

import sqlalchemy as sa

from react_agent.monitoring.selection import Selection, folded
from react_agent.monitoring.sql_rows import explaining_damage, indexable, microseconds
from react_agent.records import StepStatus
from react_agent.serialising import dump
from react_agent.storage.database import Database
from react_agent.storage.schema import documents, runs, steps, tags

_SEARCHED_FIELDS = {documents: ("input", "output"), steps: ("observation", "error")}
_ROWS_AT_ONCE = 500


def where(database: Database, columns: dict[str, Any], selection: Selection) -> Any:
    """Return the SQL condition for a selection. A text filter reads the database to make it."""
    chosen = _column_filters(selection, columns)
    if not selection.text:
        return chosen
    found = sorted(_search(database, selection, chosen))
    # Written into the statement, because a database limits the number of parameters.
    return runs.c.number.in_(sa.bindparam(None, found, expanding=True, literal_execute=True))


def _search(database: Database, selection: Selection, chosen: Any) -> set[int]:
    """Return the numbers of the `chosen` runs that hold the selection's text.

    The match is made in Python, because SQLite ignores case only for ASCII, and PostgreSQL
    does so according to its locale.
    """
    found: set[int] = set()
    # Looking in the raw JSON first saves parsing nearly all of the documents.
    as_stored = dump(folded(selection.text), mask=str)[1:-1]
    with database.reading() as connection:
        for table, fields in _SEARCHED_FIELDS.items():
            query = sa.select(table.c.run, table.c.document, runs.c.id).where(chosen)
            query = query.join(runs, runs.c.number == table.c.run)
            rows = connection.execute(query.execution_options(yield_per=_ROWS_AT_ONCE))
            for number, document, run_id in rows:
                if number not in found and as_stored in folded(document):
                    with explaining_damage(database, run_id):
                        texts = map(json.loads(document).get, fields)
                    if selection.finds_text_in(texts):
                        found.add(number)
    return found


def _column_filters(selection: Selection, columns: dict[str, Any]) -> Any:
    tests: list[Any] = []
    if selection.since:
        tests.append(runs.c.microseconds >= microseconds(selection.since))
    if selection.until:
        tests.append(runs.c.microseconds < microseconds(selection.until))
    if selection.only_nested:  # The covering indexes lack the parent, which has one of its own.
        nested = runs.alias()
        has_parent = nested.c.parent_id.is_not(None)
        tests.append(runs.c.number.in_(sa.select(nested.c.number).where(has_parent)))
    if selection.excluded_ids:
        # The covering indexes hold each run's number but not its id, so compare numbers.
        other = runs.alias()
        excluded = other.c.id.in_(list(map(indexable, selection.excluded_ids)))
        tests.append(runs.c.number.not_in(sa.select(other.c.number).where(excluded)))
    for name, wanted in selection.names.items():
        values = list(map(indexable, wanted))
        if name == "tag":
            tagged = tags.alias()
            tests.append(runs.c.number.in_(sa.select(tagged.c.run).where(tagged.c.tag.in_(values))))
        elif name in ("tool", "failed_tool"):
            calls = steps.alias()
            callers = sa.select(calls.c.run).where(calls.c.tool.in_(values))
            if name == "failed_tool":
                callers = callers.where(calls.c.status == StepStatus.FAILED.value)
            tests.append(runs.c.number.in_(callers))
        else:
            tests.append(columns[name].in_(values))
    return sa.and_(sa.true(), *tests)
