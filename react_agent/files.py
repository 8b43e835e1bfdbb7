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
STREAMED_ABOVE = 8 * 2**20
# What editors and spreadsheets save. Given every encoding, chardet takes a short Windows file for
# a rare one, and ASCII with "~{" or "+AB-" in it for HZ or UTF-7.
_ENCODINGS = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *(f"cp{page}" for page in (850, 866, 874, 932, 949, *range(1250, 1258))),
    *(f"iso8859-{part}" for part in (2, 5, 7, 15)),
    *("gb18030", "big5hkscs", "euc_jis_2004", "iso2022_jp_2", "koi8-r", "koi8-u", "mac_roman"),
)
_COMMONEST = "Windows-1252"
_TIE, _CLEAR_LEAD = 0.002, 0.02  # Differences in chardet's confidence.
_FOREIGN_WORD = re.compile(rb"[\x80-\xff]{4}")
_FOREIGN_LETTER = re.compile(rb"[A-Za-z\x80-\xff][\x80-\xff]|[\x80-\xff][A-Za-z]")
FENCE = re.compile(r"\s*+(?:`{3,}+|~{3,}+) ?\w*+\s*+")
_FORMULA_START = re.compile(r"[\t\r]|\s*[=+\-@＝＋－＠]")
_NEGATIVE_NUMBER = re.compile(r"-\d+(\.\d+)?")


def read_text(path: Path, encoding: str | None = None) -> str:
    """Read a text file and normalise its line endings. With no `encoding`, that is detected."""
    with _explaining_errors(path):
        if path.stat().st_size > MAX_TEXT_BYTES:
            raise SetupError(f"{path} is over {MAX_TEXT_BYTES >> 20} MB. Split it.")
        try:
            return path.read_text(encoding or _encoding_of(path)).removeprefix("\ufeff")
        except LookupError:
            problem = f"{encoding!r} is not a text encoding, such as utf-8 or cp1252."
            raise SetupError(problem) from None


@contextmanager
def _explaining_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise SetupError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeError as error:
        raise SetupError(f"{path} is not readable text ({error}). Save it as UTF-8.") from None


def _encoding_of(path: Path) -> str:
    """chardet goes by words. Where it has none the commonest wins, and a close call is refused."""
    import chardet

    data = path.read_bytes()
    guesses = chardet.detect_all(
        data, ignore_threshold=True, max_bytes=MAX_TEXT_BYTES, include_encodings=_ENCODINGS
    )
    scores = {guess["encoding"] or "utf-8": guess["confidence"] for guess in guesses}
    best, *others = scores
    rival = _COMMONEST if _COMMONEST in scores else next(iter(others), best)
    lead = scores[best] - scores[rival]
    if _FOREIGN_WORD.search(data):
        return best
    if rival == _COMMONEST and (lead < _TIE or not _FOREIGN_LETTER.search(data)):
        return rival
    if lead < _CLEAR_LEAD:
        readings = (data.decode(name, "replace").split("\n") for name in (best, rival))
        for number, (one, other) in enumerate(zip(*readings, strict=False), start=1):
            if one != other:
                raise SetupError(
                    f"{path}, line {number}, reads {one.strip()[:80]!r} in {best}, and "
                    f"{other.strip()[:80]!r} in {rival}. Save it as UTF-8 or, for a batch, name "
                    "its encoding with --encoding or encoding=."
                )
    return best


def read_json_lines(path: Path, encoding: str | None = None) -> Iterator[tuple[int, Any]]:
    """Yield (line number, value) pairs. A file that is one JSON array yields its numbered items."""
    text = without_fence(read_text(path, encoding))
    if text.lstrip().startswith("["):
        with suppress(ValueError, RecursionError):
            yield from enumerate(json.loads(text), start=1)
            return
    yield from _json_values(path, text.split("\n"))


def is_streamed(path: Path) -> bool:
    """Whether the file is large, and begins as JSON Lines in UTF-8 do."""
    with suppress(OSError):
        if path.stat().st_size > STREAMED_ABOVE:
            with path.open("rb") as file:
                return re.match(rb"(\xef\xbb\xbf)?\s*\{[^\0]", file.read(4096)) is not None
    return False


def stream_json_lines(path: Path) -> Iterator[tuple[int, Any]]:
    """`read_json_lines`, with no limit on the size of a file that `is_streamed`."""
    if not is_streamed(path):
        yield from read_json_lines(path)
        return
    with _explaining_errors(path), path.open(encoding="utf-8-sig") as lines:
        yield from _json_values(path, lines)


def _json_values(path: Path, lines: Iterable[str]) -> Iterator[tuple[int, Any]]:
    for number, line in enumerate(lines, start=1):
        if line.strip():
            try:
                yield number, json.loads(line)
            except (ValueError, RecursionError) as error:
                what = f"not one whole JSON value ({getattr(error, 'msg', error)})"
                what = "a Markdown fence" if FENCE.fullmatch(line) else what
                raise SetupError(f"{path}, line {number}: this is {what}.") from None


def without_fence(text: str) -> str:
    """The text without a Markdown code fence round all of it. Its lines keep their numbers."""
    first, _, rest = text.strip().partition("\n")
    inside, _, last = rest.rpartition("\n")
    if not (FENCE.fullmatch(first) and FENCE.fullmatch(last)):
        return text
    return "\n" * (text[: text.index(first)].count("\n") + 1) + inside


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
