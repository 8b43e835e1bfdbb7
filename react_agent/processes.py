"""Tells whether the process that claimed some work is still at it."""

import os
import socket
from contextlib import suppress

import psutil

Process = tuple[str, int, float]


def this_process() -> Process:
    return socket.gethostname(), os.getpid(), psutil.Process().create_time()


def is_alive(host: str, pid: int, started: float) -> bool:
    """Of a process on another machine nothing can be known, so it is taken for dead."""
    with suppress(psutil.Error):
        process = psutil.Process(pid)
        same = host == socket.gethostname() and abs(process.create_time() - started) < 2
        return same and process.status() != psutil.STATUS_ZOMBIE
    return False
