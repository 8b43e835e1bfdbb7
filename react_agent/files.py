"""Reads users' text files in the usual encodings, and writes output files atomically."""

import csv
import json
import os
import re
import stat
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from uuid import uuid4

from react_agent.errors import SetupError
from react_agent.serialising import well_formed

MAX_TEXT_BYTES = 256 * 2**20
# What editors and spreadsheets save. Given every encoding, chardet takes a short Windows file for
# a rare one, and ASCII with "~{" or "+AB-" in it for HZ or UTF-7.
_ENCODINGS = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *(f"cp{page}" for page in (850, 866, 874, 932, 949, *range(1250, 1258))),
    *(f"iso8859-{part}" for part in (2, 5, 7, 15)),
    *("gb18030", "big5hkscs", "euc_jis_2004", "iso2022_jp_2", "koi8-r", "koi8-u", "mac_roman"),
)
_FORMULA_START = re.compile(r"[\t\r]|\s*[=+\-@＝＋－＠]")
_NEGATIVE_NUMBER = re.compile(r"-\d+(\.\d+)?")


def read_text(path: Path) -> str:
    """Read a text file, detecting its encoding and normalising its line endings."""
    import chardet

    try:
        if path.stat().st_size > MAX_TEXT_BYTES:
            raise SetupError(f"{path} is over {MAX_TEXT_BYTES >> 20} MB. Split it.")
        encoding = chardet.detect(
            path.read_bytes(), max_bytes=MAX_TEXT_BYTES, include_encodings=_ENCODINGS
        )["encoding"]
        return path.read_text(encoding or "utf-8")
    except OSError as error:
        raise SetupError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeError as error:
        raise SetupError(f"{path} is not readable text ({error}). Save it as UTF-8.") from None


def read_json_lines(path: Path) -> Iterator[tuple[int, Any]]:
    """Yield (line number, value) pairs. A file that is one JSON array yields its numbered items."""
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
def replacing(path: Path, *, private: bool = False) -> Iterator[Path]:
    """Yield a temporary path, which atomically replaces `path` if the block succeeds.

    An existing file keeps its permissions, and a symlink keeps pointing to it. A device or a pipe,
    such as /dev/stdout, cannot be replaced, so its own path is yielded. A new file that is
    `private` can be read only by its owner.
    """
    try:
        if path.exists() and not path.is_file():
            yield path
        else:
            with _temporary_for(Path(os.path.realpath(path)), private) as temporary:
                yield temporary
    except OSError as error:
        raise SetupError(f"Cannot write {path}: {error.strerror}.") from None


@contextmanager
def _temporary_for(target: Path, private: bool) -> Iterator[Path]:
    temporary = target.with_name(f".{target.name[:40]}.{uuid4().hex}")
    old = target.stat() if target.exists() else None
    temporary.touch(0o600 if old or private else 0o666)  # The old file may be private.
    try:
        yield temporary
        with temporary.open("rb+") as written:
            os.fsync(written.fileno())
        if old:
            _copy_permissions(old, temporary)
        temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)


def _copy_permissions(old: os.stat_result, path: Path) -> None:
    if hasattr(os, "chown"):
        with suppress(OSError):  # Only root may change the owner, but any member may set the group.
            os.chown(path, -1, old.st_gid)
            os.chown(path, old.st_uid, -1)
    with suppress(OSError):  # Some file systems, such as FAT, have no permissions.
        path.chmod(stat.S_IMODE(old.st_mode))


def write_text(path: Path, lines: Iterable[str], *, private: bool = False) -> None:
    """Write the lines atomically, as UTF-8."""
    with (
        replacing(path, private=private) as temporary,
        temporary.open("w", encoding="utf-8") as file,
    ):
        file.writelines(f"{line}\n" for line in lines)


def write_csv(path: Path, columns: Sequence[str], rows: Iterable[Mapping[str, Any]]) -> None:
    """Write a CSV file atomically, with the byte order mark that spreadsheets need for UTF-8."""
    with (
        replacing(path) as temporary,
        temporary.open("w", encoding="utf-8-sig", newline="") as file,
    ):
        writer = csv.writer(file)
        writer.writerow(map(_escape_cell, columns))
        writer.writerows([_escape_cell(row.get(column)) for column in columns] for row in rows)


def _escape_cell(cell: Any) -> Any:
    """Put an apostrophe before text that a spreadsheet would run as a formula, and escape NULs."""
    if not isinstance(cell, str):
        return cell
    cell = well_formed(cell).replace("\0", "\\x00")
    return (
        f"'{cell}" if _FORMULA_START.match(cell) and not _NEGATIVE_NUMBER.fullmatch(cell) else cell
    )
