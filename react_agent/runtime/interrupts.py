"""Cuts a call short where it runs, when all that could stop it is a cancel from outside.

A tool may hold something that works only on its caller's thread, such as a sqlite connection.
Python can break into a blocked call on the main thread alone, by a signal, as Ctrl-C does. An
async call is cancelled in its caller's task, as by `asyncio.timeout`.
"""

import asyncio
import math
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from react_agent.runtime.cancellation import CallToken, CancelScope, CancelToken, PassiveToken
from react_agent.runtime.effects import Call
from react_agent.runtime.threads import start_job

_SIGNAL: Any = getattr(signal, "SIGURG", None)  # It is ignored by default. Windows lacks it.
_AGAIN_AFTER = 0.4  # A call's cleanup may hang too, as when it joins a thread.

_under_way: list[CancelScope] = []
"""The scopes of the main thread's calls, with the innermost last."""


class RemoteToken(CancelToken):
    """The token by which another process can cancel a run."""

    is_users = False

    def cancel(self) -> None:
        if not self.cancelled:
            self.cancelled = True
            start_job(_interrupt_until_ended)
            super().cancel()


class _InlineToken(CallToken, PassiveToken):
    """That of a call on the main thread, which leaves the calls inside it on that thread too."""


class _Interrupted(BaseException):
    """Neither a tool's `except Exception` nor `with_retry` can swallow it."""


def needs_only_interrupts(scope: CancelScope) -> bool:
    """Whether nothing but a `RemoteToken` could make a driver give up on a call."""
    harmless = (isinstance(token, (RemoteToken, PassiveToken)) for token in scope.tokens)
    return scope.clock.limit == math.inf and all(harmless)


def interruptibly(call: Call, scope: CancelScope, attempt: Callable[[CancelScope], Any]) -> None:
    """Make a call here with `attempt`. On the main thread, a `RemoteToken` can abandon it."""
    is_remote = any(isinstance(token, RemoteToken) for token in scope.tokens)
    if not (is_remote and _SIGNAL and on_main_thread()):
        call.value, call.error = attempt(scope)
        return
    token, depth = _InlineToken(), len(_under_way)

    def interrupt(*_: object) -> None:
        if scope.cancelled and len(_under_way) > depth:
            call.abandoned = True
            raise _Interrupted

    previous = signal.signal(_SIGNAL, interrupt)
    try:
        _under_way.append(scope)
        interrupt()
        call.value, call.error = attempt(CancelScope(scope.clock, (*scope.tokens, token)))
    except _Interrupted:  # The signal came just before the call, or just after it.
        pass
    finally:
        del _under_way[depth:]
        signal.signal(_SIGNAL, previous or signal.SIG_DFL)
    if call.abandoned:
        call.value = call.error = None
        token.cancel()


@contextmanager
def cancelling_task(call: Call, scope: CancelScope, task: asyncio.Task[Any]) -> Iterator[None]:
    """Let a `RemoteToken` abandon the call that this block awaits."""
    is_under_way, requests = True, 0

    def interrupt() -> None:
        nonlocal requests
        if is_under_way:
            call.abandoned, requests = True, requests + 1
            task.cancel()
            task.get_loop().call_later(_AGAIN_AFTER, interrupt)

    def wake() -> None:
        with suppress(RuntimeError):  # The loop has been closed.
            task.get_loop().call_soon_threadsafe(interrupt)

    undo = [token.watch(wake) for token in scope.tokens if isinstance(token, RemoteToken)]
    if undo and scope.cancelled:
        wake()
    try:
        yield
    finally:
        is_under_way = False
        for unwatch in undo:
            unwatch()
        for _ in range(requests):
            task.uncancel()
            call.value = call.error = None


def on_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


def _interrupt_until_ended() -> None:
    while any(scope.cancelled for scope in _under_way[-1:]):
        signal.pthread_kill(threading.main_thread().ident or 0, _SIGNAL)
        time.sleep(_AGAIN_AFTER)
