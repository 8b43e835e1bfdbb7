"""Starts and reuses llama.cpp servers on the loopback interface.

Each server runs in a child process. In our own process, llama.cpp would write to the terminal,
delay exit while it generates, and crash the program when it aborts on a damaged file.
"""

import atexit
import json
import os
import secrets
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import httpx2
import psutil

from react_agent.errors import SetupError
from react_agent.forking import fork_safe_lock
from react_agent.settings import Settings

_WORKER = Path(__file__).with_name("worker.py")


class Server:
    """A running server for one GGUF file. It listens at `url` and requires the API key `key`."""

    def __init__(self, path: Path, settings: Settings, chat_template: str) -> None:
        self.model_name = f"local:{path.stem}"
        self.key = secrets.token_hex(24)
        with tempfile.TemporaryFile() as log:
            self.process = subprocess.Popen(
                [sys.executable, "-P", str(_WORKER)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
                # OpenMP's default busy-waiting is very slow when the cores are shared.
                env={"OMP_WAIT_POLICY": "PASSIVE", **os.environ},
                # In a chat or notebook, Ctrl-C ends only one run, so the server must not get it.
                start_new_session=True,
            )
            atexit.register(self.stop)
            try:
                self.url = self._start(path, settings, chat_template)
                if not self.url:
                    log.seek(0)
                    raise _load_error(path, log.read().decode(errors="replace"))
                self.context_size = self._read_context_size()
            except BaseException:
                self.stop()
                raise

    def stop(self) -> None:
        """End the process at once, and close its pipes."""
        with suppress(BrokenPipeError), self.process:
            self.process.kill()

    def _start(self, path: Path, settings: Settings, chat_template: str) -> str:
        assert self.process.stdin and self.process.stdout
        options = {
            "path": str(path),
            "name": self.model_name,
            "key": self.key,
            "threads": settings.threads or _usable_cores(),
            "context_size": settings.context_size,
            "chat_template": chat_template,
        }
        print(json.dumps(options), file=self.process.stdin, flush=True)
        return str(self.process.stdout.readline()).strip()

    def _read_context_size(self) -> int:
        """The actual context size, which llama.cpp limits to what the model was trained on."""
        headers = {"Authorization": f"Bearer {self.key}"}
        reply = httpx2.get(f"{self.url}/props", headers=headers, trust_env=False, timeout=60)
        return int(reply.raise_for_status().json()["default_generation_settings"]["n_ctx"])


_servers: dict[Path, Server] = {}
_servers_lock = fork_safe_lock()


def server_for(path: Path, settings: Settings, chat_template: str = "") -> Server:
    """This process's server for the file, started now if there is none or it has died.

    Without a `chat_template`, the server uses the one in the file.
    """
    file = path.resolve()
    with _servers_lock:
        if file not in _servers or _servers[file].process.poll() is not None:
            _servers[file] = Server(path, settings, chat_template)
        return _servers[file]


def _usable_cores() -> int:
    physical = psutil.cpu_count(logical=False) or 1
    if hasattr(os, "sched_getaffinity"):
        return min(physical, len(os.sched_getaffinity(0)))
    return physical


def _load_error(path: Path, log: str) -> SetupError:
    cause = log.strip().partition("\n")[0] or "it gave no reason; memory may be short"
    return SetupError(
        f"llama.cpp cannot load {path}. If the file is damaged, delete it and download it again. "
        f"({cause})"
    )
