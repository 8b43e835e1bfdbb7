"""Gives MCP tools names that are unique, and that every model provider accepts."""

import re
from collections.abc import Sequence
from itertools import count

_MAX_LENGTH = 64
_LEGAL = re.compile(rf"[A-Za-z_][\w-]{{0,{_MAX_LENGTH - 1}}}", re.ASCII)


def legal_names(names: Sequence[str]) -> list[str]:
    """One name for each, in order. A legal name is kept, and `files.read` becomes `files_read`."""
    reserved = set(filter(_LEGAL.fullmatch, names))
    chosen: dict[str, None] = {}
    for name in names:
        if name in chosen or not _LEGAL.fullmatch(name):
            stem = re.sub(r"[^\w-]|^(?=[\d-]|$)", "_", name, flags=re.ASCII)
            name = _first_unused(stem, reserved)
            reserved.add(name)
        chosen[name] = None
    return list(chosen)


def _first_unused(stem: str, used: set[str]) -> str:
    suffixes = (f"_{number}" if number > 1 else "" for number in count(1))
    candidates = (stem[: _MAX_LENGTH - len(suffix)] + suffix for suffix in suffixes)
    return next(name for name in candidates if name not in used)
