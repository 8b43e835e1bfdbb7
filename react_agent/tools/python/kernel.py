"""Starts, uses and ends one IPython kernel. Nothing that comes back from it is trusted."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import weakref
from base64 import b64decode
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from importlib.resources import files
from pathlib import Path
from secrets import token_hex
from typing import Any

import psutil
import zmq
from jupyter_client.connect import write_connection_file
from jupyter_client.session import Session
from pydantic import TypeAdapter

from react_agent.artifacts import Picture, Table
from react_agent.known_secrets import secret_across
from react_agent.serialising import well_formed
from react_agent.tools.python import sandbox

MAX_OUTPUT = 8000
"""The most characters of a call's output that the model reads."""
GRACE_SECONDS, _START_SECONDS, _POLL_MILLISECONDS = 2.0, 120.0, 20
_MAX_REPLY_BYTES, _BUFFERED_BYTES = 64 * 2**20, 2**16
_PROGRAM = ("artifacts.py", "tools/python/variables.py", "tools/python/program.py")

# The shell ends its process group when the kernel exits, or when its input closes because we have.
# It is also bubblewrap's parent: `--die-with-parent` would otherwise follow one of our threads.
_SUPERVISOR = 'exec 3<&0 </dev/null; (read _ <&3; kill -9 0) & "$@" 3<&-; kill -9 0'


class KernelGone(Exception):
    """The kernel has ended, or has had to be killed."""


@dataclass(frozen=True, eq=False)
class KernelSetup:
    variables: Mapping[str, bytes] = field(repr=False)
    """Each one pickled."""
    folder: Path | None
    memory_bytes: int
    is_confined: bool


@dataclass(frozen=True)
class Report:
    artifacts: list[Table | Picture]
    error: str | None
    variables: list[str]

    def __post_init__(self) -> None:
        for made in self.artifacts:
            if isinstance(made, Picture):
                b64decode(made.base64, validate=True)


_reports = TypeAdapter(Report)


