"""The program that `processes.py` starts: a supervisor, and the worker that it forks.

The worker makes calls, and may hold the GIL for ever. The supervisor only waits for its lifeline to
close, which happens when the parent gives up on the call or dies, and then kills the worker and its
descendants. This file imports nothing of the package, so that it starts in milliseconds.
"""

import os
import pickle
import signal
import sys
import threading
import traceback
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

import cloudpickle

MAX_RESULT_BYTES = 64 * 2**20


def main() -> None:
    calls, lifeline = (Connection(int(number)) for number in sys.argv[1:])
    for connection in (calls, lifeline):
        os.set_inheritable(connection.fileno(), False)
    if worker := os.fork():
        calls.close()
        _supervise(worker, lifeline)
    else:
        lifeline.close()
        os.setpgid(0, 0)
        with suppress(EOFError, ConnectionError):
            while True:
                _serve(calls)


def _supervise(worker: int, lifeline: Connection) -> None:
    import psutil

    process = psutil.Process(worker)

    def kill_when_closed() -> None:
        with suppress(EOFError, OSError):
            lifeline.recv()
        with suppress(psutil.Error):
            process.suspend()  # So that it starts no more children while they are listed.
            for one in [*process.children(recursive=True), process]:
                with suppress(psutil.Error):
                    one.kill()

    threading.Thread(target=kill_when_closed, daemon=True).start()
    _, status = os.waitpid(worker, 0)
    with suppress(OSError):
        os.killpg(worker, signal.SIGKILL)  # Descendants whose own parents have exited.
    with suppress(OSError):
        lifeline.send(os.waitstatus_to_exitcode(status))
    os._exit(0)


def _serve(calls: Connection) -> None:
    """Load one call and say so. Make it only if the parent still wants it."""
    folder, environment, sys.path[:], payload, most_characters = calls.recv()
    os.environ.clear()
    os.environ.update(environment)
    try:
        os.chdir(folder)
        function = pickle.loads(payload)
    except Exception as error:
        calls.send_bytes(_failure(error))
        return
    calls.send_bytes(pickle.dumps(None))
    if calls.recv():
        calls.send_bytes(_outcome(function, most_characters))


def _outcome(function: Callable[[], Any], most_characters: int) -> bytes:
    try:
        value = function()
        if isinstance(value, Awaitable | AsyncIterator):
            import asyncio

            value = asyncio.run(_awaited(value, most_characters))
        if isinstance(value, Iterator):
            value = _read(value, most_characters)
        try:
            reply: bytes = cloudpickle.dumps(("value", value))
        except Exception:  # The model would only have been shown its text anyway.
            reply = pickle.dumps(("value", str(value)))
        if len(reply) > MAX_RESULT_BYTES:
            raise ValueError(f"The result is over {MAX_RESULT_BYTES >> 20} MB.")
    except Exception as error:
        return _failure(error)
    return reply


async def _awaited(value: Any, room: int) -> Any:
    while isinstance(value, Awaitable):
        value = await value
    if not isinstance(value, AsyncIterator):
        return value
    items = []
    async for item in value:
        items.append(item)
        if (room := room - len(str(item)) - 1) < 0:
            break
    return iter(items)


def _read(iterator: Iterator[Any], room: int) -> Iterator[Any]:
    """An iterator that can be pickled, over as many items as have room."""
    items = []
    for item in iterator:
        items.append(item)
        if (room := room - len(str(item)) - 1) < 0:
            break
    return iter(items)


def _failure(error: Exception) -> bytes:
    trace = "".join(traceback.format_exception(error))
    try:
        reply: bytes = cloudpickle.dumps(("error", (error, trace)))
        pickle.loads(reply)  # This fails for many exceptions that have their own `__init__`.
    except Exception:
        reply = pickle.dumps(("error", (RuntimeError(f"{type(error).__name__}: {error}"), trace)))
    return reply


if __name__ == "__main__":
    main()
