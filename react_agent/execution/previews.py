"""Finds the tables and pictures in what a tool made, and makes the previews that a record keeps."""

import logging
from base64 import b64decode
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from typing import Any
from weakref import WeakKeyDictionary

from langchain_core.messages import ToolMessage

from react_agent.artifacts import (
    MAX_ROWS,
    MAX_SHOWN,
    Picture,
    Table,
    figure_of,
    is_picture,
    is_table,
    picture_of,
    table_of,
)
from react_agent.documents import from_artifact_document
from react_agent.execution.images import media_blocks
from react_agent.known_secrets import remember_secrets
from react_agent.redaction import describe_error, redact

logger = logging.getLogger("react_agent")

MAX_PICTURE_BYTES = 3 * 2**20
_CELL_LENGTH, _ITEMS_SEARCHED = 200, 100

_rendered: WeakKeyDictionary[Any, Table | Picture | None] = WeakKeyDictionary()


def artifacts_in(result: Any) -> list[Any]:
    """The tables and pictures in a tool's result, and then its LangChain artifact."""
    if not isinstance(result, ToolMessage):
        return [*shown_in([result])]
    artifact = result.artifact
    own = [*map(from_artifact_document, artifact)] if isinstance(artifact, list) else []
    if not (own and all(isinstance(one, Table | Picture) for one in own)):
        own = [] if artifact is None else [artifact]
    return [*shown_in([result.content]), *own]


def shown_in(values: Iterable[Any], depth: int = 2) -> Iterator[Any]:
    """The tables and pictures among these values, or near the top of their lists and dicts."""
    for value in islice(values, _ITEMS_SEARCHED):
        if value is None or isinstance(value, str | int | float):
            continue
        if isinstance(value, dict) and (picture := _in_block(value)):
            yield picture
        elif isinstance(value, dict | list | tuple):
            items = value.values() if isinstance(value, dict) else value
            yield from shown_in(items, depth - 1) if depth else ()
        elif isinstance(value, Table | Picture) or is_table(value) or is_picture(value):
            yield figure_of(value) or value


def previews_of(artifacts: Iterable[Any]) -> tuple[Table | Picture, ...]:
    """What pages and terminals show of these artifacts: of a bounded size, with secrets masked."""
    plain = filter(None, map(as_plain, islice(shown_in(artifacts), MAX_SHOWN)))
    return tuple(dict.fromkeys(map(_preview, plain)))


def as_plain(shown: Any) -> Table | Picture | None:
    """One of the values that `shown_in` gives, as text or an image file. `None` if that fails."""
    if isinstance(shown, Table | Picture):
        return shown
    return _rendered[shown] if figure_of(shown) and shown in _rendered else _converted(shown)


def render_now(figure: Any) -> None:
    """Rendering is slow, so it belongs in the tool's own call, which has a deadline."""
    _rendered[figure] = _converted(figure)


def _converted(shown: Any) -> Table | Picture | None:
    try:
        return table_of(shown) if is_table(shown) else picture_of(shown)
    except Exception as error:  # The tool has done its work, and its result must not be lost.
        logger.warning("A %s cannot be shown. %s", type(shown).__name__, describe_error(error))
        return None


def _in_block(block: dict[Any, Any]) -> Picture | None:
    """The image in a content block. One that has only a URL is never fetched."""
    with suppress(ValueError, KeyError, TypeError, IndexError):
        return picture_of(b64decode((media_blocks(block) or [])[0]["base64"]))
    return None


def _preview(plain: Table | Picture) -> Table | Picture:
    if isinstance(plain, Picture):
        is_large = len(plain.base64) * 3 / 4 > MAX_PICTURE_BYTES
        return replace(plain, base64="") if is_large else plain
    remember_secrets()
    columns, *rows = (tuple(map(_short, row)) for row in (plain.columns, *plain.rows[:MAX_ROWS]))
    return replace(plain, columns=columns, rows=tuple(rows))


def _short(cell: str) -> str:
    cell = redact(cell)
    return cell if len(cell) <= _CELL_LENGTH else f"{cell[:_CELL_LENGTH]}…"
