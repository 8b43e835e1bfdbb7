"""Reads questions from CSV, Excel, JSON Lines or text files, without converting their values."""

from __future__ import annotations

import csv
import io
import zipfile
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, time
from itertools import chain, count, islice
from pathlib import Path
from typing import Any

from react_agent.errors import SetupError
from react_agent.files import FENCE, MAX_TEXT_BYTES, read_json_lines, read_text, without_fence

_QUESTION_NAMES = (("question", "input", "prompt", "问题"), ("questions", "prompts", "query"))
_SEPARATORS = ",;\t|"
_HEADER_SEARCH_ROWS = 50
_NO_SEPARATOR = "\x1f"

_Lines = Iterable[tuple[int, Sequence[Any]]]


@dataclass(frozen=True)
class Table:
    columns: list[str]
    rows: list[dict[str, Any]]
    question: str
    """The column that holds the questions."""


def as_table(source: Any, column: str | None, encoding: str | None = None) -> Table:
    """Build a table from a path, a DataFrame, or an iterable of strings or dicts."""
    if isinstance(source, str | Path):
        path = Path(source)
        try:
            return _read(path, column, encoding)
        except _TableError as error:
            raise SetupError(f"{path}: {error}") from None
    if hasattr(source, "to_dict") and hasattr(source, "columns"):
        source = source.astype(object).where(source.notna(), None).to_dict("records")
    try:
        return _from_records(enumerate(source, start=1), column, "Row")
    except _TableError as error:
        raise SetupError(str(error)) from None


def find_column(columns: Iterable[Any], names: Iterable[str]) -> str | None:
    wanted = set(map(normalise, names))
    found = [str(column) for column in columns if normalise(column) in wanted]
    if len(found) > 1:
        raise SetupError(f"Both {found[0]!r} and {found[1]!r} could be meant. Name one column.")
    return found[0] if found else None


def unique(name: str, taken: Container[str]) -> str:
    """The first of `name`, `name_2`, `name_3` and so on that is not taken."""
    numbered = (f"{name}_{number}" for number in count(2))
    return next(candidate for candidate in chain([name], numbered) if candidate not in taken)


class _TableError(Exception):
    """A problem in the input. `as_table` adds the file's name to the message."""


def _read(path: Path, column: str | None, encoding: str | None) -> Table:
    suffix = path.suffix.lower()
    if suffix in (".xlsx", ".xlsm"):
        return _read_workbook(path, column)
    if suffix in (".xls", ".ods", ".numbers"):
        raise _TableError("This kind of spreadsheet cannot be read. Save it as .xlsx or .csv.")
    if suffix in (".jsonl", ".ndjson", ".json"):
        return _from_records(read_json_lines(path, encoding), column, "Line")
    text = without_fence(read_text(path, encoding))
    return _read_delimited(text, column, may_lack_header=suffix not in (".csv", ".tsv"))


def _read_delimited(text: str, column: str | None, *, may_lack_header: bool) -> Table:
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    heads = {
        sep: list(islice(_rows(text, sep, strict=False), _HEADER_SEARCH_ROWS))
        for sep in _SEPARATORS
    }
    for names in _candidate_headings(column):
        headers = [
            (found[0], -len(found[1]), separator)  # Prefer the earliest, and then the widest.
            for separator, head in heads.items()
            if (found := _find_header(head, names))
        ]
        if headers:
            _, minus_width, separator = min(headers)
            # With only one column, a comma is part of the question, so lines are not split.
            lines = _single_column(text) if minus_width == -1 else _rows(text, separator)
            return _from_grid(lines, names)
    first = next((line.strip() for line in text.split("\n") if line.strip()), "")
    if column is None and may_lack_header:
        return _from_records(enumerate(text.split("\n"), start=1), None, "Line")
    # A CSV file whose first line is a question has no header.
    if column is None and (not first or first.rstrip('"').endswith(("?", "？"))):
        return _from_records(
            ((number, cell) for number, (cell,) in _single_column(text)), None, "Line"
        )
    headings = max((first[:200].split(separator) for separator in _SEPARATORS), key=len)
    raise _no_column(column, ", ".join(heading.strip() for heading in headings))


def _rows(text: str, separator: str, *, strict: bool = True) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(
        io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=strict
    )
    line = 1
    try:
        for cells in reader:
            yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise _TableError(
            f"Line {line} has a quote that is stray or never closed ({error})."
        ) from None


def _single_column(text: str) -> Iterator[tuple[int, list[str]]]:
    """Read a file with one column. A line that is not valid CSV is a question as it was typed."""
    lines = io.StringIO(text).readlines()
    reader = csv.reader(lines, delimiter=_NO_SEPARATOR, strict=True)
    while (start := reader.line_num) < len(lines):
        try:
            cells = [_NO_SEPARATOR.join(next(reader))]
        except csv.Error:
            cells = [line.removesuffix("\n") for line in lines[start : reader.line_num]]
        yield from ((number, [cell]) for number, cell in enumerate(cells, start + 1))


