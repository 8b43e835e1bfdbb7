"""Built-in tools that list, read and search files, confined to one folder."""

import os
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path

from langchain_core.tools import BaseTool, StructuredTool, ToolException

from react_agent.errors import SetupError
from react_agent.files import read_text

MAX_FILE_BYTES = 2 * 2**20
MAX_READ_CHARACTERS = 8000
MAX_LISTED = 200
MAX_MATCHES = 50
MAX_SEARCHED_ENTRIES = 5000
MAX_SEARCHED_BYTES = 20 * 2**20
_EXCERPT_LENGTH = 200


def file_tools(folder: str | Path) -> list[BaseTool]:
    """`list_files`, `read_file` and `search_files`, for the text files within `folder`.

    The tools are read-only. They refuse hidden files, and any path or symlink that leaves `folder`.
    They do not guard against hard links, or another process that swaps a link during a call.

    `list_files` gives 200 entries. `read_file` takes files of 2 MB, 8,000 characters at a time, and
    cuts a longer line. `search_files` looks for plain text in any case, and stops at 50 matches,
    5,000 entries or 20 MB.
    """
    root = Path(folder).expanduser().resolve()
    if not root.is_dir():
        raise SetupError(f"{folder} is not a folder. Give file_tools one that exists.")
    files = _FileTools(root)
    make = partial(StructuredTool.from_function, handle_tool_error=True)
    place = f"the folder {root.name}"
    return [
        make(files.list_files, description=f"List the files in {place}, or in a subfolder."),
        make(files.read_file, description=f"Read a text file in {place}."),
        make(files.search_files, description=f"Find the lines that hold some text, in {place}."),
    ]


@dataclass(frozen=True)
class _FileTools:
    root: Path

    def list_files(self, path: str = ".") -> str:
        folder = self._resolve(path)
        if not folder.is_dir():
            raise ToolException(f"{path} is a file. Use read_file.")
        entries = list(islice(filter(self._is_allowed, _entries(folder)), MAX_LISTED + 1))
        names = sorted(self._name(entry) + "/" * entry.is_dir() for entry in entries[:MAX_LISTED])
        if len(entries) > MAX_LISTED:
            names.append(f"[Only {MAX_LISTED} entries are shown.]")
        return "\n".join(names) or "The folder is empty."

    def read_file(self, path: str, start_line: int = 1) -> str:
        lines = self._read_text(self._resolve(path)).removesuffix("\n").split("\n")
        if not 1 <= start_line <= len(lines):
            raise ToolException(f"start_line must be from 1 to {len(lines)}.")
        rest = "\n".join(lines[start_line - 1 :])
        if len(rest) <= MAX_READ_CHARACTERS:
            return rest or "The file has no text here."
        shown = rest[:MAX_READ_CHARACTERS].rsplit("\n", 1)[0]
        following = start_line + shown.count("\n") + 1
        more = f" Go on with start_line={following}." if following <= len(lines) else ""
        return f"{shown}\n[Cut here. The file has {len(lines)} lines.{more}]"

    def search_files(self, text: str, path: str = ".") -> str:
        if not text.strip():
            raise ToolException("Give some text to search for.")
        matches: list[str] = []
        notes: list[str] = []
        bytes_read = skipped = 0
        for seen, entry in enumerate(self._walk(self._resolve(path))):
            if seen >= MAX_SEARCHED_ENTRIES or bytes_read >= MAX_SEARCHED_BYTES:
                notes.append("[Not all files were searched. Name a subfolder.]")
                break
            if not self._is_allowed(entry) or not entry.is_file():
                continue
            size = entry.stat().st_size
            bytes_read += size if size <= MAX_FILE_BYTES else 0
            try:
                matches += islice(self._matches(entry, text), MAX_MATCHES + 1)
            except ToolException:
                skipped += 1
            if len(matches) > MAX_MATCHES:
                notes.append(f"[Only the first {MAX_MATCHES} matches are shown.]")
                break
        if skipped:
            notes.append(f"[Files skipped as too large or not text: {skipped}.]")
        return "\n".join([*(matches[:MAX_MATCHES] or ["No matches."]), *notes])

    def _resolve(self, path: str) -> Path:
        """Resolve a path. All refusals share one message, so none reveals what exists outside."""
        if not self._is_allowed(self.root / path):
            raise ToolException(f"There is no {path[:200]!r} in this folder. Use list_files.")
        return (self.root / path).resolve()

    def _is_allowed(self, path: Path) -> bool:
        """Whether the path exists, resolves to somewhere inside the root, and is not hidden."""
        try:
            parts = path.resolve(strict=True).relative_to(self.root).parts
        except (OSError, ValueError, RuntimeError):  # Missing, outside, or a loop of links.
            return False
        return not any(part.startswith(".") for part in parts)

    def _walk(self, start: Path) -> Iterator[Path]:
        """Walk breadth-first. Links to folders are not followed, since they may form a loop."""
        yield start
        folders = deque([start])
        while folders:
            for entry in sorted(islice(_entries(folders.popleft()), MAX_SEARCHED_ENTRIES)):
                yield entry
                if not entry.is_symlink() and self._is_allowed(entry) and entry.is_dir():
                    folders.append(entry)

    def _matches(self, file: Path, text: str) -> Iterator[str]:
        wanted = text.lower()
        for number, line in enumerate(self._read_text(file).split("\n"), 1):
            if (at := line.lower().find(wanted)) >= 0:
                start = max(0, min(at - _EXCERPT_LENGTH // 2, len(line) - _EXCERPT_LENGTH))
                excerpt = line[start : start + _EXCERPT_LENGTH].strip()
                yield f"{self._name(file)}:{number}: {excerpt}"

    def _read_text(self, file: Path) -> str:
        name = self._name(file)
        if not file.is_file():  # Reading a pipe or a device might never end.
            raise ToolException(f"{name} is not a file. Use list_files.")
        if file.stat().st_size > MAX_FILE_BYTES:
            raise ToolException(f"{name} is over {MAX_FILE_BYTES >> 20} MB, too large to read.")
        with suppress(SetupError):
            if "\0" not in (text := read_text(file)):
                return text
        raise ToolException(f"{name} cannot be read as text.")

    def _name(self, path: Path) -> str:
        return path.relative_to(self.root).as_posix()


def _entries(folder: Path) -> Iterator[Path]:
    """List a folder lazily, unlike `Path.iterdir`, since it may hold millions of entries."""
    with suppress(OSError), os.scandir(folder) as entries:
        yield from map(Path, entries)
