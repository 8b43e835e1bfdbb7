"""Lets the interpreter exit while a daemon thread is still printing.

At exit Python freezes daemon threads and then flushes the standard streams. If a frozen thread
holds the lock of a stream's buffer, the process aborts. An unbuffered stream has no such lock.
"""

import atexit
import ctypes
import io
import sys
from contextlib import suppress

unfinished_calls: set[object] = set()
"""The calls that are running on daemon threads. With none, the streams are left alone."""


@atexit.register
def _unbuffer_standard_streams() -> None:
    if not unfinished_calls:
        return
    _never_finalise(sys.stdin)
    for name in ("stdout", "stderr", "__stdout__", "__stderr__"):
        old = getattr(sys, name)
        with suppress(AttributeError, OSError, ValueError):  # It is missing, closed or no file.
            raw = io.FileIO(old.fileno(), "w", closefd=False)
            setattr(sys, name, io.TextIOWrapper(raw, old.encoding, old.errors, write_through=True))
            _never_finalise(old)
            old.flush()


def _never_finalise(stream: object) -> None:
    """Closing a stream takes its lock too, and a reference in a module would be dropped at exit."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(stream))
