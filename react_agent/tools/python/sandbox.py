"""Confines a program with bubblewrap: no network, and only the files that Python needs."""

import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from functools import cache
from pathlib import Path

SCRATCH = "/tmp"
"""The sandbox's own folder for temporary files, which is in memory."""

_SCRATCH_BYTES = 512 * 2**20
_PROGRAM_FOLDERS = ("bin", "sbin", "lib", "lib64", "libexec", "pyvenv.cfg")
_SYSTEM_FILES = ("/usr/share", "/etc/alternatives", "/etc/fonts", "/etc/ld.so.cache")


def why_unavailable() -> str | None:
    """Why this machine has no sandbox, or `None` if it has one."""
    program = shutil.which("bwrap")
    return _fault_of(program) if program else "bubblewrap is not installed"


def confined(command: list[str], shared: Path | None, folder: Path | None) -> list[str]:
    """The command in a sandbox, which can write to `folder` and to the `shared` one."""
    options = ["--unshare-all", "--unshare-user", "--cap-drop", "ALL"]
    options += ["--die-with-parent", "--new-session", "--proc", "/proc", "--dev", "/dev"]
    for path in (SCRATCH, "/dev/shm"):
        options += ["--size", str(_SCRATCH_BYTES), "--tmpfs", path]
    for writable in filter(None, (folder, shared)):
        options += ["--bind", str(writable), str(writable)]
    # Such as .env, which holds keys, and .git, whose hooks would later run outside the sandbox.
    for hidden in folder.glob(".*") if folder else ():
        if not hidden.is_symlink():
            empty = ["--size", "4096", "--tmpfs"] if hidden.is_dir() else ["--bind", os.devnull]
            options += [*empty, str(hidden)]
    for path in dict.fromkeys(_readable()):
        options += ["--ro-bind-try", path, path]
    options += ["--remount-ro", "/dev", "--remount-ro", "/", "--chdir", str(folder or SCRATCH)]
    return [shutil.which("bwrap") or "bwrap", *options, "--", *command]


def package_folders() -> list[str]:
    """Where packages are installed. The rest of `sys.path` is the user's own code."""
    return [path for path in sys.path if Path(path).name in ("site-packages", "dist-packages")]


def _readable() -> Iterator[str]:
    """Not a whole prefix, since a project may be in /usr/src or be its own virtual environment."""
    real = Path(sys.executable).resolve().parents[1]
    for prefix in ("/", "/usr", "/usr/local", real, sys.base_prefix, sys.prefix):
        yield from (str(Path(prefix, name)) for name in _PROGRAM_FOLDERS)
    yield from (*_SYSTEM_FILES, "/etc/localtime", *package_folders())


@cache
def _fault_of(program: str) -> str | None:
    command = confined([sys.executable, "-S", "-c", ""], None, None)
    done = subprocess.run(command, env={}, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    said = done.stderr.strip().rpartition("\n")[2]
    return f"bubblewrap does not work here ({said})" if done.returncode else None
