"""Reads the files that users hand us, and writes the ones that we hand back."""

import csv
import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from uuid import uuid4

from react_agent.errors import SetupError

MAX_TEXT_BYTES = 256 * 2**20
_FORMULA = re.compile(r"[\t\r]|\s*[=+\-@＝＋－＠]")
_NUMBER = re.compile(r"-\d+(\.\d+)?")


def read_text(path: Path) -> str:
    """A text file in whatever encoding it was saved, with plain line ends."""
    import chardet

    try:
        if path.stat().st_size > MAX_TEXT_BYTES:
            raise SetupError(f"{path} is over {MAX_TEXT_BYTES >> 20} MB. Split it.")
        encoding = chardet.detect(path.read_bytes(), max_bytes=MAX_TEXT_BYTES)["encoding"]
        return path.read_text(encoding or "utf-8")
    except OSError as error:
        raise SetupError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeError as error:
        raise SetupError(f"{path} is not readable text ({error}). Save it as UTF-8.") from None


def read_json_lines(path: Path) -> Iterator[tuple[int, Any]]:
    """Each value with its line's number. One JSON array is read as its items."""
    text = read_text(path)
    if text.lstrip().startswith("["):
        with suppress(ValueError, RecursionError):
            yield from enumerate(json.loads(text), start=1)
            return
    for number, line in enumerate(text.split("\n"), start=1):
        if line.strip():
            try:
                yield number, json.loads(line)
            except (ValueError, RecursionError):
                raise SetupError(
                    f"{path}, line {number}: this is not one whole JSON value."
                ) from None


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A scratch path that takes the place of `path`, whole, only if the block succeeds."""
    scratch = path.with_name(f".{path.name}.{uuid4().hex}")
    try:
        yield scratch
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())
        scratch.replace(path)
    except OSError as error:
        raise SetupError(f"Cannot write {path}: {error.strerror}.") from None
    finally:
        scratch.unlink(missing_ok=True)


def write_text(path: Path, lines: Iterable[str]) -> None:
    with replacing(path) as scratch, scratch.open("w", encoding="utf-8") as file:
        file.writelines(f"{line}\n" for line in lines)


def write_csv(path: Path, columns: Sequence[str], rows: Iterable[Mapping[str, Any]]) -> None:
    """With a byte order mark, by which spreadsheets know UTF-8, and with no cell a formula."""
    with (
        replacing(path) as scratch,
        scratch.open("w", encoding="utf-8-sig", errors="backslashreplace", newline="") as file,
    ):
        writer = csv.writer(file)
        writer.writerow(map(_inert, columns))
        writer.writerows([_inert(row.get(column)) for column in columns] for row in rows)


def _inert(cell: Any) -> Any:
    if not isinstance(cell, str):
        return cell
    cell = cell.replace("\0", "\\x00")
    return f"'{cell}" if _FORMULA.match(cell) and not _NUMBER.fullmatch(cell) else cell
