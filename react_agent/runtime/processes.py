"""Worker processes for calls that must be killed when they are abandoned.

`concurrent.futures`, loky and Pebble would not do: if the parent is killed, a worker of theirs that
holds the GIL lives on, and so do its children.
"""

import atexit
import os
import pickle
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from multiprocessing import Pipe
from pathlib import Path
from socket import SHUT_WR, socket
from typing import Any

import cloudpickle

from react_agent.forking import after_fork, fork_safe_lock
from react_agent.runtime.cancellation import CancelScope, current_cancel_scope, halt_if_abandoned

MAX_WORKERS, MAX_IDLE_WORKERS = 64, 8
_PROGRAM = Path(__file__).with_name("process_worker.py")
_LONGEST_LOAD = 120.0


class WorkerCrashError(Exception):
    """The worker process ended during a call."""


class RemoteTracebackError(Exception):
    """The cause of an exception from a worker process. Its message is the traceback there."""


class _Worker:
    def __init__(self) -> None:
        (self._calls, their_calls), (self._lifeline, their_lifeline) = Pipe(), Pipe()
        with their_calls, their_lifeline:
            numbers = [their_calls.fileno(), their_lifeline.fileno()]
            self._supervisor = subprocess.Popen(
                [sys.executable, "-P", "-u", _PROGRAM, *map(str, numbers)],
                stdin=subprocess.DEVNULL,
                pass_fds=numbers,
                start_new_session=True,  # Ctrl-C ends one run, and not every worker.
            )

    @property
    def is_alive(self) -> bool:
        return not self._calls.closed and not self._calls.poll()

    def call(self, payload: bytes, most_characters: int, scope: CancelScope) -> Any:
        """Return the worker's reply, or `None` if the call was abandoned before it began.

        Loading may import modules for longer than the call is allowed. It is left to finish, since
        otherwise every later call would start it again and run out of time too.
        """
        try:
            self._calls.send(
                (str(Path.cwd()), dict(os.environ), sys.path, payload, most_characters)
            )
            if not self._calls.poll(_LONGEST_LOAD):
                raise TimeoutError(f"The tool did not load within {_LONGEST_LOAD:g} s.")
            return pickle.loads(self._calls.recv_bytes()) or self._run(scope)
        except (EOFError, ConnectionError):
            raise WorkerCrashError(f"The tool's process {self.stop()}.") from None
        except BaseException:
            self.stop()
            raise

    def stop(self) -> str:
        """End the worker and its descendants, and say how the worker ended."""
        self._kill()
        self._supervisor.wait()
        try:
            code = self._lifeline.recv()
        except (EOFError, OSError):
            return "was killed"
        finally:
            self.disconnect()
        if code >= 0:
            return f"exited with status {code}"
        return f"was ended by signal {-code} ({signal.strsignal(-code)})"

    def disconnect(self) -> None:
        with _lock:
            self._calls.close()
            self._lifeline.close()

    def _run(self, scope: CancelScope) -> Any:
        unwatch = scope.watch(self._kill)
        try:
            self._calls.send(wanted := not scope.cancelled)
            reply = self._calls.recv_bytes() if wanted else None
        finally:
            unwatch()
        if wanted and scope.cancelled:  # It may be killed yet, so no other call can have it.
            self.stop()
        return reply and pickle.loads(reply)

    def _kill(self) -> None:
        """Close our half of the lifeline, which does not block, and leaves the reply readable."""
        with _lock, suppress(OSError), socket(fileno=os.dup(self._lifeline.fileno())) as lifeline:
            lifeline.shutdown(SHUT_WR)


class _Pool:
    def __init__(self) -> None:
        self._all: set[_Worker] = set()
        self.reset()

    def reset(self) -> None:
        """A forked child must not keep its parent's workers alive by holding their lifelines."""
        for worker in self._all:
            worker.disconnect()
        self._all = set()
        self._idle: list[_Worker] = []
        self._slots = threading.Semaphore(MAX_WORKERS)

    def call(self, payload: bytes, most_characters: int) -> Any:
        with self._slots:
            halt_if_abandoned()
            worker = self._take()
            try:
                scope = current_cancel_scope.get() or CancelScope()
                return worker.call(payload, most_characters, scope)
            finally:
                self._give_back(worker)

    def stop_idle(self) -> None:
        while self._idle:
            self._discard(self._idle.pop())

    def _take(self) -> _Worker:
        with _lock:
            while self._idle:
                if (worker := self._idle.pop()).is_alive:
                    return worker
                self._discard(worker)
            self._all.add(worker := _Worker())
            return worker

    def _give_back(self, worker: _Worker) -> None:
        with _lock:
            if worker.is_alive and len(self._idle) < MAX_IDLE_WORKERS:
                self._idle.append(worker)
                return
        self._discard(worker)

    def _discard(self, worker: _Worker) -> None:
        worker.stop()
        with _lock:
            self._all.discard(worker)


_lock = fork_safe_lock()
_pool = _Pool()
after_fork(_pool.reset)
atexit.register(_pool.stop_idle)


def in_process(function: Callable[[], Any], most_characters: int) -> Any:
    """Call a function in a worker process, which is killed if the current call is abandoned.

    What the function returns is awaited there, and an iterator is read up to `most_characters`.
    """
    reply = _pool.call(cloudpickle.dumps(function), most_characters)
    halt_if_abandoned()
    kind, content = reply
    if kind == "error":
        error, trace = content
        raise error from RemoteTracebackError(f"\n{trace}")
    return content