def _read_workbook(path: Path, column: str | None) -> Table:
    import openpyxl

    try:
        with zipfile.ZipFile(path) as archive:
            if sum(part.file_size for part in archive.infolist()) > 4 * MAX_TEXT_BYTES:
                raise _TableError("It unpacks to over 1 GB. Split it.")
        book = openpyxl.load_workbook(path, read_only=True, data_only=True)
    except (OSError, KeyError, zipfile.BadZipFile) as error:
        raise _TableError(f"It cannot be read as a workbook ({error}).") from None

    def lines(sheet: Any) -> _Lines:
        sheet.reset_dimensions()  # Some programs save a sheet with the wrong dimensions.
        return enumerate(
            ([_displayed_text(cell) for cell in row] for row in sheet.iter_rows()), start=1
        )

    try:
        for names in _candidate_headings(column):
            sheets = [s for s in book if _find_header(islice(lines(s), _HEADER_SEARCH_ROWS), names)]
            if len(sheets) > 1:
                titles = " and ".join(repr(sheet.title) for sheet in sheets)
                raise _TableError(f"The sheets {titles} each have questions. Keep one of them.")
            if sheets:
                return _from_grid(lines(sheets[0]), names)
        raise _no_column(column, ", ".join(next(iter(lines(book.active)), (0, []))[1]))
    finally:
        book.close()


def _displayed_text(cell: Any) -> str:
    value = cell.value
    if isinstance(value, datetime) and value.time() == time():
        return value.date().isoformat()
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int) and set(cell.number_format) == {"0"}:
        return str(value).zfill(len(cell.number_format))
    return "" if value is None else str(value)


def _find_header(lines: _Lines, names: Sequence[str]) -> tuple[int, Sequence[Any]] | None:
    wanted = set(map(normalise, names))
    return next(
        ((n, cells) for n, cells in lines if wanted.intersection(map(normalise, cells))), None
    )


def _from_grid(lines: _Lines, names: Sequence[str]) -> Table:
    below = iter(lines)
    header = _find_header(below, names)
    assert header is not None
    headings = [cell.strip() for cell in header[1]]
    body = [(n, cells) for n, cells in below if "".join(cells).strip() and cells != header[1]]
    places: dict[str, int] = {}
    for place, heading in enumerate(headings):
        if heading or any(place < len(cells) and cells[place].strip() for _, cells in body):
            places[unique(heading or f"column_{place + 1}", places)] = place
    question = find_column(headings, names)
    rows = []
    for number, cells in body:
        if "".join(cells[len(headings) :]).strip():
            raise _TableError(
                f"Line {number} has more cells than the header. "
                "Put quotes around a value that holds the separator."
            )
        rows.append((number, {name: "".join(cells[at : at + 1]) for name, at in places.items()}))
    return _validated_table(list(places), rows, question or "", "Line")


def _from_records(records: Iterable[tuple[int, Any]], column: str | None, unit: str) -> Table:
    rows = []
    for number, record in records:
        if not isinstance(record, str | Mapping):
            raise _TableError(
                f"{unit} {number} is neither a question nor an object: {record!r:.80}"
            )
        row = {column or "question": record} if isinstance(record, str) else record
        if not all(map(_is_blank, row.values())):
            rows.append((number, {str(name): value for name, value in row.items()}))
    columns = list(dict.fromkeys(name for _, row in rows for name in row))
    found = (find_column(columns, names) for names in _candidate_headings(column))
    question = column if column in columns else next(filter(None, found), None)
    if rows and question is None:
        raise _no_column(column, ", ".join(columns))
    return _validated_table(columns, rows, question or "", unit)


def _validated_table(
    columns: list[str], rows: list[tuple[int, Any]], question: str, unit: str
) -> Table:
    if not rows:
        raise _TableError("There are no questions.")
    for number, row in rows:
        if isinstance(first := next(iter(row.values())), str) and FENCE.fullmatch(first):
            raise _TableError(
                f"{unit} {number} is a Markdown fence. Remove it, and any text outside the table."
            )
        if _is_blank(row.get(question)):
            raise _TableError(
                f"{unit} {number} has nothing under {question!r}. Fill it in or remove it."
            )
    return Table(columns, [row for _, row in rows], question)


def _candidate_headings(column: str | None) -> Sequence[Sequence[str]]:
    """The headings to look for, the likeliest first."""
    return _QUESTION_NAMES if column is None else [[column]]


def _no_column(column: str | None, found: str) -> _TableError:
    wanted = repr(column) if column else "question, input, prompt or 问题"
    return _TableError(
        f"No column is named {wanted}; it has: {found}. Name the column with --column or column=. "
        "A file with no header, and one question a line, must end in .txt."
    )


def _is_blank(value: Any) -> bool:
    return value is None or (isinstance(value, str) and not value.strip())


def normalise(name: Any) -> str:
    return str(name).strip().rstrip(":：").casefold().replace(" ", "_")