class Output:
    """The start and the end of what a kernel has printed."""

    def __init__(self) -> None:
        self._data, self._dropped = bytearray(), 0

    def add(self, data: bytes) -> None:
        self._data += data
        if (excess := len(self._data) - 2 * _BUFFERED_BYTES) > 0:
            del self._data[_BUFFERED_BYTES:-_BUFFERED_BYTES]
            self._dropped += excess

    def __str__(self) -> str:
        text = self._data.decode(errors="replace").rstrip()
        if len(text) <= MAX_OUTPUT and not self._dropped:
            return text
        start, _ = secret_across(text, MAX_OUTPUT * 3 // 4)
        _, end = secret_across(text, max(len(text) - MAX_OUTPUT // 4, start))
        cut = end - start + self._dropped
        return f"{text[:start]}\n[... about {cut:,} characters cut ...]\n{text[end:]}"


class Kernel:
    """One thread at a time may use it, and any may `kill` it. It also ends if it is collected."""

    def __init__(self, setup: KernelSetup) -> None:
        self._shared, self._home = (Path(tempfile.mkdtemp(prefix="kernel-")) for _ in range(2))
        self._session = Session(key=token_hex().encode())
        _write_files(self._shared, setup, self._session.key)
        program = [sys.executable, "-P", "-u", "-m", "react_agent.tools.python.program"]
        command = [*program, str(self._shared), str(setup.memory_bytes)]
        if setup.is_confined:
            self._home.rmdir()
            command = sandbox.confined(command, self._shared, setup.folder)
        self._process = subprocess.Popen(
            ["/bin/sh", "-c", _SUPERVISOR, "sh", *command],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            cwd=self._shared if setup.is_confined else setup.folder or self._home,
            env=_environment(self._shared, sandbox.SCRATCH if setup.is_confined else self._home),
            start_new_session=True,
        )
        assert self._process.stdout is not None
        self._printed = self._process.stdout.fileno()
        os.set_blocking(self._printed, False)
        context: Any = zmq.Context.instance()
        self._socket = context.socket(zmq.DEALER)
        self._socket.linger, self._socket.reconnect_ivl = 0, _POLL_MILLISECONDS
        self._socket.maxmsgsize = _MAX_REPLY_BYTES
        self._socket.connect(f"ipc://{self._shared}/socket-1")
        folders = self._shared, self._home
        self.kill = weakref.finalize(self, _kill, self._process, folders, os.getpid())
        weakref.finalize(
            self, _close, self._process.stdin, self._process.stdout, self._socket
        ).atexit = False

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    def wait_until_ready(self) -> Report:
        """Raises `KernelGone` with the last line that the kernel printed."""
        output, ends_at = Output(), time.monotonic() + _START_SECONDS
        try:
            report = self._reply_to(self._send("None"), output, lambda: time.monotonic() > ends_at)
        except KernelGone:
            raise KernelGone(str(output).rpartition("\n")[2] or "It exited.") from None
        if report is None:
            self.kill()
            raise KernelGone(f"It took more than {_START_SECONDS:g} s.")
        family = psutil.Process(self._process.pid).children(recursive=True)
        self._python = next(one for one in family if one.cmdline()[:1] == [sys.executable])
        # The connection stays open, and the code has no way left to write outside its folder.
        shutil.rmtree(self._shared)
        return report

    def execute(self, code: str, output: Output, must_stop: Callable[[], bool]) -> Report:
        """Run the code, and interrupt it when it `must_stop`. Raises `KernelGone`."""
        request, report = self._send(code), None
        try:
            report = self._reply_to(request, output, must_stop)
        finally:  # Ctrl-C must stop the code too.
            if report is None and self.is_alive:
                report = self._interrupt(request, output)
        if report is None:
            raise KernelGone("The code would not stop when its time was up, so Python was killed.")
        return report

    def _interrupt(self, request: str, output: Output) -> Report | None:
        for _ in range(2):  # The kernel ignores a signal that comes before the code has begun.
            with suppress(psutil.Error):
                self._python.send_signal(signal.SIGINT)
            ends_at = time.monotonic() + GRACE_SECONDS / 2
            if report := self._reply_to(request, output, lambda: time.monotonic() > ends_at):  # noqa: B023
                return report
        self.kill()
        return None

    def _send(self, code: str) -> str:
        content = {
            "code": well_formed(code),
            "silent": False,
            "store_history": False,
            "allow_stdin": False,
        }
        message: Any = self._session.send(self._socket, "execute_request", content)
        return str(message["header"]["msg_id"])

    def _reply_to(
        self, request: str, output: Output, must_stop: Callable[[], bool]
    ) -> Report | None:
        poller = zmq.Poller()
        for source in (self._socket, self._printed):
            poller.register(source, zmq.POLLIN)
        while not must_stop():
            ready, was_alive = dict(poller.poll(_POLL_MILLISECONDS)), self.is_alive
            with suppress(BlockingIOError):  # One read empties the pipe.
                output.add(os.read(self._printed, 2**20))
            if self._socket in ready and (report := self._receive(request)):
                return report
            if not was_alive:
                self.kill()
                raise KernelGone("Python exited or crashed, perhaps for lack of memory.")
        return None

    def _receive(self, request: str) -> Report | None:
        try:
            message: Any = self._session.recv(self._socket)[1]
            if message["parent_header"]["msg_id"] != request:
                return None
            return _reports.validate_python(message["content"]["report"])
        except Exception:
            self.kill()
            raise KernelGone("Python gave a reply that cannot be read, and was killed.") from None


def _write_files(shared: Path, setup: KernelSetup, key: bytes) -> None:
    """The kernel gets a copy of its program, since this package may lie among the user's files."""
    for name in _PROGRAM:
        path = shared / "react_agent" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(files("react_agent").joinpath(name).read_bytes())
    (shared / "react_agent" / "__init__.py").touch()
    for number, (name, pickled) in enumerate(setup.variables.items()):
        (shared / f"{number:04}.{name}.pickle").write_bytes(pickled)
    file, address = str(shared / "connection.json"), str(shared / "socket")
    # Each "port" becomes the end of a socket's name. The first is the shell's.
    write_connection_file(file, 1, 2, 3, 4, 5, transport="ipc", ip=address, key=key)


def _environment(shared: Path, home: str | Path) -> dict[str, str]:
    """None of the caller's. Each thread would reserve memory, which counts against the limit."""
    return {
        "PATH": f"{Path(sys.executable).parent}:/usr/local/bin:/usr/bin:/bin",
        "PYTHONPATH": os.pathsep.join([str(shared), *sandbox.package_folders()]),
        "PYTHONUTF8": "1",
        "USER": "python",
        "HOME": str(home),
        "MPLCONFIGDIR": f"{home}/.matplotlib",
        **dict.fromkeys(("MALLOC_ARENA_MAX", "OMP_NUM_THREADS", "POLARS_MAX_THREADS"), "2"),
    }


def _kill(process: subprocess.Popen[bytes], folders: tuple[Path, ...], owner: int) -> None:
    if os.getpid() != owner:  # This is a fork of the process that the kernel belongs to.
        return
    if process.poll() is None:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
    for folder in folders:
        shutil.rmtree(folder, ignore_errors=True)


def _close(*handles: Any) -> None:
    """Only once the kernel is collected is it certain that no thread is using these."""
    for one in handles:
        one.close()
