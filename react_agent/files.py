"""Reads the files that users hand us, and writes the ones that we hand back."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4

from react_agent.errors import SetupError

MAX_TEXT_BYTES = 256 * 2**20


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


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A scratch path that takes the place of `path`, whole, only if the block succeeds."""
    scratch = path.with_name(f".{path.name}.{uuid4().hex}")
    try:
        yield scratch
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)
